"""JSON and JSON Lines. Python's parser reads every value, and this module notes where each lies."""

import json
import re

from memoryd.model.trees.node import (
    Invalid,
    Kind,
    Node,
    Unreadable,
    is_vector,
    linked,
    record_label,
)

MOST_VALUES = 100_000

_SPACE = re.compile(r"[ \t\n]*")


def read(text: str) -> Node:
    root = Node(Kind.ROOT, tail=text)
    if text.strip():
        try:
            json.loads(text)
        except ValueError:
            raise Invalid("isn't valid JSON") from None
        start = _skip(text, 0)
        value, end, _ = _Scanner(text).value(Kind.VALUE, start, start)
        value.gap, value.label = text[:start], "document"
        root.children, root.tail = [value], text[end:]
    return linked(root)


def has_records(text: str) -> bool:
    """Whether it is JSON Lines by its looks. Some programs call such a file `memory.json`."""
    lines = [line for line in text.split("\n") if line]
    return len(lines) > 1 and all(line[0] == "{" and line[-1] == "}" for line in lines)


def read_lines(text: str) -> Node:
    """A line that isn't JSON, such as one that a crash cut short, is a value like any other."""
    root, blanks = Node(Kind.ROOT, spacing=""), ""
    for line in re.findall(r".*\n", text):
        if line.isspace():
            blanks += line
            continue
        node = Node(Kind.VALUE, line, gap=blanks, inner=read)
        try:
            value = json.loads(line)
        except ValueError:
            value = None
        else:
            node.sense = json.dumps(value, sort_keys=True)
        if isinstance(value, dict):
            node.label = record_label(value)
        root.children.append(node)
        blanks = ""
    root.tail = blanks
    return linked(root)


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


class _Scanner:
    """Walks a text that is known to be valid."""

    def __init__(self, text: str) -> None:
        self._text = text
        # A number stays as it was written, since a float would round it.
        self._decode = json.JSONDecoder(parse_float=lambda _: 0.0).raw_decode
        self._left = MOST_VALUES

    def value(self, kind: Kind, start: int, at: int) -> tuple[Node, int, object]:
        """The node that begins at `start` and has its value at `at`, its end, and any scalar."""
        text = self._text
        self._left -= 1
        if self._left < 0:
            raise Unreadable(f"has more than {MOST_VALUES:,} values")
        if text[at] not in "{[":
            scalar, end = self._decode(text, at)
            sense = repr(scalar) if isinstance(scalar, str) else text[at:end]
            return Node(kind, text[start:end], sense=sense), end, scalar
        brackets = "{}" if text[at] == "{" else "[]"
        node = Node(kind, text[start : at + 1], sense=brackets, brackets=brackets, separator=",")
        end, scalars = self._children(node, at + 1)
        if brackets == "{}":
            node.label = record_label(scalars)
        elif is_vector(list(scalars.values())):
            node = Node(kind, text[start:end], sense=f"[{','.join(map(Node.text, node.children))}]")
        return node, end, None

    def _children(self, node: Node, position: int) -> tuple[int, dict[str, object]]:
        text, scalars = self._text, {}
        while text[start := _skip(text, position)] not in "]}":
            if node.brackets == "{}":
                key, colon = self._decode(text, start)
                at = _skip(text, _skip(text, colon) + 1)
                child, end, scalars[key] = self.value(Kind.MEMBER, start, at)
                child.label = key or '""'
            else:
                child, end, scalars[str(start)] = self.value(Kind.VALUE, start, start)
            child.gap, position = text[position:start], end
            node.children.append(child)
            if text[comma := _skip(text, end)] == ",":
                child.tail += text[end:comma]
                position = comma + 1
        node.tail = text[position : start + 1]
        node.spacing = node.children[-1].gap or " " if node.children else " "
        return start + 1, scalars
