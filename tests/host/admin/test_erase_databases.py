"""A task has a database open as it is erased, and SQLite would log the erased pages again."""

import os
import shutil
import sqlite3
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path

import pytest

from memoryd import CannotErase, InvalidArgument, StoreBusy
from tests.support import needs
from tests.support.databases import leave_half_folded, leave_in_log, rows_of, sound_rows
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
            dbs.append(stack.enter_context(closing(sqlite3.connect(path, timeout=0))))
            path.chmod(0o444)
        Path(lease.path, "m.db").unlink()
        daemon.restart(probe=[("limit_descriptors", [96])])
        daemon.client.erase("coder", path=erased, force=True)
        paths[0].parent.mkdir(parents=True)
        for path, db in zip(paths, dbs, strict=True):
            path.touch()
            try_to_add(lease, db)
    assert holding(Path(lease.path), "zebra") == []


def assert_spares_a_new_one(path, db):
    leave_in_log(path, "CREATE TABLE t AS SELECT 'new'")
    for script in "INSERT INTO t VALUES ('stray')", "PRAGMA wal_checkpoint(TRUNCATE)":
        with suppress(sqlite3.DatabaseError):
            db.executescript(script)
    assert sound_rows(path) == ["new"]


@pytest.mark.parametrize("restarts", [False, True])
def test_nor_does_its_checkpoint_take_a_new_ones_rows(daemon, lease, restarts):
    with connect(lease) as db:
        daemon.client.erase("coder", path="m.db", force=True)
        assert_is_gone(daemon, lease)
        if restarts:
            daemon.restart()
        assert_spares_a_new_one(Path(lease.path, "m.db"), db)
    daemon.client.erase("coder", force=True)
    assert os.listdir(daemon.state / "removed") == []


def test_nor_does_one_whose_process_was_reading_through_another(daemon, lease):
    with connect(lease) as first, connect(lease) as second:
        first.executescript("INSERT INTO t VALUES ('first')")
        daemon.client.erase("coder", path="m.db", force=True)
        assert_spares_a_new_one(Path(lease.path, "m.db"), second)
        with pytest.raises(sqlite3.DatabaseError):  # It would be acknowledged, and lost.
            first.executescript("INSERT INTO t VALUES ('later')")
    assert_is_gone(daemon, lease)


@pytest.mark.parametrize("after", [False, True])
def test_a_kill_at_its_removal_brings_nothing_back(daemon, lease, after):
    erase = partial(daemon.impatient.erase, "coder", path="m.db", force=True)
    with connect(lease) as db:
        with daemon.paused("remove an erased file", erase, after=after):
            daemon.kill()
        daemon.start()
        try_to_add(lease, db)
        assert_is_gone(daemon, lease)


@pytest.mark.parametrize("cause", ["hard link", "failing disk"])
def test_one_that_cant_be_blanked_is_locked(daemon, lease, cause):
    if cause == "hard link":
        os.link(Path(lease.path, "m.db"), daemon.root / "other")
    else:
        daemon.probe("refuse", "blank a file", "EIO")
    with connect(lease) as db:
        daemon.client.erase("coder", path="m.db", force=True)
        try_to_add(lease, db)
        assert_is_gone(daemon, lease)


def test_one_in_a_repository_is_locked_too(daemon, lease):
    (git := Path(lease.path, ".git")).mkdir()
    path = Path(lease.path, "m.db").rename(git / "cache.db")
    with closing(sqlite3.connect(path, timeout=0)) as db:
        daemon.client.erase("coder", path=".git", force=True)
        git.mkdir()
        assert_spares_a_new_one(path, db)


@needs.root
def test_one_in_a_home_on_another_mount_is_locked_across_a_restart(daemon, small_disk):
    lease = daemon.client.mount("coder", small_disk, mode="copy")
    leave_in_log(path := Path(lease.path, "m.db"), "CREATE TABLE t AS SELECT 'zebra'")
    with connect(lease) as db:
        daemon.client.erase("coder", path="m.db", force=True)
        assert holding(small_disk, "zebra") == []
        daemon.restart()
        assert_spares_a_new_one(path, db)
    lease.release()
    assert list(small_disk.glob(".memoryd-removed*")) == os.listdir(daemon.state / "removed") == []


