"""Cutting lines out of notes, so that no other line falls to another owner.

A heading, a list item, a label or the first field of a record says whose the lines below it are. If
one goes while some of those stay, a stand-in keeps its place. A needless stand-in does no harm, so
any doubt gives one.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import Cut
from memoryd.model.formats.spans import (
    ANY_LINE_END,
    LINE_END,
    SEPARATORS,
    lines_at,
    stand_in,
    without_cells,
)
from memoryd.model.trees import outline, records

_PARTS = re.compile(
    rb"(?P<indent>[ \t>]*)(?:(?P<mark>#{1,6}|[-*+]|\xe2\x80\xa2|\d{1,9}[.)])(?:[ \t]+|$))?"
)
_LABEL = re.compile(rb"(\*\*|__|)(.*?)(:?\1:?|\1\xef\xbc\x9a)", re.DOTALL)
_SECTION = re.compile(rb"\[[^][]+\](?:[ \t]*[;#].*)?")
_STARS = re.compile(rb"(\*+) +")
_FENCE = re.compile(rb"[ \t>]*(?:`{3,}(?!.*`)|~{3,})")
_UNDERLINE = re.compile(rb"[ \t]*(?:=+|-{2,})[ \t]*")
_TABLE_RULE = re.compile(rb"(?=.*\|)(?=.*-)[ \t|:-]+")
_CELL = re.compile(rb"(?:\\.|[^|\s])(?:[ \t]*(?:\\.|[^|\s]))*")
_FRONT_MATTER = re.compile(rb"---[ \t]*\r?\n(?:.*\n)+?(?=---[ \t]*\r?\n)")


@dataclass(frozen=True)
class _Line:
    """One line without its end, taken apart."""

    indent: bytes
    mark: bytes
    """A heading's or an item's."""
    prefix: bytes
    words: bytes
    is_heading: bool

    @classmethod
    def of(cls, text: bytes, *, is_org: bool) -> Self:
        if is_org and (stars := _STARS.match(text)):
            return cls(b"", stars[1], stars[0], text[stars.end() :].rstrip(), is_heading=True)
        parts = _PARTS.match(text)
        assert parts is not None
        mark, words = parts["mark"] or b"", text[parts.end() :].rstrip()
        return cls(parts["indent"], mark, parts[0], words, is_heading=mark.startswith(b"#"))

    @property
    def is_section(self) -> bool:
        """Whether it is a line such as `[server]`."""
        return not self.prefix and bool(_SECTION.fullmatch(self.words))

    @property
    def label(self) -> tuple[bytes, bytes, bytes]:
        """Its words, between the markup that makes a label of them. Most lines have none."""
        parts = _LABEL.fullmatch(self.words)
        return (parts[1], parts[2], parts[3]) if parts else (b"", self.words, b"")

    @property
    def is_label(self) -> bool:
        return not self.mark and bool(self.label[2])

    @property
    def key(self) -> str:
        """The "Name" of a line that says "Name: Ann"."""
        field = outline.FIELD.match(self.words[:200].decode(errors="replace"))
        return field[1] if field and not self.is_heading else ""

    def holds(self, below: "_Line", leading_keys: set[str], *, is_adjacent: bool) -> bool:
        """Whether the next line that stays is one of its own.

        Only a heading of the same kind ends a heading's lines. Below `[server]`, a line that
        begins with `#` is a comment.
        """
        if self.is_section:
            return not below.is_section
        if self.is_heading:
            return not (below.is_heading and self.mark.startswith(below.mark))
        if self.key in leading_keys and below.key and below.key not in leading_keys:
            return True
        depth, its_depth = len(self.indent.expandtabs(4)), len(below.indent.expandtabs(4))
        if its_depth != depth or self.mark or below.is_heading:
            return its_depth > depth
        if self.is_label:
            return not (below.is_label and below.label[0] == self.label[0])
        is_title = bool(below.key) and not self.words.endswith((b".", b"!", b"?"))
        return bool(below.mark) and (is_adjacent or is_title)

    def stand_in(self, *, is_yaml: bool) -> bytes:
        opening, words, closing = self.label
        if self.is_section:
            return b"[%s]" % stand_in(self.words).strip(b"[]")
        return self.prefix + opening + stand_in(words, b"'" if is_yaml else b"") + closing


def remove(content: bytes, spans: list[Span], *, is_org: bool = False) -> Cut:
    """Without the lines that the spans touch."""
    runs = lines_at(content, spans, is_prose=True)
    doomed = [line for start, end in runs for line in _lines(content, start, end)]
    front = _FRONT_MATTER.match(content)
    keys = records.leading_keys(content.decode(errors="replace")) if b": " in content else set()
    parts: list[bytes] = []
    position, below, is_adjacent = len(content), None, True
    for start, stop, end in reversed(doomed):  # What stays below a line decides about it.
        parts.append(content[end:position])
        for first, last, _ in _lines(content, end, position):
            is_adjacent = False
            if content[first:last].strip(b" \t>"):
                below, is_adjacent = _Line.of(content[first:last], is_org=is_org), first == end
                break
        text, line = content[start:stop], _Line.of(content[start:stop], is_org=is_org)
        first, last, _ = next(_lines(content, end, len(content)), (0, 0, 0))
        is_yaml = bool(front and start < front.end())
        is_title = _UNDERLINE.fullmatch(content, first, last) and not (line.mark or is_yaml)
        if fence := _FENCE.match(text):
            left = fence[0]
        elif _TABLE_RULE.fullmatch(content, first, last):
            left = without_cells(text, start, _CELL, spans[: bisect_left(spans, (end,))])
        elif line.words and (
            is_title or (below and line.holds(below, keys, is_adjacent=is_adjacent))
        ):
            left = line.stand_in(is_yaml=is_yaml)
        else:
            left = b""
        position = start
        if left:
            parts.append(left + content[stop:end])
            below, is_adjacent = _Line.of(left, is_org=is_org), True
        elif LINE_END.match(content, stop) and (size := _separator_before(content, start)):
            # To most programs a separator ends no line, so it goes and the real end stays.
            parts.append(content[stop:end])
            position -= size
    return Cut(content[:position] + b"".join(reversed(parts)), len(doomed))


def _lines(content: bytes, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Where each begins, where its text ends, and where the next begins."""
    for match in ANY_LINE_END.finditer(content, start, end):
        yield start, *match.span()
        start = match.end()
    if start < end:
        yield start, end, end


def _separator_before(content: bytes, at: int) -> int:
    return next((len(each) for each in SEPARATORS if content.endswith(each, 0, at)), 0)
