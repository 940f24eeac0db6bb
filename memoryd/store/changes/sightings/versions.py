"""Noting the `ancestry` of the versions that a snapshot or a source shows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from memoryd import fs
from memoryd.model import groups
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.model.erasing.readings import Older
from memoryd.store.changes.files import File, Step, text_of
from memoryd.store.changes.sightings import shapes, table
from memoryd.store.changes.sightings.ancestry import Known, Writing
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Made
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases

Shapes = Mapping[str, Shape]
Writings = Mapping[str, Writing]
"""By `family_of` the paths that were written."""
Told = Mapping[tuple[str, str], Ancestry]
"""What other hosts say of their versions, by each one's family and key."""


class Steps:
    """Gathers one snapshot's, since a database or a repository is noted as a whole."""

    def __init__(self, db: Database, older: Older) -> None:
        self._db, self._older = db, older
        self._first: dict[str, File | None] = {}
        self._merged: dict[str, File | None] = {}
        """As the daemon's own writes left them. A task may have gone on from there."""
        self._merges: dict[str, Writing] = {}
        self._writes: dict[str, Writing] = {}
        self._are_texts = True

    def add(self, step: Step, writing: Writing, *, is_ours: bool, is_text: bool) -> None:
        self._first.setdefault(step.path, step.before)
        if is_ours:
            self._merged[step.path] = step.after
        (self._merges if is_ours else self._writes)[groups.family_of(step.path)] = writing
        self._are_texts &= is_text and not groups.in_git(step.path)

    def note_interrupted(self, earlier: Step, step: Step, writing: Writing) -> None:
        """A text's removal isn't noted unless its task then saves a binary file in its place.

        Call it before that file has a sighting.
        """
        db = self._db
        is_made = text_of(db, step.before) == b"" and text_of(db, step.after) is None
        if is_made and not groups.in_git(step.path) and text_of(db, earlier.before):
            for text in self._with({}, {step.path: earlier.before}).values():
                table.add_made(db, self._earlier.leaving(text, writing))

    @cached_property
    def _earlier(self) -> Known:
        """It is only asked of paths that this snapshot hasn't yet noted, so it needn't be new."""
        return Known(self._db, self._older)

    def note(self) -> None:
        """Once the authors are known for all files."""
        if not self._first:
            return
        versions = Versions(self._db, self._older)
        if self._are_texts and not versions.paths:
            return
        now = shapes.live_blobs(self._db, self._first)
        before = self._with(now, self._first)
        if self._merges:
            merged = self._with(now, self._first | self._merged)
            versions.note(before, merged, self._merges)
            before = merged
        if self._writes:
            versions.note(before, self._with(now, {}), self._merges | self._writes)

    def _with(self, blobs: Mapping[str, int], other: Mapping[str, File | None]) -> Shapes:
        found = {path: blob for path, blob in blobs.items() if path not in other}
        found |= {path: file.blob for path, file in other.items() if file}
        return shapes.of(shapes.in_blobs(self._db, found))


def note_staged(
    bases: Bases,
    staged: fs.Folder,
    dates: Mapping[str, float],
    missing: Collection[str],
    told: Told,
    older: Older,
) -> None:
    if not dates:
        return
    had, is_hub = shapes.in_bases(bases, [*dates, *missing]), bases.source == HUB
    has = {path: each for path, each in had.items() if path not in missing}
    before, after = shapes.of(had), shapes.of(has | shapes.in_folder(staged, dates))
    versions = Versions(bases.db, older)
    for shape in after.values():
        if ancestry := told.get((groups.family_of(shape.path), shape.key)):
            versions.note_told(shape, ancestry)
    leases, by_date = [] if is_hub else [bases.source], sorted(dates, key=dates.__getitem__)
    last = dict.fromkeys(missing, dates[by_date[-1]]) | {path: dates[path] for path in by_date}
    writings = {groups.family_of(p): Writing(e, leases, is_undated=is_hub) for p, e in last.items()}
    versions.note(before, after, writings, are_removals_made=False)


class Versions:
    """Writes the rows for one snapshot or one merge."""

    def __init__(self, db: Database, older: Older) -> None:
        self._db, self._older = db, older
        self.paths = table.paths_with_ancestry(db)

    @cached_property
    def known(self) -> Known:
        return Known(self._db, self._older)

    def note_told(self, shape: Shape, ancestry: Ancestry) -> None:
        if shape.is_telling and (row := self.known.row_of(shape)):
            self._add([self.known.aged(row, ancestry)])
        else:
            self._add([_row(None, shape, ancestry, [] if ancestry.doubt else [HUB])])

    def note(
        self, before: Shapes, after: Shapes, writings: Writings, *, are_removals_made: bool = True
    ) -> None:
        """A copy's removals wait for its task's end, though the new names come now."""
        changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
        by_path = {path: writings[groups.family_of(path)] for path in sorted(changed)}
        arrived = {after[path].key for path in changed if path in after}
        for path in (e for e in by_path if e in before and self._matters(before[e])):
            old, writing = before[path], by_path[path]
            if path not in after and are_removals_made:
                self._add([self.known.leaving(old, writing)])
            elif path not in after or old.key in arrived:  # Its name may be another's already.
                self.known.add(self.known.leaving(old, writing))
            if path not in after or _is_going(old, after[path]):
                self._add(self.known.heirs(old, writing))
        for path in filter(after.__contains__, by_path):
            self._note_made(before.get(path), after[path], by_path[path])

    def _matters(self, *sides: Shape | None) -> bool:
        found = filter(None, sides)
        return any(e.form in ("binary", "unread") or e.path in self.paths for e in found)

    def _note_made(self, before: Shape | None, after: Shape, writing: Writing) -> None:
        """Content that is noted keeps what is known of it, as when it is merged or restored."""
        if not (self._matters(before, after) or (self.paths and not before)):
            return
        known, moves = self.known, self.known.moves_to(before, after, writing)
        row = known.row_of(after)
        if row and writing.leases and not (after.is_telling or writing.may_complete(row)):
            row = None  # An earlier repository of that name began in the same way.
        if row:
            if moves and writing.may_complete(row):
                row = known.aged(row, *moves)
            self._add([row])
        elif moves or self._matters(before, after):
            ancestry = known.made_from(before, after, writing)
            self._add([_row(before, after, ancestry, writing.leases)])

    def _add(self, rows: Iterable[Made]) -> None:
        for row in rows:
            if not self.known.has(row):
                table.add_made(self._db, row)
                self.known.add(row)
                self.paths.add(row.path)


def _is_going(before: Shape, after: Shape) -> bool:
    """A repository is removed file by file, so a snapshot may meet a part of it."""
    return groups.in_git(after.path) and (after.parts < before.parts or not after.is_telling)


def _row(before: Shape | None, after: Shape, ancestry: Ancestry, sources: Sequence[str]) -> Made:
    """It has one of its parts, to tell for how long it is needed. A new one goes soonest."""
    new = after.parts - before.parts if before else after.parts
    return Made(after.path, after.key, frozenset([min(new or after.parts)]), ancestry, sources)
