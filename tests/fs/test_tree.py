import os
import subprocess

import pytest

from memoryd import fs
from tests.support import needs
from tests.support.files import tree


@pytest.fixture
def folder(tmp_path):
    tree(tmp_path, {"outside/secret": "theirs", "inside/file": "ours"})
    (tmp_path / "inside/link").symlink_to(tmp_path / "outside")
    os.mkfifo(tmp_path / "inside/fifo")
    with fs.Folder.open(tmp_path / "inside") as folder:
        yield folder


@pytest.mark.parametrize("path", ["link/secret", "link", "fifo", "../outside/secret"])
def test_only_regular_files_inside_are_read(folder, path):
    with pytest.raises(OSError, match="inside"):
        folder.read(path)


def test_nothing_is_written_through_a_link(folder, tmp_path):
    with pytest.raises(NotADirectoryError):
        folder.write("link/new", [b"x"])
    assert os.listdir(tmp_path / "outside") == ["secret"]


def test_a_move_replaces_nothing_unless_told_to(folder):
    folder.mkdir("a")
    folder.mkdir("b")
    with pytest.raises(FileExistsError):
        folder.move("a", folder, "b")


def test_a_tree_of_any_depth_is_removed_without_following_links(folder, tmp_path):
    with folder.child("/".join("d" * 1500), create=True):
        pass
    with fs.Folder.open(tmp_path) as parent:
        fs.remove_tree(parent, "inside")
    assert (os.listdir(tmp_path), tree(tmp_path)) == (["outside"], {"outside/secret": "theirs"})


@needs.root
def test_removal_stops_at_a_bind_mount(folder, tmp_path):
    folder.mkdir("bound")
    subprocess.run(["mount", "--bind", tmp_path / "outside", folder.join("bound")], check=True)
    try:
        with fs.Folder.open(tmp_path) as parent, pytest.raises(OSError, match="busy"):
            fs.remove_tree(parent, "inside")
    finally:
        subprocess.run(["umount", folder.join("bound")], check=True)
    assert tree(tmp_path / "outside") == {"secret": "theirs"}


def test_a_folder_that_goes_just_before_its_sync_needs_none(folder, monkeypatch):
    for name in "goes", "stays":
        os.mkdir(folder.join(name))
    real, synced = fs.Folder.sync, []

    def sync(self, path):
        if path == "goes":
            os.rmdir(folder.join(path))
        real(self, path)
        synced.append(path)

    monkeypatch.setattr(fs.Folder, "sync", sync)
    fs.sync_paths(folder, ["goes", "stays"])
    assert synced == ["stays"]
