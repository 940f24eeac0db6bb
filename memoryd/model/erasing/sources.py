"""Where else a line's words have stood, for a host that has destroyed the texts which show it."""

import math
from collections.abc import Callable, Iterable, Mapping, Set
from typing import NamedTuple, Self

from memoryd.model.erasing.readings import Older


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
