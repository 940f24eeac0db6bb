"""CSV, in which the unit is a row. A quoted cell may have several lines."""

import re
from bisect import bisect_left

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import Cut, without
from memoryd.model.formats.spans import touches, without_cells
from memoryd.model.formats.text import Lines
from memoryd.model.trees import table
from memoryd.model.trees.node import Node

_QUOTED = rb'(?<![^,;\t\r\n]) *"(?>[^"]|"")*+"(?= *(?:[,;\t\r\n]|\Z))'
_ROW = re.compile(rb"(?>%s|[^\r\n])++(?:\r\n?|\n)?" % _QUOTED)
_CELL = re.compile(rb"%s|[^,;\t\r\n]+" % _QUOTED)


class Rows(Lines):
    """The first row may name the columns, so while others stay it loses only cells."""

    def read(self, text: str) -> Node:
        return table.read(text)

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        rows = [each.span() for each in _ROW.finditer(content)]
        doomed: set[Span] = set()
        for start, end in spans:
            first = bisect_left(rows, start + 1, key=lambda row: row[1])
            doomed.update(rows[first : bisect_left(rows, (end,))])
        if not touches(rows[0], spans) or len(doomed) == len(rows):
            return Cut(without(content, doomed), len(doomed))
        end = rows[0][1]
        header = without_cells(content[:end], 0, _CELL, spans[: bisect_left(spans, (end,))])
        return Cut(header + without(content, [(0, end), *doomed]), len(doomed))
