import base64
import mmap
import os
import shlex
import sqlite3
import threading
from contextlib import closing, suppress

import pytest

from memoryd import NotFound, StoreBusy
from tests.support import needs
from tests.support.daemon import DAY
from tests.support.files import tree
from tests.support.waiting import eventually


def snapshots(daemon):
    return daemon.client.log("coder").snapshots


def cat(daemon, snapshot, path="MEMORY.md"):
    content = b""
    while part := daemon.client.cat("coder", snapshot, path, offset=len(content)).base64:
        content += base64.b64decode(part)
    return content


def contents(daemon, path="MEMORY.md"):
    return [cat(daemon, each.id, path).decode() for each in snapshots(daemon)]


def write_and_wait(daemon, path, text):
    path.write_text(text)

    def is_in_history():
        with suppress(NotFound):
            return cat(daemon, "latest", path.name) == text.encode()

    eventually(is_in_history)


def test_each_task_that_changes_something_leaves_a_snapshot_with_its_name(daemon):
    daemon.probe("skip", "notice writes")  # Or the watcher may see the deletion before the mount.
    daemon.seed("coder", {"MEMORY.md": "one\n", "b": "b"}, task="1")
    daemon.seed("coder", {}, task="reader")
    daemon.seed("coder", {"MEMORY.md": "two\n"}, task="2")
    (daemon.folder("coder") / "files/b").unlink()
    daemon.seed("coder", {}, task="3")
    assert [(each.task, each.changed, each.files) for each in snapshots(daemon)] == [
        (None, 1, 1),
        ("2", 1, 2),
        ("1", 2, 2),
    ]
    assert snapshots(daemon)[0].cause == "mount"
    _, second, first = (each.id for each in snapshots(daemon))
    assert "-one\n+two\n" in daemon.command("diff", "coder", "--task", "2").stdout
    assert "+++ /dev/null\n" in daemon.command("diff", "coder").stdout
    assert [each.path for each in daemon.client.diff("coder", first[:6]).changes] == [
        "MEMORY.md",
        "b",
    ]
    assert daemon.client.diff("coder", second, first).diff.endswith("-two\n+one\n")
    assert daemon.command("cat", "coder", first, "MEMORY.md").stdout == "one\n"
    assert first in daemon.command("log", "coder").stdout
    assert daemon.client.diff("coder", task="reader").diff == ""
    with pytest.raises(NotFound, match="at least 4"):
        daemon.client.restore("coder", first[:3])


def test_two_linked_tasks_that_each_rewrite_a_file_are_both_in_history(daemon):
    homes = [daemon.home(), daemon.home()]
    for home, task in zip(homes, "ab", strict=True):
        daemon.client.mount("coder", home, task=task)
    for home, task in zip(homes, "ab", strict=True):
        write_and_wait(daemon, home / "memories/MEMORY.md", f"by {task}")
    assert contents(daemon) == ["by b", "by a"]
    assert (snapshots(daemon)[0].cause, snapshots(daemon)[0].tasks) == ("write", ["a", "b"])


def test_constant_writing_still_gets_snapshots(daemon, home):
    daemon.client.mount("coder", home)
    with open(home / "memories/MEMORY.md", "a", buffering=1) as file:
        eventually(lambda: file.write("more\n") and len(snapshots(daemon)) >= 2)


@pytest.mark.parametrize("how", ["utime", "mmap"])
def test_a_rewrite_that_keeps_size_and_mtime_is_caught_at_release(daemon, home, how):
    path = home / "memories/MEMORY.md"
    with daemon.client.mount("coder", home):
        write_and_wait(daemon, path, "aaaa")
        before = path.stat()
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            if how == "mmap":
                mapped[:] = b"cccc"
                write_and_wait(daemon, path.with_name("other"), "x")
            mapped[:] = b"bbbb"
        if how == "utime":
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert contents(daemon)[0] == "bbbb"


def test_content_is_stored_once_and_unchanged_files_are_not_read_again(daemon):
    big = os.urandom(2_500_000)
    daemon.seed("coder", {"a": big, "copy": big})
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db:
        unsettled = "SELECT count(*) FROM versions WHERE stamp IS NULL"
        eventually(lambda: daemon.seed("coder", {}) or db.execute(unsettled).fetchone() == (0,))
        read = "store a file"
        with pytest.raises(AssertionError, match="never reached"):
            (daemon.folder("coder") / "files/copy").unlink()
            with daemon.paused(read, lambda: daemon.seed("coder", {})):
                pass
        assert db.execute("SELECT sum(length(data)) FROM pieces").fetchone() == (len(big),)
    assert [each.files for each in snapshots(daemon)][:2] == [1, 2]
    assert cat(daemon, "latest", "a") == big


