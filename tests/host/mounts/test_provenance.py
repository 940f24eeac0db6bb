"""Whose the files in a home are, once the lease that was there has lapsed."""

import os
import subprocess

import pytest

from memoryd import HomeBusy
from tests.support.files import holding, tree
from tests.support.waiting import eventually

ALICE = {"MEMORY.md": "alice's\n"}
each_mode = pytest.mark.parametrize("mode", ["copy", "readonly", "link"])


def lapse(daemon, home, holder, mode, **options):
    lease = daemon.client.mount("alice", home, mode=mode, pid=holder.pid, **options)
    holder.kill()
    eventually(lambda: not daemon.leases())
    return lease


def shell(home, script):
    subprocess.run(script, shell=True, cwd=home, check=True)


def assert_refused(daemon, home, lease, **options):
    before = tree(home)
    with pytest.raises(HomeBusy, match=f"memoryd release {lease.lease}.*memoryd import"):
        daemon.client.mount("bob", home, **options)
    assert (tree(home), holding(daemon.state, "bob's")) == (before, [])


@each_mode
@pytest.mark.parametrize("name", ["bob.md", "MEMORY.md"])
@pytest.mark.parametrize("twist", ["none", "restart", "a month later", "home moved"])
def test_files_that_took_a_lapsed_leases_place_go_to_nobody(
    daemon, home, holder, mode, name, twist
):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, mode)
    shell(home, "rm -rf ./*")
    tree(home / "memories", {name: "bob's\n"})
    if twist == "restart":
        daemon.restart()
    elif twist == "a month later":
        daemon.let_pass(30 * 86400)
        daemon.client.prune()
    elif twist == "home moved":
        home = home.rename(home.with_name("moved"))
    assert_refused(daemon, home, lease)
    with pytest.raises(HomeBusy):
        daemon.client.detach(home)

    aside = (home / "memories").rename(daemon.root / "aside")
    daemon.client.mount("bob", home).release()
    daemon.client.import_("bob", aside)
    assert (daemon.files("alice"), daemon.files("bob")) == (ALICE, {name: "bob's\n"})
    assert os.listdir(home) == []


@pytest.mark.parametrize("mode", ["copy", "readonly"])
@pytest.mark.parametrize("name", ["bob.md", "MEMORY.md"])
def test_a_copy_that_was_emptied_and_filled_again_goes_to_nobody(daemon, home, holder, mode, name):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, mode)
    shell(home, f'echo "bob\'s" > new; rm memories/*; mv new memories/{name}')
    assert_refused(daemon, home, lease)


def test_a_file_that_took_a_copys_place_goes_to_nobody(daemon, home, holder):
    daemon.seed("alice", {"AGENTS.md": "# Notes\n"})
    lease = lapse(daemon, home, holder, "copy", runtime="deepagents")
    shell(home, 'printf "# Notes\\nbob\'s\\n" > new; mv new AGENTS.md')
    assert_refused(daemon, home, lease, runtime="deepagents")


@each_mode
def test_a_home_that_was_refilled_while_the_daemon_was_down_goes_to_nobody(
    daemon, home, holder, mode
):
    daemon.seed("alice", ALICE)
    lease = daemon.client.mount("alice", home, mode=mode, pid=holder.pid)
    daemon.kill()
    holder.kill()
    holder.wait()
    shell(home, "rm -rf ./*")
    tree(home / "memories", {"bob.md": "bob's\n"})
    assert daemon.start().leases() == []
    assert [each["lease"] for each in daemon.log("lease.unsaved")] == [lease.lease]
    assert_refused(daemon, home, lease)


def test_a_save_by_rename_while_the_daemon_was_down_waits_for_the_release(daemon, home, holder):
    daemon.seed("alice", ALICE)
    lease = daemon.client.mount("alice", home, mode="copy", pid=holder.pid)
    daemon.kill()
    shell(home / "memories", "cp MEMORY.md new; echo more >> new; mv new MEMORY.md")
    holder.kill()
    holder.wait()
    assert daemon.start().files("alice") == {"MEMORY.md": "alice's\n"}
    daemon.client.release(lease.lease)
    assert daemon.files("alice") == {"MEMORY.md": "alice's\nmore\n"}


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("claimant", ["release", "the same store"])
@pytest.mark.parametrize("restart", [False, True])
def test_the_lapsed_lease_may_claim_them_and_that_deletes_nothing(
    daemon, home, holder, mode, claimant, restart
):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, mode)
    shell(home, "rm -r memories; mkdir memories; echo late > memories/late.md")
    if restart:
        daemon.restart()
    if claimant == "release":
        assert lease.release().migration.added == ["late.md"]
    else:
        daemon.client.mount("alice", home).release()
    assert (daemon.files("alice"), os.listdir(home)) == (ALICE | {"late.md": "late\n"}, [])


