"""A store's folder.

files/       the agent's own files; it keeps its inode for good
store.db     history and records; made when first needed
conflicts/   see `conflicts`
displaced/   see `files.displaced`; there only while it is needed
name         the store's name, since a long one is shortened in the path
runtime      the runtime that last mounted it, unless generic
used         its mtime is the last use
hub          how far it has applied the hub's erasures
pinned       present if the store is exempt from pruning
copied       present once it has had a copy
unlisted     present if homes may have copies of it, of which every record is lost
"""

import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Protocol

from memoryd import fs
from memoryd.model import groups
from memoryd.model.names import StoreName
from memoryd.store.database import Database

FILLED = "filled"
"""A file in a store's folder. See `sync.erasing.first_writes`."""


@dataclass
class Scan:
    """What `files/` holds right now."""

    entries: list[fs.Entry] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by path."""
    mtime: float = 0
    """The folder's own, which a deletion moves."""
    scope: set[str] | None = None
    """The paths that were looked for, unless all were."""

    @classmethod
    def of(cls, folder: fs.Folder) -> "Scan":
        scan = cls(mtime=os.fstat(folder.fd).st_mtime)
        scan.entries = list(fs.walk(folder, on_error=scan.fail))
        return scan

    def fail(self, path: str, error: OSError) -> None:
        self.unreadable[path] = error.strerror or str(error)

    @property
    def files(self) -> list[fs.Entry]:
        return [entry for entry in self.entries if entry.is_file]

    @property
    def special(self) -> list[fs.Entry]:
        return [entry for entry in self.entries if not (entry.is_file or entry.is_folder)]

    @property
    def bytes(self) -> int:
        return sum(entry.stat.st_size for entry in self.files)

    def warnings(self, store: "Store") -> list[str]:
        return [
            *(
                f"{store.files_path}/{e.path} is a {e.kind}, and is never opened."
                for e in self.special
            ),
            *(
                f"{store.files_path}/{p} can't be read: {why}."
                for p, why in self.unreadable.items()
            ),
        ]


@dataclass(frozen=True)
class Location:
    """Where a store's folder is. It can be looked at from outside, without the store's lock."""

    name: StoreName
    path: str
    trashed: bool

    @property
    def files_path(self) -> str:
        return f"{self.path}/files"

    @property
    def database_path(self) -> str:
        return f"{self.path}/store.db"

    @property
    def displaced_path(self) -> str:
        return f"{self.path}/displaced"

    def has_displaced(self) -> bool:
        return os.path.lexists(self.displaced_path)

    def has_database(self) -> bool:
        return os.path.lexists(self.database_path)

    def named_at(self) -> float:
        """It is at least this old. A backup keeps that, but a copy by hand may not."""
        with suppress(FileNotFoundError):
            return os.stat(f"{self.path}/name").st_mtime
        return math.inf

    def is_pinned(self) -> bool:
        return os.path.lexists(f"{self.path}/pinned")

    def has_had_copies(self) -> bool:
        return os.path.lexists(f"{self.path}/copied")

    def may_have_unlisted_copies(self) -> bool:
        return os.path.lexists(f"{self.path}/unlisted")


class Lock(Protocol):
    """A store's lock, with what the host does for whoever holds it."""

    @property
    def taken_at(self) -> float:
        """Its holder has read nothing of the store before this time."""

    def is_held(self) -> bool:
        """By the calling thread."""

    def open_database(self, store: "Store", *, mend: bool) -> AbstractContextManager[Database]:
        """From the host's cache of open databases."""

    def close_database(self) -> None:
        """So that its files are the whole of it."""

    def changing(self) -> AbstractContextManager[None]:
        """Around a change, so that a start after a crash indexes the store again."""


@dataclass(frozen=True)
class Store(Location):
    """A store's folder, under its lock. Only taking that lock gives one."""

    staging_dir: str
    lock: Lock = field(compare=False, repr=False)

    def folder(self) -> fs.Folder:
        self._require_lock()
        return fs.Folder.open(self.path)

    def files(self) -> fs.Folder:
        self._require_lock()
        return fs.Folder.open(self.files_path, follow=False)

    def staging(self) -> AbstractContextManager[fs.Folder]:
        self._require_lock()
        return staging(self.staging_dir, self.name.key)

    def database(self, *, mend: bool = True) -> AbstractContextManager[Database]:
        """Open it, or make it. With `mend`, a damaged one is set aside; either way that raises."""
        self._require_lock()
        return self.lock.open_database(self, mend=mend)

    def _require_lock(self) -> None:
        if not self.lock.is_held():
            raise RuntimeError("a store was used after its lock was released")

    def damaged_databases(self) -> list[str]:
        return sorted(n for n in os.listdir(self.path) if n.startswith("store.db.damaged-"))

    def damage_warnings(self) -> list[str]:
        return [
            f"{self.path}/{name} was damaged and set aside, so older memory may be missing."
            for name in self.damaged_databases()
            if groups.family_of(name) == name
        ]

    def check_usable(self) -> None:
        """Raise if it can't be read, rather than give an agent what looks like no memory."""
        with self.folder() as folder, folder.child("files", create=True) as files:
            files.stat("")

    def scan(self) -> Scan:
        try:
            with self.files() as files:
                return Scan.of(files)
        except OSError as error:
            scan = Scan()
            scan.fail("", error)
            return scan

    def last_stamp(self) -> float | None:
        try:
            return os.stat(f"{self.path}/used").st_mtime
        except OSError:
            return None

    def stamp(self, now: float) -> None:
        with self.folder() as folder:
            folder.touch("used", now)

    def set_pinned(self, pinned: bool, now: float) -> None:
        with self.folder() as folder:
            if pinned:
                folder.touch("pinned", now)
            else:
                folder.unlink("pinned")
            folder.sync()

    def note_first_copy(self) -> None:
        with self.folder() as folder:
            folder.write("copied", [], sync=False)
            folder.sync()

    def note_unlisted_copies(self) -> None:
        self.write_file("unlisted", b"")

    def runtime_name(self) -> str | None:
        with suppress(FileNotFoundError), self.folder() as folder:
            return folder.read("runtime").decode(errors="replace")
        return None

    def set_runtime_name(self, name: str) -> None:
        if name != self.runtime_name():
            self.write_file("runtime", name.encode())

    def write_file(self, name: str, content: bytes) -> None:
        """One of the small ones beside `files/`, whole and durably."""
        with self.staging() as staged, self.folder() as folder:
            staged.write(name, [content])
            staged.publish(name, folder, name, replace=True)


@contextmanager
def staging(staging_dir: str, key: str) -> Iterator[fs.Folder]:
    """A scratch folder on the stores' filesystem, locked while in use. What is left in it goes."""
    name = f"{key}-{os.urandom(8).hex()}"
    with fs.Folder.open(staging_dir) as parent:
        parent.mkdir(name)
        try:
            folder = parent.child(name)
        except OSError:
            parent.rmdir(name)
            raise
        with folder:
            folder.try_lock()
            try:
                yield folder
            finally:
                with suppress(OSError):  # A later sweep clears what we can't.
                    fs.remove_tree(parent, name)