def test_an_ignored_one_goes_whole_for_a_text_in_its_log(daemon, home):
    daemon.configure('[runtimes.cached]\nignore = ["cache.db*"]\n')
    lease = daemon.client.mount("coder", home, runtime="cached")
    with closing(sqlite3.connect(Path(lease.path, "cache.db"), timeout=0)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 'zebra'")
        daemon.client.erase("coder", text="zebra", force=True)
        with suppress(sqlite3.DatabaseError):
            db.executescript("PRAGMA wal_checkpoint")
    assert_is_gone(daemon, lease)


def test_a_store_isnt_renamed_under_a_connection_that_outlives_its_lease(daemon):
    with daemon.client.mount("coder") as lease:
        leave_in_log(path := Path(lease.path, "m.db"), "CREATE TABLE t AS SELECT 'zebra'")
    with closing(sqlite3.connect(path)), pytest.raises(StoreBusy, match=r"has .*m\.db open"):
        daemon.client.rename("coder", "writer")
    daemon.client.rename("coder", "writer")


def test_nor_does_such_a_one_reach_the_store_that_follows_an_emptied_trash(daemon):
    with daemon.client.mount("coder") as lease:
        leave_in_log(path := Path(lease.path, "m.db"), "CREATE TABLE t AS SELECT 'zebra'")
    with closing(sqlite3.connect(path, timeout=0)) as db:
        daemon.client.put_trash("coder")
        daemon.client.empty_trash()
        with daemon.client.mount("coder"):
            assert_spares_a_new_one(path, db)


@pytest.mark.parametrize("erased", ["new.db", None])
def test_a_connection_to_one_that_was_still_empty_spares_the_next(daemon, lease, erased):
    with closing(sqlite3.connect(path := Path(lease.path, "new.db"), timeout=0)) as db:
        daemon.client.erase("coder", path=erased, force=True)
        lease.release()
        daemon.client.mount("coder", lease.home, mode=lease.mode)
        assert_spares_a_new_one(path, db)


@pytest.mark.parametrize(
    "script",
    [
        "PRAGMA locking_mode = EXCLUSIVE; INSERT INTO t VALUES (1)",
        """PRAGMA journal_mode = DELETE; PRAGMA cache_size = 1;
           BEGIN; UPDATE t SET x = 'horse'; INSERT INTO t VALUES (zeroblob(3000000))""",
    ],
    ids=["exclusive", "in a large transaction"],
)
def test_one_that_cant_be_locked_has_no_name_for_its_cached_pages_to_come_back_to(daemon, script):
    lease = daemon.client.mount("coder")
    leave_in_log(Path(lease.path, "m.db"), "CREATE TABLE t AS SELECT 'zebra' x")
    with connect(lease) as db:
        db.executescript(script)
        daemon.client.erase("coder", path="m.db", force=True)
        with suppress(sqlite3.DatabaseError):
            db.rollback()
            db.executescript("INSERT INTO t VALUES ('later'); PRAGMA wal_checkpoint")
        assert_is_gone(daemon, lease)


def test_a_note_that_is_being_saved_anew_has_no_name_to_come_back_to(daemon, lease):
    with open(Path(lease.path, "a.md"), "w") as note:
        daemon.client.erase("coder", path="a.md", force=True)
        note.write("giraffe")
        note.flush()
        assert holding(daemon.state, "giraffe") == []


def test_a_log_is_never_erased_without_its_database(daemon):
    with daemon.client.mount("coder") as lease:
        leave_half_folded(path := Path(lease.path, "m.db"), "zeroblob(9000)", "'zebra'")
    with pytest.raises(CannotErase, match=r"m\.db holds it, and its log isn't plain text"):
        daemon.client.erase("coder", text="zebra")
    with pytest.raises(InvalidArgument, match=r"m\.db-wal is the log of m\.db"):
        daemon.client.erase("coder", path="m.db-wal")
    assert sound_rows(path) == [bytes(9000), "zebra"]
