"""Times as English speaks of them, in a query and in what it is compared with."""

import re
from datetime import date
from string import punctuation
from typing import NamedTuple

from memoryd.model.search.words import MONTHS

_TOLD_WITHIN = 7
"""Days. People tell of a thing after it has happened."""
_MONTH, _YEAR, _NTH = "|".join(MONTHS), r"(?:19|20)\d\d", "(?:st|nd|rd|th)?"
_DATE = re.compile(
    rf"""\b(?: (?P<year>{_YEAR}) (?: -(?P<month>\d\d) (?: -(?P<day>\d\d) )? )?
        | (?: (?P<before>\d\d?){_NTH} \s (?:of\s)? )? (?P<name>{_MONTH})
          (?: \s (?P<after>\d\d?){_NTH} )? (?: ,?\s* (?P<of>{_YEAR}) )?
    )\b""",
    re.VERBOSE,
)
_ASKS = re.compile(r"^\W*when\b|\b(how long|(what|which) (year|month|day|date|time))\b")
_TELLS = frozenset(
    """yesterday today tonight tomorrow ago recently since night weekend week weeks month months
    year years spring summer autumn winter monday tuesday wednesday thursday friday saturday
    sunday""".split()  # noqa: SIM905
).union(MONTHS, map(str, range(1900, 2100))) - {"may"}
_SPACES = str.maketrans(punctuation, " " * len(punctuation))


class Period(NamedTuple):
    """A year, month or day that a query names. A part that it leaves out is 0, and fits any."""

    year: int
    month: int
    day: int

    def may_be_told(self, at: str) -> bool:
        last = date.fromisoformat(at[:10]).toordinal()
        days = map(date.fromordinal, range(max(last - _TOLD_WITHIN, 1), last + 1))
        return any(
            self.year in (0, each.year)
            and self.month in (0, each.month)
            and self.day in (0, each.day)
            for each in days
        )


def periods(query: str) -> list[Period]:
    query = query.lower()
    return [
        Period(
            int(found["year"] or found["of"] or 0),
            MONTHS.index(found["name"]) + 1 if found["name"] else int(found["month"] or 0),
            int(found["day"] or found["before"] or found["after"] or 0),
        )
        for found in _DATE.finditer(query)
        if found[0] != "may" or query.endswith("in ", 0, found.start())
    ]


def asks_when(query: str) -> bool:
    return bool(_ASKS.search(query.lower()))


def tells_when(text: str) -> bool:
    return not _TELLS.isdisjoint(text.lower().translate(_SPACES).split())
