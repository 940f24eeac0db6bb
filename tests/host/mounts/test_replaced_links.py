"""An agent that puts a real folder where its link was."""

import os

import pytest

from memoryd import HomeBusy, StorageFailed
from tests.support.files import tree
from tests.support.waiting import eventually

MEMORIES = {"MEMORY.md": "tabs", "topics/deep/go.md": "gofmt"}


@pytest.mark.parametrize("end", ["release", "holder exits"])
def test_a_folder_that_replaced_the_link_is_kept(daemon, home, holder, end):
    daemon.seed("coder", {"MEMORY.md": "old"})
    lease = daemon.client.mount("coder", home, pid=holder.pid)
    (home / "memories").unlink()
    tree(home / "memories", {"MEMORY.md": "rewritten", "new.md": "new"})
    if end == "release":
        assert lease.release().migration.added == ["new.md"]
    else:
        holder.kill()
        eventually(lambda: daemon.log("lease.ended")[1:])
    assert daemon.files("coder") == {"MEMORY.md": "old", "new.md": "new"}
    assert daemon.conflicts("coder") == [{"MEMORY.md": "rewritten"}]
    daemon.client.mount("reviewer", home)
    assert daemon.files("reviewer") == {}


def test_a_link_in_the_replacing_folder_does_not_stop_its_files_being_kept(daemon, home):
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    tree(home / "memories", {"new.md": "new"})
    (home / "memories/link").symlink_to("new.md")
    assert "link isn't a regular file" in lease.release().warnings[0]
    assert daemon.files("coder") == {"new.md": "new"}


def test_release_fails_until_a_replacing_folder_is_saved_and_no_one_else_gets_it(daemon, home):
    lease = daemon.client.mount("coder", home)
    (home / "memories").unlink()
    (home / "memories").mkdir()
    with open(home / "memories/open.md", "w") as file:
        with pytest.raises(HomeBusy):
            lease.release()
        file.write("written late")
    lease.release()
    assert (daemon.files("coder"), os.listdir(home)) == ({"open.md": "written late"}, [])


def test_a_folder_that_cannot_be_rescued_keeps_its_lease_and_reaches_no_one_else(
    daemon, home, holder
):
    lease = daemon.client.mount("coder", home, pid=holder.pid)
    (home / "memories").unlink()
    tree(home / "memories", MEMORIES)
    home.chmod(0o555)
    holder.kill()
    holder.wait()
    with pytest.raises(StorageFailed, match=str(home)):
        lease.release()
    home.chmod(0o755)
    daemon.client.mount("reviewer", home)
    assert (daemon.files("coder"), daemon.files("reviewer")) == (MEMORIES, {})


def test_releasing_a_lapsed_lease_saves_and_reports_a_folder(daemon, home):
    lease = daemon.client.mount("coder", home, ttl_seconds=60)
    daemon.let_pass(61)
    assert daemon.leases() == []
    (home / "memories").unlink()
    tree(home / "memories", {"late.md": "late"})
    assert lease.release().migration.added == ["late.md"]
