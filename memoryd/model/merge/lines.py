"""A three-way merge by lines, as git makes it: changes that touch each other must be the same."""

from collections.abc import Sequence

from memoryd.model.merge import align
from memoryd.model.merge.align import Edit
from memoryd.model.trees.outline import split


def merge(base: str, ours: str, theirs: str) -> str | None:
    """None if the two clash."""
    old, sides = split(base), (split(ours), split(theirs))
    found = sorted((edit, n) for n, side in enumerate(sides) for edit in _edits(old, side))
    result: list[str] = []
    shifts = [0, 0]  # How far each side is ahead of the base.
    done = index = 0
    while index < len(found):
        start = end = found[index][0].start
        starts, changed = [start + shift for shift in shifts], set()
        while index < len(found) and found[index][0].start <= end:
            edit, n = found[index]
            end = max(end, edit.end)
            shifts[n] = edit.new_end - edit.end
            changed.add(n)
            index += 1
        first, *others = (sides[n][starts[n] : end + shifts[n]] for n in changed)
        if others and others[0] != first:
            return None
        result += old[done:start] + first
        done = end
    return "".join(result + old[done:])


def _edits(old: Sequence[str], new: Sequence[str]) -> list[Edit]:
    """Where equal lines leave a choice, an edit goes as far down as it can, so both sides agree."""
    slid: list[Edit] = []
    for edit in align.edits(old[::-1], new[::-1]):  # From the end, it breaks ties as git does.
        start, end = len(old) - edit.end, len(old) - edit.start
        new_start, new_end = len(new) - edit.new_end, len(new) - edit.new_start
        stop = slid[-1].start if slid else len(old)
        while end < stop and (
            (start == end and new[new_start] == new[new_end])
            or (new_start == new_end and old[start] == old[end])
        ):
            start, end, new_start, new_end = start + 1, end + 1, new_start + 1, new_end + 1
        slid.append(Edit(start, end, new_start, new_end))
    return slid[::-1]
