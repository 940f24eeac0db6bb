"""A fault, or a linked task that opens the database, at each step of each way to replace one."""

import itertools
import shutil
import sqlite3
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.crash.test_sweeps import each_fault, sweep
from tests.support.databases import (
    Opener,
    leave_half_folded,
    leave_in_log,
    sound_rows,
    try_to_commit,
)
from tests.support.waiting import eventually

OLD = [bytes(9000), "old"]
NEW = [b"\1" * 20000, "new"]


def put(folder, rows, *, log="half folded"):
    for each in Path(folder).glob("m.db*"):
        each.unlink()
    if rows:
        path, first, second = Path(folder, "m.db"), f"x'{rows[0].hex()}'", f"'{rows[1]}'"
        if log == "half folded":
            leave_half_folded(path, first, second)
            return
        with closing(sqlite3.connect(path)) as db:
            db.executescript(f"CREATE TABLE t (x); INSERT INTO t VALUES ({first})")
            if log is None:
                db.executescript(f"INSERT INTO t VALUES ({second})")
        if log == "without the header":
            leave_in_log(path, f"INSERT INTO t VALUES ({second})")


def write(daemon, task, rows, **how):
    with daemon.client.mount("coder", task=task) as lease:
        put(lease.path, rows, **how)
        Path(lease.path, "a.md").write_text(task)


def merge(daemon, old, new, **how):
    write(daemon, "first", old, **how)
    lease = daemon.client.mount("coder", daemon.home(), mode="copy")
    put(lease.path, new, **how)
    return lambda client: client.release(lease.lease)


def restore(daemon, old, new, **how):
    write(daemon, "first", new, **how)
    id = daemon.client.log("coder").snapshots[0].id
    write(daemon, "second", old, **how)
    return lambda client: client.restore("coder", id, force=True)


def revert(daemon, old, new, **how):
    restore(daemon, old, new, **how)
    return lambda client: client.revert("coder", task="second", request_id="once")


def resolve(daemon, old, new, **how):
    release = merge(daemon, None, new, **how)
    write(daemon, "second", old, **how)
    release(daemon.client)
    (conflict,) = daemon.client.conflicts("coder").conflicts
    return lambda client: client.resolve_conflict("coder", conflict.id, keep="conflict")


def migrate(daemon, old, new):
    write(daemon, "first", old)
    (daemon.folder("coder") / "files/m.db").touch()
    (memories := daemon.home() / "memories").mkdir()
    put(memories, new)
    return lambda client: client.mount("coder", memories.parent)


def rows_in(folder):
    """As the next program would find them."""
    with tempfile.TemporaryDirectory() as scratch:
        for each in Path(folder).glob("m.db*"):
            shutil.copy(each, scratch)
        return sound_rows(Path(scratch, "m.db"))


def kept_rows(daemon):
    """Of the live database, of conflicts, and of the sides that lost."""
    return [row for each in daemon.folder("coder").rglob("m.db") for row in rows_in(each.parent)]


@pytest.mark.parametrize(
    ("way", "old", "new"),
    [
        *((way, OLD, NEW) for way in (merge, restore, revert, resolve)),
        *((way, OLD, None) for way in (merge, restore)),
        *((way, None, NEW) for way in (merge, migrate)),
    ],
)
def test_a_task_that_opens_it_meanwhile_loses_no_commit(tmp_path, way, old, new):
    closes = itertools.cycle([False, True])

    def prepare(daemon):
        request = way(daemon, old, new)
        return request, daemon.client.mount("coder", task="opener"), []

    def act(daemon, client, prepared):
        request, lease, committed = prepared
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(request, client)
            eventually(lambda: reply.done() or daemon.is_paused())
            opener = Opener(Path(lease.path, "m.db"), closes=next(closes))
            daemon.probe("resume")
        committed += opener.end()
        reply.result()

    def verify(daemon, prepared, acknowledged):
        rows = kept_rows(daemon)
        if way is restore:  # It is meant to take back what came before it.
            for each in daemon.client.log("coder").snapshots:
                if each.cause == "before restore":
                    daemon.client.restore("coder", each.id, force=True)
                    rows += rows_in(daemon.folder("coder") / "files")
        assert set(prepared[2]) <= set(rows)
        if way in (merge, resolve, migrate):
            assert set(new or ()) <= set(rows)

    sweep(tmp_path, "pause", prepare, act, verify)


def rows_unless_refused(folder):
    try:
        return rows_in(folder)
    except sqlite3.DatabaseError as error:
        assert error.sqlite_errorname == "SQLITE_NOTADB"
        return None


@each_fault
@pytest.mark.parametrize(
    ("way", "old", "new", "log"),
    [
        (merge, OLD, NEW, "half folded"),
        (restore, OLD, NEW, None),
        (revert, OLD, NEW, "without the header"),
    ],
)
def test_a_fault_leaves_it_whole_and_a_retry_finishes(tmp_path, kind, way, old, new, log):
    def prepare(daemon):
        request = way(daemon, old, new, log=log)
        daemon.client.mount("coder", task="linked")
        return request

    def act(daemon, client, request):
        try:
            request(client)
        finally:
            assert rows_unless_refused(daemon.folder("coder") / "files") in [old, new, None]

    def verify(daemon, request, acknowledged):
        is_reverted = "reverted" in [each.state for each in daemon.client.changes("coder").changes]
        assert rows_in(files := daemon.folder("coder") / "files") in [old, new]
        if not (acknowledged or is_reverted):
            request(daemon.client)
        assert (rows_in(files), daemon.conflicts("coder")) == (new, [])
        assert not list(daemon.folder("coder").glob("displaced/rewrite-*"))

    sweep(tmp_path, kind, prepare, act, verify)


@pytest.mark.parametrize(
    ("old", "new", "log"),
    [
        *((old, new, "half folded") for old, new in [(OLD, NEW), (OLD, []), ([], NEW)]),
        (OLD, NEW, "without the header"),
    ],
)
def test_a_task_that_commits_after_a_kill_loses_nothing(tmp_path, old, new, log):
    def prepare(daemon):
        return merge(daemon, old, new, log=log), daemon.client.mount("coder", task="linked"), []

    def act(daemon, client, prepared):
        request, lease, committed = prepared
        try:
            request(client)
        finally:
            assert rows_unless_refused(lease.path) in [old, new, None]
            if try_to_commit(Path(lease.path, "m.db"), "meanwhile"):
                committed.append("meanwhile")

    def verify(daemon, prepared, acknowledged):
        request, lease, committed = prepared
        request(daemon.client)
        if committed:
            assert rows_in(lease.path) in [old + committed, new + committed]
            assert set(new) <= set(kept_rows(daemon))
        else:
            assert rows_in(lease.path) == new

    sweep(tmp_path, "kill", prepare, act, verify)
