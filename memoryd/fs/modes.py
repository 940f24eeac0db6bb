"""Changing the mode of something that we may not be able to open."""

import os
import stat

from memoryd.fs.folder import Folder


def add_mode(folder: Folder, path: str, bits: int) -> None:
    with folder.reach(path) as (fd, name):
        handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
        try:
            mode = os.fstat(handle).st_mode
            if mode & bits != bits and not stat.S_ISLNK(mode):
                os.chmod(f"/proc/self/fd/{handle}", mode & 0o777 | bits)
        finally:
            os.close(handle)