def test_locks_and_temporary_files_are_left_out_and_survive_a_restore(daemon):
    extras = {"MEMORY.md.lock": "", "USER.md.lock": "", ".mem_1.tmp": "x", "MEMORY.md.bak.1": "y"}
    daemon.seed("coder", {"MEMORY.md": "one"}, runtime="hermes")
    then = snapshots(daemon)[0].id
    daemon.seed("coder", {"MEMORY.md": "two"} | extras, runtime="hermes")
    assert snapshots(daemon)[0].files == 1
    daemon.client.restore("coder", then)
    assert daemon.files("coder") == {"MEMORY.md": "one"} | extras


def test_a_file_past_the_limit_is_reported_and_a_restore_leaves_it(stopped, home):
    daemon = stopped.start(history__max_file_size="1kB")
    daemon.seed("coder", {"big": "small then", "a": "1"})
    then = snapshots(daemon)[0].id
    lease = daemon.client.mount("coder", home)
    tree(home / "memories", {"big": "x" * 2000, "a": "2"})
    assert "big isn't covered by history" in lease.release().warnings[0]
    assert list(snapshots(daemon)[0].not_covered) == ["big"]
    assert "big isn't covered" in daemon.client.restore("coder", then).warnings[0]
    assert daemon.files("coder") == {"big": "x" * 2000, "a": "1"}


@pytest.mark.parametrize("script", [": > MEMORY.md", "rm MEMORY.md", "echo short > MEMORY.md"])
def test_a_task_that_wipes_its_memory_is_told_the_command_that_undoes_it(daemon, script):
    daemon.seed("my coder", {"MEMORY.md": "a fact\n" * 50})
    done = daemon.command(
        "run", "my coder", "--", "sh", "-c", f'cd "$MEMORYD_MEMORY_DIR"; {script}'
    )
    (event,) = daemon.log("store.shrank")
    assert (event["level"], event["undo"] in done.stderr) == ("warning", True)
    daemon.command(*shlex.split(event["undo"])[1:])
    assert daemon.files("my coder") == {"MEMORY.md": "a fact\n" * 50}


def test_an_ordinary_edit_draws_no_warning(daemon):
    for text in ("a fact\n" * 50, "a fact\n" * 30, "a fact\n" * 60):
        daemon.seed("coder", {"MEMORY.md": text})
    assert daemon.log("store.shrank") == []


def test_a_restore_can_be_undone_even_with_changes_that_no_task_made(daemon):
    old, new = {"a/b": "1", "c": "2"}, {"a": "now a file", "c/d": "now a folder", "e": "3"}
    daemon.seed("coder", old)
    files = daemon.folder("coder") / "files"
    inode = files.stat().st_ino
    os.system(f"rm -r {files}/*")
    tree(files, new)
    (files / "e").chmod(0o751)
    restored = daemon.client.restore("coder", "latest")
    assert (daemon.files("coder"), files.stat().st_ino) == (old, inode)
    daemon.client.restore("coder", restored.undo)
    assert (daemon.files("coder"), (files / "e").stat().st_mode & 0o777) == (new, 0o751)


def test_one_path_is_restored_and_a_leased_store_needs_force(daemon, home):
    daemon.seed("coder", {"a": "1", "d/b": "1"})
    first = snapshots(daemon)[0].id
    daemon.seed("coder", {"a": "2", "d/b": "2", "d/c": "2"})
    daemon.client.mount("coder", home, task="41")
    with pytest.raises(StoreBusy, match=r"task 41.*--force"):
        daemon.client.restore("coder", first)
    daemon.command("restore", "coder", first, "--path", "d/", "--force")
    assert tree(home / "memories") == {"a": "2", "d/b": "1"}
    with pytest.raises(NotFound):
        daemon.client.restore("coder", first, path="typo", force=True)


@needs.root
def test_root_restores_files_to_the_stores_owner(stopped):
    stopped.privileged = True
    daemon = stopped.start()
    daemon.seed("coder", {"d/a": "1"}, owner="10000:10000")
    os.system(f"rm -r {daemon.folder('coder')}/files/d")
    daemon.client.restore("coder", "latest")
    assert [path.stat().st_uid for path in daemon.folder("coder").glob("files/**/*")] == [10000] * 2


def test_a_planted_link_or_fifo_is_never_followed_and_is_reported(daemon, home, tmp_path):
    tree(tmp_path / "outside", {"a": "theirs"})
    daemon.seed("coder", {"d/a": "ours"})
    first, lease = snapshots(daemon)[0].id, daemon.client.mount("coder", home)
    os.system(f"cd {home}/memories; rm -r d; ln -s {tmp_path}/outside d; mkfifo fifo")
    assert {"symlink,", "FIFO,"} <= set(" ".join(lease.release().warnings).split())
    assert (snapshots(daemon)[0].files, len(daemon.client.check().problems)) == (0, 2)
    daemon.client.restore("coder", first)
    assert (daemon.files("coder"), tree(tmp_path / "outside")) == ({"d/a": "ours"}, {"a": "theirs"})


