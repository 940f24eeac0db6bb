"""Working out `word_dates` for the lines of a push that quote others of their file or folder.

A host that has the quoted lines needs no such dates. But those may be gone from the hub by the time
that an overdue erasure comes, whose own host has destroyed them too. What counts as a quotation is
what `remainder` would blank: a whole long line, or runs of words that are half of the new one.
"""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Words, runs, words_of
from memoryd.store import blobs
from memoryd.store.changes.sightings import word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.quotable import MOST_READ, Quotable
from memoryd.store.merge.bases import Bases

_MOST_NEW = 256_000
"""Of the bytes in one push's lines that are looked at."""


class _Pushed:
    """The lines of one file that may be quotations, which go on past a line's end."""

    def __init__(self, lines: Sequence[bytes], every_key: Set[str]) -> None:
        self._every_key = every_key
        words = list(map(words_of, lines))
        ends = list(accumulate(map(len, words)))
        self.keys = list(map(key_of, lines))
        self._lines = list(zip(self.keys, [0, *ends], ends, strict=False))
        self._stream = tuple(chain(*words))
        short = zip([0, *ends], words, strict=False)
        self.runs: list[tuple[int, Words]] = [
            *enumerate(runs(self._stream, RUN)),
            *((start, each) for start, each in short if 1 < len(each) < RUN),
        ]

    def dates(self, past: Quotable, place: str, older: Older) -> Iterator[tuple[str, Dates]]:
        """By key, for the words that stood at that place before their line did."""
        own: Dates = []
        for key, start, end in self._lines:
            own += [past.first_date(place, key)] * (end - start)
        whole = past.of_whole_lines(self._stream, place)
        in_runs, needed = self._in_runs(past, place, own, older)
        for key, start, end in self._lines:
            quoted = _before(whole[start:end], own[start:end], older)
            dates = earliest(quoted, in_runs[start:end], older)
            is_half = 2 * dates.count(math.inf) <= len(dates) and any(needed[start:end])
            if is_half or quoted.count(math.inf) < len(quoted):
                yield key, dates

    def _in_runs(
        self, past: Quotable, place: str, own: Dates, older: Older
    ) -> tuple[Dates, list[bool]]:
        """A word's date isn't needed while its source travels in the same file, as in a log."""
        dates, needed = [math.inf] * len(own), [False] * len(own)
        for start, run in self.runs:
            date, keys = past.oldest(run, place)
            for at in range(start, start + len(run)):
                if older(date, own[at]) != own[at]:
                    dates[at] = older(date, dates[at])
                    needed[at] = needed[at] or not keys <= self._every_key
        return dates, needed


def note(bases: Bases, pushed: Mapping[str, int], older: Older) -> None:
    files = dict(_files(bases, pushed))
    if not (wanted := {run for file in files.values() for _, run in file.runs}):
        return
    own = {key for file in files.values() for key in file.keys}
    past = Quotable(bases.db, files, wanted, own, older)
    found: dict[tuple[str, str], Dates] = {}
    for path, file in files.items():
        for place in places_of(path):
            for key, dates in file.dates(past, place, older):
                found[place, key] = earliest(dates, found.get((place, key), []), older)
    word_dates.add(bases.db, found, older, {})


def _before(dates: Dates, own: Dates, older: Older) -> Dates:
    pairs = zip(dates, own, strict=True)
    return [math.inf if older(date, line) == line else date for date, line in pairs]


def _files(bases: Bases, pushed: Mapping[str, int]) -> Iterator[tuple[str, _Pushed]]:
    """With their new lines, and if there is room those that may quote any that go."""
    room = _MOST_NEW
    for path, blob in pushed.items():
        if groups.in_git(path) or blobs.size(bases.db, blob) > MOST_READ:
            continue
        had = set(lines_of(bases.raw_text(path) or b""))
        lines = lines_of(blobs.text(bases.db, blob) or b"")
        gone = {word for line in had.difference(lines) for word in words_of(line)}
        new = [line for line in lines if line not in had]
        more = [line for line in lines if line not in had or (gone and _may_quote(line, gone))]
        for asked in more, new:
            if 0 < (size := sum(map(len, asked))) <= room:
                room -= size
                yield path, _Pushed(asked, set(map(key_of, lines)))
                break


def _may_quote(line: bytes, gone: Set[str]) -> bool:
    words = words_of(line)
    return sum(word in gone for word in words) >= min(RUN, len(words) / 2)
