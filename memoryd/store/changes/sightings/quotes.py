"""Working out `word_dates` for the lines of a push that quote others of their file or folder.

A host that has the quoted lines needs no such dates. But those may be gone from the hub by the time
that an overdue erasure comes, whose own host has destroyed them too. What counts as a quotation is
what `remainder` would blank: a whole long line, or runs of words that are half of the new one.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache, reduce
from itertools import accumulate, chain
from typing import NamedTuple

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Words, runs, whole_in, words_of
from memoryd.store import blobs
from memoryd.store.changes.sightings import first_dates, table, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.database import Database
from memoryd.store.history import versions
from memoryd.store.merge.bases import Bases

_MOST_NEW = 256_000
"""Of the bytes in one push's lines that are looked at."""
_MOST_READ = 4_000_000
"""Of the bytes of history that are searched for them, the newest first."""


class _Pushed(NamedTuple):
    """One file of the push."""

    lines: Sequence[bytes]
    """Those that may be quotations."""
    every_key: Set[str]


class _Run(NamedTuple):
    """By when all of some words stood in a line, and that line's key."""

    date: float
    key: str


def note(bases: Bases, pushed: Mapping[str, int], older: Older) -> None:
    if not (files := dict(_files(bases, pushed))):
        return
    streams = {path: tuple(chain(*map(words_of, each.lines))) for path, each in files.items()}
    wanted = {run for stream in streams.values() for run in runs(stream, RUN)}
    sources = _Sources(bases.db, files, wanted, older)
    found: dict[tuple[str, str], Dates] = {}
    for path, file in files.items():
        for place in places_of(path):
            for key, dates in sources.quoted_in(file, streams[path], place):
                found[place, key] = earliest(dates, found.get((place, key), []), older)
    word_dates.add(bases.db, found, older)


class _Sources:
    """The long lines that some files' top folders have had, and that have any wanted run."""

    def __init__(
        self, db: Database, paths: Collection[str], wanted: Set[Words], older: Older
    ) -> None:
        self._older = older
        self._lines: dict[Words, set[str]] = defaultdict(set)
        self._runs: dict[Words, list[tuple[Words, int]]] = defaultdict(list)
        """Each with the lines that have it, and its place in those."""
        for line, words in _sharing(wanted, _past_lines(db, paths) if wanted else ()):
            self._lines[words].add(key_of(line))
        for words in self._lines:
            for at, run in enumerate(runs(words, RUN)):
                if run in wanted:
                    self._runs[run].append((words, at))
        known = set(chain(*self._lines.values()))
        self._firsts = first_dates.of_keys(db, paths, known, older) if known else {}
        self._edited = word_dates.Known(table.edited(db, known) if known else (), older)
        self._find_whole = whole_in(self._lines)
        self._dates, self._oldest = cache(self._read_dates), cache(self._find_oldest)

    def quoted_in(self, file: _Pushed, stream: Words, place: str) -> Iterator[tuple[str, Dates]]:
        """The keys of the lines with words that stood at that place before the line did."""
        if not (firsts := self._firsts.get(place)):
            return
        whole = self._whole_lines(stream, place)
        ends = accumulate(len(words_of(line)) for line in file.lines)
        start = 0
        for key, end in zip(map(key_of, file.lines), ends, strict=True):
            own = firsts.get(key, math.inf)
            dates = self._in_runs(stream[start:end], place, own, file.every_key)
            dates = earliest(whole[start:end], dates, self._older)
            yield key, [date if self._is_before(date, own) else math.inf for date in dates]
            start = end

    def _whole_lines(self, stream: Words, place: str) -> Dates:
        """They may go on past a line's end."""
        dates = [math.inf] * len(stream)
        for start, end in self._find_whole(stream):
            for key in self._lines[stream[start:end]]:
                source = self._dates(place, key, end - start)
                dates[start:end] = earliest(source, dates[start:end], self._older)
        return dates

    def _in_runs(self, words: Words, place: str, own: float, beside: Set[str]) -> Dates:
        """It needs none while their lines travel `beside` it, as those of a log do."""
        dates, is_needed = [math.inf] * len(words), False
        for at, run in enumerate(runs(words, RUN)):
            date, key = self._oldest(place, run)
            if self._is_before(date, own):
                dates[at : at + RUN] = earliest([date] * RUN, dates[at : at + RUN], self._older)
                is_needed = is_needed or key not in beside
        return dates if is_needed and 2 * dates.count(math.inf) <= len(words) else []

    def _read_dates(self, place: str, key: str, count: int) -> Dates:
        return self._edited.of_words(place, key, count, self._firsts[place])

    def _find_oldest(self, place: str, run: Words) -> _Run:
        oldest = _Run(math.inf, "")
        for words, at in self._runs.get(run, ()):
            for key in self._lines[words]:
                date = reduce(self._newer, self._dates(place, key, len(words))[at : at + RUN])
                if self._is_before(date, oldest.date):
                    oldest = _Run(date, key)
        return oldest

    def _is_before(self, date: float, other: float) -> bool:
        return self._older(date, other) != other

    def _newer(self, date: float, other: float) -> float:
        return other if self._is_before(date, other) else date


def _files(bases: Bases, pushed: Mapping[str, int]) -> Iterator[tuple[str, _Pushed]]:
    """With their new lines, and if there is room those that share words with any that go."""
    room = _MOST_NEW
    for path, blob in pushed.items():
        if groups.in_git(path) or blobs.size(bases.db, blob) > _MOST_READ:
            continue
        had = set(lines_of(bases.raw_text(path) or b""))
        lines = lines_of(blobs.text(bases.db, blob) or b"")
        gone = {run for line in had.difference(lines) for run in runs(words_of(line), RUN)}
        bereft = {line for line, _ in _sharing(gone, lines if gone else ())}
        new = [line for line in lines if line not in had]
        for asked in [line for line in lines if line not in had or line in bereft], new:
            if 0 < (size := sum(map(len, asked))) <= room:
                room -= size
                yield path, _Pushed(asked, set(map(key_of, lines)))
                break


def _sharing(wanted: Set[Words], lines: Iterable[bytes]) -> Iterator[tuple[bytes, Words]]:
    """Those with any of the runs."""
    firsts, lasts = {run[0] for run in wanted}, {run[-1] for run in wanted}
    for line in lines:
        words = words_of(line)
        may_share = not (firsts.isdisjoint(words) or lasts.isdisjoint(words))
        if may_share and not wanted.isdisjoint(runs(words, RUN)):
            yield line, words


def _past_lines(db: Database, paths: Collection[str]) -> set[bytes]:
    tops = {places_of(path)[-1] for path in paths}
    there = (each for each in versions.every(db) if places_of(each.path)[-1] in tops)
    room, found = _MOST_READ, set()
    for row in sorted(there, key=lambda each: each.until or math.inf, reverse=True):
        if row.size <= room and not groups.in_git(row.path):
            room -= row.size
            found.update(lines_of(blobs.text(db, row.blob) or b""))
    return found
