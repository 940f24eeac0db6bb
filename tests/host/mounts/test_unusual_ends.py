"""What a release says, and whose files it takes, when a copy isn't as it was left."""

from pathlib import Path

import pytest

from memoryd import HomeBusy
from tests.support.waiting import eventually


@pytest.mark.parametrize("mode", ["copy", "readonly"])
def test_files_that_came_into_an_empty_lapsed_copy_go_to_nobody(daemon, home, holder, mode):
    daemon.seed("alice", {})
    daemon.client.mount("alice", home, mode=mode, pid=holder.pid)
    holder.kill()
    eventually(lambda: not daemon.leases())
    (home / "memories/bob.md").write_text("Bob's")
    with pytest.raises(HomeBusy, match="Nothing was changed"):
        daemon.client.mount("bob", home)
    assert daemon.files("alice") == {}
    assert (home / "memories/bob.md").read_text() == "Bob's"


def test_a_release_says_that_a_copy_was_moved_away(daemon, home):
    lease = daemon.client.mount("coder", home, mode="copy")
    (home / "memories").rename(home / "old")
    (home / "old/new.md").write_text("new")
    (warning,) = daemon.client.release(lease.lease).warnings
    assert "memories was removed or moved" in warning


def test_run_keeps_a_home_in_which_a_link_took_the_place_of_the_copy(daemon):
    script = "cd $MEMORYD_HOME; mv memories old; ln -s old memories; echo new > memories/new.md"
    daemon.command("run", "coder", "--mode", "copy", "--", "sh", "-c", script)
    assert [each.read_text() for each in daemon.root.glob("user/*/old/new.md")] == ["new\n"]


@pytest.mark.parametrize("mode", ["link", "copy"])
def test_a_release_says_in_words_that_its_store_was_erased(daemon, home, mode):
    lease = daemon.client.mount("coder", home, mode=mode)
    daemon.client.erase("coder", force=True)
    (warning,) = daemon.client.release(lease.lease).warnings
    assert warning.startswith("An erasure ended this lease")


def test_a_release_says_that_new_writes_at_an_erased_path_are_left_out(daemon, home):
    daemon.seed("coder", {"a.md": "old"})
    lease = daemon.client.mount("coder", home, mode="copy")
    daemon.client.erase("coder", path="a.md", force=True)
    Path(home, "memories/a.md").write_text("new")
    (warning,) = daemon.client.release(lease.lease).warnings
    assert "even what the task wrote there afterwards" in warning


@pytest.mark.parametrize("inside", ["memories", "memories/notes"])
def test_a_home_inside_another_copy_is_refused(daemon, home, inside):
    files = {"MEMORY.md": "Alice's", "notes/MEMORY.md": "Alice's too"}
    daemon.seed("alice", files)
    lease = daemon.client.mount("alice", home, mode="copy")
    with pytest.raises(HomeBusy, match="copy of alice/default"):
        daemon.client.mount("bob", home / inside, runtime="openclaw")
    (home / "work").mkdir()
    daemon.client.mount("bob", home / "work", runtime="openclaw")
    daemon.client.release(lease.lease)
    assert (daemon.files("alice"), daemon.files("bob")) == (files, {})
