"""What a mount leaves when descriptors run out goes without a restart, and nothing else does."""

import os
import shutil
import sqlite3
from contextlib import closing, contextmanager
from functools import partial

import pytest

from memoryd import HomeBusy, LimitExceeded, MemorydError
from tests.support.files import holding, tree
from tests.support.waiting import eventually

FILES = {"a.md": "a\n", "d/b.md": "b\n"}
OWN = {"memories/own.md": "own\n"}


@pytest.fixture
def daemon(stopped):
    stopped.start(probe=[("hurry_leftovers", [])]).seed("coder", FILES)
    return stopped


@contextmanager
def refused(daemon, home, target, mode="copy", **options):
    """The block runs after the refusal, and before the daemon clears up."""
    daemon.probe("pause", "begin to clear leftovers", False, 1)
    daemon.await_pause()
    daemon.probe("run_out_of_descriptors", target, 1)
    with pytest.raises(LimitExceeded, match="open files"):
        daemon.impatient.mount("coder", home, mode=mode, **options)
    daemon.probe("free_descriptors")
    yield
    daemon.probe("resume")


def await_two_sweeps(daemon):
    daemon.probe("pause", "begin to clear leftovers", False, 3)
    daemon.await_pause()
    daemon.probe("resume")


@pytest.mark.parametrize("mode", ["copy", "review", "readonly"])
@pytest.mark.parametrize("target", ["copy files in use", "write a prompt"])
def test_a_refused_copy_is_taken_out_once_descriptors_are_free(daemon, home, mode, target):
    own = {} if mode == "copy" else OWN
    tree(home, own)
    with refused(daemon, home, target, mode):
        assert tree(home) != own
    eventually(lambda: os.listdir(home) == ["memories"] * len(own))
    assert (tree(home), daemon.files("coder")) == (own, FILES)
    assert daemon.client.check().problems == []


@pytest.mark.parametrize("target", ["rename", "sweep a home's folder"])
def test_a_refused_migration_leaves_nothing_for_check_to_find(daemon, home, target):
    tree(home, OWN)
    with refused(daemon, home, target):
        assert daemon.client.check().problems
    await_two_sweeps(daemon)
    assert (daemon.client.check().problems, os.listdir(daemon.state / "staging")) == ([], [])
    assert tree(home) == OWN or daemon.files("coder") == FILES | {"own.md": "own\n"}


@pytest.mark.parametrize("store", ["coder", "other"])
def test_a_refused_copy_that_is_away_at_a_start_keeps_what_was_written_in_it(daemon, home, store):
    with refused(daemon, home, "write a prompt"):
        (home / "memories/a.md").write_text("a\nmore\n")
        moved = home.rename(home.with_name("moved"))
        daemon.kill()
        daemon.start(probe=[("hurry_leftovers", [])])
    with pytest.raises(HomeBusy, match="memoryd import"):
        daemon.client.mount(store, moved)
    assert tree(moved / "memories") == FILES | {"a.md": "a\nmore\n"}


@pytest.mark.parametrize("target", ["remove a tree", "write a prompt"])
def test_what_was_written_in_a_refused_copy_is_kept(daemon, home, target):
    with refused(daemon, home, target):
        (home / "memories/a.md").write_text("a\nmore\n")
    eventually(lambda: not os.listdir(home))
    assert daemon.files("coder") == FILES | {"a.md": "a\nmore\n"}


def test_so_is_it_if_its_home_is_away_for_a_while(daemon, home):
    with refused(daemon, home, "write a prompt"):
        (home / "memories/a.md").write_text("a\nmore\n")
        away = home.rename(home.with_name("away"))
    await_two_sweeps(daemon)
    daemon.client.mount("coder", away.rename(home), mode="copy").release()
    assert daemon.files("coder") == FILES | {"a.md": "a\nmore\n"}


@pytest.mark.parametrize("mode", ["copy", "readonly"])
@pytest.mark.parametrize("is_moved", [False, True])
def test_a_copy_that_a_kill_or_a_fault_left_reaches_no_other_store(daemon, home, mode, is_moved):
    daemon.seed("coder", {"a.md": "a\nMy PIN is 4821\n"})
    with refused(daemon, home, "remove a tree", mode):
        with closing(sqlite3.connect(daemon.state / "catalog.db")) as db, db:
            # As if the catalog had failed too, or the daemon had been killed.
            db.execute("UPDATE copies SET body = json_set(body, '$.state', 'making')")
            db.execute("UPDATE copies SET body = json_remove(body, '$.identities')")
        home = home.rename(home.with_name("moved")) if is_moved else home
        erased = daemon.client.erase("coder", text="My PIN is 4821")
        assert (
            bool(holding(home, "4821")) == is_moved == ("failed mount" in str(erased.not_reached))
        )
        daemon.client.mount("other", home, mode="copy").release()
    assert (daemon.files("other"), holding(home, "4821")) == ({}, [])


