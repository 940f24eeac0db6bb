import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import faults
from tests.support.files import holding, tree
from tests.support.waiting import eventually


def copy(daemon, home=None, **options):
    lease = daemon.client.mount("coder", home or daemon.home(), **{"mode": "copy"} | options)
    return lease, Path(lease.path)


def merged(daemon, files):
    eventually(lambda: daemon.files("coder") == files)


def test_a_copy_is_a_real_folder_whose_changes_come_back_while_the_task_runs(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "a\n", "gone": "x"})
    lease, path = copy(daemon, home, task="41")
    assert (path, path.is_symlink(), tree(path)) == (
        home / "memories",
        False,
        daemon.files("coder"),
    )
    tree(path, {"MEMORY.md": "a\nb\n", "new/deep/c": "\0binary"})
    (path / "gone").unlink()
    merged(daemon, {"MEMORY.md": "a\nb\n", "new/deep/c": "\0binary", "gone": "x"})
    assert lease.release().migration.removed == ["gone"]
    assert (len(daemon.files("coder")), os.listdir(home)) == (2, [])
    assert daemon.client.log("coder").snapshots[0].task == "41"
    with closing(sqlite3.connect(daemon.folder("coder") / "store.db")) as db:
        assert db.execute("SELECT * FROM bases").fetchall() == []


@pytest.mark.parametrize("start", [{}, {"MEMORY.md": "first\n"}])
def test_sixteen_parallel_tasks_each_add_a_line(daemon, start):
    daemon.seed("coder", start)
    tasks = [copy(daemon) for _ in range(16)]

    def work(number):
        with tasks[number][0], open(tasks[number][1] / "MEMORY.md", "a") as file:
            file.write(f"line {number}\n")

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))
    expected = [*start.values(), *(f"line {number}\n" for number in range(16))]
    assert sorted(daemon.files("coder")["MEMORY.md"].splitlines(keepends=True)) == sorted(expected)
    assert daemon.conflicts("coder") == []


def test_a_reworded_line_replaces_its_first_form_and_a_removed_one_stays_gone(daemon):
    daemon.seed("coder", {"MEMORY.md": "old\n"})
    (first, one), (second, two) = copy(daemon), copy(daemon)
    tree(one, {"MEMORY.md": "old\nnew\n"})
    merged(daemon, {"MEMORY.md": "old\nnew\n"})
    tree(two, {"MEMORY.md": ""})
    second.release()
    tree(one, {"MEMORY.md": "old\nreworded\n"})
    first.release()
    assert (daemon.files("coder"), daemon.conflicts("coder")) == ({"MEMORY.md": "reworded\n"}, [])


@pytest.mark.parametrize("order", [1, -1])
def test_an_edit_outlives_a_deletion(daemon, order):
    daemon.seed("coder", {"a": "one\n"})
    (editor, edited), (deleter, deleted) = copy(daemon), copy(daemon)
    tree(edited, {"a": "one\ntwo\n"})
    (deleted / "a").unlink()
    for lease in [editor, deleter][::order]:
        lease.release()
    assert daemon.files("coder") == {"a": "one\ntwo\n"}


@pytest.mark.parametrize("prefix", ["", "\0"], ids=["text", "binary"])
def test_a_true_clash_is_a_conflict_and_no_marker_goes_live(daemon, prefix):
    daemon.seed("coder", {"a": f"{prefix}base\n"})
    tasks = copy(daemon), copy(daemon)
    for (lease, path), word in zip(tasks, ("first", "second"), strict=True):
        tree(path, {"a": f"{prefix}{word}\n"})
        released = lease.release()
    assert [each.path for each in released.migration.conflicts] == ["a"]
    assert daemon.files("coder") == {"a": f"{prefix}first\n"}
    assert daemon.conflicts("coder") == [{"a": f"{prefix}second\n"}]


