"""Markdown: front matter by its keys, and the rest as an outline."""

import re
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt

from memoryd.model.trees import outline, yaml_tree
from memoryd.model.trees.node import Kind, Node, Unreadable, linked
from memoryd.model.trees.outline import Block

MOST_PARSED = 10_000
"""In a file of more lines, blocks are found as in plain text. The parser would take seconds."""
_MOST_CHARACTERS = 500_000
"""The same for a file of long lines."""
_MOST_CELLS = 50_000
"""The same for wide tables. The parser makes every cell, even those that a row leaves out."""

_FRONT_MATTER = re.compile(
    r"(---[ \t]*\n)((?:[ \t]*(?:#.*)?\n)*[\w\"'][^:\n]*:(?:.*\n)*?.*)(\n(?:---|\.\.\.)[ \t]*\n)"
)
_KEY = re.compile(r"\n(?=[^\s#-][^:\n]*:)")
_HEADING = re.compile(r"(#{1,6})(?:[ \t]|$)")
_NEEDS_PARSER = re.compile(r"(?m)```|~~~|[|\r]|\]:|^[ \t]+#|^[ \t]*[-=]+[ \t]*$")
"""Without any of these, the only blocks are headings at the start of a line."""


def read(text: str) -> Node:
    front = _FRONT_MATTER.match(text)
    lines = outline.split(text[front.end() :] if front else text)
    blocks = _blocks(lines) if _is_small(lines) else outline.plain_blocks(lines)
    root = outline.build(lines, [*blocks, *_comments(lines)])
    if front:
        root.children.insert(0, _front_matter(*front.groups()))
    return linked(root)


def _is_small(lines: Sequence[str]) -> bool:
    if len(lines) > MOST_PARSED or sum(map(len, lines)) > _MOST_CHARACTERS:
        return False
    cells = width = 0
    for line in lines:
        width = 0 if line.isspace() else max(width, line.count("|"))
        cells += width
    return cells <= _MOST_CELLS


def _blocks(lines: Sequence[str]) -> Iterator[Block]:
    if not _NEEDS_PARSER.search(text := "".join(lines)):
        for number, line in enumerate(lines):
            if heading := _HEADING.match(line):
                yield Block(Kind.SECTION, number, number + 1, len(heading[1]))
        return
    # With HTML on, a heading just below a tag wouldn't count.
    parser = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
    for token in parser.parse(text):
        start, end = token.map or (0, 0)
        if token.type == "heading_open" and token.level == 0:
            yield Block(Kind.SECTION, start, end, int(token.tag[1]))
        elif token.type == "table_open":
            rows = (n for n in range(start + 2, end) if "|" not in lines[n])
            yield Block(Kind.TABLE, start, next(rows, end))
        elif token.type == "fence":
            if end > start + 1 and outline.closes(lines[end - 1], token.markup):
                yield Block(Kind.VERBATIM, start, end)
            else:  # It was never closed, and mustn't make one block of all that follows.
                for kind, first, last, level in outline.plain_blocks(lines[start + 1 : end]):
                    yield Block(kind, start + 1 + first, start + 1 + last, level)


def _comments(lines: Sequence[str]) -> Iterator[Block]:
    opened = None
    for number, line in enumerate(lines):
        if line.startswith("<!--"):
            opened = number
        if opened is not None and "-->" in line:
            if number > opened:
                yield Block(Kind.VERBATIM, opened, number + 1)
            opened = None


def _front_matter(head: str, body: str, tail: str) -> Node:
    node = Node(Kind.MEMBER, head, "front matter", brackets="{}", spacing="\n", rank=-1)
    try:
        node.children, rest = yaml_tree.members(body)
    except Unreadable:  # Agents often write a value that YAML would need quoted.
        node.children, rest = [_loose_member(each) for each in _KEY.split(body)], ""
        node.children[0].gap = ""
    node.tail = rest + tail
    return node


def _loose_member(text: str) -> Node:
    return Node(Kind.MEMBER, text, text.partition(":")[0].strip(), gap="\n")
