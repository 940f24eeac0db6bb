"""A command replaces a store's git repository, in which a linked task may be running git."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial

import pytest

from memoryd import StoreBusy
from tests.host.mounts.test_copies import copy
from tests.support import needs
from tests.support.databases import leave_in_log, rows_of
from tests.support.git import commit, commit_and_pack, git, log, store_with_a_commit

pytestmark = needs.program("git")


@pytest.fixture
def files(daemon):
    return store_with_a_commit(daemon)


def latest(daemon):
    daemon.client.diff("coder")
    return daemon.client.log("coder").snapshots[0].id


def restore(daemon, folder):
    first = latest(daemon)
    commit_and_pack(folder, "second")
    return partial(daemon.impatient.restore, "coder", first, force=True), ["first"]


def revert(daemon, _):
    lease, path = copy(daemon, task="t")
    commit_and_pack(path, "second")
    lease.release()
    return partial(daemon.impatient.revert, "coder", task="t"), ["first"]


def approve(daemon, _):
    lease, path = copy(daemon, mode="review")
    commit_and_pack(path, "second")
    lease.release()
    (held,) = daemon.client.changes("coder", state="held").changes
    return partial(daemon.impatient.approve, "coder", held.id), ["second", "first"]


def resolve(daemon, folder):
    lease, path = copy(daemon)
    commit_and_pack(path, "second")
    commit(folder, "rival")
    lease.release()
    (conflict,) = daemon.client.conflicts("coder").conflicts
    decide = partial(daemon.impatient.resolve_conflict, "coder", conflict.id, keep="conflict")
    return decide, ["second", "first"]


@pytest.fixture(params=[restore, revert, approve, resolve])
def command(request, daemon, files):
    """The request, and the log that it leads to. A linked task has the store."""
    made = request.param(daemon, files)
    daemon.client.mount("coder", daemon.home())
    return made


def test_a_task_cannot_commit_into_half_of_it(daemon, files, command):
    request, expected = command
    with (
        daemon.paused("replace a repository", request) as reply,
        pytest.raises(subprocess.CalledProcessError),
    ):
        git(files, "commit", "--allow-empty", "-m", "link")
    reply.result()
    commit(files, "link")
    assert log(files) == ["link", *expected]


def test_it_keeps_out_while_git_has_a_lock(daemon, files, command):
    before = log(files)
    (lock := files / ".git/index.lock").touch()
    if daemon.client.changes("coder", state="held").changes:
        assert [each.path for each in command[0]().migration.conflicts] == [".git"]
    else:
        with pytest.raises(StoreBusy, match="git is changing"):
            command[0]()
    assert log(files) == before and list(files.rglob("*.lock")) == [lock]


@pytest.mark.parametrize("at", ["swap a file in", "remove a live file"])
def test_a_kill_leaves_a_repository_that_works(daemon, files, command, at):
    with daemon.paused(at, command[0], after=True):
        daemon.kill()
    assert git(files, "log", "--format=%s").split()[-1] == "first"


@pytest.mark.parametrize("prepare", [restore, revert])
def test_a_commit_that_no_snapshot_has_is_not_undone(daemon, files, prepare):
    request, _ = prepare(daemon, files)
    daemon.client.mount("coder", daemon.home())
    with daemon.paused("lock a repository", request) as reply:
        commit(files, "link")
    with pytest.raises(StoreBusy, match="git is changing"):
        reply.result()
    assert log(files) == ["link", "second", "first"]


def test_a_commit_that_is_under_way_keeps_its_objects(daemon, files):
    daemon.client.mount("coder", daemon.home())
    first = latest(daemon)
    (files / "draft.md").write_text("draft")
    git(files, "add", "draft.md")
    written = git(files, "write-tree").strip()
    daemon.client.restore("coder", first, force=True)
    git(files, "branch", "late", git(files, "commit-tree", "-m", "late", written).strip())
    assert log(files) == ["first"] and git(files, "show", "late:draft.md") == "draft"


def test_a_restore_takes_a_repository_away_and_brings_it_back(daemon, files):
    git(files, "gc", "-q")
    packed = latest(daemon)
    shutil.rmtree(files / ".git")
    without = latest(daemon)
    daemon.client.mount("coder", daemon.home())
    daemon.client.restore("coder", packed, force=True)
    assert log(files) == ["first"]
    daemon.client.restore("coder", without, force=True)
    assert os.listdir(files) == ["first.md"]


def test_history_has_all_of_a_repository_or_none(daemon, files):
    daemon.restart(history__max_file_size="50kB")
    snapshots = []
    for name in "second", "third":
        (files / name).write_bytes(os.urandom(40_000))
        (files / f"{name}-too").write_bytes(os.urandom(40_000))
        git(files, "add", ".")
        commit_and_pack(files, name)
        snapshots.append(latest(daemon))
    assert ".git isn't covered" in daemon.client.restore("coder", snapshots[0]).warnings[0]
    assert log(files) == ["third", "second", "first"]


def test_a_revert_leaves_a_commit_that_was_tagged_since(daemon, files):
    request, _ = revert(daemon, files)
    git(files, "tag", "kept")
    assert ".git has been changed since" in request().warnings[0]
    assert log(files) == ["second", "first"]


def test_a_revert_puts_no_old_database_under_a_later_log(daemon):
    for task, script in ("s", "PRAGMA journal_mode = WAL"), ("t", "CREATE TABLE t (x)"):
        lease = daemon.client.mount("coder", task=task)
        with lease, closing(sqlite3.connect(path := f"{lease.path}/x")) as db:
            db.executescript(script)
    leave_in_log(path, "INSERT INTO t VALUES (1)")
    assert "x has been changed since" in daemon.client.revert("coder", task="t").warnings[0]
    assert rows_of(path) == [1]


def test_a_revert_leaves_what_another_did_between_two_of_a_tasks_leases(daemon, files):
    for task, words in ("t", "commit --allow-empty -m t"), ("u", "tag kept"), ("t", "gc -q"):
        with daemon.client.mount("coder", task=task):
            git(files, *words.split())
    assert ".git has been changed since" in daemon.client.revert("coder", task="t").warnings[0]
    assert log(files) == ["t", "first"]


@pytest.mark.parametrize("part", ["refs", "objects", "index"])
def test_a_restore_of_part_of_a_repository_leaves_no_name_without_its_object(daemon, files, part):
    commit(files, "second")
    before = latest(daemon)
    git(files, "reset", "-q", "--hard", "HEAD~")
    git(files, "reflog", "expire", "--expire=now", "--all")
    commit(files, "third")
    git(files, "gc", "-q", "--prune=now")
    daemon.client.restore("coder", before, path=f".git/{part}")
    assert log(files) == ["second" if part == "refs" else "third", "first"]


def test_both_sides_of_a_packed_repository_work(daemon, files):
    decide, expected = resolve(daemon, files)
    decide(keep="both")
    (other,) = files.glob(".git.*")
    assert git(files, "--git-dir", other, "log", "--format=%s").split() == expected
