"""A store holds a git repository, in which tasks run git while it is copied or merged."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest

from tests.host.mounts.test_copies import copy
from tests.support import needs
from tests.support.databases import leave_in_log, rows_of, sound_rows
from tests.support.files import holding, tree
from tests.support.git import commit, commit_and_pack, git, log, store_with_a_commit
from tests.support.waiting import eventually

pytestmark = needs.program("git")


def branch(folder, name):
    git(folder, "checkout", "-qb", name)
    commit(folder, name)


@pytest.fixture
def files(daemon):
    return store_with_a_commit(daemon)


def test_a_git_folder_is_never_blended(daemon):
    lease, path = copy(daemon)
    git(path, "init", "-q")
    lease.release()
    lease, path = copy(daemon)
    assert git(path, "rev-parse", "--git-dir") == ".git\n"
    git(path, "commit", "--allow-empty", "-m", "base")
    lease.release()
    tasks = copy(daemon), copy(daemon)
    for (lease, path), word in zip(tasks, ("first", "second"), strict=True):
        git(path, "commit", "--allow-empty", "-m", word)
        lease.release()
    files = daemon.folder("coder") / "files"
    assert git(files, "log", "--format=%s").split() == ["first", "base"]
    assert git(files, "fsck", "--no-reflogs") == ""
    assert [each.path for each in daemon.client.conflicts("coder").conflicts] == [".git"]


@pytest.mark.parametrize("work", [commit, branch, commit_and_pack])
@pytest.mark.parametrize("how", ["copy", "fork"])
def test_a_copy_made_beside_git_has_its_work(daemon, files, how, work):
    for nth in 1, 2:
        daemon.probe("pause", "copy files in use", False, nth)
    with ThreadPoolExecutor() as pool:
        fork = partial(daemon.client.fork, "coder", "new")
        reply = pool.submit(partial(copy, daemon) if how == "copy" else fork)
        for name in "second", "third":
            daemon.await_pause()
            work(files, name)
            daemon.probe("resume")
    path = reply.result()[1] if how == "copy" else daemon.folder("new") / "files"

    assert log(path) == ["third", "second", "first"]
    assert git(path, "status", "--short") == ""
    if how == "copy":
        commit(path, "fourth")
        reply.result()[0].release()
        assert log(files)[:2] == ["fourth", "third"]


def test_a_copy_has_a_submodules_objects_and_no_lock(daemon, files, tmp_path):
    git(tmp_path, "init", "-q", "module")
    commit(tmp_path / "module", "inner")
    git(files, "-c", "protocol.file.allow=always", "submodule", "-q", "add", tmp_path / "module")

    with daemon.paused("copy files in use", partial(copy, daemon)) as reply:
        commit(files / "module", "later")
        (files / ".git/objects/maintenance.lock").touch()

    assert log((path := reply.result()[1]) / "module") == ["later", "inner"]
    assert list(path.rglob("*.lock")) == []


def test_a_copy_says_so_if_git_never_rests(daemon, files):
    daemon.probe("play", "copy files in use", [("append", f"{files}/.git/description", "more")])
    assert "git kept changing" in copy(daemon)[0].warnings[0]
    assert "git kept changing" in daemon.client.fork("coder", "new").warnings[0]


@pytest.mark.parametrize("nth", [1, 4])
def test_a_linked_task_cannot_commit_into_half_a_merge(daemon, files, nth):
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon)
    commit_and_pack(path, "copy")

    with (
        daemon.paused("make ready to swap a file", lease.release, nth=nth),
        pytest.raises(subprocess.CalledProcessError),
    ):
        git(files, "commit", "--allow-empty", "-m", "link")

    commit(files, "link")
    assert log(files) == ["link", "copy", "first"]
    assert daemon.conflicts("coder") == []


def test_a_merge_keeps_out_of_a_repository_that_git_has_locked(daemon, files):
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon)
    commit(path, "copy")
    (lock := files / ".git/index.lock").touch()
    lease.release()
    assert list(files.rglob("*.lock")) == [lock] and log(files) == ["first"]
    assert [each.path for each in daemon.client.conflicts("coder").conflicts] == [".git"]


@pytest.mark.parametrize("at", ["swap a file in", "remove a live file"])
def test_a_kill_during_a_merge_leaves_a_repository_that_works(daemon, files, at):
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon, home := daemon.home())
    commit_and_pack(path, "copy")

    with daemon.paused(at, partial(daemon.impatient.release, lease.lease), nth=2):
        daemon.kill()
    assert git(files, "log", "--format=%s").split()[-1] == "first"
    shutil.rmtree(home)
    daemon.start()

    eventually(lambda: not list(Path(files).rglob("*.lock")))
    commit(files, "link")
    assert log(files)[-1] == "first"


def test_a_copys_repository_is_not_merged_while_git_packs_it(daemon, files):
    lease, path = copy(daemon)
    commit(path, "copy")
    with daemon.paused("copy files in use", lease.release) as reply:
        git(path, "gc", "-q")
    assert log(files) == ["first"] and log(path) == ["copy", "first"]
    assert "git is changing it" in str(reply.result())
    daemon.client.release(lease.lease)
    assert log(files) == ["copy", "first"]


@pytest.mark.parametrize("work", [commit, commit_and_pack])
def test_a_snapshot_beside_git_holds_a_sound_repository_and_no_lock(daemon, files, work):
    daemon.client.mount("coder", daemon.home())
    commit(files, "second")
    with daemon.paused("record a snapshot", partial(daemon.client.diff, "coder")):
        work(files, "third")
        (files / ".git/index.lock").touch()
    at = daemon.client.log("coder").snapshots[-2].id

    _, path = copy(daemon, mode="readonly", at=at)
    assert log(path) == ["third", "second", "first"]
    assert list(path.rglob("*.lock")) == []


def test_a_merge_leaves_no_folder_that_git_has_removed(daemon, files):
    git(files, "branch", "topic/one")
    tree(files, {".git/rebase-merge/head-name": "refs/heads/main"})
    for words in ("-D", "topic/one"), ("topic",):
        lease, path = copy(daemon)
        shutil.rmtree(path / ".git/rebase-merge", ignore_errors=True)
        git(path, "branch", *words)
        lease.release()
    assert "rebas" not in git(files, "status")
    assert git(files, "branch", "--list", "topic*").split() == ["topic"]


@pytest.mark.parametrize("names", [("topic/one", "topic"), ("topic", "topic/one")])
def test_a_branch_may_take_the_place_of_a_folder_of_branches(daemon, files, names):
    git(files, "branch", names[0])
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon)
    git(path, "branch", "-D", names[0])
    git(path, "branch", names[1])
    lease.release()
    assert git(files, "branch", "--list", "topic*").split() == [names[1]]


def test_what_a_runtime_ignores_in_a_repository_is_no_change_to_it(daemon, files):
    daemon.configure('[runtimes.mine]\npaths = [{home = "notes"}]\nignore = ["COMMIT_EDITMSG"]\n')
    lease, path = copy(daemon, runtime="mine")
    commit(path, "second")
    lease.release()
    assert log(files) == ["second", "first"]


def test_a_task_that_packed_its_commit_and_then_lapsed_keeps_it_on_its_branch(daemon, files):
    _, path = copy(daemon, ttl_seconds=60)
    commit_and_pack(path, "copy")
    daemon.let_pass(61)
    assert daemon.leases() == []
    assert log(files) == ["copy", "first"]


def test_a_repository_may_become_a_packed_submodule(daemon, files):
    git(files, "init", "-q", "logs")
    commit_and_pack(files / "logs", "inner")
    git(files, "submodule", "-q", "add", "./logs", "logs")
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon)
    git(path, "submodule", "-q", "absorbgitdirs")
    lease.release()
    assert (files / "logs/.git").is_file() and log(files / "logs") == ["inner"]


def test_a_branch_that_is_made_during_a_merge_keeps_its_commit(daemon, files):
    daemon.client.mount("coder", daemon.home())
    lease, path = copy(daemon)
    git(path, "commit", "--amend", "-qm", "better")
    git(path, "reflog", "expire", "--expire=now", "--all")
    git(path, "gc", "-q", "--prune=now")
    with daemon.paused("replace a repository", lease.release):
        git(files, "branch", "backup")
    assert log(files) == ["better"] and git(files, "log", "--format=%s", "backup") == "first\n"


@pytest.mark.parametrize("is_open", [False, True])
def test_a_database_in_a_repository_stays_the_same_file(daemon, files, is_open):
    leave_in_log(path := files / ".git/tool.db", "CREATE TABLE t AS SELECT 'old'")
    inode = path.stat().st_ino
    with daemon.client.mount("coder"), ExitStack() as stack:
        lease, folder = copy(daemon)
        commit(folder, "second")
        assert rows_of(folder / ".git/tool.db") == ["old"]
        leave_in_log(folder / ".git/tool.db", "INSERT INTO t VALUES ('new')")
        if is_open:
            stack.enter_context(closing(sqlite3.connect(path)))
        lease.release()
        assert (path.stat().st_ino, len(daemon.conflicts("coder"))) == (inode, is_open)
    assert rows_of(path) == (["old"] if is_open else ["old", "new"])
    assert log(files) == (["first"] if is_open else ["second", "first"])


def test_a_restore_brings_back_a_database_in_a_repository_with_its_log(daemon, files):
    leave_in_log(path := files / ".git/tool.db", "CREATE TABLE t AS SELECT 'old'")
    daemon.client.diff("coder")
    id = daemon.client.log("coder").snapshots[0].id
    leave_in_log(path, "INSERT INTO t VALUES ('new')")
    assert daemon.client.restore("coder", id).warnings == []
    assert rows_of(path) == ["old"]


def test_restoring_such_a_database_by_its_path_takes_its_log(daemon, files):
    leave_in_log(path := files / ".git/tool.db", "CREATE TABLE t AS SELECT 'old'")
    rows_of(path)
    daemon.client.diff("coder")
    id = daemon.client.log("coder").snapshots[0].id
    leave_in_log(path, "INSERT INTO t VALUES (zeroblob(50000))")
    rows_of(path)
    leave_in_log(path, "INSERT INTO t VALUES (zeroblob(9000))")
    assert daemon.client.restore("coder", id, path=".git/tool.db").warnings == []
    assert sound_rows(path) == ["old"]


def test_erasing_such_a_database_by_its_path_takes_its_log(daemon, files):
    leave_in_log(files / ".git/tool.db", "CREATE TABLE t AS SELECT 'zebra'")
    daemon.client.erase("coder", path=".git/tool.db")
    assert (holding(daemon.state, "zebra"), list(files.glob(".git/tool*"))) == ([], [])


def test_a_failed_task_leaves_no_old_log_beside_such_a_database(daemon, files):
    leave_in_log(files / ".git/tool.db", "CREATE TABLE t AS SELECT 'old'")
    lease, folder = copy(daemon)
    leave_in_log(folder / ".git/tool.db", "INSERT INTO t VALUES ('new')")
    rows_of(folder / ".git/tool.db")
    lease.release(failed=True)
    assert sound_rows(files / ".git/tool.db") == ["old", "new"]


def test_a_ref_that_is_packed_during_a_release_hides_no_commit(daemon, files):
    lease, folder = copy(daemon)
    with daemon.paused("remove merged files", lease.release):
        commit(folder, "second")
        git(folder, "pack-refs", "--all")
    assert log(files) == ["second", "first"]


def test_erasing_such_a_database_follows_its_rename(daemon, files):
    leave_in_log(path := files / ".git/tool.db", "CREATE TABLE t AS SELECT 'zebra'")
    rows_of(path)
    daemon.client.diff("coder")
    path.rename(files / ".git/new.db")
    daemon.client.erase("coder", path=".git/new.db")
    assert (holding(daemon.state, "zebra"), log(files)) == ([], ["first"])


def test_a_task_that_changed_such_a_database_can_be_reverted(daemon, files):
    leave_in_log(files / ".git/tool.db", "CREATE TABLE t AS SELECT 'old'")
    lease, folder = copy(daemon, task="t")
    rows_of(folder / ".git/tool.db")
    leave_in_log(folder / ".git/tool.db", "INSERT INTO t VALUES ('new')")
    lease.release()
    assert daemon.client.revert("coder", task="t").warnings == []
    assert sound_rows(files / ".git/tool.db") == ["old"]
