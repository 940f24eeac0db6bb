"""Notes as an outline: sections by their headings, and lines by their indentation.

A format only has to say where its headings, fenced blocks and tables are. The nesting is by what a
writer of notes means, which CommonMark doesn't always give: a list belongs to the line that
introduces it, and a line that isn't indented doesn't belong to the item above it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from memoryd.model.trees.node import Kind, Node, linked

FIELD = re.compile(r"([^:]{1,30}):[*_]* ")
_START = re.compile(r"([ \t]*)(?:([-*+•]|\d{1,9}[.)])(?:[ \t]+|$))?")
_RULE = re.compile(r"[ \t]*([-*_=])(?>[ \t]*+\1){2,}+[ \t]*$")
_HEADING = re.compile(r"(#{1,6})(?:[ \t]|$)|\[[\w .-]+(?: \".*\")?\]$")
_STARS = re.compile(r"(\*{1,6}) ")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})$")
_FENCE = re.compile(r"[ \t]*(`{3,}+(?!.*`)|~{3,})")
_TABLE_RULE = re.compile(r"\|[ :]*-[-| :]*$")
_LABEL = re.compile(r".*[:：][*_]*$|(\*\*|__).*\1$")  # noqa: RUF001
_SENTENCE_END = re.compile(r"""[.!?:][)"'*_`]*$""")
_WRAPPED_AT, _MOST_WRAPPED = 40, 30
_MARGINS = range(55, 101)
_PROSE = re.compile(r"(?![^ ]*:)[`\"(\[]*[^\W\d]")


class Block(NamedTuple):
    """Lines that belong together, by their numbers."""

    kind: Kind
    start: int
    end: int
    level: int = 0


