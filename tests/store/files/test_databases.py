"""A database is replaced or removed beside linked tasks. See also `tests/crash`."""

import fcntl
import os
import shutil
import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import pytest

from memoryd import DiskFull, NoDaemon, StorageFailed, StoreBusy
from tests.support.databases import Opener, leave_in_log, rows_of, sound_rows, try_to_commit
from tests.support.files import fill
from tests.support.waiting import eventually


def make(path, rows, page_size=4096, journal="DELETE"):
    Path(path).unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA page_size = {page_size}")
        db.execute(f"PRAGMA journal_mode = {journal}")
        db.execute("CREATE TABLE t (x)")
        db.executemany("INSERT INTO t VALUES (?)", [(row,) for row in rows])
        db.commit()


def versions(daemon, first, second):
    """Two tasks call these with the path. Returns it, and a restore of what the first left."""
    path, ids = daemon.folder("coder") / "files/m.db", []
    for write in first, second:
        with daemon.client.mount("coder") as lease:
            Path(lease.path, "a.md").write_text("a\n")
            write(path)
        ids.append(daemon.client.log("coder").snapshots[0].id)
    return path, partial(daemon.impatient.restore, "coder", ids[0], force=True)


def of(*rows, **how):
    return lambda path: make(path, rows, **how)


def nothing(path):
    pass


def only_new(path):
    Path(f"{path}-wal").unlink(missing_ok=True)
    make(path, ["new"])


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_task_that_opens_it_during_the_rewrite_goes_on_with_the_new_one(daemon, journal):
    path, restore = versions(daemon, of("old", journal=journal), of("new", journal=journal))
    with daemon.client.mount("coder"):
        with daemon.paused("rewrite a database", restore) as reply:
            opener = Opener(path, closes=False, journal=journal, patience=30)
        assert (opener.end(), reply.result().warnings) == (["at once", "later"], [])
    assert (sound_rows(path), daemon.conflicts("coder")) == (["old", "at once", "later"], [])


@pytest.mark.parametrize("closes", [False, True])
def test_one_that_a_task_got_to_first_stays_and_the_other_is_a_conflict(daemon, closes):
    def add(path):
        leave_in_log(path, "INSERT INTO t VALUES ('new')")

    path, restore = versions(daemon, of("old", journal="WAL"), add)
    with daemon.client.mount("coder"):
        with daemon.paused("replace a database", restore) as reply:
            opener = Opener(path, closes=closes)
        committed = opener.end()
    assert "m.db can't come back" in reply.result().warnings[0]
    (conflict,) = daemon.client.conflicts("coder").conflicts
    kept = Path(daemon.client.show_conflict("coder", conflict.id).folder, "m.db")
    assert (sound_rows(path), rows_of(kept)) == (["old", "new", *committed], ["old"])


def test_one_that_was_to_go_stays_with_a_warning(daemon):
    path, restore = versions(daemon, nothing, of("new"))
    with daemon.client.mount("coder"), daemon.paused("replace a database", restore) as reply:
        Opener(path, closes=True, patience=30).end()
    done = reply.result()
    assert done.warnings == ["m.db isn't removed, since a task has just used it."]
    assert (done.removed, sound_rows(path)) == ([], ["new", "at once"])


@pytest.mark.parametrize("after", [False, True])
def test_a_task_that_opens_it_as_it_goes_begins_a_new_one(daemon, after):
    path, restore = versions(daemon, nothing, of("new", journal="WAL"))
    with daemon.client.mount("coder"):
        with daemon.paused("ask who waits for a file", restore, after=after):
            opener = Opener(path, closes=False, patience=30)
        assert opener.end() == ["at once", "later"]
    assert (sound_rows(path), daemon.conflicts("coder")) == (["at once", "later"], [])


@pytest.mark.parametrize("target", ["mark a database", "rewrite a database", "put a file in place"])
@pytest.mark.parametrize("opens", [False, True])
def test_one_that_a_task_renames_into_its_place_stays(daemon, target, opens):
    def logged(path):
        leave_in_log(path, "CREATE TABLE t AS SELECT zeroblob(9000)")

    path, restore = versions(daemon, logged, only("small pages"))
    make(other := daemon.root / "other", ["other"])
    with daemon.client.mount("coder"), daemon.paused(target, restore):
        other.rename(path)
        assert not opens or sound_rows(path) == ["other"]
    assert (sound_rows(path), len(daemon.conflicts("coder"))) == (["other"], 1)


