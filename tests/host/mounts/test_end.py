"""A release either keeps all that the task wrote, or says what it didn't keep and where that is."""

import os
import shutil
from pathlib import Path

import pytest

from memoryd import HomeBusy
from tests.support.files import holding, tree
from tests.support.waiting import eventually


@pytest.fixture
def unwatched(daemon):
    """Only the end of a lease merges."""
    daemon.probe("skip", "notice writes")
    return daemon


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("fate", ["removed", "moved", "made anew"])
@pytest.mark.parametrize("lapsed", [False, True])
def test_a_home_that_has_gone_is_reported(unwatched, home, mode, fate, lapsed):
    lease = unwatched.client.mount("coder", home, mode=mode, ttl_seconds=60)
    home.rename(home.with_name("moved")) if fate == "moved" else shutil.rmtree(home)
    if fate == "made anew":
        tree(home / "memories", {"a": "whose?"})
    if lapsed:
        unwatched.let_pass(61)
        unwatched.client.prune()
    released = lease.release()
    assert f"The home {home} was removed or moved" in released.warnings[-1]
    assert released.unsaved == ([str(home / "memories")] if fate == "made anew" else [])
    assert unwatched.files("coder") == {}


@pytest.mark.parametrize("mode", ["copy", "link"])
def test_run_names_what_its_task_wrote_in_a_given_home_that_it_made_anew(daemon, home, mode):
    script = f"rm -r {home}; mkdir -p {home}/memories; echo x > {home}/memories/a"
    done = daemon.command("run", "coder", "--mode", mode, "--home", home, "--", "sh", "-c", script)
    assert f"{home}/memories is in a new home, and isn't kept" in done.stderr


def test_a_copy_that_was_cleared_out_is_reported_and_its_successor_left(daemon, home, holder):
    lease = daemon.client.mount("coder", home, mode="copy", pid=holder.pid)
    holder.kill()
    eventually(lambda: not daemon.leases())
    os.system(f"find {home} -mindepth 1 -delete")
    tree(home / "memories", {"a": "another's"})
    assert "was cleared out" in lease.release().warnings[0]
    assert (daemon.files("coder"), tree(home)) == ({}, {"memories/a": "another's"})


@pytest.mark.parametrize("script", ["ln -s elsewhere memories", "echo x > memories"])
def test_a_link_that_leads_elsewhere_is_reported_and_run_keeps_the_home(daemon, script):
    script = f'cd "$MEMORYD_HOME"; pwd; rm memories; mkdir elsewhere; {script}'
    done = daemon.command("run", "coder", "--", "sh", "-c", script)
    assert "memories no longer leads to coder/default" in done.stderr
    assert Path(done.stdout.strip(), "memories").exists()