@contextmanager
def left_in_staging(daemon, home, mode):
    """The copy is whole and recorded, but none of it is in place."""
    daemon.probe("pause", "begin to clear leftovers", False, 1)
    daemon.await_pause()
    daemon.probe("refuse", "publish", "EIO", 1)
    daemon.probe("refuse", "remove a tree", "EIO", 1)
    with pytest.raises(MemorydError):
        daemon.impatient.mount("coder", home, mode=mode)
    yield
    daemon.probe("resume")


@pytest.mark.parametrize("mode", ["copy", "readonly"])
def test_an_erasure_reaches_a_copy_that_never_came_into_place(daemon, home, mode):
    daemon.seed("coder", {"a.md": "My PIN is 4821\n"})
    with left_in_staging(daemon, home, mode):
        assert holding(home, "4821")
        away = home.rename(home.with_name("away"))
        assert str(home) in str(daemon.client.erase("coder", text="4821").not_reached)
        away.rename(home)
        daemon.client.erase("coder", text="4821")
        assert holding(home, "4821") == []


def test_a_moved_home_gets_its_own_files_back_from_a_refused_mount(daemon, home):
    tree(home, OWN)
    with left_in_staging(daemon, home, "readonly"):
        moved = home.rename(home.with_name("moved"))
        daemon.client.mount("coder", moved, mode="readonly").release()
        assert tree(moved) == OWN


def test_a_whole_erasure_names_a_copy_whose_home_has_moved(daemon, home):
    daemon.client.mount("coder", home, mode="copy")
    home.rename(home.with_name("away"))
    assert str(home) in str(daemon.client.erase("coder", force=True).not_reached)


@pytest.mark.parametrize("is_repeated", [False, True])
def test_a_refused_conversation_ends_unless_it_is_mounted_again(daemon, home, is_repeated):
    options = {"runtime": "hermes", "conversation": "c", "task": "t"}
    with refused(daemon, home, "write a prompt", **options):
        assert [each.store for each in daemon.client.leases().leases] == ["coder/default/c"]
        if is_repeated:
            daemon.client.mount("coder", home, mode="copy", **options)
    await_two_sweeps(daemon)
    assert len(daemon.client.leases().leases) == 2 * is_repeated


@pytest.mark.parametrize("mode", ["copy", "readonly"])
def test_text_that_is_erased_meanwhile_goes_from_a_refused_copy(daemon, home, mode):
    daemon.seed("coder", {"a.md": "a\nMy PIN is 4821\n"})
    with refused(daemon, home, "remove a tree", mode):
        daemon.client.erase("coder", text="My PIN is 4821")
        assert holding(home, "4821") == []
    eventually(lambda: not os.listdir(home))
    assert daemon.files("coder") == FILES


@pytest.mark.parametrize("target", ["copy files in use", "remove a tree", "write a prompt"])
def test_files_that_took_a_refused_copys_place_stay_and_reach_no_store(daemon, home, target):
    with refused(daemon, home, target):
        shutil.rmtree(home / "memories", ignore_errors=True)
        tree(home, OWN)
    await_two_sweeps(daemon)
    assert (tree(home / "memories"), daemon.files("coder")) == ({"own.md": "own\n"}, FILES)


def test_work_that_is_under_way_keeps_its_staging_folder(daemon):
    fork = partial(daemon.client.fork, "coder", "new")
    with daemon.paused("copy files in use", fork, after=True):
        left = daemon.state / "staging" / f"{0:016}-{0:016}"
        tree(left, {"a.md": "left"})
        eventually(lambda: not left.exists())
    assert daemon.files("new") == FILES


@pytest.mark.parametrize("target", ["remove a tree", "add a lease"])
def test_what_was_written_after_a_kill_in_mid_mount_is_kept(daemon, home, target):
    mount = partial(daemon.impatient.mount, "coder", home, mode="copy")
    with daemon.paused(target, mount):
        daemon.kill()
    (home / "memories/a.md").write_text("a\nmore\n")
    daemon.start()
    assert (os.listdir(home), daemon.files("coder")) == ([], FILES | {"a.md": "a\nmore\n"})
