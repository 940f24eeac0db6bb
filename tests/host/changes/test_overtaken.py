"""A linked task writes just where a revert or a restore is about to."""

import shutil
from functools import partial
from pathlib import Path

import pytest

from tests.host.changes.test_stranded_lines import rename
from tests.support.files import tree
from tests.support.git import commit, git

REPOSITORY = {"old/.git/HEAD": "ref: refs/heads/main\n", "old/.git/config": "[core]\n"}


@pytest.fixture(params=["revert", "restore"])
def undo(request, tasks):
    """Takes back the task `mover`, which came just after the task `first`."""

    def restore():
        first = next(e for e in tasks.client.log("coder").snapshots if e.tasks == ["first"])
        return tasks.client.restore("coder", first.id, force=True)

    revert = partial(tasks.client.revert, "coder", task="mover")
    return revert if request.param == "revert" else restore


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"old": "\0moved"}, {"old/a.md": "- later\n"}),
        ({"old": "\0moved"}, {"old": "\0later"}),
        ({"old/a.md": "- moved\n"}, {"old": "- later\n"}),
        (REPOSITORY, {"old": "- later\n"}),
    ],
)
def test_what_can_no_longer_come_back_is_a_conflict(tasks, undo, first, later):
    tasks.writes("first", first)
    rename(tasks, "mover", "old", "new")
    with tasks.begin("later", "link") as lease:
        with tasks.daemon.paused("remove a live file", undo) as reply:
            shutil.rmtree(Path(lease.path, "old"), ignore_errors=True)
            tree(Path(lease.path), later)
        warnings = reply.result().warnings
    assert (tasks.daemon.files("coder"), tasks.daemon.conflicts("coder")) == (later, [first])
    assert "conflicts show" in warnings[-1]


def test_a_file_that_comes_to_an_empty_folder_in_the_way_stays(tasks, undo):
    tasks.writes("first", first := {"old": "- old\n"})
    tasks.writes("mover", {"old": None})
    with tasks.begin("later", "link") as lease:
        Path(lease.path, "old/empty").mkdir(parents=True)
        with tasks.daemon.paused("clear the way", undo):
            tree(Path(lease.path), later := {"old/empty/a.md": "- later\n"})
    assert (tasks.daemon.files("coder"), tasks.daemon.conflicts("coder")) == (later, [first])


def test_so_does_a_repository_that_is_begun_where_one_has_just_gone(tasks, undo):
    tasks.writes("first", first := {"a.md": "- a\n"})
    tasks.writes("mover", REPOSITORY)
    with tasks.begin("later", "link") as lease, tasks.daemon.paused("clear the way", undo):
        tree(Path(lease.path), later := {"old/.git/HEAD": "ref: refs/heads/later\n"})
    assert tasks.daemon.files("coder") == first | later


@pytest.mark.parametrize("is_file", [False, True])
def test_a_repository_whose_place_is_taken_at_the_last_moment_is_a_conflict(tasks, undo, is_file):
    def begin_one(lease, name):
        git(lease.path, "init", "-q", "r")
        commit(Path(lease.path, "r"), name)

    with tasks.begin("first", "link") as lease:
        begin_one(lease, "one")
    old = {path: each for path, each in tasks.daemon.files("coder").items() if "/.git/" in path}
    with tasks.begin("mover", "link") as lease:
        shutil.rmtree(Path(lease.path, "r"))
    with tasks.begin("later", "link") as lease:
        with tasks.daemon.paused("replace a repository", undo) as reply:
            if is_file:
                tree(Path(lease.path), {"r": "later\n"})
            else:
                begin_one(lease, "later")
            later = tasks.daemon.files("coder")
        assert "r/.git can't come back" in str(reply.result().warnings)
    assert later.items() <= tasks.daemon.files("coder").items()
    assert old in tasks.daemon.conflicts("coder")


def test_a_folder_that_has_just_become_a_file_stops_nothing(tasks, undo):
    tasks.writes("first", first := {"a.md": "- a\n"})
    tasks.writes("mover", {"a.md": None, "d/b.md": "- b\n"})
    with tasks.begin("later", "link") as lease:
        with tasks.daemon.paused("remove a live file", undo) as reply:
            shutil.rmtree(Path(lease.path, "d"))
            tree(Path(lease.path), later := {"d": "later\n"})
        assert reply.result().warnings == []
    assert tasks.daemon.files("coder") == first | later
