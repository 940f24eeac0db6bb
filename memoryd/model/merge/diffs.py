"""Differences between two versions of a file, for people to read."""

from collections.abc import Iterator, Sequence

from memoryd.model.merge import MAX_SIZE, align
from memoryd.model.merge.align import Edit
from memoryd.model.trees.outline import split
from memoryd.model.units import printable

__all__ = ["MAX_SIZE", "unified"]

_CONTEXT = 3


def unified(path: str, old: bytes | None, new: bytes | None, old_side: str, new_side: str) -> str:
    """None stands for a file that isn't there."""
    labels = [
        "/dev/null" if content is None else printable(f"{side}/{path}")
        for side, content in ((old_side, old), (new_side, new))
    ]
    sides = old or b"", new or b""
    if any(len(side) > MAX_SIZE for side in sides):
        return f"Files {labels[0]} and {labels[1]} are too large to compare\n"
    if old == new:
        return ""
    if any(b"\0" in side for side in sides):
        return f"Binary files {labels[0]} and {labels[1]} differ\n"
    before, after = (split(side.decode(errors="backslashreplace")) for side in sides)
    body = (line for hunk in _hunks(before, after) for line in _lines(hunk, before, after))
    return f"--- {labels[0]}\n+++ {labels[1]}\n" + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body
    )


def _hunks(before: Sequence[str], after: Sequence[str]) -> list[list[Edit]]:
    hunks: list[list[Edit]] = []
    for edit in align.edits(before, after):
        if not hunks or edit.start - hunks[-1][-1].end > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append(edit)
    return hunks


def _lines(hunk: list[Edit], before: Sequence[str], after: Sequence[str]) -> Iterator[str]:
    first, last = hunk[0], hunk[-1]
    above, below = min(_CONTEXT, first.start), min(_CONTEXT, len(before) - last.end)
    old = _range(first.start - above, last.end + below)
    yield f"@@ -{old} +{_range(first.new_start - above, last.new_end + below)} @@\n"
    position = first.start - above
    for edit in hunk:
        yield from (f" {line}" for line in before[position : edit.start])
        yield from (f"-{line}" for line in before[edit.start : edit.end])
        yield from (f"+{line}" for line in after[edit.new_start : edit.new_end])
        position = edit.end
    yield from (f" {line}" for line in before[position : position + below])


def _range(start: int, end: int) -> str:
    count = end - start
    return str(start + 1) if count == 1 else f"{start + bool(count)},{count}"
