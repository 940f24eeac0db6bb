"""Finding the versions that another host's erasure would take, and that may be newer than it."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd import fs
from memoryd.fs.modes import add_mode
from memoryd.model import groups
from memoryd.model.changes import text_in
from memoryd.model.erasing import composed
from memoryd.model.errors import CannotErase
from memoryd.store import blobs
from memoryd.store.changes import files, table
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database
from memoryd.store.erase.late.past import last_early
from memoryd.store.erase.plan import Plan, Timing
from memoryd.store.erase.tasks_tree import TasksTree
from memoryd.store.files import pending_writes, places, read
from memoryd.store.files.arrivals import Arrivals, above
from memoryd.store.history import versions
from memoryd.store.merge import conflicts, losing_sides
from memoryd.store.merge.bases import Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Scan, Store


class Unreadable(CannotErase):
    """A late version is another user's, and can't be kept. The message doesn't name it."""


@dataclass(frozen=True)
class Version:
    """One late version of a file or a group, in a folder of staging."""

    store: Store
    origin: Origin
    folder: str
    group: str
    paths: list[str]
    copy: str | None
    """The lease in whose home it lies."""
    is_stored: bool
    """Whether it is neither live nor in a home."""

    def text(self, staging: fs.Folder) -> bytes | None:
        is_lone = self.paths == [self.group]
        return text_in(staging.chunks(f"{self.folder}/{self.group}")) if is_lone else None


@dataclass
class Sides:
    """Copies such versions of one store into staging, as far as one of its plans takes them."""

    _store: Store
    _db: Database
    _plan: Plan
    _timing: Timing
    _staging: fs.Folder
    _now: Callable[[], float]
    settled: set[str]
    """The files that need no more looks, as long as they stay as they are. It adds to these."""
    found: list[Version] = field(default_factory=list)
    early: set[str] = field(default_factory=set)
    """The keys of what homes had there in time, which the store may never have seen."""

    def add_trees(self) -> None:
        for tree in self._plan.trees:
            with tree.open() as folder:
                entries = {tree.name(each.path): each for each in tree.scan(folder).files}
                self.add_files(folder, entries, Origin(tree.task, 0), tree)

    def add_stored(self) -> None:
        """Those that are neither live nor in a home."""
        self._add_held()
        self._add_pending()
        with self._store.folder() as top:
            for holder, content in conflicts.content_folders(top):
                if not conflicts.outlasts(self._store, holder, self._plan.foreign):
                    with top.child(content) as kept:
                        origin = conflicts.origin_of(self._store, holder)
                        self.add_files(kept, by_path(kept), origin)

    def add_files(
        self,
        folder: fs.Folder,
        entries: Mapping[str, fs.Entry],
        origin: Origin,
        tree: TasksTree | None = None,
    ) -> None:
        """`entries` are by their paths in the store. If the origin has no time, theirs count."""
        source = tree.source if tree else None
        going = {name: entry for name, entry in entries.items() if self._goes(name, source)}

        def header(name: str) -> bytes:
            return read.header_of(folder)(going[name].path) if name in going else b""

        standing = self._standing(going, source) if tree else {}
        arrivals = Arrivals(folder, self._now, _standing=standing)
        for names in self._grouped(going, header).values():
            group = {name: going[name] for name in names}
            if self.settled.issuperset(map(mark_of, group.values())):
                continue
            time = partial(_time_of, origin, arrivals, group.values())
            is_late = self._timing.may_be_late(time())
            is_steady = all(map(read.has_reliable_stamp, group.values()))
            is_merged = source and self._is_merged(folder, group, source)
            if source and not (is_late or is_merged):
                self._add_early(folder, group.values())
            if is_late and not is_merged:
                with self._adding(origin, tree, time) as staged:
                    sift = tree.sift(header, staged) if tree else read.as_it_is
                    copy_group(folder, group, staged, sift)
            if is_steady or not is_late:
                self.settled.update(map(mark_of, group.values()))

    def _grouped(self, paths: Iterable[str], header: groups.Header) -> dict[str, list[str]]:
        """What is erased from inside a repository doesn't stand for all of that."""
        if not groups.in_git(os.path.dirname(self._plan.selection.path or "")):
            return groups.grouped(paths, header)
        found: dict[str, list[str]] = {}
        for path in paths:
            found.setdefault(groups.sidecar_of(path, header) or path, []).append(path)
        return found

    def _add_early(self, folder: fs.Folder, entries: Iterable[fs.Entry]) -> None:
        for entry in entries:
            with suppress(OSError):
                found = keys.joined(keys.of_file(self._db, folder, entry.path))
                if entry.is_current(folder):
                    self.early |= found

    def _goes(self, path: str, source: str | None = None) -> bool:
        """Not its backups, nor temporary files."""
        plan, top = self._plan, self._plan.selection.path
        names = map(composed, (path, groups.owner_of(path), groups.without_suffix(path)))
        is_within = top and any(groups.covers(composed(top), name) for name in names)
        is_taken = (is_within and plan.takes(path)) or plan.is_old_name(source, path)
        return bool(is_taken) and places.is_memory(plan.runtime, path)

    def _standing(self, entries: Mapping[str, fs.Entry], copy: str | None) -> dict[str, fs.Entry]:
        """The folders that weren't moved since, as a file shows that is known to have stayed."""
        if copy:
            bases = Bases(self._db, copy).among(entries)
            return above(entries[n] for n, base in bases.items() if base.is_of(entries[n]))
        db, last = self._db, last_early(self._db, self._timing)
        late = {row.seq for row in table.select(db) if self._timing.may_be_late(row.at)}
        gone = {e.before.blob for e in files.steps(db) if e.change in late and e.before}
        now = [row for row in versions.every(db) if row.path in entries and not row.until]
        old = (entries[row.path] for row in now if row.since <= last)
        stayed = (each for each in old if not self._timing.may_be_late(each.stat.st_ctime))
        arrived = (entries[row.path] for row in now if row.since > last and row.blob in gone)
        moved = above(arrived)
        return {folder: file for folder, file in above(stayed).items() if folder not in moved}

    def _is_merged(self, folder: fs.Folder, group: Mapping[str, fs.Entry], copy: str) -> bool:
        """Whether it has nothing that the store hasn't had."""
        bases = Bases(self._db, copy).among(group)
        with suppress(OSError):
            return bases.keys() == group.keys() and all(
                folder.digest(entry.path) == bases[name].digest for name, entry in group.items()
            )
        return False

    def _add_held(self) -> None:
        """One that was rejected has lost already, but it could still have been approved."""
        for row in *table.held(self._db), *table.select(self._db, state="rejected"):
            origin = Origin(next(iter(row.tasks), None), table.written_at(self._db, row))
            if not self._timing.may_be_late(origin.now):
                continue
            if row.state == "rejected":
                origin = replace(origin, decision=losing_sides.named(self._now(), row.id))
            with self._adding(origin) as staged:
                for path, file in files.held(self._db, row.seq).items():
                    if file and self._goes(path, row.id):
                        content = blobs.raw_chunks(self._db, file.blob)
                        staged.write(path, content, mode=file.mode | 0o400)

    def _add_pending(self) -> None:
        """They have no time, so their lines' age is left for history to tell."""
        for write in pending_writes.every(self._db):
            actor = write.actor
            if self._goes(write.path) and not (actor and actor.cause == "sync"):
                origin = Origin(actor.task if actor else None, self._now())
                with self._adding(origin) as staged:
                    staged.write(write.path, [write.after], mode=write.mode | 0o400)

    @contextmanager
    def _adding(
        self, origin: Origin, tree: TasksTree | None = None, time: Callable[[], float] | None = None
    ) -> Iterator[fs.Folder]:
        """A folder for the block to fill. A `time` is asked afterwards, for a task's files."""
        with self._staging.child(folder := os.urandom(8).hex(), create=True) as staged:
            yield staged
            grouped = self._grouped(by_path(staged), read.header_of(staged))
        erasure = self._plan.foreign.id if self._plan.foreign else None
        marked = replace(origin, now=time() if time else origin.now, erasure=erasure)
        copy = tree.source if tree else None
        self.found += [
            Version(self._store, marked, folder, *each, copy, not tree) for each in grouped.items()
        ]