@pytest.mark.parametrize("setting", [{"history__keep_last": 2}, {"history__max_size": "3kB"}])
def test_a_flood_of_writes_cannot_push_out_the_state_from_before_the_task(stopped, home, setting):
    daemon = stopped.start(**setting)
    daemon.probe("skip", "notice writes")  # Or a snapshot may catch the file as it is truncated.
    daemon.seed("coder", {"MEMORY.md": "precious"})
    with daemon.client.mount("coder", home):
        for turn in range(12):
            (home / "memories/MEMORY.md").write_text(str(turn % 10) * (1000 + turn))
            daemon.client.diff("coder")
    assert len(snapshots(daemon)) == 3
    assert contents(daemon)[-1] == "precious"
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db:
        assert db.execute("SELECT count(*) FROM blobs").fetchone() == (3,)


def test_older_history_thins_to_days_and_then_weeks(stopped):
    daemon = stopped.start(history__keep_last=1, history__keep_daily=3, history__keep_weekly=3)
    for day in range(28):
        daemon.seed("coder", {"MEMORY.md": str(day)})
        daemon.let_pass(DAY)
    days = [int(each) for each in contents(daemon)]
    assert days[:3] == [27, 26, 25]
    assert len(days) in (4, 5)
    assert 13 <= days[-1] <= 19


@pytest.mark.parametrize("mode", ["wal", "delete"])
def test_a_database_in_use_is_never_snapshotted_torn(daemon, home, tmp_path, mode):
    daemon.client.mount("coder", home)
    committed, done = [0], threading.Event()

    def write():
        with closing(
            sqlite3.connect(home / "memories/a.db", isolation_level=None, timeout=60)
        ) as db:
            db.executescript(f"PRAGMA journal_mode={mode}; PRAGMA wal_autocheckpoint=8")
            db.execute("CREATE TABLE t (n INTEGER PRIMARY KEY, x)")
            while not done.wait(0.001):
                db.execute("INSERT INTO t VALUES (?, randomblob(3000))", [committed[0] + 1])
                committed[0] += 1

    (writer := threading.Thread(target=write)).start()
    try:
        eventually(lambda: committed[0])
        checked = 0
        while checked < 8:
            at_least, id = committed[0], daemon.client.diff("coder").new
            if next(each for each in snapshots(daemon) if each.id == id).not_covered:
                continue
            (copy := tmp_path / f"copy-{checked}").mkdir()
            for name in ("a.db", "a.db-wal", "a.db-journal"):
                with suppress(NotFound):
                    (copy / name).write_bytes(cat(daemon, id, name))
            with closing(sqlite3.connect(copy / "a.db")) as db:
                assert db.execute("PRAGMA integrity_check").fetchone() == ("ok",)
                count, newest = db.execute("SELECT count(*), max(n) FROM t").fetchone()
            assert count == newest >= at_least
            checked += 1
    finally:
        done.set()
        writer.join()


@pytest.mark.parametrize("damage", [b"", b"not a database" * 999])
def test_a_damaged_database_is_set_aside_and_the_files_still_mount(daemon, damage):
    for store in ("coder", "other"):
        daemon.seed(store, {"MEMORY.md": "one"})
    others = daemon.client.log("other").snapshots
    daemon.stop()
    (daemon.folder("coder") / "store.db").write_bytes(damage)
    assert [each.problem for each in daemon.start().client.check().problems] == ["it is damaged"]
    assert (daemon.folder("coder") / "store.db").read_bytes() == damage
    daemon.seed("coder", {"MEMORY.md": "two"})
    assert [p.read_bytes() for p in daemon.folder("coder").glob("store.db.damaged-*")] == [damage]
    assert contents(daemon)[0] == "two"
    assert "was damaged and set aside" in daemon.command("log", "coder").stderr
    assert daemon.client.log("other").snapshots == others != []


def test_a_newer_store_format_is_left_untouched_and_the_files_still_mount(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "one"})
    daemon.stop()
    with closing(sqlite3.connect(path := daemon.folder("coder") / "store.db")) as db:
        db.execute("PRAGMA user_version = 999")
    before, lease = path.read_bytes(), daemon.start().client.mount("coder", home)
    (home / "memories/MEMORY.md").write_text("two")
    assert "Upgrade memoryd" in lease.release().warnings[0]
    assert path.read_bytes() == before
