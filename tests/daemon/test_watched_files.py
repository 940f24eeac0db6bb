"""While a task runs, the daemon looks only at the files that were written."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from tests.support.waiting import eventually

MANY = {f"{n // 50}/{n}.md": f"Note {n}\n" for n in range(500)}


def written(daemon, lease, path, text):
    """Write a file, and wait until history has it."""
    Path(lease.path, path).write_text(text)
    eventually(lambda: has_version(daemon, text))


def has_version(daemon, text):
    """Not by a request, since that would scan the store."""
    with closing(sqlite3.connect(daemon.folder("a") / "store.db")) as db:
        sql = "SELECT 1 FROM chunks JOIN versions USING (blob) WHERE data = ?"
        return db.execute(sql, [text.encode()]).fetchone()


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_write_that_had_no_event_waits_for_the_release(daemon, home, mode):
    daemon.seed("a", MANY)
    lease = daemon.client.mount("a", home, mode=mode, task="7")
    os.link(f"{lease.path}/1/50.md", unwatched := daemon.root / "unwatched")
    for turn in range(2):  # The first may come with the scan of a new watch.
        written(daemon, lease, "0/0.md", f"Turn {turn}\n")
    unwatched.write_text("Unseen\n")
    before = psutil.Process(daemon.process.pid).io_counters().read_count
    written(daemon, lease, "0/new.md", "New\n")
    assert psutil.Process(daemon.process.pid).io_counters().read_count - before < len(MANY)
    assert not has_version(daemon, "Unseen\n")
    (store,) = daemon.client.stores().stores
    assert store.files == len(MANY) + 1
    lease.release()
    assert daemon.files("a") == MANY | {
        "0/0.md": "Turn 1\n",
        "0/new.md": "New\n",
        "1/50.md": "Unseen\n",
    }
    for path in "0/0.md", "0/new.md", "1/50.md":
        assert [line.tasks for line in daemon.client.blame("a", path).lines] == [["7"]]


def test_an_edit_follows_a_rename_that_came_after_the_last_scan(daemon, home):
    text = "".join(f"- Line {n}\n" for n in range(20))
    daemon.seed("a", {"old.md": text, "like.md": f"{text}- More\n", "other.md": ""})
    lease = daemon.client.mount("a", home, mode="copy")
    for turn in range(2):
        written(daemon, lease, "other.md", f"Turn {turn}\n")
    with daemon.client.mount("a", daemon.home()) as renamer:
        Path(renamer.path, "old.md").rename(Path(renamer.path, "new.md"))
    written(daemon, lease, "old.md", f"{text}- Added\n")
    assert daemon.files("a") == {
        "new.md": f"{text}- Added\n",
        "like.md": f"{text}- More\n",
        "other.md": "Turn 1\n",
    }


def test_a_file_in_a_folder_that_took_a_files_place_is_no_conflict(daemon, home):
    daemon.seed("a", {"topic": "Old\n", "other.md": ""})
    lease = daemon.client.mount("a", home, mode="copy")
    (topic := Path(lease.path, "topic")).unlink()
    topic.mkdir()
    for turn in range(2):
        written(daemon, lease, "other.md", f"Turn {turn}\n")
    written(daemon, lease, "topic/new.md", "New\n")
    assert daemon.client.conflicts("a").conflicts == []


def test_a_write_through_a_hard_link_goes_live_under_both_names(daemon, home):
    daemon.seed("a", {"a.md": "Old\n", "other.md": ""})
    lease = daemon.client.mount("a", home, mode="copy")
    os.link(f"{lease.path}/a.md", f"{lease.path}/b.md")
    for turn in range(2):
        written(daemon, lease, "other.md", f"Turn {turn}\n")
    written(daemon, lease, "b.md", "Old\nNew\n")
    eventually(lambda: daemon.files("a")["a.md"] == "Old\nNew\n")
