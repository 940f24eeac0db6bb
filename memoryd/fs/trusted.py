"""Making and moving folders and files at paths that we trust."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from memoryd.fs import linux
from memoryd.fs.folder import Folder, staged_name


def make_folders(path: str, *, mode: int = 0o700) -> None:
    """Make a trusted, absolute path durably, with its parents."""
    parent, name = os.path.split(path)
    if not os.path.isdir(path):
        make_folders(parent, mode=mode)
        with suppress(FileExistsError):
            os.mkdir(path, mode)
            os.chmod(path, mode)
        with Folder.open(parent) as folder, folder.child(name):
            folder.sync()


def move_with_parent(root: Folder, source: str, target: str) -> bool:
    """Rename the source's folder to the target's, if it holds nothing else and that name is free.

    That saves making one folder and removing another. Returns whether it could be done.
    """
    (parent, _, name), new = source.rpartition("/"), target.rpartition("/")[0]
    with suppress(OSError), os.scandir(root.join(parent)) as entries:
        if all(each.name == name for each in entries):
            linux.renameat2(root.fd, parent, root.fd, new, linux.NOREPLACE)
            return True
    return False


@contextmanager
def replacing(path: str, *, mode: int) -> Iterator[BinaryIO]:
    """Write a file so that a reader sees the old one or the new.

    Where the filesystem allows, it has no name until it is whole, so a crash leaves nothing behind.
    """
    parent, name = os.path.split(os.path.abspath(path))
    temporary = staged_name()
    with Folder.open(parent) as folder, folder.reach(name) as (fd, _):
        try:
            try:
                opened, nameless = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o600, dir_fd=fd), True
            except OSError:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                opened, nameless = os.open(temporary, flags, 0o600, dir_fd=fd), False
            with open(opened, "wb") as file:
                yield file
                file.flush()
                os.fchmod(opened, mode)
                os.fsync(opened)
                if nameless:
                    os.link(f"/proc/self/fd/{opened}", temporary, dst_dir_fd=fd)
            folder.publish(temporary, folder, name, replace=True)
        finally:
            folder.unlink(temporary)


def replace_file(path: str, content: bytes, *, mode: int) -> None:
    with replacing(path, mode=mode) as file:
        file.write(content)
