"""Reverting a database or a repository, whose files rest on one another."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.host.mounts.test_copies import copy
from tests.support import needs
from tests.support.databases import leave_in_log, rows_of
from tests.support.git import commit, git, log, store_with_a_commit
from tests.support.waiting import eventually


def write(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = WAL; {script}")


def write_and_leave_no_log(path, script):
    """SQLite leaves the log if it is closed while another, such as the daemon, is reading."""

    def is_gone():
        write(path, "SELECT 1 FROM sqlite_master")
        return not os.path.exists(f"{path}-wal")

    write(path, script)
    eventually(is_gone)


def by_task(daemon, task, writer, script):
    with daemon.client.mount("coder", task=task) as lease:
        writer(path := f"{lease.path}/x", script)
    return path


def test_a_row_that_was_merged_in_the_middle_of_a_linked_task_stays(daemon):
    live = by_task(daemon, "s", write, "CREATE TABLE t (x)")
    with daemon.client.mount("coder", task="t"):
        write(live, "INSERT INTO t VALUES (1)")
        lease, path = copy(daemon, task="u")
        leave_in_log(path / "x", "INSERT INTO t VALUES (2)")
        lease.release()
        write(live, "INSERT INTO t VALUES (3)")
    assert "x has been changed since" in daemon.client.revert("coder", task="t").warnings[0]
    assert rows_of(live) == [1, 2, 3]


def test_no_database_comes_back_without_the_log_that_an_erasure_took(daemon):
    script = "CREATE TABLE t (x); INSERT INTO t VALUES (1), ('zebra')"
    live = by_task(daemon, "s", leave_in_log, script)
    before = daemon.client.log("coder").snapshots[0].id
    by_task(daemon, "t", write_and_leave_no_log, "DELETE FROM t WHERE x = 'zebra'; VACUUM")
    daemon.client.erase("coder", text="zebra")
    reverted = daemon.client.revert("coder", task="t")
    assert reverted.paths == [] and "An erasure took part" in reverted.warnings[0]
    assert "x isn't covered" in daemon.client.restore("coder", before).warnings[0]
    assert rows_of(live) == [1]


def test_no_log_comes_back_without_its_database(daemon):
    live = by_task(daemon, "s", leave_in_log, "CREATE TABLE t (x)")
    by_task(daemon, "t", write_and_leave_no_log, "INSERT INTO t VALUES (1)")
    with daemon.client.mount("coder", task="u"):
        os.unlink(live)
    daemon.client.revert("coder", task="t")
    assert daemon.files("coder") == {}


@needs.program("git")
def test_a_change_that_another_lease_overlapped_can_be_reverted(daemon):
    files = store_with_a_commit(daemon)
    with daemon.client.mount("coder", task="a"):
        commit(files, "before")
        with daemon.client.mount("coder", task="b"):
            commit(files, "during")
        commit(files, "after")
    change = next(e for e in daemon.client.changes("coder").changes if e.tasks[0] == "a")
    assert daemon.client.revert("coder", change.id).warnings == []
    assert log(files) == ["first"]


@needs.program("git")
def test_what_history_missed_is_not_given_to_the_next_task(daemon):
    files = store_with_a_commit(daemon)
    daemon.restart(history__max_file_size="50kB")
    with daemon.client.mount("coder", task="u"):
        (large := files / ".git/large").write_bytes(os.urandom(60_000))
        commit(files, "second")
    with daemon.client.mount("coder", task="w"):
        large.unlink()
        (files / "w.md").write_text("w")
    assert daemon.client.revert("coder", task="w").paths == ["w.md"]
    assert log(files) == ["second", "first"]


@needs.program("git")
def test_an_erasure_hides_no_later_branch_from_a_revert(daemon):
    files = store_with_a_commit(daemon)
    with daemon.client.mount("coder", task="t"):
        commit(files, "second")
    with daemon.client.mount("coder", task="u"):
        git(files, "branch", "kept")
        (files / ".git/credentials").write_text("made up")
    daemon.client.erase("coder", path=".git/credentials")
    assert daemon.client.revert("coder", task="t").paths == ["second.md"]
    assert log(files) == ["second", "first"]


@needs.program("git")
@pytest.mark.parametrize("what", [{"text": "zebra"}, {"path": ".git/packed-refs"}])
def test_no_repository_comes_back_without_the_refs_that_an_erasure_took(daemon, what):
    files = store_with_a_commit(daemon)
    with daemon.client.mount("coder"):
        git(files, "branch", "-m", "zebra" if "text" in what else "other")
        git(files, "pack-refs", "--all")
    before = daemon.client.log("coder").snapshots[0].id
    with daemon.client.mount("coder"):
        git(files, "branch", "-m", "last")
        git(files, "reflog", "expire", "--expire=now", "--all")
    daemon.client.erase("coder", **what)
    assert ".git isn't covered" in daemon.client.restore("coder", before).warnings[0]
    assert log(files) == ["first"]
