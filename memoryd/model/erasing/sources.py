"""Where else a line's words have stood, for a host that has destroyed the texts which show it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from typing import NamedTuple, Self

from memoryd.model.erasing.readings import Older

_MARK = "erasure "
Marks = Mapping[str, Sequence[str]]
"""By a place's key, what stands for it at the hub once its name has gone: its erasures' marks."""


class Source(NamedTuple):
    """A path that has had a line, or some of its words. Its dates are never too early."""

    places: tuple[str, ...]
    """The `key_of_place` of the path and of each folder upwards, since a name may be erased."""
    since: float
    words: tuple[int, int] | None = None
    """Between which of the line's words, unless the path had the very line."""
    until: float = math.inf
    """For a short line, by when it left the file. An erasure after that may meet it by chance."""

    def redated(self, convert: Callable[[float], float]) -> Self:
        until = convert(self.until) if self.is_of_short_line else math.inf
        return self._replace(since=convert(self.since), until=until)

    def was_at(self, erased: Set[str], is_early: Callable[[float], bool]) -> bool:
        """Whether it stood at one of those places at the time of their erasure."""
        if self.since == math.inf or erased.isdisjoint(self.places):
            return False
        return is_early(self.since) and not (self.is_of_short_line and is_early(self.until))

    def covers(self, other: "Source") -> bool:
        """Whether it had all the words that the other had."""
        if self.words is None or other.words is None:
            return self.words is None
        return self.words[0] <= other.words[0] and other.words[1] <= self.words[1]

    @property
    def is_erased(self) -> bool:
        return self.places[0].startswith(_MARK)

    @property
    def is_of_short_line(self) -> bool:
        return self.until < math.inf

    @property
    def subject(self) -> object:
        """Two that have the same differ only in their dates."""
        return self.places, self.words, self.is_of_short_line


Sources = Mapping[str, Set[Source]]
"""By the lines' keys."""


def joined(sources: Iterable[Source], older: Older) -> set[Source]:
    """One for each subject, with the widest dates."""
    found: dict[object, Source] = {}
    for each in sources:
        known = found.get(each.subject, each)
        since, until = older(known.since, each.since), max(known.until, each.until)
        found[each.subject] = each._replace(since=since, until=until)
    return set(found.values())


def in_stretches(words: Sequence[Set[Source]]) -> Iterator[Source]:
    """From the sources of each of a line's words."""
    starts: dict[Source, int] = {}
    for at, here in enumerate([*words, set()]):
        for source in starts.keys() - here:
            yield source._replace(words=(starts.pop(source), at))
        starts |= dict.fromkeys(here - starts.keys(), at)


def mark_of(erasure: str) -> str:
    return _MARK + erasure


def marks_by_place(places: Mapping[str, Iterable[str]]) -> Marks:
    """From the keys that each erasure takes, by its id."""
    found = defaultdict(list)
    for erasure, keys in places.items():
        for key in keys:
            found[key].append(mark_of(erasure))
    return dict(found)


def places_left(places: Sequence[str], named: Set[str], marks: Marks) -> list[str]:
    """Of one source's, if only some keys still have a name. None are, unless it is marked."""
    if places[0] in named:
        return list(places)
    found = [each for each in places if each.startswith(_MARK)]
    found += (mark for place in places for mark in marks.get(place, ()))
    return [*dict.fromkeys(found), *filter(named.__contains__, places)] if found else []
