"""The lines of a push that may have taken words from others."""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import accumulate, chain

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.words import RUN, Words, runs, words_of
from memoryd.store import blobs
from memoryd.store.changes.sightings.pushes.quotable import MOST_READ
from memoryd.store.merge.bases import Bases

_MOST_NEW = 256_000
"""Of the bytes in one push's lines that are looked at."""


class Pushed:
    """Some of one file's, as one stream of words, since a quotation goes on past a line's end."""

    def __init__(self, lines: Sequence[bytes], every_line: Sequence[bytes]) -> None:
        self.every_line = set(every_line)
        self.every_key = set(map(key_of, self.every_line))
        words = list(map(words_of, lines))
        ends = list(accumulate(map(len, words)))
        self.lines = list(zip(map(key_of, lines), [0, *ends], ends, strict=False))
        """Each one's key, with its start and its end in the stream."""
        self.stream = tuple(chain(*words))
        short = zip([0, *ends], words, strict=False)
        self.runs: list[tuple[int, Words]] = [
            *enumerate(runs(self.stream, RUN)),
            *((start, each) for start, each in short if 1 < len(each) < RUN),
        ]


def files(bases: Bases, pushed: Mapping[str, int]) -> Iterator[tuple[str, Pushed]]:
    """With their new lines, and if there is room those that may quote any that go."""
    room = _MOST_NEW
    for path, blob in pushed.items():
        if groups.in_git(path) or blobs.size(bases.db, blob) > MOST_READ:
            continue
        had = set(lines_of(bases.raw_text(path) or b""))
        lines = lines_of(blobs.text(bases.db, blob) or b"")
        new = [at for at, line in enumerate(lines) if line not in had]
        more = {*new, *_beside(lines, new), *_quoting(lines, had.difference(lines))}
        for asked in sorted(more), new:
            if 0 < (size := sum(len(lines[at]) for at in asked)) <= room:
                room -= size
                yield path, Pushed([lines[at] for at in asked], lines)
                break


def _beside(lines: Sequence[bytes], new: Sequence[int]) -> Iterator[int]:
    """The places of the short lines next to new ones, with which those may make a run of words."""
    inside = set(new)
    for start, step in ((at, step) for at in new for step in (-1, 1)):
        at, count = start + step, 0
        while 0 <= at < len(lines) and at not in inside and count < RUN - 1:
            count += (size := len(words_of(lines[at])))
            if 0 < size < RUN:
                yield at
            at += step


def _quoting(lines: Sequence[bytes], gone: Set[bytes]) -> Iterator[int]:
    """The places of those that have many words of the lines that go, or all of a short one's."""
    every = list(filter(None, map(words_of, gone)))
    known = set(chain(*every))
    firsts = {words[0] for words in every if len(words) < RUN}
    for at, words in enumerate(map(words_of, lines) if known else ()):
        has_many = sum(word in known for word in words) >= min(RUN, len(words) / 2)
        if has_many or not firsts.isdisjoint(words):
            yield at
