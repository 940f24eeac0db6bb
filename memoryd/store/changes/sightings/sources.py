"""The other paths at which a line's words have stood, which go with it to the hub.

A host that erases two paths must know a line of one in the other, though it no longer has either.
Sightings tell that of whole lines. What they don't tell is noted: see `pushes.borrowed`.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from functools import cache
from itertools import chain, islice, takewhile

from memoryd.model.changes import runs_of, unpacked
from memoryd.model.erasing.ancestry import key_of_place
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.sources import Source, Sources, joined
from memoryd.store.changes.sightings import first_dates, table
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.table import Borrowed, EditedLine, Sighting
from memoryd.store.database import Database

_MOST_PATHS = 3
"""Of those that have had one line, the first so many count, and so does the last."""


class Known:
    """The sources of the lines with some keys."""

    def __init__(
        self, db: Database, keys: Set[str], older: Older, seen: Iterable[Sighting]
    ) -> None:
        self._older = older
        self._paths: dict[str, dict[str, float]] = defaultdict(dict)
        """By key, in the order in which they were noted."""
        self._edited: dict[tuple[str, str], list[EditedLine]] = defaultdict(list)
        self._noted: dict[str, set[Source]] = defaultdict(set)
        self._places = cache(lambda path: tuple(map(key_of_place, places_of(path))))
        for each in seen:
            for dates in map(self._paths.__getitem__, each.keys):
                dates[each.path] = older(each.at, dates.get(each.path, each.at))
        for line in table.edited(db, self._paths):
            self._edited[line.path, line.key].append(line)
        for row in table.borrowed(db):
            for key in row.keys & keys:
                self._noted[key].add(row.source)

    def has_any(self, key: str) -> bool:
        return key in self._paths or key in self._noted

    def everywhere(self, key: str) -> set[Source]:
        return self._at(key, list(self._paths.get(key, ())))

    def before(self, path: str, key: str) -> set[Source]:
        """Of the line at that path, whose own dates travel anyway."""
        found = self._at(key, list(takewhile(path.__ne__, self._paths.get(key, ()))))
        return self.besides(path, found)

    def besides(self, path: str, found: Set[Source]) -> set[Source]:
        own = self._places(path)
        return {each for each in found if each.places != own or each.is_of_short_line}

    def _at(self, key: str, paths: Sequence[str]) -> set[Source]:
        found = set(self._noted.get(key, ()))
        for path in chain(islice(paths, _MOST_PATHS), paths[-1:]):
            found.add(Source(places := self._places(path), self._paths[key][path]))
            found.update(*(_in_words(places, e) for e in self._edited.get((path, key), ())))
        return joined(found, self._older)


def of_keys(db: Database, keys: Set[str], older: Older) -> Known:
    return Known(db, keys, older, _at_files(db, keys))


def of_pushed(db: Database, keys: Set[str], older: Older) -> Known:
    """It has no sighting of a line that has stood at only one path, as most of millions have."""
    shared = first_dates.at_several_paths(seen := _at_files(db, keys))
    return Known(db, keys, older, (each._replace(keys=each.keys & shared) for each in seen))


def _at_files(db: Database, keys: Set[str]) -> list[Sighting]:
    return [each for each in table.with_keys(db, None, keys) if not each.path.endswith("/")]


def _in_words(places: tuple[str, ...], line: EditedLine) -> Iterator[Source]:
    start = 0
    for date, count in runs_of(unpacked(line.dates)):
        if date < math.inf:
            yield Source(places, date, (start, start + count))
        start += count


def add(db: Database, by_path: dict[str, Sources]) -> None:
    """Those that tell something new. A heading would otherwise get one from each file."""
    if not any(by_path.values()):
        return
    known: dict[str, dict[object, Source]] = defaultdict(dict)
    wanted = set[str]().union(*by_path.values())
    for row in table.borrowed(db):
        for key in row.keys & wanted:
            known[key][row.source.subject] = row.source
    for path, found in by_path.items():
        new: dict[Source, set[str]] = defaultdict(set)
        for key, sources in found.items():
            for each in sources:
                if _is_news(each, known[key]):
                    known[key][each.subject] = each
                    new[each].add(key)
        for each, keys in new.items():
            table.add_borrowed(db, Borrowed(path, each, keys))


def _is_news(source: Source, known: dict[object, Source]) -> bool:
    """An erased one counts only while the hub's file stays as that erasure found it.

    A date that has been to the hub and back is a little off.
    """
    if source.is_erased:
        return False
    if had := known.get(source.subject):
        return source.until > had.until + 1 or source.since < had.since - 1
    return bool(source.words) or sum(not each.words for each in known.values()) <= _MOST_PATHS


def keep_needed(db: Database, rows: Sequence[Borrowed], names: Collection[str]) -> None:
    """Note again those of lines that still have sightings, and whose paths have those names."""
    places = set(map(key_of_place, names)) if rows else set()
    if not (rows := [row for row in rows if row.source.places[0] in places]):
        return
    wanted = set[str]().union(*(row.keys for row in rows))
    left = set[str]().union(*(each.keys for each in table.with_keys(db, None, wanted)))
    needed = [row._replace(keys=row.keys & left) for row in rows if row.keys & left]
    for row in needed:
        table.add_borrowed(db, row)
    table.add_places(db, names, {row.source.places[0] for row in needed})
