"""A connection outlives its database in a home, and would use the log of the next owner's."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

from memoryd import HomeBusy
from tests.support.databases import leave_in_log, rows_of, sound_rows


def make(folder, row):
    leave_in_log(path := Path(folder, "m.db"), f"CREATE TABLE t AS SELECT '{row}'")
    rows_of(path)
    return path


def connect(path, access):
    return closing(sqlite3.connect(f"file:{path}?mode={access}", uri=True, timeout=0))


@pytest.fixture(autouse=True)
def owners(daemon):
    for name in "alice", "bob":
        with daemon.client.mount(name) as lease:
            make(lease.path, name)


def assert_spares_bob(daemon, home, db):
    with daemon.client.mount("bob", home, mode="copy") as lease:
        leave_in_log(Path(lease.path, "m.db"), "INSERT INTO t VALUES ('secret')")
        with pytest.raises(sqlite3.OperationalError, match="locked"):
            db.execute("SELECT * FROM t")
        with suppress(sqlite3.DatabaseError):
            db.executescript("INSERT INTO t VALUES ('stray'); PRAGMA wal_checkpoint(TRUNCATE)")
    assert sound_rows(daemon.folder("bob") / "files/m.db") == ["bob", "secret"]


@pytest.mark.parametrize(
    ("mode", "access"), [("readonly", "rw"), ("readonly", "ro"), ("copy", "ro"), ("review", "ro")]
)
def test_one_to_a_released_copy_is_locked_out(daemon, home, mode, access):
    lease = daemon.client.mount("alice", home, mode=mode)
    with connect(Path(lease.path, "m.db"), access) as db:
        lease.release()
        assert_spares_bob(daemon, home, db)


def test_so_is_a_reader_of_one_that_was_migrated(daemon, home):
    (home / "memories").mkdir()
    with connect(make(home / "memories", "carol"), "ro") as db:
        daemon.client.mount("carol", home).release()
        assert_spares_bob(daemon, home, db)
    assert rows_of(daemon.folder("carol") / "files/m.db") == ["carol"]


def test_a_homes_own_isnt_moved_aside_while_it_is_open(daemon, home):
    (home / "memories").mkdir()
    path = make(home / "memories", "carol")
    with connect(path, "rw"), pytest.raises(HomeBusy, match=r"has .*m\.db open"):
        daemon.client.mount("bob", home, mode="readonly")
    assert (rows_of(path), daemon.leases()) == (["carol"], [])
