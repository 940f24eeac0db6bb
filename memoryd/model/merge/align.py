"""Which items of two sequences correspond, in close to linear time."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Indel, Levenshtein, Postfix, Prefix

_MOST_PAIRS = 25_000_000
"""Up to this product of the lengths, the longest common subsequence is found exactly."""
_MOST_WORK = 10_000_000_000
"""Of differences times items, among items that all repeat. Past it, they are all replaced."""


class Edit(NamedTuple):
    """`old[start:end]` became `new[new_start:new_end]`."""

    start: int
    end: int
    new_start: int
    new_end: int


def edits(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Edit]:
    """In order, and with at least one common item between any two."""
    numbers: dict[Hashable, int] = {}
    a, b = ([numbers.setdefault(item, len(numbers)) for item in side] for side in (old, new))
    found: list[Edit] = []
    for edit in _edits(a, b, 0, 0, anchoring=True):
        if found and found[-1].end == edit.start:
            found[-1] = found[-1]._replace(end=edit.end, new_end=edit.new_end)
        else:
            found.append(edit)
    return found


def pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> Iterator[tuple[int, int]]:
    """The positions of the items that no edit touches."""
    i = k = 0
    for edit in [*edits(old, new), Edit(len(old), 0, len(new), 0)]:
        yield from zip(range(i, edit.start), range(k, edit.new_start), strict=True)
        i, k = edit.end, edit.new_end


def _edits(a: list[int], b: list[int], i: int, k: int, *, anchoring: bool) -> Iterator[Edit]:
    if a == b:
        return
    if not (a and b):
        yield Edit(i, i + len(a), k, k + len(b))
    elif len(a) * len(b) <= _MOST_PAIRS:
        for op in Indel.opcodes(a, b):
            if op.tag != "equal":
                yield Edit(i + op.src_start, i + op.src_end, k + op.dest_start, k + op.dest_end)
    elif head := Prefix.similarity(a, b):
        yield from _edits(a[head:], b[head:], i + head, k + head, anchoring=anchoring)
    elif tail := Postfix.similarity(a, b):
        yield from _edits(a[:-tail], b[:-tail], i, k, anchoring=anchoring)
    elif anchoring:
        x = y = 0
        for j, m in [*_anchors(a, b), (len(a), len(b))]:
            if j > x or m > y:
                yield from _edits(a[x:j], b[y:m], i + x, k + y, anchoring=False)
            x, y = j + 1, m + 1
    else:
        yield from _banded(a, b, i, k)


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """The most items that each side has only once, and that are in the same order in both."""
    in_a, in_b = Counter(a), Counter(b)
    at = {item: m for m, item in enumerate(b) if in_a[item] == in_b[item] == 1}
    found = [(j, at[item]) for j, item in enumerate(a) if item in at]
    ends: list[int] = []
    depths = []
    for _, m in found:
        depths.append(depth := bisect_left(ends, m))
        ends[depth : depth + 1] = [m]
    chain: list[tuple[int, int]] = []
    for pair, depth in zip(reversed(found), reversed(depths), strict=True):
        if depth == len(ends) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]


def _banded(a: list[int], b: list[int], i: int, k: int) -> Iterator[Edit]:
    most = _MOST_WORK // max(len(a), len(b))
    distance = Levenshtein.distance(a, b, score_cutoff=most, score_hint=64)
    if distance > most:
        yield Edit(i, i + len(a), k, k + len(b))
        return
    for op in Levenshtein.opcodes(a, b, score_hint=distance):
        if op.tag != "equal":
            yield Edit(i + op.src_start, i + op.src_end, k + op.dest_start, k + op.dest_end)
