"""One open directory, and the single steps that can be taken inside it."""

import errno
import fcntl
import hashlib
import os
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, Self

from memoryd.fs import linux

CHUNK = 1 << 20
_PAGE = 4096
_FOLDER = os.O_RDONLY | os.O_DIRECTORY
_FILE = os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY


class NotRegular(OSError):
    """A link or a special file stands where a regular file is needed."""

    def __init__(self) -> None:
        super().__init__(errno.EINVAL, "Not a regular file")


class TooLarge(OSError):
    """A file is larger than its reader allows."""

    def __init__(self, why: str) -> None:
        super().__init__(errno.EFBIG, why)


def staged_name() -> str:
    """For a file that is written in full and then renamed. No runtime takes it for memory."""
    return f".memoryd-{os.urandom(4).hex()}.tmp"


class Folder:
    """An open directory. Every path that it is given is relative, and no link in it is followed."""

    def __init__(self, fd: int, path: str) -> None:
        self.fd = fd
        self.path = path

    @classmethod
    def open(cls, path: str | os.PathLike[str], *, follow: bool = True) -> Self:
        """Open a path that we trust, down to its last part unless `follow` is false."""
        return cls(os.open(path, _FOLDER if follow else _FOLDER | os.O_NOFOLLOW), os.fspath(path))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.fd)

    def join(self, path: str) -> str:
        """The whole path, for messages."""
        return f"{self.path.rstrip('/')}/{path}" if path else self.path

    def child(self, path: str, *, create: bool = False) -> "Folder":
        """Open a folder below. Those that `create` makes are durable, and get our owner."""
        first, *rest = [name for name in path.split("/") if name] or [""]
        folder = self._step(first, create) if first else Folder(os.dup(self.fd), self.path)
        for name in rest:
            with folder as parent:
                folder = parent._step(name, create)
        return folder

    def _step(self, name: str, create: bool) -> "Folder":
        with self.reach(name) as (fd, _):
            if create and self.stat(name) is None:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=fd)
                    self.chown(name, self.owner())
                os.fsync(fd)
            return Folder(os.open(name, _FOLDER | os.O_NOFOLLOW, dir_fd=fd), self.join(name))

    def reach(self, path: str, *, create: bool = False) -> "_Reach":
        """The descriptor of the path's parent, and its last part. Errors name the whole path."""
        return _Reach(self, path, create)

    # Looking

    def names(self) -> list[str]:
        with self.reach(""):
            return sorted(os.listdir(self.fd))

    def stat(self, path: str) -> os.stat_result | None:
        """What is at the path itself, or None if nothing is."""
        try:
            with self.reach(path) as (fd, name):
                return os.stat(name, dir_fd=fd, follow_symlinks=False)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG):
                raise
            return None

    def is_folder(self, path: str) -> bool:
        return (found := self.stat(path)) is not None and stat.S_ISDIR(found.st_mode)

    def is_file(self, path: str) -> bool:
        return (found := self.stat(path)) is not None and stat.S_ISREG(found.st_mode)

    def link_target(self, path: str) -> str | None:
        """Where the link points, or None if there is no link."""
        if (found := self.stat(path)) is None or not stat.S_ISLNK(found.st_mode):
            return None
        with self.reach(path) as (fd, name):
            return os.readlink(name, dir_fd=fd)

    def identity(self, path: str = "") -> str:
        """Tells this folder, or what is at a path, from a later one that may reuse its inode."""
        if not path:
            return linux.identity(self.fd)
        with self.handle(path) as handle:
            return linux.identity(handle)

    def birth_ns(self, path: str) -> int:
        """When the file was made, or last written where the filesystem doesn't say."""
        with self.handle(path) as handle:
            return linux.birth_ns(handle) or os.fstat(handle).st_mtime_ns

    @contextmanager
    def handle(self, path: str) -> Iterator[int]:
        """A descriptor that only names what is there, and so needs no access to it."""
        with self.reach(path) as (fd, name):
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=fd)
        try:
            yield handle
        finally:
            os.close(handle)

    def has_identity(self, known: str | None, path: str = "") -> bool:
        try:
            return linux.is_same(self.fd, self.identity(path), known or "")
        except (FileNotFoundError, NotADirectoryError, PermissionError):
            return False

    def owner(self) -> tuple[int, int]:
        found = os.fstat(self.fd)
        return found.st_uid, found.st_gid

    def reading(self, path: str) -> BinaryIO:
        with self.reach(path) as (fd, name):
            return open(_open_regular(fd, name)[0], "rb", buffering=0)

    def chunks(self, path: str, most: int = sys.maxsize) -> Iterator[bytes]:
        with self.reach(path) as (fd, name):
            opened, size = _open_regular(fd, name)
            try:
                # Asking for a whole chunk of a small file would cost more than reading it.
                while most and (chunk := os.read(opened, min(CHUNK, max(size, _PAGE), most))):
                    most -= len(chunk)
                    yield chunk
            finally:
                os.close(opened)

    def read(self, path: str, most: int = sys.maxsize) -> bytes:
        return b"".join(self.chunks(path, most))

    def digest(self, path: str, most: int = sys.maxsize) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks(path, most):
            digest.update(chunk)
        return digest.hexdigest()

    def has_writer(self, path: str) -> bool | None:
        with self.reach(path) as (fd, name):
            opened, _ = _open_regular(fd, name)
        try:
            return linux.has_writer(opened)
        finally:
            os.close(opened)

    # Changing

    def write(
        self,
        path: str,
        chunks: Iterable[bytes],
        *,
        mode: int = 0o600,
        mtime_ns: int | None = None,
        sync: bool = True,
    ) -> None:
        """Make a new file. It is visible while incomplete, so this is for staging."""
        with self.reach(path, create=True) as (fd, name):
            opened = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | _FILE, 0o600, dir_fd=fd)
            try:
                for chunk in chunks:
                    view = memoryview(chunk)
                    while view:
                        view = view[os.write(opened, view) :]
                os.fchmod(opened, mode & 0o777)
                if mtime_ns is not None:
                    os.utime(opened, ns=(mtime_ns, mtime_ns))
                if sync:
                    os.fsync(opened)
            finally:
                os.close(opened)

    def touch(self, path: str, when: float) -> None:
        with self.reach(path) as (fd, name):
            try:
                os.utime(name, (when, when), dir_fd=fd, follow_symlinks=False)
            except FileNotFoundError:
                self.write(path, (), mtime_ns=int(when * 1e9), sync=False)

    def allocate(self, path: str, size: int) -> None:
        """Have a file of ours take up this much of the disk."""
        with self.reach(path) as (fd, name):
            opened = os.open(name, os.O_WRONLY | os.O_CREAT | _FILE, 0o600, dir_fd=fd)
            try:
                os.posix_fallocate(opened, 0, size)
            finally:
                os.close(opened)

    def mkdir(self, path: str) -> None:
        with self.reach(path) as (fd, name):
            os.mkdir(name, 0o700, dir_fd=fd)

    def symlink(self, path: str, target: str) -> None:
        with self.reach(path, create=True) as (fd, name):
            try:
                os.symlink(target, name, dir_fd=fd)
            except OSError as error:
                error.filename = name  # Not the target, which is never at fault.
                raise

    def unlink(self, path: str) -> None:
        with suppress(FileNotFoundError), self.reach(path) as (fd, name):
            os.unlink(name, dir_fd=fd)

    def rmdir(self, path: str) -> bool:
        """Remove a folder if it is empty. Return whether it is gone."""
        try:
            with self.reach(path) as (fd, name):
                os.rmdir(name, dir_fd=fd)
        except OSError as error:
            if error.errno not in (errno.ENOTEMPTY, errno.EEXIST, errno.ENOENT):
                raise
            return error.errno == errno.ENOENT
        return True

    def chown(self, path: str, owner: tuple[int, int]) -> None:
        """Only root can give files away; for anyone else they stay the daemon's."""
        if os.geteuid() == 0:
            with self.reach(path) as (fd, name):
                os.chown(name, *owner, dir_fd=fd, follow_symlinks=False)

    def set_folder(self, path: str, *, mode: int, mtime_ns: int | None = None) -> None:
        with self.child(path) as folder, folder.reach(""):
            if mtime_ns is not None:
                os.utime(folder.fd, ns=(mtime_ns, mtime_ns))
            os.fchmod(folder.fd, mode & 0o777)

    def move(self, path: str, to: "Folder", target: str, *, replace: bool = False) -> None:
        """Rename. Without `replace` it raises FileExistsError, even over an empty folder."""
        with self.reach(path) as (fd, name), to.reach(target, create=True) as (to_fd, to_name):
            if not replace:
                try:
                    linux.renameat2(fd, name, to_fd, to_name, linux.NOREPLACE)
                    return
                except OSError as error:
                    if error.errno != errno.EINVAL:  # EINVAL: the filesystem lacks the flag
                        raise
                if to.stat(target):
                    raise FileExistsError(errno.EEXIST, "File exists")
            os.rename(name, to_name, src_dir_fd=fd, dst_dir_fd=to_fd)

    def exchange(self, first: str, second: str) -> None:
        """Swap two entries in one step, or in three where the filesystem (NFS) can't."""
        with self.reach(first) as (fd, name), self.reach(second) as (other_fd, other):
            try:
                linux.renameat2(fd, name, other_fd, other, linux.EXCHANGE)
                return
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
        self.move(first, self, f"{first}~")
        self.move(second, self, first)
        self.move(f"{first}~", self, second)

    def sync(self, path: str = "") -> None:
        with self.child(path) as folder, folder.reach(""):
            os.fsync(folder.fd)

    def publish(self, path: str, to: "Folder", target: str, *, replace: bool = False) -> None:
        """Move something that is already durable, and make its new name durable too."""
        self.move(path, to, target, replace=replace)
        to.sync(target.rpartition("/")[0])

    @contextmanager
    def flock(self, path: str, timeout: float) -> Iterator[None]:
        """Hold a lock file, making it if need be. Raises TimeoutError if it stays held."""
        with self.reach(path) as (fd, name):
            if self.stat(path) is None:
                with suppress(FileExistsError):
                    self.write(path, (), sync=False)
                    self.chown(path, self.owner())
            opened, _ = _open_regular(fd, name)
        try:
            _lock(opened, timeout, self.join(path))
            yield
        finally:
            os.close(opened)

    @contextmanager
    def sharing(self, path: str, ranges: Iterable[tuple[int, int]]) -> Iterator[None]:
        """Hold read locks on these (start, length) ranges. Raises BlockingIOError."""
        with self.reading(path) as file:
            for start, length in ranges:
                linux.lock_range(file.fileno(), fcntl.F_RDLCK, start, length)
            yield

    def try_lock(self) -> bool:
        """Lock this folder until it is closed, unless another process has."""
        return _try_lock(self.fd)

    def lock(self, timeout: float) -> None:
        """Lock this folder until it is closed. Raises TimeoutError if it stays held."""
        _lock(self.fd, timeout, self.path)


