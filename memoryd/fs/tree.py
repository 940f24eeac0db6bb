"""Walking, copying, syncing and removing whole trees."""

import errno
import os
import stat
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from memoryd.fs import linux
from memoryd.fs.folder import Folder, NotRegular

MAX_DEPTH = 200
"""Each level of a walk holds a descriptor and a stack frame."""

FEW = 32
"""Up to this many files are synced one by one. Past it one syncfs is several times faster,
though it also waits for the filesystem's other writers."""


class TooDeep(OSError):
    """Folders are nested deeper than the walk allows."""

    def __init__(self, path: str, limit: int) -> None:
        super().__init__(errno.ELOOP, f"Nested more than {limit} folders deep", path)


class Changed(OSError):
    """A file changed between being read and being used."""

    def __init__(self, path: str) -> None:
        super().__init__(errno.EBUSY, "Changed while it was being read", path)


class Entry(NamedTuple):
    """A path below a folder, with its status when it was seen."""

    path: str
    stat: os.stat_result

    @property
    def is_file(self) -> bool:
        return stat.S_ISREG(self.stat.st_mode)

    @property
    def is_lone_file(self) -> bool:
        """With no other name, under which a write to it would show too."""
        return self.is_file and self.stat.st_nlink == 1

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.stat.st_mode)

    @property
    def kind(self) -> str:
        kinds = {
            stat.S_IFREG: "file",
            stat.S_IFDIR: "folder",
            stat.S_IFLNK: "symlink",
            stat.S_IFIFO: "FIFO",
            stat.S_IFSOCK: "socket",
        }
        return kinds.get(stat.S_IFMT(self.stat.st_mode), "device")

    @property
    def version(self) -> tuple[int, int, int, int]:
        """Changes with every write: no process can set a ctime back."""
        return self.stat.st_ino, self.stat.st_size, self.stat.st_mtime_ns, self.stat.st_ctime_ns

    def is_current(self, folder: Folder) -> bool:
        now = folder.stat(self.path)
        return now is not None and Entry(self.path, now).version == self.version

    def looks_like(self, other: "Entry") -> bool:
        """The same but for the ctime, which a rename or the loss of another hard link moves."""
        ours, theirs = ((e.stat.st_ino, e.stat.st_size, e.stat.st_mtime_ns) for e in (self, other))
        return ours == theirs

    def is_at_rest(self, folder: Folder) -> bool:
        """Whether the file is still as it was seen, and nobody has it open for writing."""
        if (found := folder.stat(self.path)) is None:
            return False
        now = Entry(self.path, found)
        is_same = self.looks_like(now) if self.stat.st_nlink > 1 else self.version == now.version
        return is_same and not folder.has_writer(self.path)


def walk(
    folder: Folder,
    *,
    max_depth: int = MAX_DEPTH,
    on_error: Callable[[str, OSError], None] | None = None,
    prefix: str = "",
) -> Iterator[Entry]:
    """Everything below, parents first. What can't be read goes to `on_error`, or is raised."""
    for name in folder.names():
        path = prefix + name
        try:
            if (found := folder.stat(name)) is None:
                continue
            entry = Entry(path, found)
            yield entry
            if entry.is_folder:
                if path.count("/") >= max_depth:
                    raise TooDeep(folder.join(name), max_depth)
                with folder.child(name) as child:
                    yield from walk(
                        child, max_depth=max_depth, on_error=on_error, prefix=f"{path}/"
                    )
        except FileNotFoundError:
            continue
        except OSError as error:
            if on_error is None:
                raise
            on_error(path, error)


def copy_entries(
    source: Folder,
    entries: Sequence[Entry],
    target: Folder,
    progress: Callable[[int], None] = lambda _: None,
) -> None:
    """Copy files and folders durably, with modes and mtimes, for the target's owner.

    Raises Changed rather than leave a copy that isn't of the version in `entries`.
    """
    few, owner = len(entries) <= FEW, target.owner()
    is_ours = owner == (os.geteuid(), os.getegid())
    folders = [entry for entry in entries if entry.is_folder]
    for entry in entries:
        if entry.is_folder:
            target.mkdir(entry.path)
        else:
            try:
                target.write(
                    entry.path,
                    source.chunks(entry.path),
                    mode=entry.stat.st_mode,
                    mtime_ns=entry.stat.st_mtime_ns,
                    sync=few,
                )
            except FileNotFoundError:
                raise Changed(source.join(entry.path)) from None
            if not entry.is_current(source):
                raise Changed(source.join(entry.path))
            progress(entry.stat.st_size)
        if not is_ours:
            target.chown(entry.path, owner)
    for entry in reversed(folders):
        target.set_folder(entry.path, mode=entry.stat.st_mode, mtime_ns=entry.stat.st_mtime_ns)
    if few:
        parents = {entry.path.rpartition("/")[0] for entry in entries}
        sync_paths(target, {"", *parents, *(entry.path for entry in folders)})
    else:
        _sync_filesystem(target)