def test_hermes_entries_are_joined_and_the_overflow_is_a_conflict(daemon, home):
    daemon.seed("coder", {"MEMORY.md": "shared"}, runtime="hermes")
    tasks = [copy(daemon, runtime="hermes") for _ in range(2)]
    for (lease, path), letter in zip(tasks, "xy", strict=True):
        tree(path, {"MEMORY.md": f"shared\n§\n{letter * 1500}\n§\n{letter}"})
        lease.release()
    assert daemon.files("coder")["MEMORY.md"] == f"shared\n§\n{'x' * 1500}\n§\nx\n§\ny"
    assert "y" * 1500 in daemon.conflicts("coder")[0]["MEMORY.md"]

    tree(home / "memories", {"MEMORY.md": "\ufeffx\r\n§\r\nfrom a home"})
    assert daemon.client.mount("coder", home, runtime="hermes").migration.merged == ["MEMORY.md"]
    assert daemon.files("coder")["MEMORY.md"].endswith("\n§\nx\n§\ny\n§\nfrom a home")


@pytest.mark.parametrize("end", ["killed", "failed", "home deleted", "folder deleted", "exception"])
def test_a_teardown_is_not_the_agent_forgetting(daemon, home, holder, end):
    daemon.seed("coder", {"deleted": "1", "emptied": "2"})
    lease, path = copy(daemon, home, pid=holder.pid)
    tree(path, {"saved": "3"})
    merged(daemon, {"deleted": "1", "emptied": "2", "saved": "3"})
    (path / "deleted").unlink()
    (path / "emptied").write_text("")
    if end == "killed":
        holder.kill()
    elif end == "exception":
        with pytest.raises(KeyError), lease:
            raise KeyError
    elif end == "failed":
        daemon.command("release", lease.lease, "--failed")
    else:
        shutil.rmtree(home if end == "home deleted" else path)
        lease.release()
    eventually(lambda: not daemon.leases())
    assert daemon.files("coder") == {"deleted": "1", "emptied": "2", "saved": "3"}


@pytest.mark.parametrize(("status", "left"), [(0, {}), (1, {"a": "x" * 200})])
def test_under_run_deletions_go_back_only_after_success(daemon, status, left):
    daemon.seed("coder", {"a": "x" * 200})
    script = f'rm "$MEMORYD_MEMORY_DIR/a"; exit {status}'
    done = daemon.command("run", "coder", "--mode", "copy", "--", "sh", "-c", script, status=status)
    assert (daemon.files("coder"), "memoryd revert" in done.stderr) == (left, not left)


@pytest.mark.parametrize("leased", [True, False])
def test_erased_text_is_not_merged_back(daemon, home, holder, leased):
    daemon.seed("coder", {"a": "keep\nzebra\n"})
    lease, path = copy(daemon, home, pid=holder.pid)
    if not leased:
        holder.kill()
        eventually(lambda: not daemon.leases())
    daemon.client.erase("coder", text="zebra", force=leased)
    assert holding(daemon.state, "zebra") == holding(home, "zebra") == []
    tree(path, {"a": "keep\nzebra\nmore\n"})
    (lease.release if leased else lambda: daemon.client.mount("coder", home))()
    assert (daemon.files("coder"), holding(daemon.state, "zebra")) == ({"a": "keep\nmore\n"}, [])


