"""By when the words of an edited line first stood at its path.

A sighting knows a line by its key, which any edit changes. So an edited line is noted with the
dates that its words had in the lines which it replaced. They outlast those lines' texts, and go
with it to hosts that never had those.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise, product

from memoryd.model.changes import packed, unpacked
from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.remainder import EditedWords
from memoryd.model.erasing.words import Cores
from memoryd.store.changes.sightings import table
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.table import EditedLine
from memoryd.store.database import Database


class Known:
    """Some noted lines. What stood at a path stood in each folder above it, too."""

    def __init__(self, lines: Iterable[EditedLine], older: Older) -> None:
        self._older = older
        self._unread: dict[str, list[EditedLine]] = defaultdict(list)
        """By key, since few may be asked for."""
        self._dates: dict[tuple[str, str], Dates] = {}
        self._cores: dict[str, Cores] = {}
        """It has every key."""
        for line in lines:
            self.add(line)

    def add(self, line: EditedLine) -> None:
        self._unread[line.key].append(line)
        self._cores[line.key] = line.cores | self.cores(line.key)

    def at(self, place: str, key: str) -> Dates:
        """Empty if the line has none there."""
        for line in self._unread.pop(key, ()):
            dates = unpacked(line.dates)
            for at in product(places_of(line.path), [key]):
                self._dates[at] = earliest(dates, self._dates.get(at, []), self._older)
        return self._dates.get((place, key), [])

    def cores(self, key: str) -> Cores:
        return self._cores.get(key, frozenset())

    def of_words(self, place: str, key: str, count: int, firsts: Mapping[str, float]) -> Dates:
        """Each of a line's words is at least as old there as the line, by those first dates."""
        return earliest([firsts.get(key, math.inf)] * count, self.at(place, key), self._older)

    def of_lines(self, known: Sequence[str], places: Sequence[str]) -> list[dict[int, Dates]]:
        """For each place in turn and by a key's position, unless the place before tells as much."""
        edited = [(number, key) for number, key in enumerate(known) if key in self._cores]
        found = [{number: self.at(place, key) for number, key in edited} for place in places]
        return [
            {number: dates for number, dates in here.items() if dates != below.get(number, [])}
            for below, here in pairwise([{}, *found])
        ]


def add(
    db: Database, found: Mapping[tuple[str, str], Dates], older: Older, cores: Mapping[str, Cores]
) -> None:
    """By place and key, from a file upwards. Those that tell nothing new are left out."""
    if not (dated := {at: each for at, each in found.items() if set(each) - {math.inf}}):
        return
    known = Known(table.edited(db, (key for _, key in dated)), older)
    for (place, key), dates in dated.items():
        had, own = known.at(place, key), cores.get(key, set()) - known.cores(key)
        if own or earliest(dates, had, older) != had:
            table.add_edited(db, line := EditedLine(place, key, packed(dates), own))
            known.add(line)


def keep_needed(db: Database, lines: Sequence[EditedLine]) -> None:
    """Note again those of the lines that have sightings where they stood."""
    if not (wanted := {line.key for line in lines}):
        return
    sighted = (product(places_of(each.path), each.keys & wanted) for each in table.every(db))
    needed = set(chain.from_iterable(sighted))
    for line in (each for each in lines if (each.path, each.key) in needed):
        table.add_edited(db, line)


def in_time(
    db: Database, goes: Callable[[str, str], bool], is_early: Callable[[float], bool]
) -> Iterator[tuple[str, EditedWords]]:
    """By key, the early words of the lines that go, which it asks by path and key."""
    for line in (each for each in table.edited(db) if goes(each.path, each.key)):
        yield line.key, EditedWords(early_words(unpacked(line.dates), is_early), line.cores)


def early_words(dates: Dates, is_early: Callable[[float], bool]) -> set[int]:
    early = set(filter(is_early, set(dates) - {math.inf}))
    return {at for at, date in enumerate(dates) if date in early}
