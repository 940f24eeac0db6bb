"""CSV and its kin: rows below the line that names their columns."""

import re

from memoryd.model.trees.node import Kind, Node, linked

_ROW = re.compile(r"""(?>(?<![^,;\t\n])(?>"[^"]*+")++|[^\n])*+\n""")
"""A quoted cell may hold line ends."""


def read(text: str) -> Node:
    rows = [Node(Kind.ROW, row, row.strip()) for row in _ROW.findall(text)]
    columns = re.split(r"[,;\t]", rows[0].label) if rows else []
    # A first row with a number or a date in it is data.
    if columns and not any(name.strip(' "')[:1].isdigit() for name in columns):
        rows = [Node(Kind.TABLE, rows[0].head, "|".join(columns), children=rows[1:])]
    return linked(Node(Kind.ROOT, children=rows))
