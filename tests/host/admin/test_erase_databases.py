"""A task has a database open as it is erased, and SQLite would log the erased pages again."""

import os
import resource
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import pytest

from tests.support.databases import leave_in_log, rows_of
from tests.support.files import holding


@pytest.fixture(params=["link", "copy"])
def lease(request, daemon, home):
    with daemon.client.mount("coder") as first:
        leave_in_log(path := Path(first.path, "m.db"), "CREATE TABLE t AS SELECT 'zebra'")
        rows_of(path)
    return daemon.client.mount("coder", home, mode=request.param)


def connect(lease):
    return closing(sqlite3.connect(Path(lease.path, "m.db"), timeout=0))


def try_to_add(lease, db):
    """Once another connection has made the file anew."""
    Path(lease.path, "m.db").touch()
    with suppress(sqlite3.DatabaseError):
        db.executescript("INSERT INTO t VALUES ('later')")


def assert_is_gone(daemon, lease):
    assert holding(Path(lease.path), "zebra") == holding(daemon.state, "zebra") == []


def test_a_connection_that_has_read_nothing_yet_brings_nothing_back(daemon, lease):
    with connect(lease) as db:
        daemon.client.erase("coder", path="m.db", force=True)
        try_to_add(lease, db)
    assert_is_gone(daemon, lease)


@pytest.mark.parametrize("target", ["keep readers from a database", "remove an erased file"])
@pytest.mark.parametrize("after", [False, True])
def test_nor_does_one_that_begins_to_read_meanwhile(daemon, lease, target, after):
    erase = partial(daemon.client.erase, "coder", path="m.db", force=True)
    with connect(lease) as db:
        with daemon.paused(target, erase, after=after), suppress(sqlite3.OperationalError):
            db.execute("SELECT * FROM t").fetchall()
        try_to_add(lease, db)
    assert_is_gone(daemon, lease)


def test_its_hard_link_elsewhere_stays_whole(daemon, lease):
    os.link(Path(lease.path, "m.db"), other := daemon.root / "other")
    daemon.client.erase("coder", path="m.db", force=True)
    assert rows_of(other) == ["zebra"]


def test_nor_does_it_reach_the_next_store_of_that_name(daemon, lease):
    with connect(lease) as db:
        daemon.client.erase("coder", force=True)
        lease.release()
        later = daemon.client.mount("coder", lease.home, mode=lease.mode)
        try_to_add(later, db)
    assert_is_gone(daemon, later)


def test_nor_does_it_use_the_log_of_a_new_database(daemon, lease):
    with connect(lease) as db:
        daemon.client.erase("coder", path="m.db", force=True)
        leave_in_log(path := Path(lease.path, "m.db"), "CREATE TABLE t AS SELECT 'new'")
        rows_of(path)
        leave_in_log(path, "CREATE TABLE u (x)")  # The first page is in the log, and not the rows.
        try_to_add(lease, db)
    assert rows_of(path) == ["new"]


@pytest.mark.parametrize("erased", ["many", None])
def test_many_open_ones_that_are_read_only_take_few_descriptors(daemon, lease, erased):
    paths = [Path(lease.path, f"many/{number}.db") for number in range(100)]
    paths[0].parent.mkdir()
    with ExitStack() as stack:
        dbs = []
        for path in paths:
            shutil.copy(Path(lease.path, "m.db"), path)
            dbs.append(stack.enter_context(closing(sqlite3.connect(path))))
            path.chmod(0o444)
        Path(lease.path, "m.db").unlink()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (96, 96))
        daemon.client.erase("coder", path=erased, force=True)
        paths[0].parent.mkdir(parents=True)
        for path, db in zip(paths, dbs, strict=True):
            path.touch()
            try_to_add(lease, db)
    assert holding(Path(lease.path), "zebra") == []
