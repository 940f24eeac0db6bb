"""Working out `sources` for the lines of a push that have words from another file.

They are the sources of the line in which those words first stood. A short line that has gone from
the pushed file counts too, since a longer one that has its words may be an edit of it.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set
from functools import cache
from itertools import product
from typing import NamedTuple

from memoryd.model.changes import key_of
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.sources import Source, Sources, in_stretches, joined
from memoryd.model.erasing.words import RUN, Words, whole_in, words_of
from memoryd.store.changes.sightings import abandoned, sources
from memoryd.store.changes.sightings.pushes.pushed import Pushed
from memoryd.store.changes.sightings.pushes.quotable import Quotable
from memoryd.store.database import Database
from memoryd.store.history import snapshots

_MOST_ALIKE = 8
"""Of the short lines that have the same words, so many count: those that went last."""


class _Taken(NamedTuple):
    """One word of a push, and the word of another line that it may be."""

    at: int
    key: str
    place: int
    until: float = math.inf


def note(db: Database, files: Mapping[str, Pushed], past: Quotable, older: Older) -> None:
    short = _short_lines(db, files, past)
    taken = {path: {*_quoted(file, past), *short[path]} for path, file in files.items()}
    if keys := {each.key for words in taken.values() for each in words}:
        known = sources.of_keys(db, keys, older)
        found = {path: _sources(path, files[path], taken[path], known, older) for path in files}
        sources.add(db, found)


def _quoted(file: Pushed, past: Quotable) -> Iterator[_Taken]:
    """Not from lines that travel in the same file, and so bear their own sources."""
    by_word: dict[int, set[_Taken]] = defaultdict(set)
    for start, run in file.runs:
        first = past.first_words(run)
        if any(key not in file.every_key for key, _ in first):
            for at, (key, place) in enumerate(first, start):
                by_word[at].add(_Taken(at, key, place))
    whole = {at for span in past.find_whole(file.stream, file.every_key) for at in range(*span)}
    for _, start, end in file.lines if by_word else ():
        found = [at for at in range(start, end) if at in by_word]
        if 2 * len(found) >= end - start or not whole.isdisjoint(found):
            yield from (each for at in found for each in by_word[at])


def _short_lines(
    db: Database, files: Mapping[str, Pushed], past: Quotable
) -> dict[str, list[_Taken]]:
    """By path, from those that have left it, unless they were only deleted."""
    every = ((path, _starts(file, past.earlier_lines(path))) for path, file in files.items())
    starts = {path: each for path, each in every if each}
    deleted = abandoned.short_lines(db, {e: starts[e].keys() for e in starts}, ()) if starts else ()
    found: dict[str, list[_Taken]] = defaultdict(list)
    for path, by_line in starts.items():
        for line in (each for each in by_line if (path, each) not in deleted):
            until = snapshots.first_time_from(db, past.earlier_lines(path)[line])
            words = product(by_line[line], range(len(words_of(line))))
            found[path] += (_Taken(start + n, key_of(line), n, until) for start, n in words)
    return found


def _starts(file: Pushed, earlier: Mapping[bytes, int]) -> dict[bytes, list[int]]:
    """Where it has the words of each short line that has gone."""
    gone = ((line, words_of(line)) for line in earlier.keys() - file.every_line)
    short: dict[Words, list[bytes]] = defaultdict(list)
    for line, words in (each for each in gone if len(each[1]) < RUN):
        short[words].append(line)
    found: dict[Words, list[int]] = defaultdict(list)
    for start, end in whole_in(short)(file.stream):
        found[file.stream[start:end]].append(start)
    return {
        line: starts
        for words, starts in found.items()
        for line in heapq.nlargest(_MOST_ALIKE, short[words], key=lambda e: (earlier[e], e))
    }


def _sources(
    path: str, file: Pushed, taken: Set[_Taken], known: sources.Known, older: Older
) -> Sources:
    by_word: dict[int, set[Source]] = defaultdict(set)
    everywhere = cache(known.everywhere)
    for at, key, place, until in taken:
        for each in everywhere(key):
            if each.words is None or place in range(*each.words):
                by_word[at].add(each._replace(words=None, until=min(until, each.until)))
    found: dict[str, set[Source]] = defaultdict(set)
    for key, start, end in file.lines if by_word else ():
        words = (known.besides(path, joined(by_word[at], older)) for at in range(start, end))
        found[key].update(in_stretches(list(map(_first_and_last, words))))
    return {key: each for key, each in found.items() if each}


def _first_and_last(found: set[Source]) -> set[Source]:
    """Or a line that is edited into a new file each day would gain a source each day."""
    others = sorted((e for e in found if not e.is_of_short_line), key=lambda e: (e.since, e.places))
    return found.difference(others[1:-1])
