"""Changing a file's own bytes, so that whoever has found it by its name still has the right one."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from memoryd.fs import linux
from memoryd.fs.folder import CHUNK, Folder, NotRegular
from memoryd.fs.modes import add_mode

_TRIES = 5


@dataclass(frozen=True)
class File:
    """A regular file that is open for reading and writing. Closing it ends its locks."""

    fd: int

    def stat(self) -> os.stat_result:
        return os.fstat(self.fd)

    def duplicate(self) -> "File":
        """It shares the locks, and the caller must close it."""
        return File(os.dup(self.fd))

    def is_at(self, folder: Folder, path: str) -> bool:
        return (found := folder.stat(path)) is not None and os.path.samestat(found, self.stat())

    def read(self, start: int, size: int) -> bytes:
        content = b""
        while len(content) < size:
            if not (more := os.pread(self.fd, size - len(content), start + len(content))):
                break
            content += more
        return content

    def chunks(self) -> Iterator[bytes]:
        for start in range(0, self.stat().st_size, CHUNK):
            yield self.read(start, CHUNK)

    def write(self, start: int, content: bytes) -> None:
        view, done = memoryview(content), 0
        while done < len(view):
            done += os.pwrite(self.fd, view[done:], start + done)

    def blank(self) -> None:
        """For whoever has it open it keeps its length, or a map of it would fault."""
        size = self.stat().st_size
        if self.is_alone():
            self.set_size(0)
            self.set_size(size)
            return
        for start in range(0, size, CHUNK):
            if (chunk := self.read(start, CHUNK)).strip(b"\0"):
                self.write(start, bytes(len(chunk)))
        self.sync()

    @contextmanager
    def reserving(self, size: int) -> Iterator[None]:
        """Have the disk keep room for this much content, which it gets back if the block fails."""
        try:
            linux.reserve(self.fd, size)
            yield
        except OSError:
            with suppress(OSError):
                self.set_size(self.stat().st_size)
            raise

    def set_size(self, size: int) -> None:
        os.ftruncate(self.fd, size)

    def set_mode(self, mode: int) -> None:
        if self.stat().st_mode & 0o777 != mode & 0o777:
            os.fchmod(self.fd, mode & 0o777)

    def sync(self) -> None:
        os.fsync(self.fd)

    def try_lock(self, start: int, length: int) -> bool:
        try:
            linux.lock_range(self.fd, fcntl.F_WRLCK, start, length)
        except BlockingIOError:
            return False
        return True

    def hold_off_openers(self, tries: int = _TRIES) -> bool | None:
        """Make whoever opens the file wait, until `let_in` or for the kernel's 45 s.

        False if someone else has it open, and None if the kernel won't do this here. Meanwhile a
        `Folder` can't read it either.
        """
        for attempt in range(tries):
            time.sleep(0.002 * attempt)
            try:
                fcntl.fcntl(self.fd, fcntl.F_SETSIG, signal.SIGURG)  # SIGIO would kill us.
                fcntl.fcntl(self.fd, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except BlockingIOError:
                continue
            except OSError:
                return None
            return True
        return None if linux.is_networked(self.fd) else False

    def is_awaited(self) -> bool:
        """Whether someone who was held off wants to write it."""
        return fcntl.fcntl(self.fd, fcntl.F_GETLEASE) == fcntl.F_UNLCK

    def let_in(self) -> None:
        with suppress(OSError):  # There was no lease.
            fcntl.fcntl(self.fd, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    def is_alone(self) -> bool | None:
        """Whether nobody else has it open, if the kernel tells. Nobody is held off afterwards."""
        is_alone = self.hold_off_openers(tries=1)
        self.let_in()
        return is_alone


@contextmanager
def opened(folder: Folder, path: str) -> Iterator[File]:
    with folder.reach(path) as (fd, name):
        if not stat.S_ISREG(os.stat(name, dir_fd=fd, follow_symlinks=False).st_mode):
            raise NotRegular
        file = File(os.open(name, os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=fd))
        try:
            if not stat.S_ISREG(file.stat().st_mode):
                raise NotRegular
            yield file
        finally:
            os.close(file.fd)


@contextmanager
def opened_anyway(folder: Folder, path: str) -> Iterator[File]:
    """Even if it is read-only, provided that it is ours."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(opened(folder, path))
        except PermissionError:
            if (found := folder.stat(path)) is None:
                raise
            add_mode(folder, path, 0o600)
            file = stack.enter_context(opened(folder, path))
            file.set_mode(found.st_mode)
        yield file
