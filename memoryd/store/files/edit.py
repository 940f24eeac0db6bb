"""Changing a store's live files while agents may be using them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from memoryd import fs
from memoryd.model.errors import StoreBusy
from memoryd.model.groups import SIDECARS, group_of, in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.store import Store

LOCK_WAIT = 5


@dataclass(frozen=True)
class Editor:
    """A store whose files are to be changed, with the runtime whose rules they follow."""

    store: Store
    runtime: Runtime
    leased: bool

    @contextmanager
    def changing(self) -> Iterator[fs.Folder]:
        """Open `files/` under the runtime's own locks."""
        with self.store.files() as files, locked(files, self.runtime, create=self.leased):
            yield files


@contextmanager
def locked(files: fs.Folder, runtime: Runtime, *, create: bool) -> Iterator[None]:
    """Hold the locks that the agent takes. A missing one matters only if an agent may come."""
    with ExitStack() as stack:
        for lock in (f"{name}.lock" for name in runtime.locked):
            if files.is_file(lock) or (create and files.stat(lock) is None):
                try:
                    stack.enter_context(files.flock(lock, LOCK_WAIT))
                except TimeoutError:
                    raise StoreBusy(
                        f"an agent has held {files.join(lock)} for over {LOCK_WAIT} s. "
                        "Try again when it lets go."
                    ) from None
        yield


def members(files: fs.Folder, group: str) -> list[str]:
    """The regular files that a folder has of a group."""
    if group.rpartition("/")[2] == ".git" and files.is_folder(group):
        with files.child(group) as git:
            return [entry.path for entry in fs.walk(git, prefix=f"{group}/") if entry.is_file]
    return [path for path in (group, *(group + s for s in SIDECARS)) if files.is_file(path)]


def database_of(path: str) -> str:
    """The file that this one would be a sidecar of, or else itself."""
    return path if in_git(path) else group_of(path)


def obstacle(files: fs.Folder, path: str) -> str | None:
    """What stands where a regular file should go: a folder, a link, or a file among its parents."""
    parts = path.split("/")
    for depth in range(1, len(parts)):
        parent = "/".join(parts[:depth])
        if not files.is_folder(parent):
            return parent if files.stat(parent) else None
    return path if files.stat(path) and not files.is_file(path) else None


def move_into_place(
    staged: fs.Folder, source: str, files: fs.Folder, path: str, *, replace: bool
) -> None:
    """Move a durable file into place, for the folder's owner. Call `sync_parents` afterwards."""
    staged.chown(source, files.owner())
    staged.move(source, files, path, replace=replace)


def sync_parents(files: fs.Folder, paths: Iterable[str]) -> None:
    """Make it durable that these paths were placed or removed."""
    fs.sync_paths(files, {path.rpartition("/")[0] for path in paths})
