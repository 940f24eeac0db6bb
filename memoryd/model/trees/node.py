"""The one kind of tree that every format is read into."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum, auto


class Unreadable(ValueError):
    """A text that a reader can't take apart. The message ends a sentence that begins with "it"."""


class Invalid(Unreadable):
    """A text that isn't of its format at all."""


class Kind(StrEnum):
    """What a node is."""

    ROOT = auto()
    SECTION = auto()
    """A heading, with all that is under it."""
    PARAGRAPH = auto()
    """Lines with no blank one between them. It has no text of its own."""
    LINE = auto()
    """One line, or the lines of one wrapped sentence."""
    ITEM = auto()
    RULE = auto()
    """A line such as `---`, which only sets things apart."""
    VERBATIM = auto()
    """A fenced block, or a comment of several lines."""
    TABLE = auto()
    ROW = auto()
    ENTRY = auto()
    """One of Hermes's."""
    MEMBER = auto()
    """A key with its value."""
    VALUE = auto()
    """An item of an array, or a whole document."""
    COMMENT = auto()


DATA = frozenset({Kind.MEMBER, Kind.VALUE})

Reader = Callable[[str], "Node"]


@dataclass(slots=True, eq=False)
class Node:
    """A piece of a text, which is its head, then each child after its gap, then its tail."""

    kind: Kind
    head: str = ""
    label: str = ""
    """What it is known by: a key, an id, or its words without their markup."""
    gap: str = ""
    """The white space before it."""
    sense: str = ""
    """What the head means, where different heads can mean the same. By default the head itself."""
    children: list["Node"] = field(default_factory=list)
    tail: str = ""
    brackets: str = ""
    """`{}` or `[]` for a value that can have children."""
    when_empty: str = ""
    """Its tail if it loses every child, where the brackets must then be written out."""
    separator: str = ""
    """What follows each child but the last."""
    spacing: str | None = None
    """The gap between two of its children, where the format needs one."""
    rank: int = 0
    """Siblings must be in the order of their ranks, or one would swallow the next."""
    inner: Reader | None = None
    """Takes its head apart, which is needed only if both sides changed that."""

    # These are set by `linked`.
    parent: "Node | None" = field(default=None, repr=False)
    before: "Node | None" = field(default=None, repr=False)
    digest: int = 0
    """Equal for nodes that mean the same, with all that is below them."""
    is_unique: bool = False
    """Whether it has a label that none of its siblings has."""

    @property
    def is_keyed(self) -> bool:
        """Whether its label alone says which thing it is."""
        return self.is_unique and self.kind in DATA

    @property
    def owner(self) -> "Node | None":
        """The heading, item, line or key that it stands under."""
        parent = self.parent
        return parent.parent if parent and parent.kind is Kind.PARAGRAPH else parent

    def walk(self) -> Iterator["Node"]:
        """It and all below it, in the order of the text."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            if node.children:
                waiting += node.children[::-1]

    def text(self) -> str:
        if not self.children:
            return self.head + self.tail
        inside = self.separator.join([child.gap + child.text() for child in self.children])
        return self.head + inside + self.tail


def linked(node: Node) -> Node:
    """Fill in what follows from a tree's shape."""
    node.sense = node.sense or node.head
    if not node.children:
        node.digest = hash((node.label, node.sense))
        return node
    counts, before = Counter(child.label for child in node.children), None
    for child in node.children:
        linked(child)
        child.parent, child.before, before = node, before, child
        child.is_unique = bool(child.label) and counts[child.label] == 1
    node.digest = hash((node.label, node.sense, *(child.digest for child in node.children)))
    return node


_IDS = ("id", "_id", "uuid", "key", "name")
_OPTION = re.compile(r"--?[A-Za-z][\w-]*")


def record_label(scalars: Mapping[str, object]) -> str:
    """What an array's item is known by, given its members. Empty if it has no id or name."""
    for key in _IDS:
        if isinstance(value := scalars.get(key), str | int):
            kind = scalars.get("type") if key == "name" else None
            return repr((key, value, kind))
    return ""


def is_vector(items: Sequence[object]) -> bool:
    """Whether an array's items have their meaning from their positions, so that it is one value.

    They do among numbers, and among a command's arguments.
    """
    return any(isinstance(item, int | float) or is_option(item) for item in items)


def is_option(item: object) -> bool:
    return isinstance(item, str) and bool(_OPTION.fullmatch(item))
