"""Working out `word_dates` for the lines of a push that quote others in their file or folder.

A host that has the quoted lines needs no such dates. But those may be gone from the hub by the time
that an overdue erasure comes, whose own host has destroyed them too.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.descent import Dates, Replaced, earliest
from memoryd.model.erasing.readings import is_older
from memoryd.model.erasing.words import RUN, Words, runs, words_of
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


class _Line(NamedTuple):
    path: str
    key: str
    words: Words


def note(bases: Bases, pushed: Mapping[str, int], now: float) -> None:
    db = bases.db
    if not (new := list(_new_lines(bases, pushed))):
        return
    wanted = {run for line in new for run in runs(line.words, RUN)}
    held = _Holders(_past_lines(db, {places_of(line.path)[-1] for line in new}), wanted)
    if not (pairs := [(line, source) for line in new for source in held.sources_of(line)]):
        return
    known = {line.key for line in chain(*pairs)}
    firsts = first_dates.of_keys(db, pushed, known, now)
    edited = word_dates.Known(table.edited(db, known), now)
    found: dict[tuple[str, str], Dates] = {}
    for line, source in pairs:
        for place in filter(places_of(source.path).__contains__, places_of(line.path)):
            own, first = (firsts[place].get(each.key, math.inf) for each in (line, source))
            if is_older(first, own, now):
                dates = earliest([first] * len(source.words), edited.at(place, source.key), now)
                (quoted := Replaced(now)).add([source.words], [dates], is_same_file=False)
                (dates,) = quoted.dates_of([line.words], set())
                found[place, line.key] = earliest(dates, found.get((place, line.key), []), now)
    word_dates.add(db, found, now)


class _Holders:
    """The oldest line that has each wanted run of words, and the lines that have no other."""

    def __init__(self, lines: Iterable[tuple[str, bytes]], wanted: Set[Words]) -> None:
        self._by_words: dict[Words, list[_Line]] = defaultdict(list)
        self._sizes: dict[Words, set[int]] = defaultdict(set)
        for path, text in lines:
            if wanted.isdisjoint(runs(words := words_of(text), RUN)):
                continue
            line, own = _Line(path, key_of(text), words), set(runs(words, RUN))
            for run in (run for run in own if run in wanted and run not in self._by_words):
                self._by_words[run].append(line)
            if own <= wanted and len(self._by_words[words]) < RUN:
                self._by_words[words].append(line)
                self._sizes[words[:RUN]].add(len(words))

    def sources_of(self, line: _Line) -> set[_Line]:
        starts = enumerate(runs(line.words, RUN))
        parts = (line.words[at : at + n] for at, run in starts for n in {RUN, *self._sizes[run]})
        return {each for part in parts for each in self._by_words[part] if each.key != line.key}


def _new_lines(bases: Bases, pushed: Mapping[str, int]) -> Iterator[_Line]:
    room = _MOST_NEW
    for path, blob in pushed.items():
        if groups.in_git(path) or blobs.size(bases.db, blob) > _MOST_READ:
            continue
        had = set(lines_of(bases.raw_text(path) or b""))
        lines = [each for each in lines_of(blobs.text(bases.db, blob) or b"") if each not in had]
        if (size := sum(map(len, lines))) <= room:
            room -= size
            yield from (_Line(path, key_of(e), w) for e in lines if len(w := words_of(e)) >= RUN)


def _past_lines(db: Database, tops: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """Each once for its path, the oldest first."""
    there = (e for e in versions.every(db) if places_of(e.path)[-1] in tops)
    room, chosen = _MOST_READ, []
    for row in sorted(there, key=lambda each: each.until or math.inf, reverse=True):
        if row.size <= room and not groups.in_git(row.path):
            room -= row.size
            chosen.append(row)
    seen: dict[str, set[bytes]] = defaultdict(set)
    for row in sorted(chosen, key=attrgetter("since")):
        lines = dict.fromkeys(lines_of(blobs.text(db, row.blob) or b""))
        yield from ((row.path, line) for line in lines if line not in seen[row.path])
        seen[row.path].update(lines)
