"""Carrying a file's authors and `dating` over to what an erasure of a text leaves of it.

A line that has lost a value loses its author. Its other words keep their ages and their sources, by
which an overdue erasure of the path will tell the new ones from the old.
"""

import math
from collections.abc import Mapping, Sequence, Set
from itertools import zip_longest

from memoryd.model import credits
from memoryd.model.changes import lines_of
from memoryd.model.erasing import dating
from memoryd.model.erasing.dating import Ages, WordAges
from memoryd.model.erasing.descent import Dates, Replaced, earliest
from memoryd.model.erasing.sources import Source, in_stretches
from memoryd.model.erasing.words import words_of


def after_cut(text: str | None, before: bytes, after: bytes) -> str | None:
    old, new = lines_of(before), lines_of(after)
    undated, cores = dating.undated_in(text, old), dating.cores_in(text, old)
    cut = _Cut(old, new, undated)
    levels = zip_longest(dating.ages_in(text, len(old)), dating.word_ages_in(text, old))
    found = [cut.ages(lines or [None] * len(old), words or {}) for lines, words in levels]
    left = credits.encode(credits.moved(old, credits.decode(text, len(old)), new))
    left = dating.with_ages(left, [lines for lines, _ in found], [words for _, words in found])
    left = dating.with_cores(left, [cores.get(line, set()) for line in new])
    left = dating.with_undated(left, [line in undated for line in new])
    return dating.with_sources(left, cut.sources(dating.sources_in(text, old)))


class _Cut:
    """Each new line is an old one, or has only words of those that went. All go by number."""

    def __init__(self, old: Sequence[bytes], new: Sequence[bytes], undated: Set[bytes]) -> None:
        numbers, passed = {line: n for n, line in enumerate(old)}, {*new, *undated}
        self._count = len(new)
        self._same = {n: numbers[line] for n, line in enumerate(new) if line in numbers}
        self._made = {n: words_of(line) for n, line in enumerate(new) if line not in numbers}
        gone = enumerate(old) if self._made else ()
        self._gone = {n: words_of(line) for n, line in gone if line not in passed}
        self._dates: dict[int, Dates] = {}
        """Of the words that went, at the places that have been asked for."""

    def ages(self, lines: Ages, words: WordAges) -> tuple[Ages, WordAges]:
        """Ask for each place in turn, from the file upwards."""
        for n, own in self._gone.items():
            told = earliest(_dates([lines[n]] * len(own)), _dates(words.get(n, ())), min)
            self._dates[n] = earliest(told, self._dates.get(n, []), min)
        made = {n: e for n, e in self._carried(self._dates).items() if set(e) - {math.inf}}
        ages = {n: lines[was] for n, was in self._same.items()}
        ages |= {n: max(set(dates) - {math.inf}) for n, dates in made.items()}
        same = {n: words[was] for n, was in self._same.items() if was in words}
        return list(map(ages.get, range(self._count))), {**same, **made}

    def sources(self, by_line: Mapping[int, Set[Source]]) -> dict[int, Set[Source]]:
        by_word = {n: [set[Source]() for _ in own] for n, own in self._made.items()}
        for source in {e._replace(words=None) for n in self._gone for e in by_line.get(n, ())}:
            had = {n: _at(source, by_line.get(n, set()), len(e)) for n, e in self._gone.items()}
            for n, dates in self._carried(had).items():
                for at in (at for at, date in enumerate(dates) if date < math.inf):
                    by_word[n][at].add(source)
        same = {n: by_line[was] for n, was in self._same.items() if was in by_line}
        return same | {n: set(in_stretches(words)) for n, words in by_word.items()}

    def _carried(self, dates: Mapping[int, Dates]) -> dict[int, Dates]:
        replaced, made = Replaced(min), list(self._made.values())
        replaced.add(list(self._gone.values()), [dates[n] for n in self._gone])
        return dict(zip(self._made, replaced.dates_of(made, set(made)), strict=True))


def _dates(ages: Ages) -> Dates:
    return [math.inf if age is None else age for age in ages]


def _at(source: Source, of_line: Set[Source], count: int) -> Dates:
    """For each of a line's words, by when that source had it."""
    spans = (e.words or (0, count) for e in of_line if e._replace(words=None) == source)
    had = {at for span in spans for at in range(*span)}
    return [source.since if at in had else math.inf for at in range(count)]
