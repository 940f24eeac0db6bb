"""Keeping what this host wrote at a path after another had erased it, and before it heard of that.

Such a line may be new memory, or may only say again what was erased. So it neither goes nor stays
live: it becomes a conflict, which no task sees and no other host gets.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter

from memoryd import fs
from memoryd.model import groups
from memoryd.model.api.host import Conflict
from memoryd.model.changes import lines_of, text_in
from memoryd.model.erasing.remainder import OldWords
from memoryd.model.erasing.words import has_words
from memoryd.model.names import StoreName
from memoryd.store.changes.sightings import keys, shapes
from memoryd.store.database import Database
from memoryd.store.erase.late.old_content import OldContent
from memoryd.store.erase.late.past import ErasedPast
from memoryd.store.erase.late.sides import Sides, Unreadable, Version, by_path, copy_group, mark_of
from memoryd.store.erase.late.timeline import Timeline
from memoryd.store.erase.plan import Plan, Timing
from memoryd.store.erase.tasks_tree import TasksTree
from memoryd.store.files import read
from memoryd.store.merge import conflicts
from memoryd.store.merge.conflicts import Origin
from memoryd.store.records import notes
from memoryd.store.store import Store

REASON = "another host erased that path, and this may be newer, or may say again what was erased"


@dataclass
class Keeper:
    """Keeps a family's late writes through one try at an erasure, with all its locks held.

    It looks at everything before the plans' first step, since it needs the history that those
    destroy. Later it is shown each file as that goes, and keeps what tasks have added meanwhile.
    The files that it has dealt with are noted in their store, so that a later try, which has no
    history to tell by, doesn't take their old lines for new.
    """

    _erasure: str
    _timing: Timing
    _family: Mapping[StoreName, tuple[Store, Sequence[Plan]]]
    """Each store with its plans, of which that of its own folder comes first."""
    _in_place: Sequence[str]
    """The leases whose tasks write the stores' own files."""
    _tell: Callable[[Store, list[Conflict]], None]
    _now: Callable[[], float]
    _old: OldContent
    """It adds the family's to what other erasures have given."""
    _pasts: dict[StoreName, ErasedPast] = field(default_factory=dict)

    def begin(self, *, reads_history: bool) -> None:
        """Unless it `reads_history` in any case, it does so only for a late version."""
        if not self._family:
            return
        if reads_history:
            self.read_history()
        with next(iter(self._family.values()))[0].staging() as staging:
            found, settled = [], {}
            for name, (store, plans) in self._family.items():
                with store.database() as db:
                    settled[name] = self._settled(db)
                    for plan in plans:
                        sides = Sides(
                            store, db, plan, self._timing, staging, self._now, settled[name]
                        )
                        sides.add_trees()
                        if plan is plans[0]:
                            sides.add_stored()
                        found += sides.found
                        self._old.keys |= sides.early
                        plan.late = _OfPlan(self, store, plan)
            self._keep(staging, found)
        for name, (store, _) in self._family.items():
            with store.database() as db:
                _note(db, self._erasure, settled[name])

    def look_again(
        self, store: Store, plan: Plan, folder: fs.Folder, tree: TasksTree | None
    ) -> None:
        with store.staging() as staging:
            with store.database() as db:
                sides = Sides(store, db, plan, self._timing, staging, self._now, self._settled(db))
                origin = Origin(tree.task if tree else None, 0)
                sides.add_files(folder, by_path(folder), origin, tree)
            self._keep(staging, sides.found)

    def holds_old(self, name: StoreName, path: str, folder: fs.Folder, entry: fs.Entry) -> bool:
        self.read_history()
        past = self._pasts[name]
        if (text := text_in(folder.chunks(entry.path))) is None:
            is_copy = keys.of_whole(folder.digest(entry.path)) in self._old.keys
            return is_copy or past.has_had_old(path)
        new = self._old_words(lambda: [text]).remainder(text, past.former(path))
        return has_words(text) and new != text

    def _old_words(self, texts: Callable[[], Iterable[bytes]]) -> OldWords:
        """As far as some texts have any. They may be too many to hold at once."""
        old = self._old
        for text in texts():
            for line in set(lines_of(text)) - old.lines:
                old.lines.update(keys.known_forms(line, old.keys))
        return OldWords(old.lines, old.in_order, texts(), old.partly, old.edited, old.texts)

    def _settled(self, db: Database) -> set[str]:
        return set(_noted(db).get(self._erasure, ()))

    def read_history(self) -> None:
        """One store's old content is old in the others too, which may have been forked from it."""
        old = self._old
        for name, (store, plans) in self._family.items():
            if name not in self._pasts:
                with store.database() as db:
                    past = ErasedPast(
                        store, db, plans[0], self._timing, self._in_place, old.mixed, old.borrowed
                    )
                self._pasts[name] = past
                old.add(past)

    def timeline(self) -> Timeline:
        found = Timeline(self._timing)
        for store, plans in self._family.values():
            with store.database() as db:
                found.add(db, plans[0])
        return found

    def _keep(self, staging: fs.Folder, found: Sequence[Version]) -> None:
        if not found:
            return
        self.read_history()
        words = self._old_words(lambda: (each.text(staging) or b"" for each in found))
        for name, versions in groupby(found, attrgetter("store.name")):
            store, past = self._family[name][0], self._pasts[name]
            known, kept = set(conflicts.ids(store)), {}
            for each in versions:
                with staging.child(each.folder) as staged:
                    its = shapes.of(shapes.in_folder(staged, each.paths)).values()
                    if any(past.goes_whole(shape, each.copy, self._now()) for shape in its):
                        continue
                    if (text := each.text(staging)) is None:
                        is_old = past.is_old_part(each.group, each.copy, each.is_stored)
                        is_new = not (is_old or _is_copy(staged, each, self._old.keys))
                    else:
                        is_new = _cut_to_new_words(staged, each.group, text, past, words)
                    side = staged, each.group, each.paths, REASON, each.origin
                    if is_new and each.origin.decision:
                        conflicts.keep_as_lost(store, *side)
                    elif is_new:
                        conflict = conflicts.keep(store, *side)
                        kept[conflict.id] = conflict
            if new := [conflict for id, conflict in kept.items() if id not in known]:
                self._tell(store, new)


