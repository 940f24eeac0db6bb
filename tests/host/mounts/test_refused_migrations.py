"""A migration that can't be done leaves the home as it was."""

import os
import socket
import tempfile

import pytest

from memoryd import CannotMigrate, DiskFull, HomeBusy, LimitExceeded, StorageFailed
from tests.support import needs
from tests.support.files import fill, tree

MEMORIES = {"MEMORY.md": "tabs", "topics/deep/go.md": "gofmt"}


def assert_refused_cleanly(daemon, home, files):
    assert not (home / "memories").is_symlink()
    assert os.listdir(home) == ["memories"]
    assert tree(home / "memories") == files
    assert daemon.names() == daemon.leases() == []
    assert list(daemon.state.glob("st*/*")) == []


def test_a_file_that_is_open_for_writing_refuses_the_mount(daemon, home):
    tree(home / "memories", MEMORIES)
    with open(home / "memories/MEMORY.md", "a"), pytest.raises(HomeBusy, match=r"MEMORY\.md open"):
        daemon.client.mount("coder", home)
    assert_refused_cleanly(daemon, home, MEMORIES)


def make_socket(path):
    with socket.socket(socket.AF_UNIX) as listener, tempfile.TemporaryDirectory() as short:
        os.symlink(path.parent, f"{short}/link")
        listener.bind(f"{short}/link/{path.name}")


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.symlink_to("../../MEMORY.md"),
        os.mkfifo,
        make_socket,
        lambda path: path.touch(0),
        lambda path: path.mkdir(0),
    ],
    ids=["symlink", "fifo", "socket", "unreadable file", "unreadable folder"],
)
def test_an_entry_that_cannot_be_copied_refuses_the_mount(daemon, home, make):
    tree(home / "memories", MEMORIES)
    make(odd := home / "memories/topics/deep/odd")
    with pytest.raises(CannotMigrate, match=str(odd)):
        daemon.client.mount("coder", home)
    (odd.rmdir if odd.is_dir() else odd.unlink)()
    assert_refused_cleanly(daemon, home, MEMORIES)


@pytest.mark.parametrize("closed", ["", "files"])
@pytest.mark.parametrize("files", [MEMORIES, {}])
def test_an_unreadable_store_refuses_the_mount(daemon, home, closed, files):
    daemon.seed("coder", {"old.md": "old"})
    tree(home / "memories", files)
    (daemon.folder("coder") / closed).chmod(0)
    with pytest.raises(StorageFailed, match="Permission denied"):
        daemon.client.mount("coder", home)
    (daemon.folder("coder") / closed).chmod(0o700)
    assert not (home / "memories").is_symlink()
    assert (tree(home / "memories"), daemon.files("coder")) == (files, {"old.md": "old"})


def test_a_read_only_home_is_refused_before_anything_is_copied(daemon, home):
    tree(home / "memories", MEMORIES)
    home.chmod(0o555)
    with pytest.raises(StorageFailed, match=f"{home}/memories: Permission denied"):
        daemon.client.mount("coder", home)
    assert_refused_cleanly(daemon, home, MEMORIES)


@pytest.mark.parametrize(
    ("setting", "value", "files"),
    [
        ("files", 2, {"a": "", "b": "", "c": ""}),
        ("size", "1kB", {"a": "x" * 1001}),
        ("depth", 2, {"a/b/c/d": ""}),
    ],
)
def test_a_migration_past_a_limit_is_refused(stopped, home, setting, value, files):
    daemon = stopped.start(**{f"limits__migration_{setting}": value})
    tree(home / "memories", files)
    with pytest.raises(LimitExceeded, match=f"limits.migration_{setting}"):
        daemon.client.mount("coder", home)
    assert_refused_cleanly(daemon, home, files)


@needs.root
def test_a_disk_that_fills_leaves_the_source_whole_and_a_retry_succeeds(cramped, small_disk):
    daemon, home, files = cramped, cramped.home(), {"a": "x" * 500_000, "b": "y" * 500_000}
    tree(home / "memories", files)
    write = "write a file"
    with daemon.paused(write, lambda: daemon.client.mount("coder", home), after=True) as mount:
        fill(small_disk)
    assert isinstance(mount.exception(), DiskFull)
    assert_refused_cleanly(daemon, home, files)
    (small_disk / "filler").unlink()
    daemon.client.mount("coder", home)
    assert daemon.files("coder") == files