def split(text: str) -> list[str]:
    """After each newline, and nowhere else."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def is_label(node: Node) -> bool:
    """Whether a line announces what follows: it is bold, or ends in a colon."""
    return bool(_LABEL.match(node.label))


def field_of(node: Node) -> str:
    """The "Task" of a line that says "Task: upgrade"."""
    line = node.children[0] if node.kind is Kind.PARAGRAPH else node
    match = FIELD.match(line.label) if line.kind in (Kind.LINE, Kind.ITEM) else None
    return match[1] if match else ""


def is_title(node: Node) -> bool:
    """Whether what comes after it would read as being under it, though it is no heading."""
    line = node.children[0] if node.kind is Kind.PARAGRAPH else node
    if line.kind is not Kind.LINE and (line.kind is not Kind.ITEM or line.children):
        return False
    words = line.label.lstrip("> ")
    return words.startswith("#") or bool(_LABEL.match(words))


def quoted_depth(node: Node) -> int:
    """How far a line of a quotation is indented, its marks included. Otherwise 0."""
    head = node.head
    return len(head) - len(head.lstrip("> ")) if head.startswith(">") and node.label != ">" else 0


def read(text: str) -> Node:
    """Plain text."""
    lines = split(text)
    return linked(build(lines, plain_blocks(lines)))


def read_org(text: str) -> Node:
    """Org mode, whose headings begin with stars."""
    lines = split(text)
    found = ((n, match) for n, line in enumerate(lines) if (match := _STARS.match(line)))
    return linked(build(lines, (Block(Kind.SECTION, n, n + 1, len(e[1])) for n, e in found)))


def plain_blocks(lines: Sequence[str]) -> Iterator[Block]:
    """Headings (with `#`, in square brackets or underlined), fenced blocks and tables."""
    opened, fence = 0, ""
    for number, line in enumerate(lines):
        if fence:
            if fence in line and closes(line, fence):
                yield Block(Kind.VERBATIM, opened, number + 1)
                fence = ""
        elif match := _FENCE.match(line):
            opened, fence = number, match[1]
        elif line[0] in "#[" and (match := _HEADING.match(line)):
            yield Block(Kind.SECTION, number, number + 1, len(match[1] or "#"))
        elif line[0] in "=-" and _UNDERLINE.match(line) and _is_underlined(lines, number - 1):
            yield Block(Kind.SECTION, number - 1, number + 1, 1 if line[0] == "=" else 2)
        elif line[0] == "|" and number and _TABLE_RULE.match(line) and "|" in lines[number - 1]:
            rest = range(number + 1, len(lines))
            ends = (n for n in rest if "|" not in lines[n] or _TABLE_RULE.match(lines[n]))
            yield Block(Kind.TABLE, number - 1, next(ends, len(lines)))


def _is_underlined(lines: Sequence[str], number: int) -> bool:
    """A title stands alone, and is about as long as the line below it. Otherwise that is a rule."""
    if number < 0 or (number and not lines[number - 1].isspace()):
        return False
    return lines[number][0].isalnum() and abs(len(lines[number]) - len(lines[number + 1])) <= 3


def closes(line: str, fence: str) -> bool:
    mark = line.strip(" \t\n>")
    return mark.startswith(fence) and not mark.strip(fence[0])


def build(lines: Sequence[str], blocks: Iterable[Block]) -> Node:
    """Of blocks that overlap, the one that begins first counts."""
    outline, number = _Outline(), 0
    known = {block.start: block for block in blocks}
    while number < len(lines):
        line, end = lines[number], number + 1
        if line.isspace():
            outline.blanks.append(line)
        elif block := known.get(number):
            end = block.end
            outline.add(_block(block, lines[number:end]), _indent(line))
        else:
            start = _START.match(line)
            assert start is not None
            if len(line) > _WRAPPED_AT:
                end = _end_of_sentence(lines, number, known)
            head = line if end == number + 1 else "".join(lines[number:end])
            kind = Kind.RULE if _RULE.match(line) else Kind.ITEM if start[2] else Kind.LINE
            label = " ".join(head[start.end() :].split())
            outline.add(Node(kind, head, label), len(start[1].expandtabs(4)))
        number = end
    outline.root.tail = "".join(outline.blanks)
    return outline.root


def _indent(line: str) -> int:
    return len(line[: len(line) - len(line.lstrip(" \t"))].expandtabs(4))


def _end_of_sentence(lines: Sequence[str], start: int, known: dict[int, Block]) -> int:
    """Long lines are one if each goes on from the last, until one ends the sentence."""
    for number in range(start, min(len(lines), start + _MOST_WRAPPED)):
        line = lines[number].strip()
        if number > start and (number in known or not _goes_on(lines[number - 1].rstrip(), line)):
            break
        if _SENTENCE_END.search(line[-8:]):
            return number + 1
        if len(line) <= _WRAPPED_AT:
            break
    return start + 1


def _goes_on(previous: str, line: str) -> bool:
    """In lower case, or with a name, a link or code after a line that stops at a usual margin."""
    if line[:1].islower():
        return True
    is_cut = len(previous) in _MARGINS and (previous[-1].islower() or previous[-1] == ",")
    return is_cut and bool(_PROSE.match(line))


def _block(block: Block, lines: Sequence[str]) -> Node:
    if block.kind is Kind.TABLE:
        rows = [Node(Kind.ROW, row, _cells(row)) for row in lines[2:]]
        return Node(Kind.TABLE, "".join(lines[:2]), _cells(lines[0]), children=rows)
    head = "".join(lines)
    if block.kind is Kind.VERBATIM:
        return Node(Kind.VERBATIM, head, head)
    title = " ".join("".join(lines[:-1] or lines).split()).strip("# ")
    return Node(Kind.SECTION, head, f"# {title}", rank=7 - block.level)


def _cells(row: str) -> str:
    return "|".join(cell.strip() for cell in row.strip().strip("|").split("|"))


class _Outline:
    """A tree that grows at its end."""

    def __init__(self) -> None:
        self.root = Node(Kind.ROOT, rank=7)
        self.blanks: list[str] = []
        self._sections = [self.root]
        self._open: list[tuple[int, Node]] = []
        """The lines that the next may stand under, each with its indentation."""

    def add(self, node: Node, indent: int) -> None:
        if self.blanks:
            node.gap, self.blanks = "".join(self.blanks), []
        if node.kind is Kind.SECTION:
            while self._sections[-1].rank <= node.rank:
                self._sections.pop()
            self._sections[-1].children.append(node)
            self._sections.append(node)
            self._open.clear()
            return
        while self._open and not _holds(*self._open[-1], indent, node):
            self._open.pop()
        siblings = (self._open[-1][1] if self._open else self._sections[-1]).children
        if node.kind is not Kind.LINE:
            siblings.append(node)
        elif siblings and siblings[-1].kind is Kind.PARAGRAPH and not node.gap:
            siblings[-1].children.append(node)
        else:
            siblings.append(Node(Kind.PARAGRAPH, gap=node.gap, children=[node]))
            node.gap = ""
        if node.kind is Kind.LINE or node.kind is Kind.ITEM:
            self._open.append((indent, node))


def _is_followed_by_lines(above: Node, indent: int) -> bool:
    """Whether it is a label that has, so far, only lines below it that are indented as it is."""
    if not above.children:
        return is_label(above)
    last = above.children[-1]
    return last.kind is Kind.PARAGRAPH and _indent(last.children[0].head) == indent


def _holds(its_indent: int, above: Node, indent: int, node: Node) -> bool:
    """Whether the node is indented under that line, or is among what it introduces."""
    if indent != its_indent:
        return indent > its_indent
    if above.kind is not Kind.LINE or node.kind is Kind.RULE:
        return False
    if node.kind is Kind.LINE:
        return not node.gap and _is_followed_by_lines(above, indent) and not is_label(node)
    if above.children:
        return node.kind is Kind.ITEM and above.children[-1].kind is Kind.ITEM
    if is_label(above) or node.kind is not Kind.ITEM:
        return is_label(above)
    return not node.gap or (bool(field_of(node)) and not _SENTENCE_END.search(above.label[-8:]))
