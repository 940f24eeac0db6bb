"""The modes in which nothing is merged: readonly and direct."""

import pytest

from memoryd import InvalidArgument, NoSuchStore
from tests.support.files import tree


def test_a_readonly_mount_changes_nothing_and_gives_the_home_its_own_back(daemon, home):
    daemon.seed("coder", {"a": "first"})
    first = daemon.client.log("coder").snapshots[0].id
    daemon.seed("coder", {"a": "second"})
    tree(home / "memories", {"own": "the home's"})
    for at, content in (None, "second"), (first, "first"):
        lease = daemon.client.mount("coder", home, mode="readonly", at=at)
        assert tree(home / "memories") == {"a": content}
        tree(home / "memories", {"a": "scribble", "new": "x"})
        assert lease.release().migration is None
        assert (daemon.files("coder"), tree(home)) == (
            {"a": "second"},
            {"memories/own": "the home's"},
        )
    with pytest.raises(NoSuchStore):
        daemon.client.mount("typo", home, mode="readonly")
    with pytest.raises(InvalidArgument, match="readonly"):
        daemon.client.mount("coder", daemon.home(), mode="copy", at=first)


def test_a_direct_mount_touches_no_home_and_needs_none(daemon, home):
    tree(home / "memories", {"own": "1"})
    with (
        daemon.client.mount("coder", home, mode="direct") as lease,
        daemon.client.mount("coder") as bare,
    ):
        assert lease.path == bare.path == bare.env["MEMORYD_MEMORY_DIR"]
        assert len(daemon.leases()) == 2
    assert (tree(home), daemon.files("coder")) == ({"memories/own": "1"}, {})
    assert "needs a pid or a TTL" in daemon.command("mount", "coder", status=1).stderr
