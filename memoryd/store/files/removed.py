"""The SQLite databases that the daemon has removed, and that a process may still have open.

SQLite finds a log by its name. So a connection that has the removed file by its descriptor would
use the log of the next database of that name. It would copy old pages into that log, and take the
new rows out of it. Only a lock stops it, so we hold SQLite's until nobody else has the file open.

The file is blanked, and keeps a name in the state folder's `removed/`, by which the next daemon
locks it again. One on another mount has that name in its home, and `removed/` has a link to there.
"""

import errno
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs import in_place, in_use, linux
from memoryd.fs.modes import writable

FOLDER = "removed"
_IN_HOME = ".memoryd-removed-"
_INDEX = "-shm"
_FIRST_READ = [0x40000000]
"""The byte that a connection locks for a moment as it begins to read."""
_WRITE_AND_CHECKPOINT = [120, 121]
"""Those of the log's index, for a process that had begun to read before."""
_OPENING = 0.05
"""The seconds allowed for an `open` that has found the file, and that the kernel doesn't show."""
_TICK_NS = 2 * 10**9
_UNTOLD = 24 * 3600
"""How long a file counts as open where the kernel won't tell."""


_Inode = tuple[int, int]


@dataclass
class _Held:
    """One database, or the index of its log."""

    name: str
    """In `removed/`, if it could be given one."""
    place: str
    """The path of the folder that it was removed from."""
    since: float | None = None
    """None until it has left its place."""
    blank_as_of: int | None = None
    """Its time of writing, once that is old enough to show another write."""

    def lock(self, file: in_place.File) -> bool:
        wanted = _WRITE_AND_CHECKPOINT if self.name.endswith(_INDEX) else _FIRST_READ
        refused = [byte for byte in wanted if not file.try_lock(byte, 1)]
        return not refused


@dataclass
class _Names:
    """The folder `removed/`."""

    _root: fs.Folder

    def every(self) -> list[str]:
        with suppress(OSError), self._root.child(FOLDER) as folder:
            return folder.names()
        return []

    def give(self, folder: fs.Folder, path: str, name: str) -> None:
        with self._root.child(FOLDER, create=True) as ours:
            try:
                in_use.try_link(folder, path, ours, name)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                ours.symlink(name, folder.path)
                with writable(folder, ""):
                    in_use.try_link(folder, path, folder, _IN_HOME + name)

    @contextmanager
    def find(self, name: str) -> Iterator[tuple[fs.Folder, str]]:
        with self._root.child(FOLDER) as ours:
            if home := ours.link_target(name):
                with fs.Folder.open(home, follow=False) as folder:
                    yield folder, _IN_HOME + name
            else:
                yield ours, name

    def home(self, name: str) -> str:
        return self._root.link_target(f"{FOLDER}/{name}") or ""

    def inode(self, name: str) -> _Inode | None:
        with suppress(OSError), self.find(name) as (folder, path):
            return _inode(found) if (found := folder.stat(path)) else None
        return None

    def take(self, name: str) -> None:
        with suppress(FileNotFoundError, NotADirectoryError), self.find(name) as (folder, path):
            with writable(folder, ""):
                folder.unlink(path)
            folder.sync()
        self._root.unlink(f"{FOLDER}/{name}")