def test_one_that_a_task_renames_away_isnt_removed_there(daemon):
    path, restore = versions(daemon, nothing, partial(leave_in_log, script="CREATE TABLE t (x)"))
    content = path.read_bytes()
    with daemon.client.mount("coder"), daemon.paused("mark a database", restore, after=True):
        moved = path.rename(path.with_name("kept.db"))
    assert moved.read_bytes() == content


def test_a_connection_that_gets_it_just_as_it_goes_cant_use_the_next_ones_log(daemon):
    """A handle stands for an `open` that has found the file, and has yet to meet the lease."""
    path, restore = versions(daemon, nothing, of("new", journal="WAL"))
    handle = os.open(path, os.O_PATH)
    with daemon.client.mount("coder"):
        with daemon.paused("tend removed databases", restore, after=True):
            late = os.open(f"/proc/self/fd/{handle}", os.O_RDWR)
        with pytest.raises(BlockingIOError):
            fcntl.lockf(late, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, 0x40000000)
        assert (path.exists(), any(os.read(late, 9000))) == (False, False)
    os.close(late)
    os.close(handle)


def test_a_reader_with_pages_in_its_cache_keeps_it_from_being_rewritten(daemon):
    path, restore = versions(daemon, of("old"), of("new"))
    reader = sqlite3.connect(f"file:{path}?mode=ro", uri=True)
    with daemon.client.mount("coder"), closing(reader):
        reader.execute("SELECT * FROM t").fetchall()
        with pytest.raises(StoreBusy, match=r"m\.db is in use"):
            restore()


@pytest.mark.parametrize("cause", ["hard link", "filesystem"])
@pytest.mark.parametrize("has_log", [False, True])
def test_one_that_cant_be_rewritten_is_replaced_once_no_task_is_linked(daemon, cause, has_log):
    logged = partial(leave_in_log, script="CREATE TABLE t AS SELECT 'old'")
    path, restore = versions(daemon, logged if has_log else of("old"), only_new)
    other = daemon.root / "other"
    (os.link if cause == "hard link" else shutil.copy)(path, other)
    if cause == "filesystem":
        daemon.probe("skip", "hold off openers")
    with daemon.client.mount("coder"), pytest.raises(StoreBusy, match=cause):
        restore()
    restore()
    assert (rows_of(path), rows_of(other)) == (["old"], ["new"])


def damaged(path):
    make(path, ["old"])
    path.write_bytes(path.read_bytes()[:16] + b"\xff" * 5001)


def read_only(path):
    make(path, ["read only"])
    path.chmod(0o444)


SHAPES = {
    "small pages": of("a" * 30000, page_size=512),
    "large pages": of("b", page_size=65536, journal="WAL"),
    "a kept journal": of("c" * 9000, journal="PERSIST"),
    "read-only": read_only,
    "damaged": damaged,
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("no database\n"),
}


def only(shape):
    def write(path):
        for each in path.parent.glob("m.db*"):
            each.unlink()
        SHAPES[shape](path)

    return write


def state(path):
    return {e.name: (e.read_bytes(), e.stat().st_mode) for e in path.parent.glob("m.db*")}


@pytest.mark.parametrize("shape", SHAPES)
def test_any_file_becomes_exactly_any_other(daemon, shape):
    path, restore = versions(daemon, only(shape), nothing)
    wanted = state(path)
    with daemon.client.mount("coder"):
        for other in SHAPES:
            only(other)(path)
            assert (restore().warnings, state(path)) == ([], wanted), other
    assert daemon.client.check(read_data=True).problems == []


