"""Slips and partial failures that must neither cost memory nor let erased text survive."""

import sqlite3
from contextlib import closing, suppress

import pytest

from memoryd import CannotErase, MemorydError, NoSuchStore, StorageFailed
from tests.support.files import holding, tree

SECRET = "the pin is 4471"


def test_a_daemon_without_stores_does_not_back_up_over_a_backup(daemon, tmp_path):
    """That is `backup --restore` on a new host, with the flag forgotten."""
    daemon.seed("coder", {"a.md": "only copy"})
    daemon.client.backup(backup := tmp_path / "all.tar")
    daemon.client.erase("coder")
    with suppress(MemorydError):
        daemon.client.backup(backup)
    assert daemon.client.restore_backup(backup).stores == 1


def test_one_unreadable_store_does_not_stop_the_backup_of_the_others(daemon, tmp_path):
    daemon.seed("bad", {"a.md": "closed"})
    daemon.seed("good", {"a.md": "worth keeping"})
    (daemon.folder("bad") / "files/a.md").chmod(0)
    with suppress(StorageFailed):
        daemon.client.backup(tmp_path / "all.tar")
    assert [path for path in holding(tmp_path, "worth keeping") if ".tar" in path.name]


def test_erasing_again_removes_what_a_failed_erasure_left_in_staging(daemon):
    daemon.seed("coder", {"a.md": SECRET})
    daemon.probe("refuse", "memoryd.fs:remove_tree", "EIO", 2)
    with pytest.raises(StorageFailed):
        daemon.client.erase("coder")
    with suppress(NoSuchStore):
        daemon.client.erase("coder")
    assert holding(daemon.state, SECRET) == []


def test_a_text_that_spans_two_pages_of_a_database_is_not_passed_over(daemon, home):
    with daemon.client.mount("coder", home):
        for padding in range(4070, 4100):
            (path := home / "memories/notes.db").unlink(missing_ok=True)
            with closing(sqlite3.connect(path)) as db, db:
                db.execute("CREATE TABLE notes (text)")
                db.execute("INSERT INTO notes VALUES (?)", ["x" * 5000 + SECRET + "x" * padding])
            if SECRET.encode() not in path.read_bytes():
                break
    assert holding(daemon.folder("coder") / "files", SECRET) == []
    with pytest.raises(CannotErase, match=r"notes\.db"):
        daemon.client.erase("coder", text=SECRET)


def test_an_erasure_that_is_partly_done_is_in_the_events(daemon):
    daemon.seed("coder", {"a.md": SECRET, "b.bin": f"\0{SECRET}"})
    with pytest.raises(CannotErase):
        daemon.client.erase("coder", text=SECRET)
    assert daemon.files("coder")["a.md"] == ""
    assert [each for each in daemon.client.events("coder").events if "erase" in each.event]


def test_erasure_reaches_the_name_of_a_file_that_history_did_not_cover(stopped, home):
    daemon = stopped.start(history__max_file_size=100)
    with daemon.client.mount("coder", home):
        tree(home / "memories", {f"{SECRET}.md": "x" * 200})
    daemon.client.erase("coder", path=f"{SECRET}.md")
    daemon.client.erase("coder", text=SECRET)
    assert holding(daemon.folder("coder"), SECRET) == []


def test_erasing_a_path_reaches_or_names_its_content_under_an_earlier_name(daemon, home):
    daemon.seed("coder", {"draft.md": SECRET})
    with daemon.client.mount("coder", home):
        (home / "memories/draft.md").rename(home / "memories/pin.md")
    not_reached = daemon.client.erase("coder", path="pin.md").not_reached
    assert not holding(daemon.state, SECRET) or "draft.md" in str(not_reached)
