"""TOML. tomllib gives no positions, so it is asked where each statement ends."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from memoryd.model.trees.node import (
    Invalid,
    Kind,
    Node,
    Unreadable,
    is_option,
    linked,
    record_label,
)

MOST_PARSED = 600_000
"""In characters, counting a value again for each line at which it might have ended."""

_TOO_LONG = "is too long to take apart as TOML"
_STRING = r""""(?:[^"\\\n]|\\.)*"|'[^'\n]*'"""
_KEY = re.compile(rf"(?:{_STRING}|[^=\"'])+=[ \t]*")
_MAY_END = re.compile(r"(?:]|}|\"\"\"|''')[ \t]*(?:#|$)")
_ITEM = re.compile(rf"(\s*)({_STRING})(,?)")


def read(text: str) -> Node:
    # tomllib's time grows with the square of a dotted key's parts.
    if len(text) + sum(line.count(".") ** 2 for line in text.split("\n")) // 20 > MOST_PARSED:
        raise Unreadable(_TOO_LONG)
    try:
        tomllib.loads(text)
    except ValueError:
        raise Invalid("isn't valid TOML") from None
    root = table = Node(Kind.ROOT, spacing="\n")
    items: list[tuple[list[str], Node]] = []  # Of arrays of tables, as far as they are open.
    gap = ""
    for statement, parsed in _statements(text):
        if not statement.strip():
            gap += statement + "\n"
            continue
        if statement.lstrip().startswith("["):
            path, node = _table(statement, parsed, gap, table)
            while items and path[:-1][: len(items[-1][0])] != items[-1][0]:
                items.pop()
            (items[-1][1] if items else root).children.append(table := node)
            if node.kind is Kind.VALUE:
                items.append((path, node))
        else:
            node = _member(statement, parsed) if parsed else Node(Kind.COMMENT, statement)
            node.gap = gap
            table.children.append(node)
            if table.kind is Kind.VALUE and not table.label and (id := record_label(parsed)):
                table.label = f"{items[-1][0]} {id}"
        gap = "\n"
    root.tail = gap
    return linked(root)


def _statements(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    held: list[str] = []
    left = MOST_PARSED
    for line in text.split("\n")[:-1]:
        held.append(line)
        if len(held) == 1 or _MAY_END.search(line):
            statement = "\n".join(held)
            if (left := left - len(statement) - 20) < 0:
                raise Unreadable(_TOO_LONG)
            with suppress(ValueError):
                parsed = tomllib.loads(statement)
                held.clear()
                yield statement, parsed


def _path(parsed: object) -> list[str]:
    if not (isinstance(parsed, dict) and parsed):
        return []
    ((key, inner),) = parsed.items()
    return [key, *_path(inner)]


def _table(header: str, parsed: object, gap: str, previous: Node) -> tuple[list[str], Node]:
    """The comments just above a header are its own, so they leave the previous table."""
    path, is_item = _path(parsed), header.lstrip().startswith("[[")
    while gap == "\n" and previous.children and previous.children[-1].kind is Kind.COMMENT:
        comment = previous.children.pop()
        header, gap = f"{comment.head}\n{header}", comment.gap
    kind, label = (Kind.VALUE, "") if is_item else (Kind.MEMBER, repr(path))
    return path, Node(kind, header, label, gap, brackets="{}", spacing="\n", rank=1)


def _member(statement: str, parsed: object) -> Node:
    key = _KEY.match(statement)
    assert key is not None
    label = repr(_path(tomllib.loads(f"{key[0]}0")))
    comments = "".join(re.findall(r"#.*", statement))
    whole = Node(Kind.MEMBER, statement, label, sense=f"{parsed!r}{comments}")
    if not statement.startswith("[", key.end()):
        return whole
    # An array of nothing but strings is taken apart.
    position, comma = key.end() + 1, ","
    node = Node(Kind.MEMBER, statement[:position], label, sense=f"[]{comments}", brackets="[]")
    while comma and (item := _ITEM.match(statement, position)):
        if is_option(item[2][1:-1]):
            return whole
        sense = repr(tomllib.loads(f"x={item[2]}"))
        node.children.append(Node(Kind.VALUE, item[2], gap=item[1], sense=sense))
        position, comma = item.end(), item[3]
    node.tail = (comma if node.children else "") + statement[position:]
    node.separator = ","
    node.spacing = node.children[-1].gap or " " if node.children else " "
    return node if re.match(r",?\s*]", node.tail) else whole
