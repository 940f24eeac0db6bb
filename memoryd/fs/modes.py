"""Changing the mode of something that we may not be able to open."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from memoryd.fs.folder import Folder


def add_mode(folder: Folder, path: str, bits: int) -> None:
    with folder.handle(path) as handle:
        _add(handle, bits)


@contextmanager
def writable(folder: Folder, path: str) -> Iterator[None]:
    """Let us change a folder that its agent has made read-only, until the block ends."""
    with ExitStack() as stack:
        # If it has gone or isn't ours, the block's own work says so.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            found = folder.stat(path)
            if found and found.st_mode & 0o700 != 0o700:
                handle = stack.enter_context(folder.handle(path))
                if _add(handle, 0o700):
                    stack.callback(os.chmod, _link(handle), stat.S_IMODE(found.st_mode))
        yield


def _add(handle: int, bits: int) -> bool:
    mode = os.fstat(handle).st_mode
    if is_needed := mode & bits != bits and not stat.S_ISLNK(mode):
        os.chmod(_link(handle), mode & 0o777 | bits)
    return is_needed


def _link(handle: int) -> str:
    return f"/proc/self/fd/{handle}"
