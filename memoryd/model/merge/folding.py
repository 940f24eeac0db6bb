"""Leaving out the long stretches of a large file that neither side touched.

Reading and matching trees costs a hundred times as much for each line as comparing lines does. So
each such stretch becomes one list item for the merge, and is put back afterwards. The headings that
later lines stand under are never left out.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from memoryd.model.merge import align
from memoryd.model.trees import outline
from memoryd.model.trees.node import Kind

_FEWEST_LINES = 5_000
"""A smaller file is merged as it is."""
_MARGIN = 4
_STAND_IN = re.compile(r".*- \0(\d+)\n")  # No text has a NUL.


class Folded:
    """The three versions with their common stretches left out."""

    def __init__(self, base: str, ours: str, theirs: str) -> None:
        self.texts = [base, ours, theirs]
        self._left_out: list[str] = []
        if base.count("\n") < _FEWEST_LINES:
            return
        old, *sides = map(outline.split, self.texts)
        edits = [[], *(align.edits(old, side) for side in sides)]
        spans = list(_spans(old, sorted(edits[1] + edits[2])))
        self._left_out = ["".join(old[start:end]) for start, end in spans]
        self.texts = [_fold(*each, spans) for each in zip([old, *sides], edits, strict=True)]

    def unfold(self, text: str) -> str:
        if not self._left_out:
            return text
        lines = ((_STAND_IN.match(e) if "\0" in e else None, e) for e in outline.split(text))
        return "".join(self._left_out[int(match[1])] if match else line for match, line in lines)


def _fold(lines: list[str], edits: Sequence[align.Edit], spans: Sequence[tuple[int, int]]) -> str:
    pieces, done, passed = [], 0, 0
    for number, (start, end) in enumerate(spans):
        while passed < len(edits) and edits[passed].end <= start:
            passed += 1
        shift = edits[passed - 1].new_end - edits[passed - 1].end if passed else 0
        pieces += [*lines[done : start + shift], f"{_indent(lines[start + shift])}- \0{number}\n"]
        done = end + shift
    return "".join(pieces + lines[done:])


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def _spans(old: list[str], edits: Sequence[align.Edit]) -> Iterator[tuple[int, int]]:
    """Each begins and ends with a line that is least indented, outside any fenced block."""
    levels: dict[int, int] = {}
    fenced: set[int] = set()
    for block in outline.plain_blocks(old):
        if block.kind is Kind.SECTION:
            levels[block.start] = block.level
        if block.kind is not Kind.TABLE:
            fenced.update(range(block.start + 1, block.end))
    untouched = 0
    for start, end, *_ in [*edits, (len(old), 0)]:
        stretch = range(untouched + _MARGIN, start - _MARGIN)
        untouched = max(untouched, end)
        for first, last in pairwise([stretch.start - 1, *_open(stretch, levels), stretch.stop]):
            starts = [n for n in range(first + 1, last) if n not in fenced and old[n].strip()]
            if len(starts) > 2:
                indents = [len(old[n]) - len(old[n].lstrip()) for n in starts]
                least = min(indents)
                outer = [n for n, indent in zip(starts, indents, strict=True) if indent == least]
                if outer[-1] - outer[0] > 1:
                    yield outer[0], outer[-1]


def _open(stretch: range, levels: dict[int, int]) -> list[int]:
    """Its headings whose sections haven't ended where it does."""
    found: list[int] = []
    for number in filter(levels.__contains__, reversed(stretch)):
        if not found or levels[number] < levels[found[-1]]:
            found.append(number)
    return found[::-1]
