"""Opening a store's live files for a change, and the small steps that every change shares.

A file that exists is replaced or removed only through `swap`, and a database through `databases`.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs.modes import writable
from memoryd.model.changes import Actor
from memoryd.model.errors import StoreBusy
from memoryd.model.runtimes import Runtime
from memoryd.store.files.removed import Removed
from memoryd.store.store import Store

LOCK_WAIT = 5


@dataclass(frozen=True)
class Editor:
    """A store whose files are to be changed, with what decides how that must be done."""

    store: Store
    runtime: Runtime
    leased: bool
    """Whether a task has it by `link` or `direct`, and so may write its files at any moment."""
    now: float
    clock: Callable[[], float]
    """For dating what is read after `now`, since a linked task may have written that meanwhile."""
    held_locks: set[str]
    """The agents' locks that the daemon holds. Every editor of a host shares this set."""
    linked_folders: Callable[[], set[str]]
    """Lists the folders that tasks' links lead to. Each must stay, or its link leads nowhere."""
    removed: Removed
    actor: Actor | None = None
    """Whose change it is. None where it only finishes a linked task's writes, or erases."""
    largest_kept: int = 0
    """The size of the largest file that history keeps."""

    @contextmanager
    def changing(self) -> Iterator[fs.Folder]:
        """As `reading`, and under the folder's own lock too.

        `AnthropicMemory` holds that from its read to its write, even if its lease has been ended.
        It replaces a file in one step, so a reader needn't wait for it.
        """
        with self.reading() as files, ExitStack() as stack:
            if files.path not in self.held_locks:
                with _busy_on_timeout(files.path):
                    files.lock(LOCK_WAIT)
                self._remember(files.path, stack)
            yield files

    @contextmanager
    def reading(self) -> Iterator[fs.Folder]:
        """Open `files/` under the lock files that the agent takes. Calls may be nested."""
        with self.store.files() as files, ExitStack() as stack:
            for lock in (f"{name}.lock" for name in self.runtime.locked):
                path = files.join(lock)
                if path not in self.held_locks and take_lock(files, lock, stack, make=self.leased):
                    self._remember(path, stack)
            yield files

    def _remember(self, lock: str, stack: ExitStack) -> None:
        self.held_locks.add(lock)
        stack.callback(self.held_locks.remove, lock)


def take_lock(files: fs.Folder, lock: str, stack: ExitStack, *, make: bool) -> bool:
    """Hold an agent's lock until the stack closes. A missing one matters only if an agent may come,
    which is what `make` says."""
    try:
        if not (files.is_file(lock) or (make and files.stat(lock) is None)):
            return False
        with _busy_on_timeout(files.join(lock)):
            stack.enter_context(files.flock(lock, LOCK_WAIT))
    except PermissionError:
        return False  # It mustn't stop every change, and `swap` keeps what an agent writes.
    return True


@contextmanager
def _busy_on_timeout(lock: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise StoreBusy(
            f"an agent has held {lock} for over {LOCK_WAIT} s. Try again when it lets go."
        ) from None


def obstacle(files: fs.Folder, path: str) -> str | None:
    """What stands where a regular file should go: a folder, a link, or a file among its parents."""
    parts = path.split("/")
    for depth in range(1, len(parts)):
        parent = "/".join(parts[:depth])
        if not files.is_folder(parent):
            return parent if files.stat(parent) else None
    return path if files.stat(path) and not files.is_file(path) else None


def clear(files: fs.Folder, path: str, may_go: Callable[[], bool]) -> bool:
    """Remove what is at a path if it `may_go`, but nothing that a task puts there meanwhile.

    Returns whether the path is free.
    """
    listed = [fs.Entry(path, found)] if (found := files.stat(path)) else []
    if files.is_folder(path):
        with files.child(path) as folder:
            listed += fs.walk(folder, prefix=f"{path}/")
    return may_go() and _remove_listed(files, listed)


def _remove_listed(files: fs.Folder, listed: Sequence[fs.Entry]) -> bool:
    for entry in reversed(listed):
        with suppress(NotADirectoryError), writable(files, posixpath.dirname(entry.path)):
            if entry.is_folder:
                files.rmdir(entry.path)
            elif entry.is_current(files):
                files.unlink(entry.path)
    return not (listed and files.stat(listed[0].path))


def move_into_place(
    staged: fs.Folder, source: str, files: fs.Folder, path: str, *, replace: bool
) -> None:
    """Move a durable file into place, for the folder's owner. Call `sync_parents` afterwards."""
    staged.chown(source, files.owner())
    staged.move(source, files, path, replace=replace)


def sync_parents(files: fs.Folder, paths: Iterable[str]) -> None:
    """Make it durable that these paths were placed or removed."""
    fs.sync_paths(files, {path.rpartition("/")[0] for path in paths})
