"""What is left of a text without the words of an erased one, which it may have been made from.

A line that is partly old keeps its other words, since nobody can tell whether those matter.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain, groupby
from operator import itemgetter
from typing import NamedTuple

from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing import likeness
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.spellings import Span
from memoryd.model.erasing.words import (
    RUN,
    Cores,
    Words,
    blanked,
    has_words,
    in_any,
    runs,
    words_of,
)

_MOST_BRACKETS = 3
PartlyOld = dict[Words, list[int]]
"""Runs of words, each with the places of those that are old in that company only."""


class EditedWords(NamedTuple):
    """Of a line that was made from others."""

    old: Set[int] = frozenset()
    """The places of its old words."""
    cores: Cores = frozenset()

    def joined(self, other: "EditedWords") -> "EditedWords":
        return EditedWords(self.old | other.old, self.cores | other.cores)


Edited = Mapping[str, EditedWords]
"""By the lines' keys."""


class OldWords:
    """The erased lines, and those of their runs of words that some new texts have too."""

    def __init__(
        self,
        lines: Set[bytes],
        in_order: Iterable[Sequence[bytes]],
        new: Iterable[bytes],
        partly: PartlyOld,
        edited: Edited,
        texts: Sequence[Erasure] = (),
    ) -> None:
        """Lines that are also given `in_order` have runs that go on past a line's end.

        `texts` are the erasures of texts that may be applied to the remainders.
        """
        self._raw, self._partly, self._edited, self._texts = lines, partly, edited, texts
        self._lines: set[Words] = set()
        self._runs: set[int] = set()
        self._wanted: set[int] = set()
        for text in new:
            words = [each for _, each in self._split(text) if each]
            self._wanted.update(map(hash, runs(tuple(chain(*words)), RUN)))
            self._wanted.update(hash(each) for each in words if len(each) < RUN)
            self._take_edited(text)
        if self._wanted:
            ordered = list(in_order)
            for old in *ordered, *([line] for line in lines - set(chain(*ordered))):
                self._take(old)

    def _take(self, lines: Sequence[bytes]) -> None:
        tail: Words = ()
        for words in map(words_of, lines):
            if hash(words[:RUN]) in self._wanted:
                self._lines.add(words)
            stream = tail + words
            for size in range(2, RUN + 1):
                self._runs |= self._wanted.intersection(map(hash, runs(stream, size)))
            tail = stream[1 - RUN :]

    def _take_edited(self, text: bytes) -> None:
        """A home may have edited such a line again, and other lines may quote it."""
        stream: list[tuple[str, bool]] = []
        for line in lines_of(text) if self._edited else ():
            old = self._old_in(line)
            stream += ((word, at in old) for at, word in enumerate(words_of(line)))
        for stretch in (each for is_old, each in groupby(stream, itemgetter(1)) if is_old):
            words = tuple(word for word, _ in stretch)
            for size in range(2, RUN + 1):
                self._runs.update(map(hash, runs(words, size)))

    def _cores(self, text: bytes) -> Iterator[Words]:
        """The short old lines that it has since made longer, whose own texts may be gone."""
        for line in set(lines_of(text)) - self._raw if self._edited else ():
            old, cores = self._edited.get(key_of(line), EditedWords())
            if cores and len(old) < len(words := words_of(line)):
                yield from (words[at:end] for at, end in cores if set(range(at, end)) <= old)

    def _old_in(self, line: bytes) -> Set[int]:
        return self._edited.get(key_of(line), EditedWords()).old if self._edited else set()

    def _split(self, text: bytes) -> Iterator[tuple[bytes, Words | None]]:
        """Each line with its words, or with None if it is an old one that says something."""
        for line, bare in zip(text.splitlines(keepends=True), lines_of(text), strict=False):
            is_old = bare in self._raw and has_words(bare)
            yield line, None if is_old else words_of(bare)

    def remainder(self, text: bytes, former: Iterable[bytes]) -> bytes:
        """Of one of the new texts. `former` are the lines that its own file had."""
        lines = list(self._split(text))
        going = list(self._going(text, lines, former))
        if any(map(any, going)):
            _widen_to_matches(going, text, [e for each in self._texts for e in each.spans(text)])
        kept: list[bytes] = []
        has_lost = False
        for (line, words), old in zip(lines, going, strict=True):
            if words == ():  # It may part two entries.
                if kept or not has_lost:
                    kept.append(line)
            elif all(old):
                has_lost = True
            else:
                kept.append(blanked(line, old) if any(old) else line)
        left = b"".join(kept)
        new = (line for line in lines_of(left) if line not in self._raw)
        return left if any(words_of(e) or len(e.strip()) > _MOST_BRACKETS for e in new) else b""

    def _going(
        self, text: bytes, lines: Sequence[tuple[bytes, Words | None]], former: Iterable[bytes]
    ) -> Iterator[list[bool]]:
        """For each line, which of its words go. An old line counts as one word."""
        stream = tuple(chain(*(words for _, words in lines if words)))
        # A short line counts as part of a longer one only if that may be an edit of it.
        replaced = set(map(words_of, set(former) - set(lines_of(text)))) - {()}
        edited = _kept_in_edits(replaced, [words for _, words in lines if words])
        replaced.update(filter(None, self._cores(text)))
        quoted = in_any(stream, replaced | {e for e in self._lines if len(e) >= RUN})
        quoted |= self._in_partly_old(stream)
        in_runs = self._in_runs(stream)
        ends = accumulate(len(words or ()) for _, words in lines)
        for (_, words), bare, end in zip(lines, lines_of(text), ends, strict=False):
            places = range(end - len(words or ()), end)
            known = self._old_in(bare) | edited.get(words or (), set())
            quoted.update(places.start + at for at in known if at < len(places))
            old = [at in in_runs or at in quoted for at in places]
            if words is None:
                yield [True]
            elif words in self._lines or hash(words) in self._runs:
                yield [True] * len(old)
            elif 2 * sum(old) >= len(old) or not quoted.isdisjoint(places):
                yield old
            else:
                yield [False] * len(old)

    def _in_partly_old(self, stream: Words) -> set[int]:
        sizes = set(map(len, self._partly))
        found = (each for size in sizes for each in enumerate(runs(stream, size)))
        return {start + at for start, run in found for at in self._partly.get(run, ())}

    def _in_runs(self, stream: Words) -> set[int]:
        starts = (at for at, run in enumerate(runs(stream, RUN)) if hash(run) in self._runs)
        return {at for start in starts for at in range(start, start + RUN)}


