"""A task that only reads a database or a repository makes no conflict of another's work."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from memoryd.model import git_index
from tests.host.mounts.test_copies import copy
from tests.support import needs
from tests.support.databases import leave_in_log, rows_of
from tests.support.git import commit, git, log, store_with_a_commit


def release_in_order(reader, writer, first):
    for lease in (reader, writer) if first == "reader" else (writer, reader):
        lease.release()


@pytest.mark.parametrize("first", ["reader", "writer"])
@pytest.mark.parametrize("writes", [False, True])
def test_folding_a_log_is_no_change(daemon, first, writes):
    daemon.probe("skip", "notice writes")
    with daemon.client.mount("coder") as lease:
        leave_in_log(f"{lease.path}/x", "CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    (reader, read), (writer, written) = copy(daemon), copy(daemon)
    with closing(sqlite3.connect(read / "x")) as db:
        db.executescript("INSERT INTO t VALUES (3)" if writes else "SELECT * FROM t")
    assert not (read / "x-wal").exists()
    leave_in_log(written / "x", "INSERT INTO t VALUES (2)")
    release_in_order(reader, writer, first)

    assert len(daemon.client.conflicts("coder").conflicts) == writes
    last = 3 if writes and first == "reader" else 2
    assert rows_of(daemon.folder("coder") / "files/x") == [1, last]


@needs.program("git")
@pytest.mark.parametrize("first", ["reader", "writer"])
@pytest.mark.parametrize("writes", [False, True])
def test_refreshing_an_index_is_no_change(daemon, first, writes):
    files = store_with_a_commit(daemon)
    (reader, read), (writer, written) = copy(daemon), copy(daemon)
    git(read, *(("rm", "-q", "--cached", "first.md") if writes else ("status",)))
    assert (read / ".git/index").read_bytes() != (files / ".git/index").read_bytes()
    commit(written, "second")
    release_in_order(reader, writer, first)

    assert len(daemon.client.conflicts("coder").conflicts) == writes
    assert ("second" in log(files)) == (not writes or first == "writer")


@needs.program("git")
@pytest.mark.parametrize(("hash", "version"), [("sha1", "2"), ("sha256", "2"), ("sha1", "4")])
def test_an_index_means_what_it_stages(tmp_path, hash, version):
    def meaning():
        return git_index.meaning((tmp_path / ".git/index").read_bytes())

    git(tmp_path, "init", "-q", f"--object-format={hash}")
    git(tmp_path, "config", "index.version", version)
    for length in range(1, 10):
        commit(tmp_path, "n" * length)
    (tmp_path / "later").touch()
    seen = [meaning()]
    for words in ("add", "-N", "later"), ("add", "--chmod=+x", "n.md"), ("mv", "nn.md", "mm.md"):
        git(tmp_path, *words)
        assert meaning() not in seen
        seen.append(meaning())
        before = (tmp_path / ".git/index").read_bytes()
        os.utime(tmp_path / "nnn.md", (len(seen), len(seen)))
        git(tmp_path, "status")
        assert (tmp_path / ".git/index").read_bytes() != before and meaning() == seen[-1]
    assert git_index.meaning(before[:-1]) == [before[:-1]]


def by_task(daemon, task, script):
    with daemon.client.mount("coder", task=task) as lease:
        leave_in_log(f"{lease.path}/x", script)


@pytest.mark.parametrize("writes", [False, True])
@pytest.mark.parametrize("undone", ["made", "added"])
def test_a_reader_brings_back_nothing_that_was_reverted(daemon, undone, writes):
    by_task(daemon, "made", "CREATE TABLE t (x); PRAGMA wal_checkpoint(TRUNCATE)")
    if undone == "added":
        by_task(daemon, "added", "INSERT INTO t VALUES (1)")
    else:
        by_task(daemon, "made", "INSERT INTO t VALUES (1)")
    lease, path = copy(daemon)
    assert daemon.client.revert("coder", task=undone).warnings == []
    with closing(sqlite3.connect(path / "x")) as db:
        db.executescript("INSERT INTO t VALUES (2)" if writes else "SELECT * FROM t")
    warnings, live = lease.release().warnings, daemon.folder("coder") / "files/x"

    if undone == "added":
        assert (rows_of(live), len(daemon.client.conflicts("coder").conflicts)) == ([], writes)
    else:
        assert live.exists() == writes == ("is back" in str(warnings))


def test_a_reader_holds_up_no_revert(daemon):
    by_task(daemon, "s", "CREATE TABLE t (x)")
    by_task(daemon, "t", "INSERT INTO t VALUES (1)")
    with daemon.client.mount("coder", task="reader") as lease:
        assert rows_of(live := f"{lease.path}/x") == [1]
    assert daemon.client.revert("coder", task="t").warnings == []
    assert rows_of(live) == []


_CRASHING = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript("CREATE TABLE t (x); INSERT INTO t VALUES (1); PRAGMA cache_size = 1")
db.executemany("INSERT INTO t VALUES (?)", [["z" * 900]] * 500)
os._exit(0)
"""


def test_rolling_a_journal_back_is_no_change(daemon):
    with daemon.client.mount("coder") as lease:
        subprocess.run([sys.executable, "-c", _CRASHING, live := f"{lease.path}/x"], check=True)
    (reader, read), (writer, written) = copy(daemon), copy(daemon)
    assert (read / "x-journal").exists() and rows_of(read / "x") == [1]
    with closing(sqlite3.connect(written / "x")) as db:
        db.executescript("INSERT INTO t VALUES (2)")
    release_in_order(reader, writer, "reader")
    assert (daemon.conflicts("coder"), rows_of(live)) == ([], [1, 2])


@pytest.mark.parametrize("how", ["revert", "merge"])
def test_a_kill_between_a_database_and_its_log_loses_no_row_after_a_reader(daemon, how):
    daemon.probe("skip", "notice writes")
    by_task(daemon, "s", "CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    if how == "revert":
        by_task(daemon, "t", "INSERT INTO t VALUES (2)")
        request = partial(daemon.impatient.revert, "coder", task="t")
    else:
        lease, path = copy(daemon)
        leave_in_log(path / "x", "INSERT INTO t VALUES (2)")
        request = partial(daemon.impatient.release, lease.lease)
    with daemon.client.mount("coder", task="reader") as reader:
        rows_of(live := f"{reader.path}/x")
    with daemon.paused("put a file in place", request, after=True):
        daemon.kill()
    daemon.start(probe=[("skip", ["notice writes"])])
    if how == "merge":
        request()
    assert (daemon.conflicts("coder"), rows_of(live)) == ([], [1] if how == "revert" else [1, 2])
