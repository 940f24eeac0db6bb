import pytest

from memoryd import StoreBusy
from tests.host.mounts.test_repositories import commit, log
from tests.support import needs, postgres
from tests.support.git import git

pytestmark = [postgres.needed, needs.program("git"), pytest.mark.xdist_group("hub")]


def test_a_pull_waits_for_gits_lock_and_undoes_no_commit(fleet):
    a, b = fleet.host(), fleet.host()
    with a.client.mount("coder") as lease:
        git(lease.path, "init", "-q")
        commit(ours := a.folder("coder") / "files", "first")
    a.client.sync()
    b.client.mount("coder")
    (lock := b.folder("coder") / "files/.git/index.lock").touch()
    with a.client.mount("coder"):
        commit(ours, "second")
    a.client.sync()

    with pytest.raises(StoreBusy, match="git has a lock"):
        b.client.sync()
    lock.unlink()
    fleet.sync()

    assert log(ours) == log(b.folder("coder") / "files") == ["second", "first"]
    assert b.conflicts("coder") == []