def test_a_database_in_a_copy_comes_back_whole_even_from_a_killed_task(daemon, holder):
    for number in range(2):
        _, path = copy(daemon, ttl_seconds=60)
        with closing(sqlite3.connect(path / "a.db", isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE IF NOT EXISTS t(x)")
            db.execute("INSERT INTO t VALUES (?)", [number])
            daemon.let_pass(61)
            assert daemon.leases() == []
    with closing(sqlite3.connect(daemon.folder("coder") / "files/a.db")) as db:
        assert db.execute("SELECT x FROM t").fetchall() == [(0,), (1,)]
    assert daemon.conflicts("coder") == []


def test_a_merge_that_a_crash_cut_off_finishes_even_if_the_home_is_gone(daemon, home):
    daemon.seed("coder", {"a": "one\n"})
    lease, path = copy(daemon, home)
    pay = "apply pending writes"
    daemon.probe("pause", pay, False, 2)
    tree(path, {"a": "one\ntwo\n"})
    daemon.await_pause()
    daemon.kill()
    shutil.rmtree(home)
    assert daemon.files("coder") == {"a": "one\n"}
    assert daemon.start().files("coder") == {"a": "one\ntwo\n"}
    lease.release()


@pytest.mark.parametrize("kind", ["kill", "ENOSPC"])
def test_a_fault_while_a_copy_is_released_neither_loses_nor_doubles(tmp_path, kind):
    def prepare(daemon):
        daemon.seed("coder", {"a": "old\n", "gone": "x", "kept": "y"})
        daemon.probe("pause", "notice writes", False, 1)
        lease, path = copy(daemon, ttl_seconds=600)
        daemon.seed("coder", {"a": "other\nold\n"})
        tree(path, {"a": "old\nnew\n"})
        (path / "gone").unlink()
        return lease

    def verify(daemon, lease, acknowledged):
        if not acknowledged:
            lease.release()
        assert daemon.files("coder") == {"a": "other\nold\nnew\n", "kept": "y"}
        assert os.listdir(lease.home) == daemon.conflicts("coder") == []

    faults.sweep(
        tmp_path, kind, prepare, lambda _, client, lease: client.release(lease.lease), verify
    )


def test_a_kill_while_a_copy_is_made_mixes_nothing_up(tmp_path):
    def prepare(daemon):
        daemon.seed("coder", {"a": "1"})
        return daemon.home()

    def verify(daemon, home, _):
        for lease in daemon.leases():
            daemon.client.release(lease)
        daemon.client.mount("reviewer", home)
        assert (daemon.files("coder"), daemon.files("reviewer")) == ({"a": "1"}, {})
        assert os.listdir(home) == ["memories"]

    def mount(_, client, home):
        client.mount("coder", home, mode="copy")

    faults.sweep(tmp_path, "kill", prepare, mount, verify)


@pytest.mark.parametrize("order", [1, -1])
def test_a_file_may_become_a_folder_and_a_folder_a_file(daemon, order):
    before, after = [{"notes": "a\n"}, {"notes/go/a": "a\n"}][::order]
    daemon.seed("coder", before)
    lease, path = copy(daemon)
    (shutil.rmtree if order < 0 else os.unlink)(path / "notes")
    tree(path, after)
    eventually(lambda: daemon.files("coder") == after, 5)
    lease.release()
    assert daemon.conflicts("coder") == []


def test_a_fault_while_a_database_is_merged_loses_no_row_from_its_log(daemon, home):
    def rows():
        shutil.copytree(daemon.folder("coder") / "files", look := daemon.home() / "look")
        with closing(sqlite3.connect(look / "a.db")) as db:
            return db.execute("SELECT x FROM t").fetchall()

    daemon.probe("skip", "notice writes")
    lease, path = copy(daemon, home, ttl_seconds=60)
    with closing(sqlite3.connect(path / "a.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(x); INSERT INTO t VALUES (1)")
        daemon.let_pass(61)
        assert daemon.leases() == []
        db.execute("INSERT INTO t VALUES (2)")
        daemon.probe("refuse", "put a file in place", "ENOSPC", 1)
        daemon.command("release", lease.lease, status=1)
        assert rows() == [(1,)]
        db.executescript("PRAGMA wal_checkpoint; INSERT INTO t VALUES (3)")
        daemon.probe("refuse", "put a file in place", "ENOSPC", 1)
        daemon.command("release", lease.lease, status=1)
        lease.release()
    assert (rows(), daemon.conflicts("coder")) == ([(1,), (2,), (3,)], [])


def test_a_folder_may_have_the_name_of_a_databases_index(daemon):
    daemon.seed("coder", old := {"x": "SQLite format 3\0one", "x-shm/m.md": "tea\n"})
    daemon.seed("coder", new := {"x": "SQLite format 3\0two"}, mode="copy", task="writer")
    assert daemon.files("coder") == old | new
    daemon.client.revert("coder", task="writer")
    assert daemon.files("coder") == old
