"""A folder of the store that a task's link leads to stays, even when its last file goes."""

import pytest

from tests.support.files import tree
from tests.support.waiting import eventually


@pytest.mark.parametrize("how", ["restore", "erase"])
@pytest.mark.parametrize("is_lapsed", [False, True])
def test_a_link_still_leads_to_its_folder(daemon, home, holder, how, is_lapsed):
    daemon.seed("coder", {"MEMORY.md": "first\n"})
    before = daemon.client.log("coder").snapshots[0].id
    daemon.client.mount("coder", home, runtime="openclaw", mode="link", pid=holder.pid)
    tree(home / "memory", {"log.md": "old\n"})
    if is_lapsed:
        holder.kill()
        eventually(lambda: not daemon.leases())
    if how == "restore":
        daemon.client.restore("coder", before, force=True)
    else:
        daemon.client.erase("coder", path="memory", force=True)
    (home / "memory/new.md").write_text("new\n")
    assert daemon.files("coder") == {"MEMORY.md": "first\n", "memory/new.md": "new\n"}
