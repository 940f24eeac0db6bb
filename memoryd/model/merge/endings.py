"""A BOM, line ends and the final newline. A merge sees none of them, and they are put back."""

import re
from dataclasses import dataclass
from typing import Self, TypeVar

from memoryd.model.merge import align

T = TypeVar("T")

_BOM = "\ufeff"
_END = re.compile(r"\r\n?|\n")


def pick(base: T | None, ours: T | None, theirs: T | None) -> T | None:
    """The side that changed it, or ours if both did. None stands for having no say."""
    if ours is not None and (theirs is None or ours != base):
        return ours
    return base if theirs is None else theirs


@dataclass(frozen=True)
class Plain:
    """A file as text in which every line ends in LF, and what it had instead."""

    text: str
    has_bom: bool
    ends: list[str]
    is_open: bool | None
    """Whether its last line had no end. None if it has no lines."""

    @classmethod
    def of(cls, content: bytes) -> Self:
        whole = content.decode(errors="surrogateescape")
        text = whole.removeprefix(_BOM)
        ends = _END.findall(text)
        text = _END.sub("\n", text) if "\r" in text else text
        is_open = not text.endswith("\n") if text else None
        return cls(text + "\n" if is_open else text, whole.startswith(_BOM), ends, is_open)

    def ends_in(self, lines: list[str]) -> dict[int, str]:
        """Its end for each of those lines that it has."""
        own = self.text.split("\n")[: len(self.ends)]
        return {theirs: self.ends[ours] for ours, theirs in align.pairs(own, lines)}


def restore(text: str, base: Plain, ours: Plain, theirs: Plain) -> bytes:
    sides = base, ours, theirs
    usual = pick(*(side.ends[0] if side.ends else None for side in sides)) or "\n"
    *lines, _ = text.split("\n")
    ends = [usual] * len(lines)
    if any(len(set(side.ends)) > 1 for side in sides):
        known = [side.ends_in(lines) for side in sides]
        ends = [pick(*(each.get(n) for each in known)) or usual for n in range(len(lines))]
    is_open = pick(base.is_open, ours.is_open, theirs.is_open)
    if is_open and lines and lines[-1]:
        ends[-1] = ""
    bom = _BOM if pick(*(side.has_bom for side in sides)) else ""
    return (bom + "".join(map(str.__add__, lines, ends))).encode(errors="surrogateescape")
