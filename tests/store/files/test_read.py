"""Copying files that change meanwhile. `rename` runs before each read, and so forces the race."""

from memoryd import fs
from memoryd.store.files import read
from tests.support.files import DATABASE, tree


def transfer(tmp_path, files, rename):
    tree(tmp_path / "source", files)
    (tmp_path / "target").mkdir()
    with (
        fs.Folder.open(tmp_path / "source") as source,
        fs.Folder.open(tmp_path / "target") as target,
    ):
        return read.transfer(source, files, target, rename)


def test_a_file_that_never_rests_is_copied_and_reported(tmp_path):
    def grow(path):
        with open(tmp_path / "source/log", "a") as file:
            file.write("x")
        return path

    result = transfer(tmp_path, {"log": "", "still": "s"}, grow)
    assert (sorted(result.copied), result.unsteady) == (["log", "still"], ["log"])


def test_a_log_that_goes_between_two_tries_never_meets_the_newer_database(tmp_path):
    def checkpoint(path):
        if path == "a-wal":
            tree(tmp_path / "source", {"a": f"{DATABASE}newer"})
        elif (tmp_path / "target/a-wal").exists():
            (tmp_path / "source/a-wal").unlink(missing_ok=True)
        return path

    transfer(tmp_path, {"a": DATABASE, "a-wal": "old log"}, checkpoint)
    assert tree(tmp_path / "target") == {"a": f"{DATABASE}newer"}
