"""What was erased can't be guessed from a digest that stays."""

import hashlib
import json

import pytest

from memoryd.model.changes import key_of
from tests.support.files import tree

PIN = "the pin is 4471"
LARGE = "".join(f"line {number} of a long file\n" for number in range(4000))


def left_of(daemon, *contents):
    """The files that hold the start of a digest of one of these contents, or the line's key."""
    digests = [hashlib.sha256(each.encode()).digest()[:6] for each in contents]
    wanted = [*digests, *(each.hex().encode() for each in digests), key_of(PIN.encode()).encode()]
    everything = {
        path: bytes(path) + (path.read_bytes() if path.is_file() else b"")
        for path in [daemon.log_path, *daemon.state.rglob("*")]
    }
    return [path for path, data in everything.items() if any(each in data for each in wanted)]


@pytest.mark.parametrize("selection", [{"text": PIN}, {"path": "a.md"}], ids=str)
def test_no_digest_of_a_version_a_base_or_a_conflict_stays(daemon, tmp_path, selection):
    contents = [f"{PIN}\n", f"{LARGE}{PIN}\n", f"first\n{PIN}\n", f"{PIN}\nheld\n", f"{PIN}\nx\n"]
    *versions, held, clashing = contents
    for text in "", versions[0], "removed\n", *versions[1:]:
        daemon.seed("coder", {"a.md": text})
    tree(source := tmp_path / "source", {"a.md": clashing})
    daemon.client.import_("coder", source)
    assert daemon.conflicts("coder") == [{"a.md": clashing}]
    daemon.seed("coder", {"a.md": held}, mode="review")
    daemon.client.mount("coder", daemon.home(), mode="copy")
    contents.append(json.dumps([("a.md", hashlib.sha256(clashing.encode()).hexdigest())]))
    assert left_of(daemon, *contents)

    daemon.client.erase("coder", **selection, force=True)

    assert left_of(daemon, *contents) == []


def test_no_key_stays_of_a_line_that_a_task_wrote_and_took_back(stopped, home):
    daemon = stopped.start(history__keep_last=1, history__keep_daily=0, history__keep_weekly=0)
    daemon.seed("coder", {"a.md": "first\n"})
    with daemon.client.mount("coder", home, mode="copy"):
        for text in f"first\n{PIN}\n", "first\nsecond\n":
            tree(home / "memories", {"a.md": text})
            daemon.client.changes("coder")
    for number in range(3):
        daemon.seed("coder", {"b.md": f"{number}\n"})
    daemon.client.erase("coder", text=PIN)
    assert left_of(daemon) == []
