"""The tables of store.db that hold files: history, merge bases, and writes and pushes under way."""

import hashlib
import os
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from memoryd.model import groups
from memoryd.model.erasing.content import Content
from memoryd.store import blobs
from memoryd.store.erase.plan import MOST_CUT, Location, Plan
from memoryd.store.erase.stored_content import Sieve, read_in_steps
from memoryd.store.files import pending_writes
from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.history import snapshots, versions
from memoryd.store.merge.bases import Bases, sources
from memoryd.store.records import hub_queues
from memoryd.store.store import Store

_INCOMPLETE = "Part of it was erased"


@dataclass
class History(Location):
    """Every version of every file, and the names of files that snapshots don't cover."""

    covers = (
        *("store.db/snapshots", "store.db/versions", "store.db/blobs", "store.db/chunks"),
        *("store.db/pieces", "store.db/piece_runs"),
    )
    store: Store

    def _versions(self) -> list[versions.VersionRow]:
        with self.store.database() as db:
            return versions.every(db)

    def _gaps(self) -> dict[int, dict[str, str]]:
        with self.store.database() as db:
            return {row.seq: row.not_covered for row in snapshots.every(db)}

    def contents(self) -> Iterator[Content]:
        for path, blob in dict.fromkeys((row.path, row.blob) for row in self._versions()):
            yield Content(path, partial(read_in_steps, self.store, blob))
        for path in {path for gaps in self._gaps().values() for path in gaps}:
            yield Content.of(b"", path)

    def plan(self, plan: Plan) -> None:
        rows = self._versions()
        with self.store.database() as db:
            header = versions.header(db)
            named = {path for path in {row.path for row in rows} if plan.is_named(path, header)}
            sieve = Sieve(db, plan.selection)
            holds = {
                blob: sieve.may_hold(path, blob)
                and plan.search("history", Content(path, partial(read_in_steps, self.store, blob)))
                for blob, path in {row.blob: row.path for row in rows}.items()
            }
        doomed = [
            row for row in rows if row.path in named or holds[row.blob] or row in plan.same.versions
        ]
        for path, count in Counter(row.path for row in doomed).items():
            plan.report("history", path, count)
        plan.steps.append(partial(self._remove, plan, doomed, named))

    def _remove(self, plan: Plan, doomed: list[versions.VersionRow], named: set[str]) -> None:
        """A version that can't be cut goes whole."""
        with self.store.database() as db, db.write():
            for step in plan.with_history:
                step()
            header = versions.header(db)
            whole = {path: _whole_of(path, header) for path in {row.path for row in doomed}}
            broken = []
            for row in doomed:
                cut = None
                if plan.selection.text and row.size <= MOST_CUT and row.path not in named:
                    cut = plan.cut(row.path, b"".join(read_in_steps(self.store, row.blob)))
                if cut:
                    versions.set_blob(db, row, blobs.add(db, [cut.content]))
                else:
                    versions.remove(db, row)
                    if group := whole[row.path]:
                        broken.append((range(row.since, row.until or sys.maxsize), group))
            for seq, gaps in self._gaps().items():
                # Or a restore would bring back a database without its log.
                now = {group: _INCOMPLETE for seqs, group in broken if seq in seqs} | gaps
                left = {path: why for path, why in now.items() if not plan.is_named(path)}
                if left != gaps:
                    snapshots.set_not_covered(db, seq, left)
            blobs.drop_unused(db)


def _whole_of(path: str, header: groups.Header) -> str | None:
    """The database or the repository that may be of no use without this file."""
    group = groups.group_of(path, header)
    return group if group != path or groups.is_database(header(path)) else None


