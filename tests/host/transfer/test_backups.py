import os
import sqlite3
from contextlib import closing

import pytest

from memoryd import AlreadyExists, StorageFailed
from tests.support.daemon import DAY

OLD = {"a.md": "old", "b.md": "old"}
NEW = {"MEMORY.md": "tabs", "topics/go.md": "gofmt", os.fsdecode(b"odd\n\xff"): "name"}


def test_a_backup_made_while_tasks_run_restores_everything(daemon, home, second, tmp_path):
    daemon.seed("old", {"a": "trashed"})
    daemon.let_pass(91 * DAY)
    daemon.client.prune()
    for files in ({"MEMORY.md": "first"}, NEW):
        daemon.seed("研" * 100, files)
    daemon.client.pin("研" * 100)
    daemon.client.mount("busy", home)
    with closing(sqlite3.connect(home / "memories/a.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES (7)")
        assert daemon.json("backup", "all.tar")["stores"] == 3

    second.command("backup", "--restore", tmp_path / "all.tar")

    assert second.names() == daemon.names()
    assert (second.files("研" * 100), second.client.show("研" * 100).pinned) == (NEW, True)
    assert second.client.log("研" * 100) == daemon.client.log("研" * 100)
    assert second.client.show("old").trashed
    with closing(sqlite3.connect(second.folder("busy") / "files/a.db")) as db:
        assert db.execute("SELECT x FROM t").fetchall() == [(7,)]
    assert second.client.check(read_data=True).problems == []
    with pytest.raises(AlreadyExists, match="empty state folder"):
        second.client.restore_backup(tmp_path / "all.tar")


def test_a_backup_that_fails_half_way_in_can_be_restored_again(daemon, second, tmp_path):
    daemon.seed("coder", OLD)
    daemon.seed("reviewer", NEW)
    daemon.client.backup(backup := tmp_path / "all.tar")
    adopt = "adopt a store"
    with second.paused(adopt, lambda: second.client.restore_backup(backup), after=True) as failed:
        second.probe("refuse", adopt, "EIO", 1)
    assert isinstance(failed.exception(), StorageFailed)
    second.client.restore_backup(backup)
    assert (second.files("coder"), second.files("reviewer")) == (OLD, NEW)
    with pytest.raises(AlreadyExists):
        second.client.restore_backup(backup)


def test_one_deep_folder_does_not_spoil_a_backup(daemon, second, tmp_path):
    daemon.seed("coder", deep := {"d/" * 198 + "a.md": "deep"})
    daemon.client.backup(tmp_path / "all.tar")
    second.client.restore_backup(tmp_path / "all.tar")
    assert second.files("coder") == deep


def test_a_daemon_without_stores_does_not_back_up_over_a_backup(daemon, tmp_path):
    """That is `backup --restore` on a new host, with the flag forgotten."""
    daemon.seed("coder", {"a.md": "only copy"})
    daemon.client.backup(backup := tmp_path / "all.tar")
    daemon.client.erase("coder")
    with pytest.raises(AlreadyExists, match="--restore"):
        daemon.client.backup(backup)
    assert daemon.client.restore_backup(backup).stores == 1


def test_one_unreadable_store_does_not_stop_the_backup_of_the_others(daemon, second, tmp_path):
    daemon.seed("bad", {"a.md": "closed"})
    daemon.seed("good", {"a.md": "worth keeping"})
    (daemon.folder("bad") / "files/a.md").chmod(0)
    with pytest.raises(StorageFailed, match=r"without 1 store\. bad/default"):
        daemon.client.backup(tmp_path / "all.tar")
    second.client.restore_backup(tmp_path / "all.tar")
    assert second.files("good") == {"a.md": "worth keeping"}


def damaged_after_a_backup(daemon, tmp_path):
    daemon.seed("coder", OLD)
    daemon.client.store("coder").facts.add("only in the database")
    daemon.client.backup(backup := tmp_path / "all.tar")
    good = backup.read_bytes()
    daemon.stop()
    (daemon.folder("coder") / "store.db").write_bytes(b"\xff" * 8192)
    daemon.start()
    return backup, good


def test_backups_go_on_once_a_damaged_database_is_set_aside(daemon, second, tmp_path):
    backup, good = damaged_after_a_backup(daemon, tmp_path)
    daemon.client.check(repair=True)
    for text in "later", "still later":
        daemon.seed("coder", {"later.md": text})
        assert "set aside" in daemon.client.backup(backup).warnings[0]
    assert [each.read_bytes() for each in tmp_path.glob("all.tar.*")] == [good]
    assert second.client.restore_backup(backup).warnings
    assert second.files("coder") == OLD | {"later.md": "still later"}


def test_a_backup_with_a_damaged_database_leaves_the_earlier_one(daemon, second, tmp_path):
    backup, good = damaged_after_a_backup(daemon, tmp_path)
    with pytest.raises(StorageFailed, match=r"all\.tar\.incomplete .*damaged.*coder/default"):
        daemon.client.backup(backup)
    assert backup.read_bytes() == good
    assert second.client.restore_backup(f"{backup}.incomplete").warnings
    assert second.files("coder") == OLD
