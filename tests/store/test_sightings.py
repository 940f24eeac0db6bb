"""A store notes by when each line stood at each path."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from memoryd.model.changes import key_of
from tests.support.files import holding, tree


def noted(daemon):
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db:
        return b"".join(keys for (keys,) in db.execute("SELECT keys FROM sightings"))


def key(line):
    return bytes.fromhex(key_of(line.encode()))


@pytest.mark.parametrize("what", [{"text": "zebra"}, {"path": "zebra.md"}])
def test_an_erasure_leaves_no_key_and_no_name(daemon, what):
    daemon.seed("coder", {"zebra.md": "a zebra\n", "m.md": "tea\n"}, mode="copy")
    assert key("a zebra") in noted(daemon)
    with daemon.client.mount("coder") as lease:
        os.unlink(f"{lease.path}/zebra.md")
    daemon.client.erase("coder", **what)
    assert noted(daemon) == key("tea")
    assert holding(daemon.state, "zebra") == []


def test_the_keys_of_lines_that_have_gone_do_not_pile_up(daemon):
    daemon.restart(history__max_size="200kB")
    for round in range(8):
        lines = "".join(f"{round} {number}\n" for number in range(10_000))
        daemon.seed("coder", {"m.md": f"tea\n{lines}"})
    keys = noted(daemon)
    assert key("tea") in keys and key("7 0") in keys and key("0 0") not in keys
    assert len(keys) < 8 * 8 * 10_000 / 2


def test_a_conflict_that_cannot_be_read_stops_no_snapshot(daemon):
    with daemon.client.mount("coder", daemon.home(), mode="copy") as lease:
        daemon.seed("coder", {"m.bin": "one\0"})
        tree(Path(lease.path), {"m.bin": "two\0"})
    (side,) = daemon.folder("coder").glob("conflicts/*/files/m.bin")
    side.chmod(0)
    with daemon.client.mount("coder") as lease:
        tree(Path(lease.path), {"m.md": "".join(f"{number}\n" for number in range(40_000))})
    assert daemon.log("snapshot.failed") == [] and key("0") in noted(daemon)


def test_a_file_that_comes_and_goes_is_not_noted_each_time(daemon):
    lines = "".join(f"{number}\n" for number in range(1000))
    for _ in range(6):
        daemon.seed("coder", {"m.md": f"tea\n{lines}", "pin.md": "4711\n"})
        with daemon.client.mount("coder") as lease:
            os.unlink(f"{lease.path}/m.md")
    daemon.client.erase("coder", path="pin.md")
    assert noted(daemon).count(key("tea")) == 2
