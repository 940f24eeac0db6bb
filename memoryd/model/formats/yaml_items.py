"""Cutting items and members out of YAML, where the parser says that they begin and end.

Indentation alone doesn't tell: what is left of one key's value would fall to the key before it.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Any

import yaml

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import Cut, cut_items, without
from memoryd.model.formats.spans import lines_at

_AS_ASCII = bytes(range(128)) + b"x" * 128
"""So that the parser's offsets are those of bytes."""


@dataclass
class _Collection:
    """A sequence or a mapping, as far as it has been read."""

    start: int
    is_mapping: bool
    is_flow: bool
    items: list[Span] = field(default_factory=list)
    doomed: set[int] = field(default_factory=set)
    awaits_value: bool = False

    def add(self, node: Span, marks: list[int], *, goes: bool) -> None:
        """`marks` are where the document's items and keys begin."""
        if self.awaits_value:
            self.items[-1] = self.items[-1][0], max(node[1], self.items[-1][1])
        elif self.is_mapping:
            self.items.append((marks[bisect_right(marks, node[0]) - 1], node[1]))
        else:
            start = node[0] if self.is_flow else marks[bisect_left(marks, node[0]) - 1]
            self.items.append((start, node[1]))
        self.awaits_value = self.is_mapping and not self.awaits_value
        if goes:
            self.doomed.add(len(self.items) - 1)

    def cuts(self, content: bytes) -> list[Span] | None:
        """None if nothing would be left after the dash or colon that it shares a line with."""
        doomed = [self.items[n] for n in sorted(self.doomed)]
        if self.is_flow:
            return cut_items(self.items, doomed)[0]
        lines = lines_at(content, doomed)
        if 0 not in self.doomed or not content[lines[0][0] : doomed[0][0]].strip():
            return lines
        kept = next((n for n in range(len(self.items)) if n not in self.doomed), None)
        if kept is None:
            return None
        # The first that stays takes over the dash, unless a comment lies between.
        end, following = lines[kept - 1][1], self.items[kept][0]
        if content[end:following].strip():
            following = len(content[:end].rstrip(b"\r\n"))
        return [(doomed[0][0], following), *lines[kept:]]


def remove(content: bytes, spans: list[Span]) -> Cut | None:
    """Without the innermost items that the spans touch, and without the comments they touch."""
    text = content.translate(_AS_ASCII).decode()
    try:
        events: list[Any] = list(yaml.parse(text, yaml.SafeLoader))
        tokens: list[Any] = list(yaml.scan(text, yaml.SafeLoader))
    except (yaml.YAMLError, ValueError, OverflowError):
        return None
    marks = [t.start_mark.index for t in tokens if t.id in ("-", "?")]
    is_hit = bytearray(len(content))
    for start, end in spans:
        is_hit[start:end] = b"\1" * (end - start)
    removed: list[Span] = []
    stack: list[_Collection] = []
    count = 0
    for event in events:
        start, end, goes = event.start_mark.index, event.end_mark.index, False
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            stack.append(_Collection(start, is_mapping, bool(event.flow_style)))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            start, end = done.start, end if done.is_flow else done.items[-1][1]
            if (cuts := done.cuts(content)) is None:
                goes = True
            else:
                removed += cuts
                count += len(done.doomed)
        elif not isinstance(event, yaml.NodeEvent):
            continue
        elif goes := 1 in is_hit[start:end]:
            is_lines = getattr(event, "style", None) in ("|", ">")
            if not stack or (is_lines and 1 not in is_hit[start : _line(content, start)[1]]):
                lines = lines_at(content, [s for s in spans if s[0] < end and s[1] > start])
                removed += lines
                count, goes = count + len(lines), False
        if stack:
            stack[-1].add((start, end), marks, goes=goes)
    is_gone = bytearray(len(content))
    for start, end in removed:
        is_gone[start:end] = b"\1" * (end - start)
    comments = _comments(content, [s for s in spans if 1 not in is_gone[s[0] : s[1]]], tokens)
    if comments is None:
        return None
    return Cut(without(content, [*removed, *comments]), count + len(comments))


def _line(content: bytes, at: int) -> Span:
    return lines_at(content, [(at, at + 1)])[0]


def _comments(content: bytes, spans: list[Span], tokens: list[Any]) -> list[Span] | None:
    ends = sorted(t.end_mark.index for t in tokens if t.end_mark.index > t.start_mark.index)
    removed = []
    for start, end in lines_at(content, spans):
        stop = start + len(content[start:end].rstrip(b"\r\n"))
        last = ends[index - 1] if (index := bisect_right(ends, stop)) else 0
        if not content[max(start, last) : stop].lstrip().startswith(b"#"):
            return None
        removed.append((last, stop) if last > start else (start, end))
    return removed
