"""Which version of a binary file or a repository was made from which.

Each is noted with its whole `Ancestry` as it comes, so it needs none of the versions before it. An
edit and a move pass that on. A copy doesn't, since new files may begin alike, as databases do. A
text has one only at a name that a binary file has had.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence, Set
from dataclasses import dataclass, field
from itertools import islice
from typing import Self

from memoryd.model import groups
from memoryd.model.erasing.ancestry import UNSEEN, Ancestry, Form, joined, new_mark, youngest
from memoryd.store import blobs
from memoryd.store.changes.sightings import keys, shapes, table
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Made, Sighting
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases, sources

_MOST_ALIKE = 20
"""Of the files that have one content, a move is looked for among the last so many."""


@dataclass(frozen=True)
class Writing:
    """By when a version came or went, and how."""

    date: float
    leases: Sequence[str] = ()
    """Those that may have done it. It is empty unless a task did."""
    witnesses: Sequence[str] = ()
    """Those that work in place, and so may have read what goes and save it again."""
    is_undated: bool = False
    """Whether the hub sent it with no word of its past."""

    def may_complete(self, other: Made) -> bool:
        """Whether the two may be one save or one move. No two tasks share one, nor two hosts."""
        if self.leases:
            return not set(self.leases).isdisjoint(other.sources)
        return HUB not in other.sources


@dataclass
class Known:
    """The noted ancestries, and what they tell of a further version."""

    _standing: dict[str, Sighting]
    _made: dict[str, dict[str, Made]] = field(default_factory=lambda: defaultdict(dict))
    """By key and path."""
    _left_with: dict[str, list[Made]] = field(default_factory=lambda: defaultdict(list))
    """By the least of their keys."""
    _left_at: dict[str, Made] = field(default_factory=dict)

    @classmethod
    def read(cls, db: Database) -> Self:
        known = cls(table.standing(db))
        for row in table.made(db):
            known.add(row)
        return known

    def add(self, row: Made) -> None:
        if not row.has_left:
            for key in row.keys:
                self._made[key][row.path] = row
            return
        self._left_at[row.path] = row
        if row.keys:
            self._left_with[min(row.keys)].append(row)

    def at(self, path: str, key: str) -> Ancestry | None:
        row = self._made.get(key, {}).get(path)
        return row.ancestry if row else None

    def of(self, shape: Shape) -> Ancestry | None:
        return youngest(filter(None, (self.at(shape.path, key) for key in shape.keys)))

    def every(self) -> Iterator[Made]:
        return (row for by_path in self._made.values() for row in by_path.values())

    def made_from(self, before: Shape | None, after: Shape, writing: Writing) -> Ancestry:
        """For a version that isn't noted."""
        date, form = writing.date, after.form or "binary"
        parents = list(self.moves_to(before, after, writing))
        if before:
            parents.append(self._of_parent(before, form, date).then(date, form))
        elif (left := self._left_at.get(after.path)) and writing.may_complete(left):
            parents.append(left.ancestry.then(date, form))
        doubt = new_mark() if writing.is_undated and not parents else ""
        return joined([*parents, Ancestry.begun(places_of(after.path), date, form, doubt)])

    def _of_parent(self, shape: Shape, likely: Form, date: float) -> Ancestry:
        """One that isn't noted, as a text isn't, is as old as the file at its path."""
        if found := self.of(shape):
            return found
        main = f"{shape.path}/HEAD" if groups.in_git(shape.path) else shape.path
        seen = self._standing.get(main) or Sighting("stood", main, date)
        doubt = {"came": "", "sent": new_mark()}.get(seen.kind, UNSEEN)
        return Ancestry.begun(places_of(shape.path), seen.at, shape.form or likely, doubt)

    def moves_to(self, before: Shape | None, after: Shape, writing: Writing) -> Iterator[Ancestry]:
        """Of what has left other paths with the content that has now come."""
        for key in after.keys - (before.keys if before else set()):
            for left in self._left_with.get(key, [])[-_MOST_ALIKE:]:
                is_same = left.path != after.path and left.keys <= after.keys
                if is_same and writing.may_complete(left):
                    moved = left.ancestry.then(writing.date, after.form or "binary")
                    yield moved.moved(places_of(left.path), places_of(after.path), writing.date)

    def leaving(self, shape: Shape, writing: Writing) -> Made:
        last = self._of_parent(shape, "binary", writing.date).then(writing.date, "none")
        known_by = shape.keys if shape.is_telling else frozenset()
        leases = sorted({*writing.leases, *writing.witnesses})
        return Made(shape.path, known_by, last, leases, has_left=True)

    def heirs(self, shape: Shape, writing: Writing) -> Iterator[Made]:
        """Of one that goes, since a snapshot may have met its new name first."""
        if not shape.is_telling:
            return
        last = self._of_parent(shape, "binary", writing.date)
        others = list(islice(reversed(self._made.get(min(shape.keys), {})), _MOST_ALIKE))
        for heir in (shape._replace(path=path) for path in others if path != shape.path):
            if self.may_be_moved(heir, writing):
                moved = last.moved(places_of(shape.path), places_of(heir.path), writing.date)
                yield from self.aged(heir, moved, writing.leases)

    def may_be_moved(self, shape: Shape, writing: Writing) -> bool:
        """Whether it is noted, as something that may have come by that writing."""
        rows = (self._made.get(key, {}).get(shape.path) for key in shape.keys)
        return all(row and writing.may_complete(row) for row in rows)

    def aged(self, shape: Shape, older: Ancestry, sources: Sequence[str]) -> Iterator[Made]:
        """The rows by which none of its keys is younger than that."""
        by_ancestry = defaultdict(set)
        for key in shape.keys:
            had = self.at(shape.path, key)
            if (now := joined([had, older]) if had else older) != had:
                by_ancestry[now].add(key)
        return (Made(shape.path, frozenset(e), now, sources) for now, e in by_ancestry.items())


def keep_needed(db: Database, rows: Collection[Made]) -> None:
    """Note again those whose content the store or a source still has."""
    if not rows:
        return
    wanted = _keys_in_use(db)
    for row in rows:
        if (left := row.keys & wanted) and (left == row.keys or not row.has_left):
            table.add_made(db, row._replace(keys=left))


def _keys_in_use(db: Database) -> Set[str]:
    bases = [each for source in sources(db) for each in Bases(db, source).all().items()]
    digests = [*blobs.every_digest(db), *(base.digest for _, base in bases)]
    objects = filter(groups.is_git_object, [*table.paths(db), *(path for path, _ in bases)])
    whole = (min(each.keys) for each in table.every(db) if len(each.keys) == 1)
    return {*map(keys.of_whole, digests), *map(shapes.key_of_object, objects), *whole}
