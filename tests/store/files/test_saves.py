"""A task that saves a whole file while the daemon is at work on it."""

import sqlite3
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from memoryd import CannotErase, MemorydError
from tests.store.files.test_swap import assert_tidy, copied, linked, versions_of_log
from tests.support.files import holding, tree
from tests.support.waiting import eventually


@pytest.fixture
def daemon(stopped):
    stopped.start(history__max_file_size="100kB").probe("skip", "notice writes")
    return stopped


def save(path, text, *, is_atomic):
    (written := path.with_name("saved") if is_atomic else path).write_text(text)
    written.rename(path)


@pytest.mark.parametrize("is_atomic", [False, True])
@pytest.mark.parametrize("work", ["merge", "erasure"])
def test_a_save_made_while_the_new_file_is_readied_is_never_taken_back(daemon, is_atomic, work):
    lease, log = linked(daemon, {"log": "zebra\none\n"})
    request, expected = {
        "merge": (copied(daemon, "copy\n").release, ["copy", "one", "own", "zebra"]),
        "erasure": (
            partial(daemon.client.erase, "coder", text="zebra", force=True),
            ["one", "own"],
        ),
    }[work]
    daemon.probe("pause", "swap a file in", True, 1)
    with daemon.paused("make ready to swap a file", request) as reply:
        save(log, "zebra\none\nown\n", is_atomic=is_atomic)
        daemon.probe("resume")
        daemon.await_pause()
        read_by_task = log.read_text()
    reply.result()
    lease.release()
    assert sorted(read_by_task.split()) == expected
    assert daemon.files("coder") == {"log": read_by_task}


def keep_saving(daemon, log, text):
    saved = str(log.with_name("saved"))
    steps = [("write_text", saved, text), ("rename", saved, str(log))]
    daemon.probe("play", "make ready to swap a file", steps)


def test_an_erasure_that_saves_always_outrun_fails_and_erases_the_rest(daemon):
    _, log = linked(daemon, {"log": "zebra\n", "other": "zebra\ntea\n"})
    keep_saving(daemon, log, "zebra\n{n}\n")
    with pytest.raises(CannotErase, match="keeps moving or replacing"):
        daemon.client.erase("coder", text="zebra", force=True)
    assert daemon.files("coder")["other"] == "tea\n"
    daemon.probe("rest")
    daemon.client.erase("coder", text="zebra", force=True)
    assert holding(daemon.state, "zebra") == []


def test_a_merge_that_saves_always_outrun_is_a_conflict_and_in_no_snapshot(daemon):
    lease, log = linked(daemon, {"log": "one\n"})
    copy = copied(daemon, "copy\n")
    keep_saving(daemon, log, "one\n{n}\n")
    [conflict] = copy.release().migration.conflicts
    lease.release()
    assert "copy" in daemon.command("conflicts", "show", "coder", conflict.id).stdout
    assert "copy" not in "".join(versions_of_log(daemon))


def test_a_task_that_never_stops_appending_holds_no_merge_back(daemon):
    lease, log = linked(daemon, {"log": "one\n"})
    copy = copied(daemon, "copy\n")
    daemon.probe("play", "make ready to swap a file", [("append", str(log), "line {n}\n")])
    assert copy.release().migration.conflicts == []
    daemon.probe("rest")
    lease.release()
    found = daemon.files("coder")["log"].splitlines()
    assert sorted(found) == sorted(["one", "copy", *(f"line {n}" for n in range(len(found) - 2))])
    assert_tidy(daemon)


@pytest.mark.parametrize("is_swapped", [False, True])
def test_history_has_an_overwritten_merge_after_a_kill_only_if_it_was_live(daemon, is_swapped):
    lease, log = linked(daemon, {"log": "one\n"})
    edit = partial(daemon.impatient.edit, "coder", "log", "one\nedit\n", base="one\n")
    with daemon.paused("swap a file in", edit, after=is_swapped) as reply:
        daemon.kill()
    assert isinstance(reply.exception(), MemorydError)
    save(log, "one\nown\n", is_atomic=True)
    daemon.start().client.release(lease.lease)
    assert ("one\nedit\n" in versions_of_log(daemon)) == is_swapped


