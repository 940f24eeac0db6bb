"""Which new line is an edit of one that has gone from its file, and which words it has kept."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from rapidfuzz.distance import Postfix, Prefix

from memoryd.model.erasing.words import Words
from memoryd.model.merge import align

_FEWEST = 2


class Edit(NamedTuple):
    """`kept` has the places of each such word in the two lines."""

    old: Words
    new: Words
    kept: list[tuple[int, int]]


def edits(gone: Collection[Words], came: Collection[Words]) -> list[Edit]:
    """Each line that went has become those that are most like it, if any."""
    forwards, backwards = sorted(set(gone)), sorted({words[::-1] for words in gone})
    found: list[Edit] = []
    most: dict[Words, int] = {}
    for new in set(came) if gone else ():
        near = {*_beside(forwards, new), *(e[::-1] for e in _beside(backwards, new[::-1]))}
        for old in near:
            if len(kept := _kept(old, new)) >= most.get(old, _FEWEST):
                found.append(Edit(old, new, kept))
                most[old] = len(kept)
    return [each for each in found if len(each.kept) == most[each.old]]


def _beside(ordered: Sequence[Words], words: Words) -> Sequence[Words]:
    """The line that has the longest start in common with these is among them."""
    at = bisect_left(ordered, words)
    return ordered[max(at - 1, 0) : at + 1]


def _kept(old: Words, new: Words) -> list[tuple[int, int]]:
    """Over half of the longer line, or at its ends three quarters of the shorter.

    Less may be chance, as when two sentences begin with "the user likes to".
    """
    shorter, longer = sorted((len(old), len(new)))
    has_most = 2 * shorter > longer and 2 * sum(map(set(old).__contains__, new)) > longer
    if has_most and 2 * len(pairs := list(align.pairs(old, new))) > longer:
        return pairs
    ends = list(_at_ends(old, new))
    return ends if 4 * len(ends) >= 3 * shorter else []


def _at_ends(old: Words, new: Words) -> Iterator[tuple[int, int]]:
    head = Prefix.similarity(old, new)
    yield from ((at, at) for at in range(head))
    for back in range(Postfix.similarity(old[head:], new[head:]), 0, -1):
        yield len(old) - back, len(new) - back
