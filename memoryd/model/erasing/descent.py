"""How old the words of an edited line are: as old as in the lines that it was made from.

A line counts as made from others by the rule with which `remainder` blanks it. So this tells the
same as their texts would, where nobody has those any more.
"""

import math
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property
from itertools import accumulate, chain

from memoryd.model.erasing import likeness
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.words import RUN, Cores, Words, runs, whole_in

Dates = list[float]
"""For each word, by when it stood at some place. Infinity stands for no date."""


def earliest(one: Dates, other: Dates, older: Older) -> Dates:
    """Dates that are for another number of words don't count."""
    return list(map(older, one, other)) if len(one) == len(other) else one


class Replaced:
    """The lines that have left one place together, with the dates that their words have there.

    Add them all before asking.
    """

    def __init__(self, older: Older) -> None:
        self._older = older
        self._runs: dict[Words, Dates] = {}
        self._lines: set[Words] = set()
        self._short: set[Words] = set()
        self._latest: dict[str, float] = {}
        self._own: dict[Words, Dates] = {}

    def add(self, lines: Sequence[Words], dates: Sequence[Dates]) -> None:
        """One file's, in order."""
        stream, all_dates = tuple(chain(*lines)), list(chain(*dates))
        for at, run in enumerate(runs(stream, RUN)):
            self._add_run(run, all_dates[at : at + RUN])
        self._lines.update(words for words in lines if len(words) >= RUN)
        for word, date in zip(stream, all_dates, strict=True):
            if self._older(date, last := self._latest.get(word, date)) == last:
                self._latest[word] = date

    def add_own(self, words: Words, dates: Dates) -> None:
        """A line of the very file that will be asked about, so that a like one is an edit of it."""
        self._own[words] = earliest(dates, self._own.get(words, []), self._older)

    def add_short(self, words: Words, dates: Dates) -> None:
        """A short line, or a core of a longer one. It tells nothing about another file."""
        self._lines.add(words)
        self._short.add(words)
        self._add_run(words, dates)

    def cores_of(self, lines: Sequence[Words]) -> list[Cores]:
        find = whole_in(self._short)
        return [set(find(words)) - {(0, len(words))} for words in lines]

    def _add_run(self, run: Words, dates: Dates) -> None:
        self._runs[run] = earliest(dates, self._runs.get(run, []), self._older)

    def dates_of(self, lines: Sequence[Words], made: Set[Words]) -> Iterator[Dates]:
        """For each of the lines that came to one file meanwhile.

        Those that a merge or a cut has `made` have no words of their own, so each word counts.
        """
        stream = tuple(chain(*lines))
        found = self._in_runs(stream)
        quoted = {at for start, end in self._find(stream) for at in range(start, end)}
        edited = self._in_edits(lines)
        for words, end in zip(lines, accumulate(map(len, lines)), strict=True):
            dates = found[(start := end - len(words)) : end]
            dates = earliest(dates, edited.get(words, []), self._older)
            is_mostly_new = 2 * dates.count(math.inf) > len(words)
            if words in made:
                latest = [self._latest.get(word, math.inf) for word in words]
                yield earliest(dates, latest, self._older)
            elif is_mostly_new and words not in edited and quoted.isdisjoint(range(start, end)):
                yield [math.inf] * len(words)
            else:
                yield dates

    @cached_property
    def _find(self) -> Callable[[Words], Iterator[tuple[int, int]]]:
        return whole_in(self._lines)

    def _in_edits(self, lines: Sequence[Words]) -> dict[Words, Dates]:
        found: dict[Words, Dates] = {}
        for old, new, kept in likeness.edits(self._own, lines):
            dates = found.setdefault(new, [math.inf] * len(new))
            for there, here in kept:
                dates[here] = self._older(self._own[old][there], dates[here])
        return found

    def _in_runs(self, stream: Words) -> Dates:
        found = [math.inf] * len(stream)
        for size in {RUN, *map(len, self._short)}:
            for at, run in enumerate(runs(stream, size)):
                if dates := self._runs.get(run):
                    found[at : at + size] = earliest(dates, found[at : at + size], self._older)
        return found
