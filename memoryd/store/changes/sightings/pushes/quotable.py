"""Where some runs of words have stood in a store's history, and since when."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from functools import cache, reduce
from itertools import chain, islice, zip_longest
from operator import attrgetter
from typing import NamedTuple

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Words, has_words, runs, whole_in, words_of
from memoryd.store import blobs
from memoryd.store.changes.sightings import first_dates, table, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.database import Database
from memoryd.store.history import versions
from memoryd.store.history.versions import VersionRow

MOST_READ = 4_000_000
"""Of the bytes of history that are searched: the newest, and first the pushed top folders."""


class _Line(NamedTuple):
    key: str
    words: Words


_Passage = tuple[_Line, ...]
"""A line, and as many after it as a run that begins in it can reach."""


class Quotable:
    """The passages that have any of the wanted runs."""

    def __init__(
        self,
        db: Database,
        paths: Collection[str],
        wanted: Set[Words],
        keys: Set[str],
        older: Older,
    ) -> None:
        """It also knows the `first_date` of the lines with those keys."""
        self._older = older
        self._starts: dict[Words, list[tuple[_Passage, int]]] = defaultdict(list)
        self._whole: dict[Words, set[str]] = defaultdict(set)
        self._earlier: dict[str, dict[bytes, int]] = {path: {} for path in paths}
        known = set(keys)
        for passage, found in _passages_with(wanted, self._windows(db)):
            known.update(line.key for line in passage)
            for at, run in found:
                self._starts[run].append((passage, at))
            if len(passage[0].words) >= RUN:
                self._whole[passage[0].words].add(passage[0].key)
        self._firsts = first_dates.of_keys(db, paths, known, older)
        self._edited = word_dates.Known(table.edited(db, known), older)
        self._find_whole = whole_in(self._whole)
        self._dates, self.oldest = cache(self._read_dates), cache(self._find_oldest)

    def _windows(self, db: Database) -> Iterable[tuple[bytes, ...]]:
        """Each line with the next ones that have words, oldest first and each once."""
        found: dict[tuple[bytes, ...], None] = {}
        for row in sorted(_searched(db, self._earlier), key=attrgetter("since")):
            lines = list(filter(has_words, lines_of(blobs.text(db, row.blob) or b"")))
            windows = zip_longest(*(lines[start:] for start in range(RUN)), fillvalue=b"")
            found |= dict.fromkeys(windows)
            if row.until and row.path in self._earlier:
                self._earlier[row.path] |= dict.fromkeys(lines, row.until)
        return found

    def earlier_lines(self, path: str) -> Mapping[bytes, int]:
        """Of a pushed file's earlier versions, each with the snapshot that ended its last."""
        return self._earlier[path]

    def first_words(self, run: Words) -> list[tuple[str, int]]:
        """Where each word stood in the first text that had the run: a line's key, and a place."""
        if run not in self._starts:
            return []
        passage, start = self._starts[run][0]
        found: list[tuple[str, int]] = []
        for key, words in passage:
            found += ((key, at) for at in range(start, len(words))[: len(run) - len(found)])
            start = 0
        return found

    def find_whole(self, stream: Words, besides: Set[str]) -> Iterator[tuple[int, int]]:
        """Where it has a long line whole, unless that has one of those keys."""
        spans = self._find_whole(stream)
        return ((at, end) for at, end in spans if not self._whole[stream[at:end]] <= besides)

    def first_date(self, place: str, key: str) -> float:
        return self._firsts[place].get(key, math.inf)

    def of_whole_lines(self, stream: Words, place: str) -> Dates:
        """For the words at which the stream has a long line whole."""
        dates = [math.inf] * len(stream)
        for start, end in self._find_whole(stream):
            for key in self._whole[stream[start:end]]:
                source = self._dates(place, key, end - start)
                dates[start:end] = earliest(source, dates[start:end], self._older)
        return dates

    def _read_dates(self, place: str, key: str, count: int) -> Dates:
        return self._edited.of_words(place, key, count, self._firsts[place])

    def _find_oldest(self, run: Words, place: str) -> tuple[float, set[str]]:
        """By when all of its words first stood there, and the keys of the lines that had them."""
        oldest, keys = math.inf, set[str]()
        for passage, at in self._starts.get(run, ()):
            dates: Dates = []
            count = 0
            while len(dates) < len(run):
                key, words = passage[count]
                start = 0 if count else at
                dates += self._dates(place, key, len(words))[start : start + len(run) - len(dates)]
                count += 1
            if self._older(dates[0], oldest) != oldest:
                date = reduce(self._newer, dates)
                if self._older(date, oldest) != oldest:
                    oldest, keys = date, {line.key for line in passage[:count]}
        return oldest, keys

    def _newer(self, date: float, other: float) -> float:
        return date if self._older(date, other) == other else other


def _passages_with(
    wanted: Set[Words], windows: Iterable[tuple[bytes, ...]]
) -> Iterator[tuple[_Passage, list[tuple[int, Words]]]]:
    """Each with the wanted runs that begin in its first line, and their places."""
    sizes, firsts = set(map(len, wanted)), {run[0] for run in wanted}
    starts = {run[:size] for run in wanted for size in range(1, RUN)}
    line_of = cache(lambda line: _Line(key_of(line), words_of(line)))
    for window in windows:
        if firsts.isdisjoint(own := words_of(window[0])):
            continue
        may_go_on = any(own[-size:] in starts for size in range(1, RUN))
        if not may_go_on and all(wanted.isdisjoint(runs(own, size)) for size in sizes):
            continue
        stream = tuple(islice(chain.from_iterable(map(words_of, window)), len(own) + RUN - 1))
        every = (each for size in sizes for each in enumerate(runs(stream, size)))
        if found := [(at, run) for at, run in every if at < len(own) and run in wanted]:
            yield tuple(map(line_of, window)), found


def _searched(db: Database, paths: Iterable[str]) -> Iterator[VersionRow]:
    tops, room = {places_of(path)[-1] for path in paths}, MOST_READ

    def rank(row: VersionRow) -> tuple[bool, float]:
        return places_of(row.path)[-1] in tops, row.until or math.inf

    for row in sorted(versions.every(db), key=rank, reverse=True):
        if row.size <= room and not groups.in_git(row.path):
            room -= row.size
            yield row
