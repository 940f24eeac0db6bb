"""Which version of a binary file or a repository was made from which.

Each is noted with its whole `Ancestry` as it comes, so it needs none of the versions before it. An
edit and a move pass that on. A copy doesn't, since new files may begin alike, as databases do. A
text has one only if a binary file has had its name, or if it once was one.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import islice

from memoryd.model import groups
from memoryd.model.erasing.ancestry import UNSEEN, Ancestry, Form, joined, key_of_place, new_mark
from memoryd.model.erasing.readings import Older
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


class Known:
    """The noted ancestries, and what they tell of a further version."""

    def __init__(self, db: Database, older: Older) -> None:
        self._older = older
        self._standing = table.last_standing(db, older)
        self._made: dict[str, dict[str, Made]] = defaultdict(dict)
        """By key and path."""
        self._left_with: dict[str, list[Made]] = defaultdict(list)
        self._left_at: dict[str, Made] = {}
        self._last_at: dict[str, Made] = {}
        self._inodes: dict[str, Made] = {}
        for row in table.made(db):
            self.add(row)

    def add(self, row: Made) -> None:
        self._last_at[row.path] = row
        _follow_inodes(self._inodes, row)
        if row.key:
            self._made[row.key][row.path] = row
            return
        self._left_at[row.path] = row
        for part in row.parts:
            self._left_with[part].append(row)

    def has(self, row: Made) -> bool:
        """An inode's row also tells that it is the last one at its path."""
        if shapes.is_of_inode(row.parts):
            return self._inodes.get(row.path) == row
        return self._made.get(row.key or "", {}).get(row.path) == row

    def row_of(self, shape: Shape) -> Made | None:
        return self._made.get(shape.key, {}).get(shape.path)

    def of(self, shape: Shape) -> Ancestry | None:
        return row.ancestry if (row := self.row_of(shape)) else None

    def last_at(self, path: str) -> Made | None:
        return self._last_at.get(path)

    def inode_at(self, path: str) -> Shape | None:
        """The last file there that history didn't cover, unless it has left."""
        return Shape(path, row.parts, "unread") if (row := self._inodes.get(path)) else None

    def inodes_that_left(self, leases: Sequence[str]) -> set[frozenset[str]]:
        """The parts of those whose move these tasks may yet complete."""
        rows = (e[-1] for part, e in self._left_with.items() if shapes.is_of_inode([part]))
        return {row.parts for row in rows if Writing(0, leases).may_complete(row)}

    def every(self) -> Iterator[Made]:
        return (row for by_path in self._made.values() for row in by_path.values())

    def made_from(self, before: Shape | None, after: Shape, writing: Writing) -> Ancestry:
        """For a version that isn't noted."""
        moves, alike = self.moves_to(before, after, writing), self._made.get(after.key, {})
        if moves and not all(map(writing.may_complete, alike.values())):
            # Someone else wrote it, so it is no edit of what had this name.
            return joined(moves, self._older)
        date, form, parents = writing.date, after.form or "binary", []
        if before:
            parents.append(self._of_parent(before, form, date).then(date, form))
        elif (left := self._left_at.get(after.path)) and writing.may_complete(left):
            parents.append(left.ancestry.then(date, form))
        if parents or moves:
            return joined(parents + moves, self._older)
        doubt = new_mark() if writing.is_undated else ""
        return Ancestry.begun(places_of(after.path), date, form, doubt)

    def _of_parent(self, shape: Shape, likely: Form, date: float) -> Ancestry:
        """One that isn't noted, as a text isn't, is as old as the file at its path."""
        if found := self.of(shape):
            return found
        if shape.form is None and (row := self._inodes.get(shape.path)):
            return row.ancestry
        seen = self._standing.get(shape.path) or self._standing.get(f"{shape.path}/HEAD")
        seen = seen or Sighting("stood", shape.path, date)
        doubt = {"came": "", "sent": new_mark()}.get(seen.kind, UNSEEN)
        return Ancestry.begun(places_of(shape.path), seen.at, shape.form or likely, doubt)

    def moves_to(self, before: Shape | None, after: Shape, writing: Writing) -> list[Ancestry]:
        """Of what has left other paths with the content that has now come."""
        new = after.parts - before.parts if before else after.parts
        alike = {id(e): e for part in new for e in self._left_with.get(part, [])[-_MOST_ALIKE:]}
        date, form = writing.date, after.form or "binary"
        return [
            left.ancestry.then(date, form).moved(places_of(left.path), places_of(after.path), date)
            for left in alike.values()
            if left.path != after.path and left.parts <= after.parts and writing.may_complete(left)
        ]

    def leaving(self, shape: Shape, writing: Writing) -> Made:
        last = self._of_parent(shape, "binary", writing.date).then(writing.date, "none")
        parts = shape.parts if shape.is_telling else frozenset()
        return Made(shape.path, None, parts, last, sorted({*writing.leases, *writing.witnesses}))

    def heirs(self, shape: Shape, writing: Writing) -> list[Made]:
        """The rows of its new names, if they were noted before it went. They have its age now."""
        alike = islice(reversed(self._made.get(shape.key, {}).values()), _MOST_ALIKE)
        heirs = [row for row in alike if row.path != shape.path and writing.may_complete(row)]
        if not (heirs and shape.is_telling):
            return []
        last, old = self._of_parent(shape, "binary", writing.date), places_of(shape.path)
        return [self.aged(row, last.moved(old, places_of(row.path), writing.date)) for row in heirs]

    def aged(self, row: Made, *others: Ancestry) -> Made:
        return row._replace(ancestry=joined([row.ancestry, *others], self._older))


def _follow_inodes(standing: dict[str, Made], row: Made) -> None:
    if not row.key:
        standing.pop(row.path, None)
    elif shapes.is_of_inode(row.parts):
        standing[row.path] = row


def keep_needed(db: Database, rows: Collection[Made], names: Collection[str]) -> None:
    """Note again those whose content the store or a source still has. It knows those `names`."""
    if not rows:
        return
    inodes: dict[str, Made] = {}
    for row in rows:
        _follow_inodes(inodes, row)
    wanted = _parts_in_use(db) | {part for row in inodes.values() for part in row.parts}
    places = keys_of_places(names)
    needed = [row for row in rows if row.parts and row.parts <= wanted]
    for row in needed:
        table.add_made(db, row._replace(ancestry=row.ancestry.only_at(places)))
    table.add_places(db, names, {stay.place for row in needed for stay in row.ancestry.stays})


def keys_of_places(names: Iterable[str]) -> set[str]:
    files = (name for name in names if not name.endswith("/"))
    return {key_of_place(place) for name in files for place in places_of(name)}


def _parts_in_use(db: Database) -> Set[str]:
    bases = [each for source in sources(db) for each in Bases(db, source).all().items()]
    digests = [*blobs.every_digest(db), *(base.digest for _, base in bases)]
    objects = filter(groups.in_git, [*table.paths(db), *(path for path, _ in bases)])
    whole = (min(each.keys) for each in table.every(db) if len(each.keys) == 1)
    return {*map(keys.of_whole, digests), *map(shapes.key_of_object, objects), *whole}
