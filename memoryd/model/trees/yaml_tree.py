"""YAML, by the positions that PyYAML gives. A comment on a line of its own is a node."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

from memoryd.model.trees.node import (
    Invalid,
    Kind,
    Node,
    Unreadable,
    is_option,
    linked,
    record_label,
)

MOST_PARSED = 200_000
"""In characters. The parser takes about a second for that many."""
MOST_VALUES = 20_000
"""Counting keys. Short ones cost far more for each character."""
_DEEPEST = 30
"""Of brackets. The parser looks at each open one again for every token."""

_DASH = re.compile(r"^(?:[ \t]*|--- +)(-)(?:\s|$)", re.MULTILINE)
_AFTER = re.compile(r"[ \t]+#.*|[ \t]*$|", re.MULTILINE)
_COMMENT = re.compile(r"(\s*)(\S.*)")
_NUMBERS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    _values = 0

    def fetch_flow_collection_start(self, token: Any) -> None:
        if self.flow_level >= _DEEPEST:
            raise Unreadable("is nested too deeply to merge")
        super().fetch_flow_collection_start(token)

    def compose_node(self, parent: Any, index: Any) -> Any:
        """An alias stands where it is written, and not for the node that it names."""
        event = self.peek_event()
        self._values += 1
        if self._values > MOST_VALUES:
            raise Unreadable(f"has more than {MOST_VALUES:,} keys and values")
        node = super().compose_node(parent, index)
        if isinstance(event, yaml.AliasEvent):
            return yaml.ScalarNode("alias", event.anchor, event.start_mark, event.end_mark)
        return node


def read(text: str) -> Node:
    root, position = Node(Kind.ROOT, spacing="\n"), 0
    documents = _documents(text)
    for document in documents:
        start = document.start_mark.index
        if _is_block(document):
            value = Node(Kind.VALUE)
            position = _fill(text, value, document, position)
        else:
            gap = _comments(text[position:start], root.children)
            value, position = _node(text, Kind.VALUE, start, document)
            value.gap = gap
        value.label = "document" if len(documents) == 1 else _label(document)
        root.children.append(value)
    root.tail = _comments(text[position:], root.children)
    return linked(root)


def members(text: str) -> tuple[list[Node], str]:
    """The nodes of a text that is one mapping, and the white space after them."""
    documents, node = _documents(text), Node(Kind.VALUE)
    if [type(each) for each in documents] != [yaml.MappingNode] or not _is_block(documents[0]):
        raise Unreadable("isn't a mapping")
    end = _fill(text, node, documents[0], 0)
    return node.children, _comments(text[end:], node.children)


def _documents(text: str) -> list[yaml.Node]:
    if len(text) > MOST_PARSED:
        raise Unreadable(f"has more than {MOST_PARSED:,} characters of YAML")
    try:
        return list(yaml.compose_all(text, _Loader))
    except Unreadable:
        raise
    except (yaml.YAMLError, ValueError, OverflowError):  # The last two for an escape past Unicode.
        raise Invalid("isn't valid YAML") from None


def _is_block(value: yaml.Node) -> bool:
    return isinstance(value, yaml.CollectionNode) and not value.flow_style and not _is_vector(value)


def _is_vector(value: yaml.Node) -> bool:
    items = value.value if isinstance(value, yaml.SequenceNode) else []
    return any(item.tag in _NUMBERS or is_option(item.value) for item in items)


def _pairs(value: yaml.Node) -> Sequence[tuple[yaml.Node | None, yaml.Node]]:
    is_mapping = isinstance(value, yaml.MappingNode)
    return value.value if is_mapping else [(None, item) for item in value.value]


def _label(value: yaml.Node) -> str:
    if not isinstance(value, yaml.MappingNode):
        return ""
    return record_label({str(key.value): item.value for key, item in value.value})


def _meaning(value: yaml.Node) -> str:
    if isinstance(value, yaml.ScalarNode):
        return f"{value.tag} {value.style} {value.value!r}"
    pairs = (f"{key and _meaning(key)}: {_meaning(item)}" for key, item in _pairs(value))
    return f"[{', '.join(pairs)}]"


def _end(value: yaml.Node) -> int:
    """A block collection's own end mark lies past the comments that follow it."""
    if isinstance(value, yaml.CollectionNode) and not value.flow_style:
        return _end(_pairs(value)[-1][1])
    return int(value.end_mark.index)


