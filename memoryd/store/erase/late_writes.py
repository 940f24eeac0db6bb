"""Keeping what this host wrote at a path after another had erased it, and before it heard of that.

Such a line may be new memory, or may only say again what was erased. So it neither goes nor stays
live: it becomes a conflict, which no task sees and no other host gets.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.model import groups
from memoryd.model.api.host import Conflict
from memoryd.model.erasing import composed
from memoryd.store import blobs
from memoryd.store.changes import files, table
from memoryd.store.changes.files import File
from memoryd.store.database import Database
from memoryd.store.erase.past import ErasedPast, Timing
from memoryd.store.erase.plan import Plan
from memoryd.store.files import places, read
from memoryd.store.merge import conflicts
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Scan, Store

REASON = "another host erased that path, and this may be newer, or may say again what was erased"
Fill = Callable[[fs.Folder], object]


def keep(store: Store, plan: Plan, timing: Timing) -> list[Conflict]:
    """Call it before any step of the plan, since it needs the history that those destroy."""
    assert plan.foreign is not None
    if store.damaged_databases() or not store.has_database():
        return []
    kept = []
    with store.database() as db:
        if not (sides := list(_Sides(store, db, plan, timing).every())):
            return []
        past = ErasedPast(store, db, plan, timing)
        for origin, fill in sides:
            with store.staging() as staged:
                fill(staged)
                paths = [entry.path for entry in Scan.of(staged).files]
                for group, members in groups.grouped(paths, read.header_of(staged)).items():
                    if past.leave_what_is_new(staged, group, members):
                        marked = replace(origin, erasure=plan.foreign.id)
                        kept.append(conflicts.keep(store, staged, group, members, REASON, marked))
    return kept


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
            read.transfer(live, paths, staged)

    def _copy_held(self, held: dict[str, File], staged: fs.Folder) -> None:
        for path, file in held.items():
            staged.write(path, blobs.raw_chunks(self._db, file.blob), mode=file.mode | 0o400)

    def _copy_kept(self, id: str, paths: list[str], staged: fs.Folder) -> None:
        with self._store.folder() as top, top.child(f"conflicts/{id}/files") as kept:
            read.transfer(kept, paths, staged)
