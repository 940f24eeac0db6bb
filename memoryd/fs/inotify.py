"""The kernel's log of the names that come and go in folders.

watchdog delivers events in its own thread, some time later. Here they are read by the caller, who
then has every event that has happened so far.
"""

import fcntl
import os
import struct
import termios
from collections.abc import Iterator

from memoryd.fs import linux

MOVED_FROM, MOVED_TO, CREATED, DELETED, MOVED_ITSELF = 0x40, 0x80, 0x100, 0x200, 0x800
OVERFLOW, _UNWATCHED, IS_FOLDER = 0x4000, 0x8000, 0x40000000
_HEADER = struct.Struct("iIII")


def start() -> int:
    return linux.inotify_init(os.O_NONBLOCK | os.O_CLOEXEC)


def watch(fd: int, folder_fd: int) -> int:
    """Returns the number that the folder's events will have."""
    mask = MOVED_FROM | MOVED_TO | CREATED | DELETED | MOVED_ITSELF
    return linux.inotify_add_watch(fd, f"/proc/self/fd/{folder_fd}", mask)


def events(fd: int) -> Iterator[tuple[int, int, str]]:
    """Each one's folder, mask and name. Later ones are left, so a busy task can't keep us here."""
    (size,) = struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
    data, start = os.read(fd, size) if size else b"", 0
    while start < len(data):
        number, mask, _, length = _HEADER.unpack_from(data, start)
        start += _HEADER.size + length
        if not mask & _UNWATCHED:
            yield number, mask, os.fsdecode(data[start - length : start].rstrip(b"\0"))