def _kept_in_edits(gone: Set[Words], came: Sequence[Words]) -> dict[Words, set[int]]:
    found: dict[Words, set[int]] = {}
    for edit in likeness.edits(gone, came):
        found.setdefault(edit.new, set()).update(at for _, at in edit.kept)
    return found


def _widen_to_matches(going: list[list[bool]], text: bytes, spans: Iterable[Span]) -> None:
    """A match that lost some words would no longer be found, so it loses all."""
    starts = list(accumulate(map(len, text.splitlines(keepends=True)), initial=0))
    for start, end in spans:
        places: list[tuple[int, int]] = []
        for n in range(bisect_right(starts, start) - 1, bisect_left(starts, end)):
            top, bottom = starts[n], min(end, starts[n + 1])
            last = min(len(words_of(text[top:bottom])), len(going[n]))
            count = len(words_of(text[max(start, top) : bottom]))
            places += ((n, at) for at in range(max(last - count, 0), last))
        if any(going[n][at] for n, at in places):
            for n, at in places:
                going[n][at] = True


def sharing_words(lines: Iterable[bytes], others: Iterable[bytes]) -> list[bytes]:
    """Those of the lines that have any word of the others."""
    theirs = _every_word(others)
    return [line for line in lines if theirs and not theirs.isdisjoint(words_of(line))]


def added_words(lines: Iterable[bytes], others: Iterable[bytes]) -> PartlyOld:
    """Their words that none of the others has. Alone, such a word may be anybody's."""
    theirs, found = _every_word(others), PartlyOld()
    for words in map(words_of, lines):
        for run in runs(words, min(len(words), RUN)):
            if added := [at for at, word in enumerate(run) if word not in theirs]:
                found[run] = added
    return found


def _every_word(lines: Iterable[bytes]) -> set[str]:
    return {word for line in lines for word in words_of(line)}
