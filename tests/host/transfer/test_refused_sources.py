"""A source that is refused leaves nothing behind."""

import json

import pytest

from memoryd import InvalidSource, MemorydError
from tests.support.files import tree
from tests.support.samples import lines

ENTITY = {"type": "entity", "name": "Ann", "entityType": "person", "observations": ["Likes tea"]}


def test_records_among_a_programs_notes_are_not_taken_for_notes(daemon, tmp_path):
    record = '{"text": "A salary", "sensitive": true}\n'
    tree(own := tmp_path / ".codex", {"auth.json": "{}", "memories/records.jsonl": record})
    with pytest.raises(MemorydError, match="by itself"):
        daemon.client.import_("a", own)
    assert daemon.names() == []


def test_a_pinned_archive_with_a_secret_makes_no_store(stopped, tmp_path):
    (settings := tmp_path / "memoryd.toml").write_text(
        '[[policy]]\nstores = "b/*"\nsecrets = "hold"'
    )
    daemon = stopped.start(config=str(settings))
    daemon.seed("a", {"notes.md": f"ghp_{7:036}\n"})
    daemon.client.pin("a")
    daemon.client.export("a", tmp_path / "a.tar")
    with pytest.raises(MemorydError, match="token"):
        daemon.client.import_("b", tmp_path / "a.tar")
    assert daemon.names() == ["a/default"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps([{"text": "a"}, {"text": "b"}]), "one JSON array, not JSON Lines"),
        (json.dumps([ENTITY], indent=2), "one JSON array, not JSON Lines"),
        ("[]", "empty JSON array"),
        (lines(ENTITY | {"type": "entty"}, ENTITY), "line 1: its type is 'entty'.* 'entity' or"),
        (lines(ENTITY, ENTITY | {"type": ["entity"]}), "line 2: its type is"),
        (lines({"from": "Ann", "relationType": "knows", "to": "Bob"}), "line 1: it has no type"),
    ],
)
def test_a_file_that_is_nearly_of_a_known_format_is_refused_with_the_cause(daemon, content, cause):
    (file := daemon.root / "in.jsonl").write_text(content)
    with pytest.raises(InvalidSource, match=cause):
        daemon.client.import_("a", file)
    assert daemon.names() == []
