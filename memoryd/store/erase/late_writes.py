"""Keeping what this host wrote at a path after another had erased it, and before it heard of that.

Such a line may be new memory, or may only say again what was erased. So it neither goes nor stays
live: it becomes a conflict, which no task sees and no other host gets.
"""

import os
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.model import groups
from memoryd.model.api.host import Conflict
from memoryd.model.erasing import composed
from memoryd.model.erasing.remainder import OldWords
from memoryd.store import blobs
from memoryd.store.changes import files, table
from memoryd.store.changes.files import File
from memoryd.store.database import Database
from memoryd.store.erase.past import ErasedPast, Timing, text_in
from memoryd.store.erase.plan import Plan
from memoryd.store.files import places, read
from memoryd.store.merge import conflicts
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Scan, Store

REASON = "another host erased that path, and this may be newer, or may say again what was erased"
Fill = Callable[[fs.Folder], object]


@dataclass(frozen=True)
class _Version:
    """One late version of a file or a group, in a folder of staging."""

    store: Store
    origin: Origin
    folder: str
    group: str
    paths: list[str]

    def text(self, staging: fs.Folder) -> bytes | None:
        is_lone = self.paths == [self.group]
        return text_in(staging.chunks(f"{self.folder}/{self.group}")) if is_lone else None


def keep(
    family: Sequence[tuple[Store, Plan]], timing: Timing, old_lines: set[bytes] | None
) -> list[Conflict]:
    """Call it before any step of the plans, since it needs the history that those destroy.

    One store's old content is old in the others too, which may have been forked from it. Erasures
    that are applied in a row share their `old_lines`, to which each adds its own.
    """
    if not family:
        return []
    with family[0][0].staging() as staging:
        found = [e for store, plan in family for e in _staged(store, plan, timing, staging)]
        if not found and old_lines is None:
            return []
        pasts = {store.name: _past_of(store, plan, timing) for store, plan in family}
        digests = {digest for past in pasts.values() for digest in past.digests}
        old_lines = set() if old_lines is None else old_lines
        old_lines.update(*(past.lines for past in pasts.values()))
        words = OldWords(
            old_lines,
            (lines for past in pasts.values() for lines in past.latest.values()),
            (each.text(staging) or b"" for each in found),
        )
        kept = []
        for each in found:
            past, text = pasts[each.store.name], each.text(staging)
            with staging.child(each.folder) as staged:
                if text is None:
                    is_new = _is_unrelated(staged, each, past, digests)
                else:
                    is_new = _cut_to_new_words(staged, each.group, text, past, words)
                if is_new:
                    where = staged, each.group, each.paths
                    kept.append(conflicts.keep(each.store, *where, REASON, each.origin))
        return kept


def _past_of(store: Store, plan: Plan, timing: Timing) -> ErasedPast:
    with store.database() as db:
        return ErasedPast(store, db, plan, timing)


def _staged(store: Store, plan: Plan, timing: Timing, staging: fs.Folder) -> list[_Version]:
    found = []
    with store.database() as db:
        for origin, fill in _Sides(store, db, plan, timing).every():
            marked = replace(origin, erasure=plan.foreign.id if plan.foreign else None)
            with staging.child(folder := os.urandom(8).hex(), create=True) as staged:
                fill(staged)
                paths = [entry.path for entry in Scan.of(staged).files]
                grouped = groups.grouped(paths, read.header_of(staged))
            found += [_Version(store, marked, folder, *each) for each in grouped.items()]
    return found


def _is_unrelated(
    staged: fs.Folder, version: _Version, past: ErasedPast, old: Set[str | None]
) -> bool:
    """For what can't be cut: whether it has a new name, and is no copy of anything old."""
    if groups.family_of(version.group) in past.families:
        return False
    telling = list(filter(groups.is_git_object, version.paths)) or version.paths
    return not all(staged.digest(path) in old for path in telling)


def _cut_to_new_words(
    staged: fs.Folder, path: str, text: bytes, past: ErasedPast, words: OldWords
) -> bool:
    """Returns whether any are left."""
    if groups.family_of(path) in past.opaque:
        return False
    if (new := words.remainder(text, past.latest.get(path, ()))) != text:
        staged.unlink(path)
        staged.write(path, [new])
    return bool(new)


@dataclass
class _Sides:
    """Finds the versions that the erasure would take, and that were written after it."""

    _store: Store
    _db: Database
    _plan: Plan
    _timing: Timing

    def every(self) -> Iterator[tuple[Origin, Fill]]:
        """Each with a way to copy it."""
        yield from self._live()
        for row in (each for each in table.held(self._db) if self._timing.may_be_late(each.at)):
            held = {p: e for p, e in files.held(self._db, row.seq).items() if e and self._goes(p)}
            if held:
                yield Origin(next(iter(row.tasks), None), row.at), partial(self._copy_held, held)
        for id in conflicts.ids(self._store):
            conflict = conflicts.describe(self._store, id)
            paths = list(filter(self._goes, conflict.files))
            time = conflicts.time_of(self._store, holder := f"conflicts/{id}")
            is_kept = conflicts.outlasts(self._store, holder, self._plan.foreign)
            if paths and not is_kept and self._timing.may_be_late(time):
                yield Origin(conflict.task, time), partial(self._copy_kept, id, paths)

    def _goes(self, path: str) -> bool:
        """Not its backups, nor temporary files."""
        plan, top = self._plan, self._plan.selection.path
        names = composed(path), composed(groups.family_of(path))
        is_within = top and any(groups.covers(composed(top), name) for name in names)
        is_taken = (is_within and plan.takes(path)) or plan.is_old_name(None, path)
        return bool(is_taken) and places.is_memory(plan.runtime, path)

    def _live(self) -> Iterator[tuple[Origin, Fill]]:
        entries = {each.path: each for each in self._store.scan().files if self._goes(each.path)}
        with self._store.files() as live:
            grouped = groups.grouped(entries, read.header_of(live))
        for paths in grouped.values():
            if self._timing.may_be_late(time := max(entries[path].stat.st_ctime for path in paths)):
                yield Origin(None, time), partial(self._copy_live, paths)

    def _copy_live(self, paths: list[str], staged: fs.Folder) -> None:
        with self._store.files() as live:
            try:
                read.transfer(live, paths, staged)
            except fs.Changed:  # A database that stays locked mustn't hold the erasure up.
                for path in filter(live.is_file, paths):
                    staged.unlink(path)
                    staged.write(path, live.chunks(path))

    def _copy_held(self, held: dict[str, File], staged: fs.Folder) -> None:
        for path, file in held.items():
            staged.write(path, blobs.raw_chunks(self._db, file.blob), mode=file.mode | 0o400)

    def _copy_kept(self, id: str, paths: list[str], staged: fs.Folder) -> None:
        with self._store.folder() as top, top.child(f"conflicts/{id}/files") as kept:
            read.transfer(kept, paths, staged)