def sync_files(root: Folder, paths: Collection[str]) -> None:
    """Make the content of these files durable. One that has gone needs nothing."""
    if len(paths) > FEW:
        _sync_filesystem(root)
        return
    for path in paths:
        try:
            with root.reading(path) as file, root.reach(path):
                os.fsync(file.fileno())
        except (FileNotFoundError, NotADirectoryError, NotRegular):
            continue
        except PermissionError:
            _sync_filesystem(root)
            return


def _sync_filesystem(folder: Folder) -> None:
    with folder.reach(""):
        linux.syncfs(folder.fd)


def sync_paths(root: Folder, folders: Collection[str]) -> None:
    """Make the entries of these folders durable. One that has gone needs nothing."""
    if len(folders) > FEW:
        _sync_filesystem(root)
        return
    try:
        for path in folders:
            if root.is_folder(path):
                with suppress(FileNotFoundError):  # It may go at any moment.
                    root.sync(path)
    except PermissionError:  # One that we can't open mustn't fail the work on the others.
        _sync_filesystem(root)


def move_tree(top: Folder, source: str, target: str) -> None:
    """Rename durably. Raises FileExistsError rather than replace a file.

    A folder goes piece by piece if its target exists, or if it is in an overlay's lower layer.
    """
    try:
        top.publish(source, top, target)
        return
    except OSError as error:
        found = top.stat(source)
        is_partly_there = error.errno == errno.EEXIST and top.is_folder(target)
        if not (
            found and top.is_folder(source) and (error.errno == errno.EXDEV or is_partly_there)
        ):
            raise
    # rmdir fails with EBUSY on a mount point, before anything inside it is touched.
    while not top.rmdir(source):
        with _opened_up(top, source) as folder:
            names = folder.names()
        for name in names:
            move_tree(top, f"{source}/{name}", f"{target}/{name}")
    with top.child(target, create=True):
        top.set_folder(target, mode=found.st_mode, mtime_ns=found.st_mtime_ns)


def remove_entry(top: Folder, path: str, *, is_folder: bool = False) -> None:
    """Remove a file or an empty folder, even from a folder that its agent has made read-only."""
    remove = Folder.rmdir if is_folder else Folder.unlink
    try:
        remove(top, path)
    except PermissionError:
        parent, _, name = path.rpartition("/")
        if not parent:
            raise
        with _opened_up(top, parent) as folder:
            remove(folder, name)


def remove_tree(parent: Folder, path: str) -> None:
    """Remove whatever is at the path, to any depth. It never enters a link or a mount point."""
    if not parent.is_folder(path):
        parent.unlink(path)
        return
    # rmdir fails with EBUSY on a mount point, before anything inside it is touched.
    while not parent.rmdir(path):
        with _opened_up(parent, path) as top:
            _empty(top, top, 0)


def _empty(folder: Folder, top: Folder, depth: int) -> None:
    for name in folder.names():
        if not folder.is_folder(name):
            folder.unlink(name)
        elif not folder.rmdir(name):
            with _opened_up(folder, name) as child:
                if depth < MAX_DEPTH:
                    _empty(child, top, depth + 1)
                else:  # Lift it to the top, for the next round.
                    folder.move(name, top, os.urandom(8).hex())
            folder.rmdir(name)


def _opened_up(parent: Folder, path: str) -> Folder:
    """Open a folder that is about to go, whatever mode its agent gave it."""
    with parent.reach(path) as (fd, name):
        handle = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
        try:
            found = os.fstat(handle)
            if found.st_mode & 0o700 != 0o700 and found.st_uid == os.geteuid():
                os.chmod(f"/proc/self/fd/{handle}", 0o700)
        finally:
            os.close(handle)
    return parent.child(path)
