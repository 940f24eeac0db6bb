"""Noting the `ancestry` of the versions that a snapshot or a source shows."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from memoryd import fs
from memoryd.model import groups
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.store.changes import authors
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.sightings import shapes, table
from memoryd.store.changes.sightings.ancestry import Known, Writing
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Made
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases


class Versions:
    """For one snapshot or one merge.

    Tell it of a file before noting its sightings, which show since when the last version has stood.
    Tell it first of the files that go, since those may have been moved.
    """

    def __init__(self, db: Database) -> None:
        self._db = db
        self._known: Known | None = None
        self._in_git: dict[str, list[Step]] = defaultdict(list)
        self._writings: dict[str, Writing] = {}

    def _read(self) -> Known:
        """Most stores have only texts, and never need it."""
        self._known = self._known or Known.read(self._db)
        return self._known

    @cached_property
    def _paths(self) -> set[str]:
        return table.paths_with_ancestry(self._db)

    def add_step(self, step: Step, writing: Writing) -> None:
        def shape(file: File | None) -> Shape | None:
            return shapes.of_blob(self._db, step.path, file.blob) if file else None

        if (git := groups.group_of(step.path)) == step.path:
            self._note(shape(step.before), shape(step.after), writing)
            return
        self._read()
        self._in_git[git].append(step)
        if groups.is_git_object(step.path):
            self._writings[git] = writing

    def finish(self) -> None:
        """Once all steps are taken, since a repository is noted as a whole."""
        now = groups.grouped(authors.tracked(self._db)) if self._writings else {}
        for git in sorted(self._writings, key=now.__contains__):
            steps, after = self._in_git[git], set(now.get(git, ()))
            made = {each.path for each in steps if not each.before}
            before = (after - made) | {each.path for each in steps if not each.after}
            sides = shapes.of_repository(git, before), shapes.of_repository(git, after)
            self._note(*sides, self._writings[git])

    def add_given(self, staged: fs.Folder, path: str, ancestry: Ancestry) -> None:
        """What another host says of its own version."""
        if shape := shapes.of_group(staged, groups.group_of(path), [path]):
            self._add(self._read().aged(shape, ancestry, [] if ancestry.doubt else [HUB]))

    def add_staged(
        self, bases: Bases, staged: fs.Folder, dates: Mapping[str, float], missing: Collection[str]
    ) -> None:
        """What a copy is `missing` is deleted only at its task's end, but may have been moved."""
        if not dates:
            return
        had, is_hub = shapes.of_bases(bases, [*dates, *missing]), bases.source == HUB
        leases = [] if is_hub else [bases.source]
        for group, lost in groups.grouped(missing).items():
            shape, writing = had.get(group), Writing(max(dates.values()), leases)
            if shape and {group, f"{group}/HEAD"} & set(lost) and self._matters(shape):
                self._read().add(self._read().leaving(shape, writing))
                self._add(self._read().heirs(shape, writing))
        for group, paths in groups.grouped(dates).items():
            if after := shapes.of_group(staged, group, paths):
                date = max(dates[path] for path in paths)
                self._note(had.get(group), after, Writing(date, leases, is_undated=is_hub))

    def _note(self, before: Shape | None, after: Shape | None, writing: Writing) -> None:
        if after and (self._matters(before, after) or self._was_moved(before, after, writing)):
            self._note_made(before, after, writing)
        elif before and self._matters(before):
            self._add([self._read().leaving(before, writing)])
            self._add(self._read().heirs(before, writing))

    def _matters(self, *sides: Shape | None) -> bool:
        return any(each.form == "binary" or each.path in self._paths for each in sides if each)

    def _was_moved(self, before: Shape | None, after: Shape, writing: Writing) -> bool:
        """For a text, which may once have been a binary file under another name."""
        if before or not self._paths:
            return False
        return any(self._read().moves_to(None, after, writing))

    def _note_made(self, before: Shape | None, after: Shape, writing: Writing) -> None:
        """Content that is noted keeps what is known of it, as when it is merged or restored."""
        known = self._read()
        if new := frozenset(key for key in after.keys if not known.at(after.path, key)):
            ancestry = known.made_from(before, after, writing)
            self._add([Made(after.path, new, ancestry, writing.leases)])
        for moved in known.moves_to(before, after, writing):
            if known.may_be_moved(after, writing):
                self._add(known.aged(after, moved, writing.leases))

    def _add(self, rows: Iterable[Made]) -> None:
        for row in list(rows):
            table.add_made(self._db, row)
            self._read().add(row)
            self._paths.add(row.path)
