"""Steps on files that another process may have open."""

import errno
import os
from collections.abc import Iterable

from memoryd.fs import in_place, linux
from memoryd.fs.folder import Folder


def try_exchange(one: Folder, path: str, other: Folder, other_path: str) -> bool:
    """Swap two entries in one step. False where the filesystem (NFS) can't."""
    with one.reach(path) as (fd, name), other.reach(other_path) as (other_fd, other_name):
        try:
            linux.renameat2(fd, name, other_fd, other_name, linux.EXCHANGE)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return False
    return True


def try_link(source: Folder, path: str, to: Folder, target: str) -> bool:
    """Give a file a second name. False where the filesystem, or the file's owner, rules it out."""
    with to.reach(target) as (to_fd, to_name), source.reach(path) as (fd, name):
        try:
            os.link(name, to_name, src_dir_fd=fd, dst_dir_fd=to_fd, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.EOPNOTSUPP):
                raise
            return False
    return True


def overwrite(folder: Folder, path: str, chunks: Iterable[bytes]) -> None:
    """Durably write over the start of a file, leaving the rest of it as it is."""
    with in_place.opened(folder, path) as file:
        start = 0
        for chunk in chunks:
            file.write(start, chunk)
            start += len(chunk)
        file.sync()
