"""Which version of a binary file or a repository was made from which.

Each is noted with its whole `Ancestry` as it comes, so it needs none of the versions before it. An
edit and a move pass that on. A copy doesn't, since new files may begin alike, as databases do. A
text has one only at a name that a binary file has had.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from memoryd.model import groups
from memoryd.model.erasing.ancestry import UNSEEN, Ancestry, Form, joined, new_mark, youngest
from memoryd.store import blobs
from memoryd.store.changes.sightings import keys, shapes, table
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Made, Sighting
from memoryd.store.database import Database
from memoryd.store.merge.bases import Bases, sources

_MOST_ALIKE = 20
"""Of the files that have one content, a move is looked for among the last so many."""


@dataclass(frozen=True)
class Writing:
    """By when a version came or went, and how."""

    date: float
    leases: Collection[str] = ()
    """Those that may have done it. It is empty unless a task did."""
    is_undated: bool = False
    """Whether the hub sent it with no word of its past."""

    def may_follow(self, left: Made) -> bool:
        """One task doesn't save or move what another has removed."""
        return not (self.leases and left.removers and set(self.leases).isdisjoint(left.removers))


@dataclass
class Known:
    """The noted ancestries, and what they tell of a further version."""

    _standing: dict[str, Sighting]
    _made: dict[str, dict[str, Ancestry]] = field(default_factory=lambda: defaultdict(dict))
    """By key and path."""
    _left_with: dict[str, list[Made]] = field(default_factory=lambda: defaultdict(list))
    """By the least of their keys."""
    _left_at: dict[str, Made] = field(default_factory=dict)

    @classmethod
    def read(cls, db: Database) -> "Known":
        known = cls(table.standing(db))
        for row in table.made(db):
            known.add(row)
        return known

    def add(self, row: Made) -> None:
        if row.removers is None:
            for key in row.keys:
                self._made[key][row.path] = row.ancestry
            return
        self._left_at[row.path] = row
        if row.keys:
            self._left_with[min(row.keys)].append(row)

    def at(self, path: str, key: str) -> Ancestry | None:
        return self._made.get(key, {}).get(path)

    def of(self, shape: Shape) -> Ancestry | None:
        return youngest(filter(None, (self.at(shape.path, key) for key in shape.keys)))

    def every(self) -> Iterator[tuple[str, Ancestry]]:
        return (each for by_path in self._made.values() for each in by_path.items())

    def made_from(self, before: Shape | None, after: Shape, writing: Writing) -> Ancestry:
        """For a version that isn't noted."""
        date, form = writing.date, after.form or "binary"
        parents = list(self.moves_to(before, after, writing))
        if before:
            parents.append(self._of_parent(before, form, date).then(date, form))
        elif (left := self._left_at.get(after.path)) and writing.may_follow(left):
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
                if left.path != after.path and left.keys <= after.keys and writing.may_follow(left):
                    moved = left.ancestry.then(writing.date, after.form or "binary")
                    yield moved.moved(places_of(left.path), places_of(after.path), writing.date)

    def leaving(self, shape: Shape, writing: Writing) -> Made:
        last = self._of_parent(shape, "binary", writing.date).then(writing.date, "none")
        known_by = shape.keys if shape.is_telling else frozenset()
        return Made(shape.path, known_by, last, sorted(writing.leases))

    def heirs(self, shape: Shape, date: float) -> Iterator[Made]:
        """Of one that goes, since a snapshot may have met its new name first."""
        last = self._of_parent(shape, "binary", date)
        others = list(islice(reversed(self._made.get(min(shape.keys), {})), _MOST_ALIKE))
        for path in others:
            if path != shape.path and all(self.at(path, key) for key in shape.keys):
                moved = last.moved(places_of(shape.path), places_of(path), date)
                yield from self.aged(shape._replace(path=path), moved)

    def aged(self, shape: Shape, older: Ancestry) -> Iterator[Made]:
        """The rows by which none of its keys is younger than that."""
        by_ancestry = defaultdict(set)
        for key in shape.keys:
            had = self.at(shape.path, key)
            if (now := joined([had, older]) if had else older) != had:
                by_ancestry[now].add(key)
        return (Made(shape.path, frozenset(each), now) for now, each in by_ancestry.items())


class Notes:
    """Writes down what one snapshot or one source shows. What goes must be told first."""

    def __init__(self, db: Database) -> None:
        self._db = db

    @cached_property
    def known(self) -> Known:
        return Known.read(self._db)

    @cached_property
    def _paths(self) -> set[str]:
        return table.paths_with_ancestry(self._db)

    def look(self) -> None:
        """At the sightings, before any is added that would hide since when a file has stood."""
        _ = self.known

    def presume_gone(self, shape: Shape, writing: Writing) -> None:
        """A copy lacks it. Its deletion waits for its task's end, but its new name comes now."""
        self.known.add(self.known.leaving(shape, writing))

    def note(self, before: Shape | None, after: Shape | None, writing: Writing) -> None:
        """Before its sightings, which tell since when the file `before` has stood there."""
        if not self._matters(before, after, writing):
            return
        if after:
            self._note_made(before, after, writing)
        elif before:
            self._add([self.known.leaving(before, writing)])
            if before.is_telling:
                self._add(self.known.heirs(before, writing.date))

    def _matters(self, before: Shape | None, after: Shape | None, writing: Writing) -> bool:
        sides = filter(None, (before, after))
        if any(each.form == "binary" or each.path in self._paths for each in sides):
            return True
        may_be_moved = self._paths and not before
        return bool(after and may_be_moved and any(self.known.moves_to(None, after, writing)))

    def _note_made(self, before: Shape | None, after: Shape, writing: Writing) -> None:
        """Content that is noted keeps what is known of it, as when it is merged or restored."""
        known = self.known
        if new := frozenset(key for key in after.keys if not known.at(after.path, key)):
            self._add([Made(after.path, new, known.made_from(before, after, writing))])
        for moved in known.moves_to(before, after, writing):
            self._add(known.aged(after, moved))

    def note_given(self, shape: Shape, ancestry: Ancestry) -> None:
        """What another host says of its own version."""
        self._add(self.known.aged(shape, ancestry))

    def _add(self, rows: Iterable[Made]) -> None:
        for row in list(rows):
            table.add_made(self._db, row)
            self.known.add(row)
            self._paths.add(row.path)


def keep_needed(db: Database, rows: Collection[Made]) -> None:
    """Note again those whose content the store or a source still has."""
    if not rows:
        return
    wanted = _keys_in_use(db)
    for row in rows:
        if (left := row.keys & wanted) and (row.removers is None or left == row.keys):
            table.add_made(db, row._replace(keys=left))


def _keys_in_use(db: Database) -> Set[str]:
    bases = [each for source in sources(db) for each in Bases(db, source).all().items()]
    digests = [*blobs.every_digest(db), *(base.digest for _, base in bases)]
    objects = filter(groups.is_git_object, [*table.paths(db), *(path for path, _ in bases)])
    whole = (min(each.keys) for each in table.every(db) if len(each.keys) == 1)
    return {*map(keys.of_whole, digests), *map(shapes.key_of_object, objects), *whole}
