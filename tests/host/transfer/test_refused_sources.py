"""A source that is refused leaves nothing behind."""

import pytest

from memoryd import MemorydError
from tests.support.files import tree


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