def undo_merge(daemon, files, undo, placing="swap a file in"):
    """A copy writes these files, and as soon as they are in place a link task does this."""
    copy = daemon.client.mount("coder", daemon.home(), mode="copy")
    tree(Path(copy.path), files)
    with daemon.paused(placing, copy.release, after=True) as released:
        undo()
    released.result()


def restored_before_last(daemon):
    daemon.client.restore("coder", daemon.client.log("coder").snapshots[1].id)
    assert daemon.client.check(read_data=True).problems == []
    return daemon.files("coder")


@pytest.mark.parametrize("merged", ["one\ncopy\n", "\0copy"])
@pytest.mark.parametrize("way", ["saves", "removes", "makes a folder of"])
def test_a_merge_is_in_history_whatever_a_task_does_to_it_at_once(daemon, merged, way):
    lease, log = linked(daemon, {"log": merged.replace("copy", "")})

    def undo():
        log.unlink()
        own = {"saves": {"log": "own"}, "removes": {}, "makes a folder of": {"log/a": "own"}}
        tree(log.parent, own[way])

    undo_merge(daemon, {"log": merged}, undo)
    lease.release()
    assert restored_before_last(daemon) == {"log": merged}


def test_a_merge_that_is_overwritten_by_more_than_history_covers_is_in_history(daemon):
    lease, log = linked(daemon, {"log": "one\n"})
    undo_merge(daemon, {"log": "one\ncopy\n"}, partial(log.write_text, "x" * 200_000))
    lease.release()
    assert versions_of_log(daemon).count("one\ncopy\n") == 1


def database(path, *rows):
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE IF NOT EXISTS notes (text)")
    db.executemany("INSERT INTO notes VALUES (?)", [(row,) for row in rows])
    return db


def test_an_overwritten_database_never_has_its_successors_log(daemon, home):
    for name, rows in ("old", ["one"]), ("merged", ["one", "copy"]):
        database(home / name, *rows).close()
    lease, log = linked(daemon, {"log": (home / "old").read_bytes()})

    def undo():
        with closing(database(home / "own", "own")):
            for suffix in "", "-wal":
                Path(f"{log}{suffix}").write_bytes((home / f"own{suffix}").read_bytes())

    undo_merge(daemon, {"log": (home / "merged").read_bytes()}, undo, "replace a database")
    lease.release()

    assert list(restored_before_last(daemon)) == ["log"]
    with closing(database(daemon.folder("coder") / "files/log")) as db:
        assert db.execute("SELECT text FROM notes").fetchall() == [("one",), ("copy",)]


def test_a_file_that_is_saved_just_before_its_removal_stays_whole(daemon):
    lease, log = linked(daemon, {"log": "one\n"})
    with daemon.paused("make ready to swap a file", copied(daemon, None).release) as released:
        save(log, "one\nown\n", is_atomic=True)
    assert "edited there meanwhile" in released.result().warnings[0]
    lease.release()
    assert daemon.files("coder") == {"log": "one\nown\n"}
    assert_tidy(daemon)


def test_a_binary_file_that_is_saved_just_before_a_merge_stays(daemon):
    lease, log = linked(daemon, {"log": "\0one"})
    with daemon.paused("make ready to swap a file", copied(daemon, "copy").release) as released:
        save(log, "\0own", is_atomic=True)
    assert [each.path for each in released.result().migration.conflicts] == ["log"]
    lease.release()
    assert daemon.files("coder") == {"log": "\0own"}


def test_a_new_file_that_a_task_removes_at_once_is_in_history(daemon):
    lease, log = linked(daemon, {"log": "one\n"})
    eventually(lambda: time.time() - log.stat().st_ctime > 0.05)  # So that its stamp is trusted.
    copy = daemon.client.mount("coder", daemon.home(), mode="copy")
    tree(Path(copy.path), {"new": "copy\n"})
    with daemon.paused("apply pending writes", copy.release, after=True, nth=2):
        log.with_name("new").unlink()
    lease.release()
    assert restored_before_last(daemon) == {"log": "one\n", "new": "copy\n"}
