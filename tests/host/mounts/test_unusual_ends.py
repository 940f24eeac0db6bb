"""What a release says, and whose files it takes, when a copy isn't as it was left."""

import pytest

from memoryd import HomeBusy
from tests.support.files import tree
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


def test_a_memory_folder_with_another_tasks_home_in_it_is_refused(daemon, home):
    daemon.seed("alice", {"MEMORY.md": "Alice's"})
    (inner := home / "memories/task").mkdir(parents=True)
    daemon.client.mount("alice", inner, mode="copy")
    with pytest.raises(HomeBusy, match="holds a copy of a store"):
        daemon.client.mount("bob", home)
    assert tree(inner / "memories") == {"MEMORY.md": "Alice's"}


def test_a_template_that_is_made_anew_is_not_taken_for_the_lapsed_copys(daemon, home, holder):
    daemon.seed("alice", {"MEMORY.md": "# Memory\n"})
    daemon.client.mount("alice", home, mode="copy", pid=holder.pid)
    holder.kill()
    eventually(lambda: not daemon.leases())
    (home / "new").write_text("# Memory\n- Bob's\n")
    (home / "new").rename(home / "memories/MEMORY.md")
    with pytest.raises(HomeBusy, match="never released"):
        daemon.client.mount("bob", home)
    assert daemon.files("alice") == {"MEMORY.md": "# Memory\n"}
