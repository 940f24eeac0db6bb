"""One file that can't be read stops no other, and is never taken for deleted or overwritten."""

from pathlib import Path

import pytest

from tests.support.files import DATABASE, tree

each_kind = pytest.mark.parametrize("locked", ["deep/a", "deep"], ids=["file", "folder"])


def copy(daemon, **options):
    lease = daemon.client.mount("coder", daemon.home(), mode="copy", **options)
    return lease, Path(lease.path)


def files_once_readable(daemon, locked):
    (daemon.folder("coder") / "files" / locked).chmod(0o700)
    return daemon.files("coder")


@each_kind
def test_a_copy_is_made_without_it_and_its_absence_is_no_deletion(daemon, locked):
    daemon.seed("coder", {"deep/a": "a", "b": "b"})
    (daemon.folder("coder") / "files" / locked).chmod(0)
    lease, path = copy(daemon)
    assert tree(path) == {"b": "b"}
    assert any(locked in each and "Permission denied" in each for each in lease.warnings)
    lease.release()
    assert files_once_readable(daemon, locked) == {"deep/a": "a", "b": "b"}


@each_kind
@pytest.mark.parametrize("prefix", ["", "\0"], ids=["text", "binary"])
def test_a_tasks_version_of_it_is_a_conflict(daemon, locked, prefix):
    daemon.seed("coder", {"deep/a": f"{prefix}a", "z": "z"})
    lease, path = copy(daemon)
    (daemon.folder("coder") / "files" / locked).chmod(0)
    tree(path, {"deep/a": f"{prefix}A", "z": "Z"})
    (conflict,) = lease.release().migration.conflicts
    assert "Permission denied" in conflict.reason
    assert files_once_readable(daemon, locked) == {"deep/a": f"{prefix}a", "z": "Z"}
    assert daemon.conflicts("coder") == [{"deep/a": f"{prefix}A"}]


@each_kind
def test_a_tasks_deletion_of_it_is_refused_aloud(daemon, locked):
    daemon.seed("coder", {"deep/a": "a", "z": "z"})
    lease, path = copy(daemon)
    (daemon.folder("coder") / "files" / locked).chmod(0)
    (path / "deep/a").unlink()
    assert any("deep/a in coder/default isn't deleted" in w for w in lease.release().warnings)
    assert files_once_readable(daemon, locked) == {"deep/a": "a", "z": "z"}


@each_kind
def test_the_other_files_are_migrated(daemon, home, locked):
    daemon.seed("coder", {"deep/a": "a"})
    (daemon.folder("coder") / "files" / locked).chmod(0)
    tree(home / "memories", {"deep/a": "A", "deep/more/c": "c", "z": "z"})
    assert "z" in daemon.client.mount("coder", home).migration.added
    assert files_once_readable(daemon, locked)["deep/a"] == "a"
    assert {"deep/a": "A"} in daemon.conflicts("coder")


@pytest.mark.parametrize("locked", ["deep/a", "deep", ".git/objects/a", ".git/objects", "db-wal"])
def test_in_a_copy_it_holds_back_only_its_own_group(daemon, locked):
    names = "deep/a", ".git/HEAD", ".git/objects/a", "db", "db-wal", "z"
    old, new = (dict.fromkeys(names, f"{DATABASE}{word}") for word in ("old", "new"))
    daemon.probe("skip", "notice writes")
    daemon.seed("coder", old)
    lease, path = copy(daemon)
    tree(path, new)
    (path / locked).chmod(0)
    said = str(lease.release().warnings)
    assert locked in said and "Permission denied" in said
    held = {name: old[name] for name in names if name[:2] == locked[:2]}
    assert daemon.files("coder") == new | held


def test_a_lock_file_that_cannot_be_opened_stops_no_merge(daemon):
    daemon.seed("coder", {"MEMORY.md": "a", "MEMORY.md.lock": ""}, runtime="hermes")
    (daemon.folder("coder") / "files/MEMORY.md.lock").chmod(0)
    lease, path = copy(daemon, runtime="hermes")
    tree(path, {"MEMORY.md": "b"})
    lease.release()
    assert files_once_readable(daemon, "MEMORY.md.lock")["MEMORY.md"] == "b"