@pytest.mark.parametrize("old", ["small pages", "large pages", "a kept journal"])
@pytest.mark.parametrize("new", ["small pages", "large pages"])
def test_sqlite_refuses_one_that_a_kill_cut_off_until_a_start_finishes_it(daemon, old, new):
    def change(path):
        only(old)(path)
        with closing(sqlite3.connect(path)) as db:
            db.executescript("INSERT INTO t VALUES ('more')")

    path, restore = versions(daemon, only(new), nothing)
    wanted = path.read_bytes()
    with daemon.client.mount("coder"):
        change(path)
    with daemon.paused("rewrite a database", restore) as reply:
        daemon.kill()
    assert isinstance(reply.exception(), NoDaemon)
    with pytest.raises(sqlite3.DatabaseError, match="not a database"):
        sound_rows(path)
    daemon.start()
    assert path.read_bytes() == wanted


def cut_off(daemon):
    """A copy's merge of the row "copy". Returns the database, and the copy's lease."""
    daemon.probe("skip", "notice writes")
    make(path := Path(daemon.client.mount("coder").path, "m.db"), ["old"])
    copy = daemon.client.mount("coder", daemon.home(), mode="copy")
    make(Path(copy.path, "m.db"), ["old", "copy" * 2000])
    with daemon.paused("rewrite a database", partial(daemon.impatient.release, copy.lease)):
        daemon.kill()
    return path, copy


@pytest.mark.parametrize(
    ("write", "put"),
    [
        (of("own"), os.rename),
        (of("own" * 9000), shutil.copy),
        (of("own"), shutil.copy),
        (SHAPES["text"], os.rename),
        (SHAPES["text"], shutil.copy),
    ],
)
def test_a_start_leaves_a_file_that_was_saved_since(daemon, write, put):
    path, copy = cut_off(daemon)
    write(other := daemon.root / "other")
    saved = other.read_bytes()
    put(other, path)
    daemon.start()
    copy.release()
    assert (list(state(path)), path.read_bytes()) == (["m.db"], saved)
    assert len(daemon.conflicts("coder")) == 1


def test_a_start_finishes_one_that_a_task_has_set_aside(daemon):
    path, _ = cut_off(daemon)
    moved = path.rename(path.with_name("corrupt.db"))
    daemon.start()
    assert sound_rows(moved) == ["old", "copy" * 2000]


@pytest.mark.parametrize("target", ["mark a database", "put a file in place"])
def test_a_start_takes_the_mark_off_one_that_a_task_is_using_through_its_log(daemon, target):
    def logged(path, row, page_size):
        only("empty")(path)
        make(path, [], page_size)
        leave_in_log(path, f"CREATE TABLE u (x); INSERT INTO t VALUES ('{row}')")

    daemon.probe("skip", "notice writes")
    logged(path := Path(daemon.client.mount("coder").path, "m.db"), "old", 512)
    copy = daemon.client.mount("coder", daemon.home(), mode="copy")
    logged(Path(copy.path, "m.db"), "new", 8192)
    with daemon.paused(target, partial(daemon.impatient.release, copy.lease), after=True):
        daemon.kill()
    with closing(sqlite3.connect(path)) as db:
        db.executescript("INSERT INTO t VALUES ('meanwhile')")
        daemon.start()
        assert not list(daemon.folder("coder").glob("displaced/rewrite-*"))
    assert sound_rows(path) == ["old" if target == "mark a database" else "new", "meanwhile"]


def test_history_takes_no_database_that_cant_be_finished_yet(daemon):
    path, restore = versions(daemon, of("old"), of("new"))
    daemon.probe("refuse", "rewrite a database", "EIO")
    with pytest.raises(StorageFailed):
        restore()
    assert "rewrite was cut off" in " ".join(daemon.client.mount("coder").warnings)
    daemon.restart()
    assert sound_rows(path) == ["old"]


def test_one_that_a_disk_error_cut_off_is_finished_for_a_linked_task_unasked(daemon):
    path, restore = versions(daemon, of("old"), of("new"))
    daemon.restart(probe=[("hurry_leftovers", []), ("skip", ["notice writes"])])
    daemon.client.mount("coder")
    daemon.probe("refuse", "rewrite a database", "EIO", 5)
    with pytest.raises(StorageFailed):
        restore()
    eventually(lambda: try_to_commit(path, "later"))
    assert sound_rows(path) == ["old", "later"]


