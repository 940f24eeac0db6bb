"""Which of some identical files has become which, when several are renamed together. No I/O."""

from collections import defaultdict
from collections.abc import Collection
from difflib import SequenceMatcher

_MOST_COMPARED = 20


def by_name(old: Collection[str], new: Collection[str]) -> dict[str, str]:
    """For each new path an old one, while those last.

    Paths that end in the same parts go first. Then it is the most like, among the next in order.
    """
    found: dict[str, str] = {}
    for depth in range(max(path.count("/") + 1 for path in old), -1, -1):
        free = defaultdict(list)
        for path in sorted(set(old).difference(found.values())):
            free[_end(path, depth)].append(path)
        for path in sorted(set(new) - found.keys()):
            if candidates := free[_end(path, depth)]:
                found[path] = _most_like(path, candidates[:_MOST_COMPARED])
                candidates.remove(found[path])
    return found


def _end(path: str, depth: int) -> tuple[str, ...]:
    return tuple(path.split("/")[::-1][:depth])


def _most_like(path: str, others: list[str]) -> str:
    return max(others, key=lambda other: SequenceMatcher(None, other, path).ratio())
