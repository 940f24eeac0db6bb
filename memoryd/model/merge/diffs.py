"""Differences between two versions of a file, for people to read."""

import difflib
import re

from memoryd.model.units import printable

MAX_SIZE = 1_000_000


def lines(text: str) -> list[str]:
    """Split after each newline, and nowhere else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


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
    before, after = (lines(side.decode(errors="backslashreplace")) for side in sides)
    body = list(difflib.unified_diff(before, after))[2:]
    return f"--- {labels[0]}\n+++ {labels[1]}\n" + "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in body
    )
