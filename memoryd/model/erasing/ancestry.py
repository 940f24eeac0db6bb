"""The past of one version of a binary file or a repository, through its edits and moves.

Such content can't be parted into old and new. So another host's erasure of a path takes a version
whole if it was made from what stood there at the time, and leaves any other, whatever its name.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

Form = Literal["binary", "text", "none"]
"""An empty file is none, as is one that has gone."""
UNSEEN = "unseen"
"""The doubt about a file that was there before anything was noted."""
_MOST_FORMS = 9


@dataclass(frozen=True)
class Ancestry:
    """Each date may be too late, but is never too early."""

    dates: tuple[float, ...]
    """By when the file first stood at its path, and then in each folder upwards."""
    forms: tuple[tuple[float, Form], ...]
    """What it has been, and from when."""
    doubt: str = ""
    """Why it may be older. Any but `UNSEEN` is a random mark of one that came with no dates."""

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
        return replace(self, dates=tuple(known.get(place, date) for place in new))

    def redated(self, convert: Callable[[float], float]) -> Self:
        """For another clock. Infinity stands for no date, and stays."""

        def of(date: float) -> float:
            return date if date == math.inf else convert(date)

        forms = tuple((of(date), form) for date, form in self.forms)
        return replace(self, dates=tuple(map(of, self.dates)), forms=forms)

    def form_at(self, places: int, is_early: Callable[[float], bool]) -> Form:
        """What it was at the time of an erasure that takes the first so many of its places."""
        if not any(is_early(date) for date in self.dates[:places] if date < math.inf):
            return "none"
        dated = (each for each in reversed(self.forms) if each[0] < math.inf)
        return next((form for date, form in dated if is_early(date)), "none")

    @property
    def since(self) -> float:
        """By when it came to its path for the last time."""
        returns = (date for (_, was), (date, _) in pairwise(self.forms) if was == "none")
        return max([self.dates[0], *returns])


def new_mark() -> str:
    return os.urandom(4).hex()


def joined(parents: Sequence[Ancestry]) -> Ancestry:
    """Of what may have been made from any of these, which are all for one path."""
    oldest = min(parents, key=lambda each: min(each.dates))
    dates = tuple(map(min, zip(*(each.dates for each in parents), strict=False)))
    doubts = [each.doubt for each in parents if each.doubt]
    return Ancestry(dates, oldest.forms, UNSEEN if UNSEEN in doubts else "".join(doubts[:1]))
