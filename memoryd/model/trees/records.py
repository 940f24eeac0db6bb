"""Records in notes: fields such as "Task: upgrade" and "Result: failed", one below the other.

Nothing but their order ties the second to the first. So where a file has several such records under
one heading, the first field of each is made the parent of the rest.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise

from memoryd.model.trees.node import Kind, Node, Reader, linked
from memoryd.model.trees.outline import FIELD, field_of


def reader(read: Reader, texts: Iterable[str]) -> Reader:
    """One that finds the same records in every version, even in one that has only one."""
    firsts = {key for text in texts for key in leading_keys(text)}

    def read_records(text: str) -> Node:
        root = read(text)
        for section in [e for e in root.walk() if e.kind in (Kind.ROOT, Kind.SECTION)]:
            for node in [section, *(e for e in section.children if e.kind is Kind.PARAGRAPH)]:
                node.children = _grouped(node.children, firsts)
        return linked(root)

    return read_records if firsts else read


def leading_keys(text: str) -> set[str]:
    """Those that begin several records under one heading."""
    return {key for (_, key), count in Counter(_first_fields(text)).items() if count > 1}


def _first_fields(text: str) -> Iterator[tuple[str, str]]:
    """The heading and the key of each field that begins a record."""
    lines = text.split("\n")
    fields = (FIELD.match(line[2:] if line[:2] in ("- ", "* ") else line) for line in lines)
    keys = [field[1] if field else "" for field in fields]
    heading = first = ""
    for line, (key, following) in zip(lines, pairwise(keys), strict=False):
        if line.startswith("#"):
            heading = line
        first = key and (first or key)
        if key and key == first and following not in ("", key):
            yield heading, key


def _grouped(siblings: list[Node], firsts: Collection[str]) -> list[Node]:
    found: list[Node] = []
    record = None
    for node in siblings:
        key = field_of(node) if node.kind is not Kind.PARAGRAPH else ""
        if record and key and key not in firsts and node.kind is record.kind and not node.gap:
            _holder(record).children.append(node)
        else:
            found.append(node)
            record = node if key in firsts else None
    return found


def _holder(record: Node) -> Node:
    """Lines stand in a paragraph, and items directly under their parent."""
    if record.kind is Kind.ITEM:
        return record
    if not (record.children and record.children[-1].kind is Kind.PARAGRAPH):
        record.children.append(Node(Kind.PARAGRAPH))
    return record.children[-1]