def _time_of(origin: Origin, arrivals: Arrivals, entries: Iterable[fs.Entry]) -> float:
    return origin.now or max(arrivals.of(each.path) for each in entries)


def by_path(folder: fs.Folder) -> dict[str, fs.Entry]:
    return {entry.path: entry for entry in Scan.of(folder).files}


def mark_of(entry: fs.Entry) -> str:
    """It outlasts a rename, and says nothing of the name or the content."""
    return f"{entry.stat.st_ino}:{entry.stat.st_size}:{entry.stat.st_mtime_ns}"


def copy_group(
    folder: fs.Folder, group: Mapping[str, fs.Entry], staged: fs.Folder, sift: read.Sift
) -> None:
    """Of files that are about to go, by their paths in the store. It may raise `Unreadable`."""
    names = {each.path: name for name, each in group.items()}
    for path in names:
        with suppress(OSError):
            add_mode(folder, path, 0o400)
    try:
        if read.transfer(folder, names, staged, read.renaming(names), sift).unreadable:
            raise Unreadable(
                f"another host has erased a path, and a file there in {folder.path} may be newer "
                "but can't be read. Let the daemon read it, or erase it with --path."
            )
    except fs.Changed:  # A database that stays locked mustn't hold the erasure up.
        for path in filter(folder.is_file, names):
            staged.unlink(names[path])
            with sift(names[path], folder.chunks(path)) as chunks:
                if chunks is not None:
                    staged.write(names[path], chunks)
