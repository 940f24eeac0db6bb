"""The past of one version of a binary file or a repository, through its edits and moves.

Such content can't be parted into old and new. So another host's erasure of a path takes a version
whole if it was made from what stood there at the time, and leaves any other, whatever its name.
"""

import math
import os
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Literal, NamedTuple, Self

from memoryd.model.changes import key_of
from memoryd.model.erasing.readings import Older

Form = Literal["binary", "text", "none", "unread"]
"""An empty file is none, as is one that has gone. It is unread while history doesn't cover it."""
UNSEEN = "unseen"
"""The doubt about a file that was there before anything was noted."""
_MOST_FORMS = 9
_MOST_STAYS = 12


class Stay(NamedTuple):
    """A place that a file has left, and may come back to."""

    place: str
    """Its `key_of_place`, since its name may be erased."""
    since: float
    until: float


def key_of_place(place: str) -> str:
    return key_of(os.fsencode(place.removesuffix("/")))


@dataclass(frozen=True)
class Ancestry:
    """Each date may be too late, but is never too early."""

    dates: tuple[float, ...]
    """By when the file first stood at its path, and then in each folder upwards."""
    forms: tuple[tuple[float, Form], ...]
    """What it has been, and from when."""
    doubt: str = ""
    """Why it may be older. Any but `UNSEEN` is a random mark of one that came with no dates."""
    stays: tuple[Stay, ...] = ()

    @classmethod
    def begun(cls, places: Sequence[str], date: float, form: Form, doubt: str = "") -> Self:
        return cls((date,) * len(places), ((date, form),), doubt)

    def then(self, date: float, form: Form) -> Self:
        """Of a file that keeps changing its form, the first and the last few stay."""
        if self.forms[-1][1] == form:
            return self
        first, *later = *self.forms, (date, form)
        return replace(self, forms=(first, *later[-_MOST_FORMS:]))

    def moved(self, old: Sequence[str], new: Sequence[str], date: float) -> Self:
        """From some places to others, which are as for `dates`."""
        known = dict(zip(old, self.dates, strict=False))
        left = (Stay(key_of_place(e), since, date) for e, since in known.items() if e not in new)
        dates = tuple(known.get(place, date) for place in new)
        return replace(self, dates=dates, stays=_longest([*self.stays, *left]))

    def for_others(self) -> Self:
        """Their histories may cover what ours didn't, so that counts as what it was next."""
        forms: list[tuple[float, Form]] = []
        next_form: Form = "binary"
        for date, form in reversed(self.forms):
            if form in ("binary", "text"):
                next_form = form
            forms.insert(0, (date, next_form if form == "unread" else form))
        return replace(self, forms=tuple(forms))

    def only_at(self, places: Set[str]) -> Self:
        """Without its other stays, since an erased name could be guessed from its key."""
        return replace(self, stays=tuple(each for each in self.stays if each.place in places))

    def redated(self, convert: Callable[[float], float]) -> Self:
        """For another clock. Infinity stands for no date, and stays."""

        def of(date: float) -> float:
            return date if date == math.inf else convert(date)

        forms = tuple((of(date), form) for date, form in self.forms)
        stays = tuple(Stay(place, of(since), of(until)) for place, since, until in self.stays)
        return replace(self, dates=tuple(map(of, self.dates)), forms=forms, stays=stays)

    def form_at(self, places: Sequence[str], is_early: Callable[[float], bool]) -> Form:
        """What it was at the time of an erasure that takes these, the first of its places."""

        def by_then(date: float) -> bool:
            return date < math.inf and is_early(date)

        erased = set(map(key_of_place, places))
        stayed = (e.since for e in self.stays if e.place in erased and not by_then(e.until))
        if not any(map(by_then, [*self.dates[: len(places)], *stayed])):
            return "none"
        return next((form for date, form in reversed(self.forms) if by_then(date)), "none")

    @property
    def since(self) -> float:
        """By when it came to its path for the last time."""
        returns = (date for (_, was), (date, _) in pairwise(self.forms) if was == "none")
        return max([self.dates[0], *returns])


def new_mark() -> str:
    return os.urandom(4).hex()


def joined(parents: Sequence[Ancestry], older: Older) -> Ancestry:
    """Of what may have been made from any of these, which are all for one path."""

    def first_date(ancestry: Ancestry) -> float:
        return reduce(older, [*ancestry.dates, *(each.since for each in ancestry.stays)])

    firsts = list(map(first_date, parents))
    oldest = parents[firsts.index(reduce(older, firsts))]
    by_place = zip(*(each.dates for each in parents), strict=False)
    doubts = [each.doubt for each in parents if each.doubt]
    return Ancestry(
        tuple(reduce(older, dates) for dates in by_place),
        oldest.forms,
        UNSEEN if UNSEEN in doubts else "".join(doubts[:1]),
        _longest(stay for each in parents for stay in each.stays),
    )


def _longest(stays: Iterable[Stay]) -> tuple[Stay, ...]:
    """An erasure seldom comes while a file has a temporary name."""
    dated = sorted({each for each in stays if each.since < math.inf})
    return tuple(sorted(dated, key=lambda each: -abs(each.until - each.since))[:_MOST_STAYS])
