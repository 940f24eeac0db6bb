import subprocess

import pytest

from memoryd import InvalidArgument, StoreBusy
from tests.support import needs
from tests.support.files import tree


def owners(folder):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in [folder, *folder.rglob("*")]}


@needs.root
def test_the_owner_gets_the_files_and_keeps_them_but_not_the_state_folder(stopped, home):
    stopped.privileged = True
    daemon = stopped.start()
    daemon.seed("coder", {"old/a": "1", "clash": "ours"})
    files = daemon.folder("coder") / "files"
    lease = daemon.client.mount("coder", daemon.home(), owner="10000:10001")
    assert owners(files) == {(10000, 10001)}

    tree(home / "memories", {"new/b": "2", "clash": "theirs"})
    conflict = daemon.client.mount("coder", home, runtime="hermes").migration.conflicts[0]
    daemon.client.resolve_conflict("coder", conflict.id, keep="conflict")
    assert owners(files) == {(10000, 10001)}

    task = {"user": 10000, "group": 10001, "extra_groups": [], "capture_output": True}
    assert subprocess.run(["touch", "new/c"], cwd=lease.path, **task).returncode == 0
    assert subprocess.run(["ls", "."], cwd=daemon.state, **task).returncode != 0
    with pytest.raises(StoreBusy, match="as uid 10000"):
        daemon.client.mount("coder", daemon.home(), owner="10002")


@pytest.mark.parametrize("owner", ["", "alice", "-1", "1:", "1:2:3", "4294967295"])
def test_a_bad_owner_is_refused(daemon, home, owner):
    with pytest.raises(InvalidArgument, match="UID:GID"):
        daemon.client.mount("coder", home, owner=owner)