def test_a_start_finishes_it_in_a_state_folder_that_was_copied(daemon):
    path, _ = cut_off(daemon)
    shutil.copytree(daemon.state.rename(daemon.root / "former"), daemon.state, symlinks=True)
    daemon.start().client.diff("coder")
    assert (list(state(path)), rows_of(path)) == (["m.db"], ["old", "copy" * 2000])


@pytest.mark.parametrize("free", [700, 1300, 2000])
def test_a_full_disk_leaves_it_readable(cramped, small_disk, free):
    large = os.urandom(500_000)
    path, restore = versions(cramped, of("old", large), of("old"))
    fill(small_disk)
    os.truncate(filler := small_disk / "filler", filler.stat().st_size - free * 1024)
    wanted = ["old"]
    with suppress(DiskFull):
        restore()
        wanted.append(large)
    fill(small_disk)
    assert sound_rows(path) == wanted


def test_restoring_only_a_log_beside_an_emptied_database_is_no_conflict(daemon):
    def empty(path):
        leave_in_log(path, "INSERT INTO t VALUES ('new')")
        path.write_bytes(b"")

    _, restore = versions(daemon, of("old"), empty)
    assert (restore(path="m.db-wal").warnings, daemon.conflicts("coder")) == ([], [])


def test_one_that_was_made_read_only_under_its_writer_is_in_use(daemon):
    path, restore = versions(daemon, of("old"), of("new"))
    with daemon.client.mount("coder"), closing(sqlite3.connect(path)):
        path.chmod(0o444)
        with pytest.raises(StoreBusy, match="is in use"):
            restore()
    assert path.stat().st_mode & 0o777 == 0o444


def test_a_start_finishes_one_that_was_made_read_only_already(daemon):
    path, copy = cut_off(daemon)
    path.chmod(0o444)
    daemon.start()
    copy.release()
    assert (list(state(path)), daemon.conflicts("coder")) == (["m.db"], [])


def test_a_rewrite_that_fails_gives_its_room_back(daemon):
    path, restore = versions(daemon, of(bytes(2_000_000)), of("new"))
    daemon.probe("refuse", "publish", "ENOSPC")
    with pytest.raises(DiskFull):
        restore()
    assert (rows_of(path), path.stat().st_blocks * 512 < 500_000) == (["new"], True)


def test_a_snapshot_doesnt_keep_a_closing_connection_from_folding_its_log_in(daemon):
    daemon.probe("skip", "notice writes")
    path = Path(daemon.client.mount("coder").path, "m.db")
    with closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 'row'")
        with daemon.paused("store a file", partial(daemon.client.diff, "coder")):
            db.close()
            assert list(state(path)) == ["m.db"]
    id = daemon.client.log("coder").snapshots[0].id
    copy = daemon.client.mount("coder", daemon.home(), mode="readonly", at=id)
    assert sound_rows(Path(copy.path, "m.db")) == ["row"]


def test_a_log_that_a_read_only_folder_cant_take_refuses_it_and_leaves_it_readable(daemon):
    path, restore = versions(daemon, partial(leave_in_log, script="CREATE TABLE t (x)"), only_new)
    path.parent.chmod(0o555)
    with pytest.raises(StorageFailed, match="db-wal: Permission denied"):
        restore()
    assert rows_of(path) == ["new"]


def test_one_that_is_unreadable_at_a_start_is_finished_later(daemon):
    path, _ = cut_off(daemon)
    path.chmod(0)
    (problem,) = (e for e in daemon.start().client.check().problems if "rewrite-" in e.path)
    assert "rewrite was cut off" in problem.problem
    path.chmod(0o600)
    daemon.client.diff("coder")
    assert sound_rows(path) == ["old", "copy" * 2000]


def test_one_with_no_room_for_a_log_in_its_name_is_restored(daemon):
    def write(row, path):
        make(path, [row])
        path.rename(path.with_name("d" * 252))

    path, restore = versions(daemon, partial(write, "old"), partial(write, "new"))
    restore()
    assert rows_of(path.with_name("d" * 252).rename(path)) == ["old"]
