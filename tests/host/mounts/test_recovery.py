"""What is out in homes outlasts any damage to the catalog."""

import os
import sqlite3
from contextlib import closing

import pytest

from memoryd import CannotMigrate
from tests.support.files import tree


def damage(daemon, name, just_before=lambda: None):
    """Overwrite the first page of one table or index."""
    with closing(sqlite3.connect(path := daemon.state / "catalog.db")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name]).fetchone()
        (size,) = db.execute("PRAGMA page_size").fetchone()
        db.execute("PRAGMA user_version=" + str(db.execute("PRAGMA user_version").fetchone()[0]))
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # That write empties the daemon's cache.
    just_before()
    with open(path, "r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


def mend(daemon, how):
    if how == "repair":
        assert daemon.client.check(repair=True).repaired[0].problem == "the catalog is damaged"
    else:
        daemon.restart()
    assert daemon.log("database.set_aside")


each_way = pytest.mark.parametrize("how", ["repair", "restart"])


def test_a_check_reads_the_disk_and_not_what_the_daemon_remembers(daemon):
    daemon.seed("coder", {"a": "one\n"})
    damage(daemon, "leases", just_before=daemon.client.check)
    assert [each.problem for each in daemon.client.check().problems] == ["the catalog is damaged"]


@each_way
@pytest.mark.parametrize("name", ["stores_by_folded", "copies_by_home", "copies", "leases"])
def test_a_leased_copy_is_still_merged(daemon, home, name, how):
    daemon.seed("coder", {"a": "one\n", "gone": "x"})
    lease = daemon.client.mount("coder", home, mode="copy")
    damage(daemon, name)
    mend(daemon, how)
    assert daemon.leases() == [lease.lease]
    daemon.seed("coder", {"a": "zero\none\n"})
    tree(home / "memories", {"a": "one\ntwo\n"})
    (home / "memories/gone").unlink()
    assert lease.release().warnings == []
    assert (daemon.files("coder"), os.listdir(home)) == ({"a": "zero\none\ntwo\n"}, [])


@each_way
@pytest.mark.parametrize("name", ["stores_by_folded", "handovers"])
def test_a_handover_is_still_finished(daemon, home, name, how):
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    tree(home / "memories", {"a": "x"})
    (home / "memories/a").chmod(0)
    with pytest.raises(CannotMigrate):
        lease.release()
    damage(daemon, name)
    mend(daemon, how)
    next(home.glob(".memoryd-*/a")).chmod(0o600)
    daemon.restart() if how == "repair" else lease.release()
    assert daemon.files("coder") == {"a": "x"}


@each_way
def test_a_lapsed_link_still_claims_its_home(daemon, home, how):
    lease = daemon.client.mount("coder", home, ttl_seconds=60)
    daemon.let_pass(61)
    assert daemon.leases() == []
    damage(daemon, "stores_by_folded")
    mend(daemon, how)
    (home / "memories").unlink()
    tree(home / "memories", {"a": "late"})
    assert lease.release().migration.added == ["a"]


def test_a_copy_that_has_lost_both_its_records_is_kept_and_deletes_nothing(daemon, home):
    daemon.seed("coder", {"a": "one\n", "b": "kept"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.stop()
    for path in daemon.state / "catalog.db", daemon.folder("coder") / "store.db":
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("DELETE FROM copies")
    tree(home / "memories", {"new": "x"})
    daemon.start()
    lease.release()
    assert (daemon.files("coder"), os.listdir(home)) == (
        {"a": "one\n", "b": "kept", "new": "x"},
        [],
    )