@dataclass
class MergeBases(Location):
    """What each copy, and the hub, held when it was last merged. They are cut as its files are."""

    covers = ("store.db/bases",)
    store: Store

    def _each(self) -> Iterator[tuple[str, Content]]:
        with self.store.database() as db:
            keys = [(source, path) for source in sources(db) for path in Bases(db, source).all()]
        for source, path in keys:
            with self.store.database() as db:
                text = Bases(db, source).raw_text(path)
            yield source, Content.of(text or b"", path)

    def contents(self) -> Iterator[Content]:
        yield from (content for _, content in self._each())
        yield from (Content.of(b"", name) for _, _, name in self._new_names())

    def _new_names(self) -> list[tuple[str, str, str]]:
        """Each source and path whose file was renamed in the store, with its name there."""
        with self.store.database() as db:
            return [
                (source, path, base.moved_to)
                for source in sources(db)
                for path, base in Bases(db, source).all().items()
                if base.moved_to
            ]

    def _forget_names(self, moved: list[tuple[str, str]]) -> None:
        with self.store.database() as db, db.write():
            for source, path in moved:
                if base := (bases := Bases(db, source)).get(path):
                    bases.set(path, replace(base, moved_to=None), bases.raw_text(path))

    def plan(self, plan: Plan) -> None:
        doomed = [
            (source, content.path)
            for source, content in self._each()
            if _goes(plan, source, content.path) or plan.search("merge bases", content)
        ]
        renamed = self._renamed(plan)
        if renamed:
            plan.with_history.append(partial(self._drop_texts, renamed))
        moved = [(source, path) for source, path, name in self._new_names() if plan.is_named(name)]
        plan.report("merge bases", None, len({*doomed, *renamed, *moved}))
        if moved:
            plan.with_history.append(partial(self._forget_names, moved))
        if doomed:
            plan.with_history.append(partial(self._remove, plan, doomed))

    def _renamed(self, plan: Plan) -> list[tuple[str, str]]:
        """Those that have an erased file's content, under a name that it no longer has."""
        if not plan.same.digests:
            return []
        with self.store.database() as db:
            return [
                (source, path)
                for source in sources(db)
                for path, base in Bases(db, source).all().items()
                if base.digest in plan.same.digests
                and path not in plan.same.live
                and Bases(db, source).raw_text(path) is not None
            ]

    def _drop_texts(self, renamed: list[tuple[str, str]]) -> None:
        """Their digests stay, or a source that still has such a file would seem to add it."""
        with self.store.database() as db, db.write():
            for source, path in renamed:
                if base := Bases(db, source).get(path):
                    Bases(db, source).set(path, base, None)

    def _remove(self, plan: Plan, doomed: list[tuple[str, str]]) -> None:
        with self.store.database() as db, db.write():
            for source, path in doomed:
                bases = Bases(db, source)
                if _goes(plan, source, path):
                    bases.remove([path])
                elif base := bases.get(path):
                    cut = plan.cut(path, bases.raw_text(path) or b"")
                    left = cut.content if cut else b""
                    digest = hashlib.sha256(left).hexdigest()
                    bases.set(path, replace(base, digest=digest, stamp=None), left)


def _goes(plan: Plan, source: str, path: str) -> bool:
    return plan.is_named(path) or plan.is_old_name(source, path)


@dataclass
class PendingWrites(Location):
    """Writes that a merge has yet to make. They hold a task's work, so only the matches go."""

    covers = ("store.db/debts",)
    store: Store

    def _writes(self) -> list[PendingWrite]:
        with self.store.database() as db:
            return pending_writes.every(db)

    def contents(self) -> Iterator[Content]:
        return (side for write in self._writes() for side in _sides(write))

    def plan(self, plan: Plan) -> None:
        place = "pending writes"
        for write in self._writes():
            if plan.takes(path := write.path):
                plan.report(place, path, 1)
                plan.steps.append(partial(self._replace, write, None))
            elif plan.selection.is_in_name(path):
                plan.stuck.append(f"a merge has yet to write {path}, which has it in its name")
            elif any(plan.search(place, side) for side in _sides(write)):
                if left := _cut_write(plan, write):
                    plan.report(place, path, 1)
                    plan.steps.append(partial(self._replace, write, left))
                else:
                    plan.stuck.append(f"a merge has yet to write {path}, which can't be cut")

    def _replace(self, write: PendingWrite, left: PendingWrite | None) -> None:
        with self.store.database() as db:
            if left:
                pending_writes.rewrite(db, left)
            else:
                pending_writes.remove(db, write.id)


def _sides(write: PendingWrite) -> list[Content]:
    before = write.before or b""
    sides = [before + write.after] if write.appends else [write.after, before]
    return [Content.of(side, write.path) for side in sides]


def _cut_write(plan: Plan, write: PendingWrite) -> PendingWrite | None:
    before = write.before or b""
    if write.appends:
        if (cut := plan.cut(write.path, before + write.after)) is None:
            return None
        begun = before if cut.content.startswith(before) else b""
        return replace(write, before=begun, after=cut.content.removeprefix(begun))
    old, new = plan.cut(write.path, before), plan.cut(write.path, write.after)
    if old is None or new is None:
        return None
    return replace(write, before=write.before and old.content, after=new.content)


@dataclass
class Outgoing(Location):
    """The push that is under way. It comes after the locations that it is made from."""

    covers = ("store.db/outgoing",)
    store: Store

    def contents(self) -> Iterator[Content]:
        with self.store.database() as db:
            rows = hub_queues.outgoing(db)
        return (Content.of(row.text or b"", os.fsdecode(row.key)) for row in rows)

    def plan(self, plan: Plan) -> None:
        if plan.erased or any(
            plan.is_named(each.path) or plan.search("outgoing", each) for each in self.contents()
        ):
            plan.steps.append(self._start_again)

    def _start_again(self) -> None:
        with self.store.database() as db:
            hub_queues.abandon_push(db)
