"""Working out `word_dates` for the lines of a push that contain others of their file or folder.

A host that has the quoted lines needs no such dates. But those may be gone from the hub by the time
that an overdue erasure comes, whose own host has destroyed them too.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Words, bare, whole_in, words_of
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
_SAMPLE = 7
"""So many bytes from the middle of a line show quickly that most lines aren't quoted."""

_Quote = tuple[int, int, str]
"""Where it begins and ends among the words of a file's new lines, and its source's key."""


def note(bases: Bases, pushed: Mapping[str, int], older: Older) -> None:
    db = bases.db
    if not (new := dict(_new_lines(bases, pushed))):
        return
    sources = _sources(db, {places_of(path)[-1] for path in new}, b" ".join(chain(*new.values())))
    quotes = _quotes(new, sources)
    if not (known := {key for each in quotes.values() for _, _, key in each}):
        return
    firsts = first_dates.of_keys(db, quotes, known, older)
    edited = word_dates.Known(table.edited(db, known), older)
    found: dict[tuple[str, str], Dates] = {}
    for path, quoted in quotes.items():
        ends = list(accumulate(len(words_of(line)) for line in new[path]))
        for place in places_of(path):
            dates = [math.inf] * ends[-1]
            for start, end, key in quoted:
                source = edited.of_words(place, key, end - start, firsts[place])
                dates[start:end] = earliest(source, dates[start:end], older)
            for key, start, end in zip(map(key_of, new[path]), [0, *ends], ends, strict=False):
                found[place, key] = earliest(dates[start:end], found.get((place, key), []), older)
    word_dates.add(db, found, older)


def _quotes(
    new: Mapping[str, Sequence[bytes]], sources: Mapping[Words, Set[str]]
) -> dict[str, list[_Quote]]:
    """They may go on past a line's end. A line is no quotation of itself."""
    found: dict[str, list[_Quote]] = defaultdict(list)
    find = whole_in(sources)
    for path, lines in new.items():
        words = list(map(words_of, lines))
        ends = list(accumulate(map(len, words)))
        own = set(zip([0, *ends], ends, map(key_of, lines), strict=False))
        for start, end in find(stream := tuple(chain(*words))):
            quotes = ((start, end, key) for key in sources[stream[start:end]])
            found[path] += (each for each in quotes if each not in own)
    return found


def _new_lines(bases: Bases, pushed: Mapping[str, int]) -> Iterator[tuple[str, list[bytes]]]:
    room = _MOST_NEW
    for path, blob in pushed.items():
        if groups.in_git(path) or blobs.size(bases.db, blob) > _MOST_READ:
            continue
        had = set(lines_of(bases.raw_text(path) or b""))
        lines = [each for each in lines_of(blobs.text(bases.db, blob) or b"") if each not in had]
        if 0 < (size := sum(map(len, lines))) <= room:
            room -= size
            yield path, lines


def _sources(db: Database, tops: Collection[str], new: bytes) -> dict[Words, set[str]]:
    """The keys of the long lines at those places that the new text may contain."""
    new = new.lower()
    samples = {new[at : at + _SAMPLE] for at in range(len(new))}
    found = defaultdict(set)
    for line in _past_lines(db, tops):
        middle = max(len(text := bare(line)) - _SAMPLE, 0) // 2
        if text[middle : middle + _SAMPLE] in samples and len(words := words_of(line)) >= RUN:
            found[words].add(key_of(line))
    return found


def _past_lines(db: Database, tops: Collection[str]) -> set[bytes]:
    there = (each for each in versions.every(db) if places_of(each.path)[-1] in tops)
    room, found = _MOST_READ, set()
    for row in sorted(there, key=lambda each: each.until or math.inf, reverse=True):
        if row.size <= room and not groups.in_git(row.path):
            room -= row.size
            found.update(lines_of(blobs.text(db, row.blob) or b""))
    return found
