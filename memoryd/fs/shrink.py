"""Making a file's content shorter in place, so that descriptors which are open on it stay good."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Callable

from memoryd.fs.folder import Folder, NotRegular, staged_name
from memoryd.fs.tree import Changed

_TRIES = 5

Shorten = Callable[[bytes], bytes | None]


def shrink(folder: Folder, path: str, shorten: Shorten) -> bytes | None:
    """Durably give a file what `shorten` makes of its content, unless that is None.

    If someone has the file open it keeps its length, since a writer's offset must stay right. The
    difference is then a last line of spaces. Returns that padding, or None if nothing was written.
    """
    with folder.reach(path) as (fd, name):
        if (found := folder.stat(path)) is None or not stat.S_ISREG(found.st_mode):
            raise NotRegular
        try:
            opened = os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd)
        except PermissionError:
            return _replace(folder, path, found, shorten)
        try:
            if not stat.S_ISREG((found := os.fstat(opened)).st_mode):
                raise NotRegular
            if found.st_nlink > 1:  # Its other names may lie outside the folder.
                return _replace(folder, path, found, shorten)
            return _in_place(opened, folder.join(path), shorten)
        finally:
            os.close(opened)


def _in_place(fd: int, shown: str, shorten: Shorten) -> bytes | None:
    for _ in range(_TRIES):
        old = _read(fd, os.fstat(fd).st_size)
        if (new := shorten(old)) is None:
            return None
        is_alone = _hold_off_openers(fd)
        try:
            if _read(fd, len(old)) != old:
                continue
            padding = b"\n".rjust(len(old) - len(new)) if len(new) < len(old) else b""
            if is_alone:
                new += _read(fd, os.fstat(fd).st_size)[len(old) :]  # What was appended meanwhile.
            # Every old byte is written over first, so a crash before the truncation leaves none.
            _write(fd, new + padding)
            if is_alone:
                os.ftruncate(fd, len(new))
        finally:
            if is_alone:
                fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        os.fsync(fd)
        return b"" if is_alone else padding
    raise Changed(shown)


def _hold_off_openers(fd: int) -> bool:
    """The kernel grants it only if nobody else has the file open, and makes openers wait."""
    for attempt in range(_TRIES):
        time.sleep(0.002 * attempt)
        try:
            fcntl.fcntl(fd, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would kill us.
            fcntl.fcntl(fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except BlockingIOError:
            continue
        except OSError:
            return False
        return True
    return False


def _read(fd: int, size: int) -> bytes:
    content = b""
    while len(content) < size and (more := os.pread(fd, size - len(content), len(content))):
        content += more
    return content


def _write(fd: int, content: bytes) -> None:
    view, done = memoryview(content), 0
    while done < len(view):
        done += os.pwrite(fd, view[done:], done)


def _replace(folder: Folder, path: str, found: os.stat_result, shorten: Shorten) -> bytes | None:
    if (new := shorten(folder.read(path))) is None:
        return None
    parent = path.rpartition("/")[0]
    temporary = os.path.join(parent, staged_name())
    try:
        folder.write(temporary, [new], mode=found.st_mode)
        folder.chown(temporary, (found.st_uid, found.st_gid))
        folder.publish(temporary, folder, path, replace=True)
    finally:
        folder.unlink(temporary)
    return b""