def test_a_conflict_made_while_the_task_ran_is_told_after_a_restart_and_again(daemon, home):
    daemon.seed("coder", {"a": "base\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.seed("coder", {"a": "first\n"})
    tree(home / "memories", {"a": "second\n"})
    eventually(lambda: daemon.log("conflict.kept"))
    daemon.client.mount("coder", daemon.home()).release()  # It waits for the merge's lock.
    daemon.restart()
    released = lease.release()
    assert [each.path for each in released.migration.conflicts] == ["a"]
    assert lease.release() == released


@pytest.mark.parametrize("path", ["a", "new/b"])
def test_a_write_between_the_last_merge_and_the_removal_is_kept(unwatched, home, path):
    lease = unwatched.client.mount("coder", home, mode="copy")
    tree(home / "memories", {"a": "one\n"})
    with unwatched.paused("remove merged files", lease.release) as release:
        written = tree(home / "memories", {path: "one\nlate\n"})
    assert (release.result().unsaved, os.listdir(home)) == ([], [])
    assert unwatched.files("coder") == written


def test_a_file_that_is_still_open_stays_its_stores_until_it_is_closed(daemon, home):
    daemon.seed("coder", {"other": "x\n"})
    lease = daemon.client.mount("coder", home, mode="copy")
    with open(home / "memories/log", "a", buffering=1) as log:
        log.write("one\n")
        assert lease.release().unsaved == [str(home / "memories/log")]
        assert (daemon.leases(), daemon.files("coder")["log"]) == ([], "one\n")
        with pytest.raises(HomeBusy, match="log is still being written"):
            daemon.client.mount("reviewer", home)
        log.write("two\n")
    assert (lease.release().warnings, os.listdir(home)) == ([], [])
    assert daemon.files("coder") == {"other": "x\n", "log": "one\ntwo\n"}


def test_a_copy_with_a_read_only_folder_is_removed(daemon, home):
    with daemon.client.mount("coder", home, mode="copy"):
        tree(home / "memories", {"closed/a": "1"})
        (home / "memories/closed").chmod(0o500)
    assert (daemon.files("coder"), os.listdir(home)) == ({"closed/a": "1"}, [])


@pytest.mark.parametrize("mode", ["copy", "link"])
@pytest.mark.parametrize("lapsed", [False, True])
def test_nothing_brings_an_erased_store_back_and_the_release_says_so(daemon, home, mode, lapsed):
    daemon.seed("coder", {"a": "zebra\n"})
    lease = daemon.client.mount("coder", home, mode=mode, ttl_seconds=60)
    if lapsed:
        daemon.let_pass(61)
    daemon.client.erase("coder", force=not lapsed)
    assert holding(home, "zebra") == []
    tree(home / "memories", {"a": "zebra\n"})
    with pytest.raises(HomeBusy):
        daemon.client.mount("coder", home)
    released = lease.release()
    assert released.erased and "An erasure ended this lease" in released.warnings[-1]
    daemon.client.mount("reviewer", home)
    assert (daemon.names(), holding(daemon.state, "zebra")) == (["reviewer/default"], [])


def test_one_home_and_conversation_may_be_mounted_twice(daemon, home):
    terms = {"runtime": "hermes", "conversation": "T-7"}
    first, second = (daemon.client.mount("coder", home, **terms) for _ in range(2))
    first.release()
    assert sorted(os.listdir(home)) == ["memories", "state.db"]
    second.release()
    assert os.listdir(home) == daemon.leases() == []


@pytest.mark.parametrize("closed", ["b", "topics"])
def test_one_unreadable_file_of_a_copy_is_named_and_the_others_merge(daemon, home, closed):
    daemon.seed("coder", {"a": "one\n", "b": "one\n", "topics/c": "one\n"})
    daemon.probe("skip", "notice writes")
    lease = daemon.client.mount("coder", home, mode="copy")
    written = tree(home / "memories", dict.fromkeys(["a", "b", "topics/c"], "one\ntwo\n"))
    (path := home / "memories" / closed).chmod(0)
    released = lease.release()
    assert released.unsaved == [str(path)] and "can't be read" in released.warnings[0]
    assert daemon.files("coder") == written | {"b" if closed == "b" else "topics/c": "one\n"}
    with pytest.raises(HomeBusy, match="can't be read"):
        daemon.client.mount("reviewer", home)
    path.chmod(0o700)
    assert (lease.release().warnings, daemon.files("coder"), os.listdir(home)) == ([], written, [])


@pytest.mark.parametrize("mode", ["copy", "readonly"])
@pytest.mark.parametrize("closed", ["b", "topics"])
def test_one_unreadable_file_of_a_store_is_named_and_the_others_mount(daemon, home, mode, closed):
    daemon.seed("coder", files := {"a": "1", "b": "2", "topics/c": "3"})
    (path := daemon.folder("coder") / "files" / closed).chmod(0)
    with daemon.client.mount("coder", home, mode=mode) as lease:
        assert f"{path} can't be read (Permission denied), so this copy lacks it." in lease.warnings
        assert len(tree(home / "memories")) == 2
    path.chmod(0o700)
    assert daemon.files("coder") == files


@pytest.mark.parametrize("status", [0, 1])
def test_run_says_so_only_if_it_leaves_deletions_out(daemon, status):
    daemon.seed("coder", {"a": "1", "b": "2", "c": "x" * 50})
    script = f'cd "$MEMORYD_MEMORY_DIR"; rm a; : > b; exit {status}'
    done = daemon.command("run", "coder", "--mode", "copy", "--", "sh", "-c", script, status=status)
    assert ("keeps 2 files that the task deleted or emptied" in done.stderr) == bool(status)


def test_a_file_that_a_child_keeps_moving_at_the_release_is_never_removed(unwatched, home):
    lease = unwatched.client.mount("coder", home, mode="copy")
    tree(notes := home / "memories", {"a/z.md": "only copy", "a/1.md": "one", "b/2.md": "two"})
    unwatched.probe("dodge", str(notes / "a"), str(notes / "b"), "z.md")
    released = lease.release()
    unwatched.probe("rest")
    kept = unwatched.files("coder") | (tree(notes) if released.unsaved else {})
    assert "only copy" in kept.values()
    if released.unsaved:
        assert not unwatched.client.release(lease.lease).unsaved
    assert sorted(unwatched.files("coder").values()) == ["one", "only copy", "two"]
    assert not notes.exists()


def test_a_file_that_a_child_makes_after_the_last_look_is_kept(unwatched, home):
    lease = unwatched.client.mount("coder", home, mode="copy")
    tree(notes := home / "memories", {"d/a.md": "one", ".memoryd-0123abcd.tmp": "no memory"})
    with unwatched.paused("remove a copy's folders", lease.release) as release:
        tree(notes, {"d/late.md": "late"})
    assert not release.result().unsaved
    assert unwatched.files("coder") == {"d/a.md": "one", "d/late.md": "late"}
    assert not notes.exists()


def test_a_folder_that_a_child_takes_away_and_brings_back_too_late_stays(unwatched, home):
    lease = unwatched.client.mount("coder", home, mode="copy")
    tree(notes := home / "memories", {"a.md": "one"})
    unwatched.probe("play", "remove merged files", [("rename", str(notes), f"{home}/aside")])
    with unwatched.paused("remove a copy's folders", lease.release, after=True):
        tree(home / "aside", {"late.md": "late"})
        (home / "aside").rename(notes)
    assert tree(notes)["late.md"] == "late"