@dataclass
class _OfPlan:
    _keeper: Keeper
    _store: Store
    _plan: Plan

    def keep(self, folder: fs.Folder, tree: TasksTree | None) -> None:
        self._keeper.look_again(self._store, self._plan, folder, tree)

    def holds_old(self, path: str, folder: fs.Folder, entry: fs.Entry) -> bool:
        return self._keeper.holds_old(self._store.name, path, folder, entry)


def keep_unsettled(
    store: Store, aside: fs.Folder, staged: fs.Folder, sift: read.Sift, origin: Callable[[], Origin]
) -> list[Conflict]:
    """Make conflicts of the files that no try has dealt with. The next one takes what is old.

    Each is dated once it has been read, and is then removed, unless it can't be read.
    """
    with store.database() as db:
        settled = {mark for marks in _noted(db).values() for mark in marks}
    entries, kept = by_path(aside), []
    for group, paths in groups.grouped(entries, read.header_of(aside)).items():
        with suppress(Unreadable):
            if not settled.issuperset(mark_of(entries[path]) for path in paths):
                copy_group(aside, {path: entries[path] for path in paths}, staged, sift)
            if copied := list(filter(staged.is_file, paths)):
                kept.append(conflicts.keep(store, staged, group, copied, REASON, origin()))
            for path in paths:
                aside.unlink(path)
    return kept


def forget(store: Store, erasure: str) -> None:
    """Once that erasure is done."""
    with store.database() as db:
        _note(db, erasure, set())


def _noted(db: Database) -> dict[str, list[str]]:
    return dict(json.loads(notes.get(db, "settled_files") or "{}"))


def _note(db: Database, erasure: str, settled: set[str]) -> None:
    before = _noted(db)
    after = {id: files for id, files in (before | {erasure: sorted(settled)}).items() if files}
    if after != before:
        notes.put(db, "settled_files", json.dumps(after))


def _is_copy(staged: fs.Folder, version: Version, old: Set[str]) -> bool:
    telling = list(filter(groups.is_git_object, version.paths)) or version.paths
    return all(keys.is_known(staged, path, old) for path in telling)


def _cut_to_new_words(
    staged: fs.Folder, path: str, text: bytes, past: ErasedPast, words: OldWords
) -> bool:
    """Returns whether any are left."""
    if (new := words.remainder(text, past.former(path))) != text:
        staged.unlink(path)
        staged.write(path, [new])
    return bool(new)
