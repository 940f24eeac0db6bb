"""The Linux calls that `os` lacks."""

import ctypes
import errno
import fcntl
import os
import signal
import struct
from contextlib import suppress

NOREPLACE, EXCHANGE = 1, 2

_AT_EMPTY_PATH, _STATX_BTIME, _BTIME_OFFSET = 0x1000, 0x800, 80
_OVERLAYFS = 0x794C7630
_NETWORKED = 0x6969, 0xFF534D42, 0xFE534D42
"""NFS and SMB."""
_FLOCK = struct.Struct("hhqqi4x")
_KEEP_SIZE = 1
_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def lacking() -> list[str]:
    """The calls here that the C library doesn't have."""
    return [name for name in ("renameat2", "statx", "syncfs") if not hasattr(_libc, name)]


def share_one_heap() -> None:
    """Only glibc has one for each thread."""
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def renameat2(source_fd: int, source: str, target_fd: int, target: str, flags: int) -> None:
    _check(_libc.renameat2(source_fd, os.fsencode(source), target_fd, os.fsencode(target), flags))


def syncfs(fd: int) -> None:
    _check(_libc.syncfs(fd))


def reserve(fd: int, size: int) -> None:
    """Where the filesystem can. Unlike `os.posix_fallocate`, it leaves the file's length alone."""
    result = _libc.fallocate(fd, _KEEP_SIZE, ctypes.c_long(0), ctypes.c_long(size))
    if ctypes.get_errno() != errno.EOPNOTSUPP:
        _check(result)


def lock_range(fd: int, kind: int, start: int, length: int) -> None:
    """Until the descriptor and its duplicates are closed. Raises BlockingIOError."""
    fcntl.fcntl(fd, fcntl.F_OFD_SETLK, _FLOCK.pack(kind, os.SEEK_SET, start, length, 0))


def is_locked_for_writing(fd: int, start: int, length: int) -> bool:
    asked = _FLOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, start, length, 0)
    kind: int = _FLOCK.unpack(fcntl.fcntl(fd, fcntl.F_OFD_GETLK, asked))[0]
    return kind != fcntl.F_UNLCK


def inotify_init(flags: int) -> int:
    return _check(_libc.inotify_init1(flags))


def inotify_add_watch(fd: int, path: str, mask: int) -> int:
    return _check(_libc.inotify_add_watch(fd, os.fsencode(path), mask))


def birth_ns(fd: int) -> int:
    """When the file was made, or 0 where the filesystem doesn't say."""
    buffer = ctypes.create_string_buffer(256)
    if _libc.statx(fd, b"", _AT_EMPTY_PATH, _STATX_BTIME, buffer) < 0:
        return 0
    if not struct.unpack_from("I", buffer)[0] & _STATX_BTIME:
        return 0
    seconds, nanoseconds = struct.unpack_from("qI", buffer, _BTIME_OFFSET)
    return int(seconds * 10**9 + nanoseconds)


def identity(fd: int) -> str:
    return f"{os.fstat(fd).st_ino}:{birth_ns(fd)}"


def is_same(near: int, first: str, second: str) -> bool:
    """Whether two identities, on the filesystem that `near` is on, are of one file.

    An overlay of several filesystems may number a folder anew whenever it has left the cache.
    """
    birth, other = first.partition(":")[2], second.partition(":")[2]
    return first == second or (birth == other != "0" and is_overlay(near))


def copy_up(fd: int) -> None:
    """Have an overlay copy a folder to its upper layer now, which moves its birth time."""
    if is_overlay(fd):
        with suppress(OSError):  # Then nothing else of ours can change it either.
            os.utime(fd)


def is_overlay(fd: int) -> bool:
    return _filesystem(fd) == _OVERLAYFS


def is_networked(fd: int) -> bool:
    return _filesystem(fd) in _NETWORKED


def _filesystem(fd: int) -> int:
    buffer = ctypes.create_string_buffer(256)
    return 0 if _libc.fstatfs(fd, buffer) < 0 else int(struct.unpack_from("L", buffer)[0])


def has_writer(fd: int) -> bool | None:
    """Whether any process has the file open for writing; None if the kernel won't tell us.

    The kernel grants a read lease only on a file with no writer, and only to its owner.
    """
    try:
        # An open during the lease signals us. SIGIO would kill; SIGURG is ignored.
        fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:  # A network filesystem also says this when it has no delegation.
        return None if is_networked(fd) else True
    except OSError:
        return None
    fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False