def _node(text: str, kind: Kind, start: int, value: yaml.Node) -> tuple[Node, int]:
    """The node that begins at `start`, with its key or dash, and where it ends."""
    if _is_block(value):
        first = _start(text, *_pairs(value)[0], value.start_mark.index)
        head = text[start:first].partition("\n")[0].rstrip()
        node = Node(kind, head)
        return node, _fill(text, node, value, start + len(head))
    end = start + len(text[start : _end(value)].rstrip())
    after = _AFTER.match(text, end)
    assert after is not None
    node = _flow(text, kind, start, value) or Node(kind, text[start:end], sense=_meaning(value))
    if node.brackets:
        node.tail += after[0]
    else:
        node.head += after[0]
    # Comments and anchors aren't in the parser's nodes, but an edit to one counts.
    node.sense += "".join(re.findall(r"(?:^|\s)(#.*|&\S+)", node.text()))
    return node, after.end()


def _start(text: str, key: yaml.Node | None, item: yaml.Node, position: int) -> int:
    if key:
        return int(key.start_mark.index)
    if text.startswith("-", position):
        return position
    dash = _DASH.search(text, position, item.start_mark.index + 1)
    if dash is None:
        raise Unreadable("has a list that can't be taken apart")
    return dash.start(1)


def _fill(text: str, node: Node, value: yaml.Node, position: int) -> int:
    """Give the node a block collection's children, and return where the last ends."""
    node.brackets = _brackets(value)
    node.sense, node.when_empty = node.brackets + node.head, f" {node.brackets}"
    for number, (key, item) in enumerate(_pairs(value)):
        first = value.start_mark.index
        start = _start(text, key, item, position if number else first)
        gap = _comments(text[position:start], node.children)
        child, position = _node(text, Kind.MEMBER if key else Kind.VALUE, start, item)
        child.gap, child.label = gap, _key(key) if key else _label(item)
        node.children.append(child)
        node.spacing = "\n" + " " * (start - text.rfind("\n", 0, start) - 1)
    return position


def _key(key: yaml.Node) -> str:
    return key.value or '""' if isinstance(key, yaml.ScalarNode) else _meaning(key)


def _flow(text: str, kind: Kind, start: int, value: yaml.Node) -> Node | None:
    """A collection in brackets, if nothing but commas and spaces lies between its items."""
    if not isinstance(value, yaml.CollectionNode) or _is_vector(value):
        return None
    brackets = _brackets(value)
    position = text.find(brackets[0], value.start_mark.index) + 1
    node = Node(kind, text[start:position], sense=brackets, brackets=brackets)
    node.separator, node.spacing = ",", " "
    for key, item in _pairs(value):
        first, last = (key or item).start_mark.index, item.end_mark.index
        gap = text[position:first]
        if gap.rstrip() != ("," if node.children else ""):
            return None
        kind, label = (Kind.MEMBER, _key(key)) if key else (Kind.VALUE, _label(item))
        node.children.append(Node(kind, text[first:last], label, gap.lstrip(","), _meaning(item)))
        position = last
    node.tail = text[position : value.end_mark.index]
    return node


def _brackets(value: yaml.Node) -> str:
    return "{}" if isinstance(value, yaml.MappingNode) else "[]"


def _comments(between: str, siblings: list[Node]) -> str:
    """Add a node for each line that isn't blank, and return the white space after the last."""
    end = 0
    for match in _COMMENT.finditer(between.rstrip()):
        siblings.append(Node(Kind.COMMENT, match[2], gap=match[1]))
        end = match.end()
    return between[end:]
