"""Each change of a copy goes live, becomes a conflict, or is named in a warning."""

from pathlib import Path

import pytest

from memoryd import StorageFailed
from tests.support.files import DATABASE, tree


@pytest.fixture
def copy(daemon):
    def mount(files):
        daemon.probe("skip", "notice writes")
        daemon.seed("coder", files)
        lease = daemon.client.mount("coder", daemon.home(), mode="copy")
        return lease, Path(lease.path)

    return mount


@pytest.mark.parametrize("prefix", ["", DATABASE], ids=["text", "database"])
def test_a_deletion_that_loses_to_an_edit_is_mentioned(daemon, copy, prefix):
    lease, path = copy({"a": f"{prefix}old"})
    daemon.seed("coder", {"a": f"{prefix}new"})
    (path / "a").unlink()
    (warning,) = lease.release().warnings
    assert warning.startswith("a in coder/default") and "deleted" in warning
    assert daemon.files("coder") == {"a": f"{prefix}new"}


def test_an_edit_that_brings_a_deleted_file_back_is_mentioned(daemon, copy):
    lease, path = copy({"a": "old"})
    (daemon.folder("coder") / "files/a").unlink()
    tree(path, {"a": "new"})
    assert "is back" in lease.release().warnings[0]


@pytest.mark.parametrize("content", ["text", DATABASE], ids=["text", "database"])
def test_a_file_that_a_failed_task_emptied_stays_and_is_mentioned(daemon, copy, content):
    lease, path = copy({"a": content})
    tree(path, {"a": ""})
    assert "deleted or emptied" in daemon.client.release(lease.lease, failed=True).warnings[0]
    assert daemon.files("coder") == {"a": content}


def test_what_a_failed_task_wrote_over_a_database_is_a_conflict(daemon, copy):
    lease, path = copy({"a": DATABASE})
    tree(path, {"a": "notes"})
    daemon.client.release(lease.lease, failed=True)
    assert (daemon.files("coder"), daemon.conflicts("coder")) == ({"a": DATABASE}, [{"a": "notes"}])


def test_a_database_that_is_in_use_gives_that_as_the_conflicts_reason(daemon, copy):
    lease, path = copy({"a": DATABASE})
    tree(path, {"a": f"{DATABASE}more"})
    with open(daemon.folder("coder") / "files/a", "r+b"):
        (conflict,) = lease.release().migration.conflicts
    assert "in use" in conflict.reason


def test_a_copy_whose_base_went_with_a_damaged_database_is_told_so(daemon, copy):
    lease, path = copy({"a": "old\n", "deleted": "x"})
    daemon.stop()
    (daemon.folder("coder") / "store.db").write_bytes(b"damaged" * 1000)
    daemon.start(probe=[("skip", ("notice writes",))]).client.check(repair=True)
    tree(path, {"a": "old\nnew\n"})
    (path / "deleted").unlink()
    assert any("has lost the record" in each for each in lease.release().warnings)
    assert daemon.conflicts("coder") == [{"a": "old\nnew\n"}]


@pytest.mark.parametrize("linked", [False, True])
def test_a_write_that_can_never_be_made_is_a_conflict_and_blocks_no_other(daemon, copy, linked):
    lease, path = copy({"frozen/a": "old\n", "z": "old\n"})
    if linked:
        daemon.client.mount("coder", daemon.home())
    (daemon.folder("coder") / "files/frozen").chmod(0o500)
    tree(path, {"frozen/a": "new\n", "z": "new\n"})
    assert "Permission denied" in lease.release().migration.conflicts[0].reason
    assert daemon.files("coder") == {"frozen/a": "old\n", "z": "new\n"}
    assert daemon.conflicts("coder") == [{"frozen/a": "new\n"}]


def test_a_release_fails_if_a_clash_cannot_be_kept(daemon, copy):
    lease, path = copy({"a": "old\n"})
    daemon.seed("coder", {"a": "ours\n"})
    (conflicts := daemon.folder("coder") / "conflicts").mkdir(0o500)
    tree(path, {"a": "theirs\n"})
    with pytest.raises(StorageFailed):
        daemon.client.release(lease.lease)
    conflicts.chmod(0o700)
    lease.release()
    assert daemon.conflicts("coder") == [{"a": "theirs\n"}]
