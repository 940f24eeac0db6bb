"""A database or a repository is in use on one host while another changes it."""

import os
import sqlite3
from contextlib import closing

import pytest

from tests.support import needs, postgres
from tests.support.daemon import DAY
from tests.support.databases import Opener, leave_in_log, rows_of
from tests.support.git import commit, git, log

pytestmark = [postgres.needed, pytest.mark.xdist_group("hub")]


@needs.program("git")
def test_a_pull_waits_for_gits_lock_and_undoes_no_commit(fleet):
    a, b = fleet.host(), fleet.host()
    with a.client.mount("coder") as lease:
        git(lease.path, "init", "-q")
        commit(ours := a.folder("coder") / "files", "first")
    a.client.sync()
    b.client.mount("coder")
    (lock := b.folder("coder") / "files/.git/index.lock").touch()
    with a.client.mount("coder"):
        commit(ours, "second")
    a.client.sync()

    before = lock.parent.stat().st_ctime_ns
    assert ".git in coder/default is in use" in b.client.sync().stores[0].warnings[0]
    fleet.sync()
    assert log(ours) == ["second", "first"]
    assert lock.parent.stat().st_ctime_ns == before  # Or each try would wake the next.
    lock.unlink()
    fleet.sync()

    assert log(ours) == log(b.folder("coder") / "files") == ["second", "first"]
    assert b.conflicts("coder") == []


def run(daemon, script):
    with daemon.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/x")) as db:
        db.executescript(script)


def rows(daemon):
    return rows_of(daemon.folder("coder") / "files/x")


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
@pytest.mark.parametrize("writes", [False, True])
def test_a_pull_waits_for_a_reader_and_undoes_no_row(fleet, journal, writes):
    a, b = fleet.host(), fleet.host()
    run(a, f"PRAGMA journal_mode = {journal}; CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    a.client.sync()
    with b.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/x")) as db:
        db.execute("SELECT * FROM t").fetchall()
        b.client.diff("coder")
        fleet.sync()
        run(a, "INSERT INTO t VALUES (2)")
        a.seed("coder", {"a.md": "one\n"})
        fleet.sync()
        b.seed("coder", {"a.md": "one\ntwo\n"})
        b.restart()
        fleet.sync()
        assert (rows(a), a.files("coder")["a.md"]) == ([1, 2], "one\ntwo\n")
        if writes:
            db.executescript("INSERT INTO t VALUES (3)")
    fleet.sync()

    assert rows(a) == rows(b) == ([1, 3] if writes else [1, 2])
    clashes = [each.path for host in (a, b) for each in host.client.conflicts("coder").conflicts]
    assert clashes == (["x"] if writes else [])


@pytest.mark.parametrize("when", ["while the pull waits", "first", "second"])
def test_a_log_that_a_reader_folds_undoes_no_row(fleet, postgres, when):
    def write(script):
        with a.client.mount("coder") as lease:
            leave_in_log(f"{lease.path}/x", script)

    a, b = fleet.host(), fleet.host()
    write("CREATE TABLE t (x); INSERT INTO t VALUES (1)")
    a.client.sync()
    with b.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/x")) as db:
        db.execute("SELECT * FROM t").fetchall()
        if when != "while the pull waits":
            postgres.stop()
        write("INSERT INTO t VALUES (2)")
        if when == "while the pull waits":
            fleet.sync()
    a.stop()
    b.stop()
    postgres.start()
    for host in (b, a) if when == "first" else (a, b):
        host.start().client.sync()
    fleet.sync()
    assert a.conflicts("coder") == b.conflicts("coder") == []
    assert rows(a) == rows(b) == [1, 2]


@pytest.mark.parametrize("is_whole", [False, True])
def test_an_expired_record_that_is_fetched_again_takes_no_key_back(fleet, is_whole):
    a, b = fleet.host(), fleet.host()
    run(a, "CREATE TABLE t (x)")
    a.client.sync()
    facts = b.client.store("coder").facts
    with b.client.mount("coder") as lease, closing(sqlite3.connect(f"{lease.path}/x")) as db:
        db.execute("SELECT * FROM t").fetchall()
        run(a, "INSERT INTO t VALUES (2)")
        fleet.sync()
        facts.add("old", key="k", expires_in="1d")
        fleet.sync()
        if is_whole:
            fleet.sql("UPDATE memoryd.stores SET floor = head")
        b.let_pass(2 * DAY, date_only=True)
        b.client.expire()
        b.client.sync()
        facts.add("new", key="k")
        b.client.sync()
        b.client.sync()
        assert [each.text for each in facts.all()] == ["new"]


def test_an_open_database_that_equals_a_restored_hubs_can_then_be_deleted(fleet):
    a, b = fleet.host(), fleet.host()
    run(a, "CREATE TABLE t (x)")
    a.client.sync()
    with b.client.mount("coder") as lease:
        with closing(sqlite3.connect(f"{lease.path}/x")) as db:
            db.execute("SELECT * FROM t").fetchall()
            fleet.restore(fleet.backup())
            fleet.sync()
        os.unlink(f"{lease.path}/x")
    fleet.sync()
    assert a.files("coder") == b.files("coder") == {}


def test_a_task_that_opens_a_database_during_a_pull_loses_no_row(fleet):
    a, b = fleet.host(), fleet.host()
    run(a, "PRAGMA journal_mode = WAL; CREATE TABLE t (x)")
    a.client.sync()
    with b.client.mount("coder") as lease:

        def change_and_pull():
            run(a, "INSERT INTO t VALUES ('pulled')")
            fleet.sync()

        with b.paused("rewrite a database", change_and_pull) as pull:
            opener = Opener(f"{lease.path}/x", closes=False)
        opener.end()
        pull.result()
    fleet.sync()
    assert rows(a) == rows(b) == ["pulled", "at once", "later"]
    assert a.conflicts("coder") == b.conflicts("coder") == []