@pytest.mark.parametrize("claimant", ["release", "the same store"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"notes.md": "first\nsecond\n"}, {"notes.md": "seed\n"}),
        ({"notes.md": "first\nsecond\n"}, {"notes.md": "second\nseed\n"}),
        ({"notes.bin": "first\0second"}, {"notes.bin": "seed\0"}),
        ({"notes": "first\nsecond\n"}, {"notes/a.md": "seed\n"}),
    ],
)
def test_a_file_that_was_made_anew_is_no_edit_of_the_one_that_the_copy_had(
    daemon, home, holder, claimant, old, new
):
    daemon.seed("alice", old)
    lease = lapse(daemon, home, holder, "copy")
    shell(home, "rm -rf ./*")
    tree(home / "memories", new)
    if claimant == "release":
        lease.release()
    else:
        daemon.client.mount("alice", home, mode="copy").release()
    live = "".join(daemon.files("alice").values())
    assert (live.count("first"), live.count("second")) == (1, 1)
    assert "seed" in live or holding(daemon.folder("alice/default") / "conflicts", "seed")


def test_a_file_that_was_made_anew_with_all_its_lines_brings_no_deleted_one_back(
    daemon, home, holder
):
    daemon.seed("alice", {"notes.md": "first\nsecond\n"})
    lease = lapse(daemon, home, holder, "copy")
    tree(daemon.folder("alice/default") / "files", {"notes.md": "second\n"})
    shell(home, "rm -rf ./*")
    tree(home / "memories", {"notes.md": "first\nsecond\nthird\n"})
    lease.release()
    assert daemon.files("alice") == {"notes.md": "second\nthird\n"}


@pytest.mark.parametrize(
    "name, sign", [("notes.md", "\n"), ("MEMORY.md", "\n§\n")], ids=["lines", "entries"]
)
@pytest.mark.parametrize("had", ["a b wrong", "b wrong", "a wrong"])
def test_a_file_that_was_made_anew_with_some_of_its_lines_brings_no_deleted_one_back(
    daemon, home, holder, name, sign, had
):
    daemon.seed("alice", {name: sign.join(["first", "a", "b", "wrong"])})
    lease = lapse(daemon, home, holder, "copy")
    daemon.seed("alice", {name: sign.join(["first", "a", "b"])})
    shell(home, "rm -rf ./*")
    tree(home / "memories", {name: sign.join([*had.split(), "new"])})
    lease.release()
    live = sorted(daemon.files("alice")[name].strip().split(sign))
    is_clash = name == "MEMORY.md" and holding(daemon.folder("alice/default") / "conflicts", "new")
    assert live == ["a", "b", "first", *([] if is_clash else ["new"])]


def test_data_that_was_made_anew_brings_no_deleted_key_back(daemon, home, holder):
    daemon.seed("alice", {"a.json": '{\n"first": 1,\n"wrong": 2\n}'})
    lease = lapse(daemon, home, holder, "copy")
    daemon.seed("alice", live := {"a.json": '{\n"first": 1\n}'})
    shell(home, "rm -rf ./*")
    tree(home / "memories", anew := {"a.json": '{\n"wrong": 2,\n"new": 3\n}'})
    lease.release()
    assert (daemon.files("alice"), daemon.conflicts("alice")) == (live, [anew])


def test_releasing_a_readonly_lease_sets_aside_what_took_its_place(daemon, home, holder):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, "readonly")
    shell(home, "rm -rf ./*")
    tree(home / "memories", {"bob.md": "bob's\n"})
    (aside,) = lease.release().unsaved
    assert holding(home, "bob's") == [home / aside / "memories/bob.md"]
    assert daemon.files("alice") == ALICE


@each_mode
def test_an_emptied_home_is_free_and_its_store_loses_nothing(daemon, home, holder, mode):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, mode)
    shell(home, "rm -rf ./*; mkdir memories")
    with daemon.client.mount("bob", home, mode="copy"):
        tree(home / "memories", {"bob.md": "bob's\n"})
        lease.release()
    assert (daemon.files("alice"), os.listdir(home)) == (ALICE, [])


def test_releasing_a_lapsed_copy_whose_folder_was_made_anew_deletes_nothing(daemon, home, holder):
    daemon.seed("alice", ALICE)
    lease = lapse(daemon, home, holder, "copy")
    shell(home, "rm -rf ./*; mkdir memories")
    lease.release()
    assert daemon.files("alice") == ALICE


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_release_that_is_repeated_takes_nothing_that_came_since(daemon, home, mode):
    (lease := daemon.client.mount("alice", home, mode=mode)).release()
    tree(home / "memories", {"bob.md": "bob's\n"})
    daemon.restart()
    lease.release()
    assert (daemon.files("alice"), tree(home)) == ({}, {"memories/bob.md": "bob's\n"})


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_a_home_that_was_moved_under_a_running_task_is_still_leased(daemon, home, mode):
    lease = daemon.client.mount("alice", home, mode=mode)
    moved = home.rename(home.with_name("moved"))
    tree(moved / "memories", ALICE)
    with pytest.raises(HomeBusy, match="leased to alice"):
        daemon.client.mount("bob", moved)
    assert lease.release().warnings == []
    assert (daemon.files("alice"), os.listdir(moved)) == (ALICE, [])