class _Reach:
    """A class and not a generator, which would cost more than most of the calls that it wraps."""

    __slots__ = "_create", "_parent", "_path", "_top"

    def __init__(self, top: Folder, path: str, create: bool) -> None:
        self._top = self._parent = top
        self._path = path
        self._create = create

    def __enter__(self) -> tuple[int, str]:
        parent, _, name = self._path.rpartition("/")
        if name == "..":
            raise OSError(errno.EINVAL, "Path leads outside its folder", self._top.join(self._path))
        if parent:
            self._parent = self._top.child(parent, create=self._create)
        return self._parent.fd, name or "."

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._parent is not self._top:
            os.close(self._parent.fd)
        if isinstance(error, OSError) and not str(error.filename).startswith("/"):
            error.filename, error.filename2 = self._top.join(self._path), None


def _open_regular(fd: int, name: str) -> tuple[int, int]:
    """A descriptor to read from, and the file's size."""
    # Opening a device can itself have effects, so look first; and look again, as it may be swapped.
    if not stat.S_ISREG(os.stat(name, dir_fd=fd, follow_symlinks=False).st_mode):
        raise NotRegular
    opened = os.open(name, os.O_RDONLY | _FILE, dir_fd=fd)
    if not stat.S_ISREG((found := os.fstat(opened)).st_mode):
        os.close(opened)
        raise NotRegular
    return opened, found.st_size


def _lock(fd: int, timeout: float, shown: str) -> None:
    deadline = time.monotonic() + timeout
    while not _try_lock(fd):
        if time.monotonic() >= deadline:
            raise TimeoutError(errno.ETIMEDOUT, "Another process holds", shown)
        time.sleep(0.005)


def _try_lock(fd: int) -> bool:
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