class Removed:
    """Those of the whole host. A fault here never stops the removal itself."""

    def __init__(self, root: fs.Folder, most_open: int) -> None:
        self._names = _Names(root)
        self._most_open = most_open
        self._held: dict[_Inode, _Held] = {}
        self._open: dict[_Inode, in_place.File] = {}
        self._lock = threading.Lock()

    def load(self) -> None:
        """Take over what an earlier daemon held."""
        for name in self._names.every():
            if (inode := self._names.inode(name)) and inode not in self._held:
                self._held[inode] = _Held(name, self._names.home(name), time.monotonic() - _OPENING)
            else:
                with suppress(OSError):
                    self._names.take(name)
        self.tend()

    @contextmanager
    def removing(
        self, folder: fs.Folder, path: str, file: in_place.File, *, is_index: bool = False
    ) -> Iterator[in_place.File]:
        """Around removing the open file at that path. Call `finish` or the like afterwards.

        Yields the descriptor that has our locks, which a file with two names may have had before.
        """
        inode, name = _inode(file.stat()), os.urandom(8).hex() + (_INDEX if is_index else "")
        with self._lock:
            held = self._held.setdefault(inode, _Held(name, folder.path))
            held.since = None
            with suppress(OSError):
                if inode not in self._open:
                    self._open[inode] = file.duplicate()
                held.lock(self._open[inode])
                # An empty one may be a note, whose writer is about to put the erased text back.
                if file.stat().st_size and self._names.inode(held.name) != inode:
                    self._names.give(folder, path, held.name)
        try:
            yield self._open.get(inode, file)
        finally:
            with self._lock, suppress(OSError):
                held.since = time.monotonic()
                if file.is_at(folder, path):
                    self._drop(inode)
                # NFS would keep it in its folder for as long as it is open by its old name.
                elif len(self._open) > self._most_open or linux.is_networked(file.fd):
                    self._close(inode)

    def finish(self) -> None:
        """As `tend`, once it can be told who has those open that have only just gone."""
        self._await_openers(None)
        self.tend()

    def leave(self, home: str) -> None:
        """The same for a home that may be unmounted next, so we hold nothing there on a guess."""
        self._await_openers(home)
        self.tend(home)

    def _await_openers(self, home: str | None) -> None:
        newest = max((held.since or 0 for _, held in self._of(home)), default=0)
        if (left := newest + _OPENING - time.monotonic()) > 0:
            time.sleep(left)

    def _of(self, home: str | None) -> list[tuple[_Inode, _Held]]:
        return [each for each in self._held.copy().items() if home in (None, each[1].place)]

    def tend(self, home: str | None = None) -> None:
        """Let go of those that nobody has open. Blank the others, and lock what we couldn't yet."""
        for inode, held in self._of(home):
            with self._lock, suppress(OSError):
                if held.since is not None and self._held.get(inode) is held:
                    self._tend(inode, held, time.monotonic() - held.since, home is not None)

    def _tend(self, inode: _Inode, held: _Held, age: float, is_leaving: bool) -> None:
        if (file := self._open.get(inode) or self._reopen(inode, held)) is None:
            self._drop(inode)
            return
        is_locked, is_alone = held.lock(file), file.is_alone()
        if not (held.name.endswith(_INDEX) or (is_alone and age >= _OPENING)):
            is_named = self._names.inode(held.name) == inode
            stays_blank = _blank(held, file, is_named) and is_locked
            if is_named and not stays_blank:  # No name of ours may lead to what was erased.
                self._names.take(held.name)
        if is_alone is not False and age >= (_OPENING if is_alone or is_leaving else _UNTOLD):
            self._drop(inode)
        elif len(self._open) > self._most_open:
            self._close(inode)

    def _reopen(self, inode: _Inode, held: _Held) -> in_place.File | None:
        with (
            suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular),
            self._names.find(held.name) as (folder, path),
            in_place.opened_anyway(folder, path) as file,
        ):
            if _inode(file.stat()) == inode:
                self._open[inode] = file.duplicate()
        return self._open.get(inode)

    def _close(self, inode: _Inode) -> None:
        if file := self._open.pop(inode, None):
            os.close(file.fd)

    def _drop(self, inode: _Inode) -> None:
        if held := self._held.get(inode):
            self._names.take(held.name)
            self._close(inode)
            del self._held[inode]


def _blank(held: _Held, file: in_place.File, is_named: bool) -> bool:
    """Again whenever it has been written. False if it has a hard link, or the disk fails."""
    with suppress(OSError):
        if (found := file.stat()).st_nlink == int(is_named):
            if held.blank_as_of != found.st_mtime_ns:
                file.blank()
                is_old = time.time_ns() - found.st_mtime_ns > _TICK_NS
                held.blank_as_of = found.st_mtime_ns if is_old else None
            return True
    return False


def _inode(found: os.stat_result) -> _Inode:
    return found.st_dev, found.st_ino
