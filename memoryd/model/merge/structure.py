"""Merging a text by its structure, and checking that the result reads as it was meant to."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from memoryd.model.merge import audit, lines
from memoryd.model.merge.arrange import Arrangement
from memoryd.model.merge.decide import Decisions
from memoryd.model.merge.folding import Folded
from memoryd.model.merge.parts import Part, Parts
from memoryd.model.trees import records
from memoryd.model.trees.node import DATA, Invalid, Kind, Node, Reader, Unreadable

CLASH = "both sides changed the same part of it"
MOST_LINES = 50_000
_UNSAFE = "merged, it would not mean what its writers meant"
_MOST_CHECKED = 100_000
"""A result that reads wrongly is made again, until this many nodes have been checked."""
_MOST_TRIES = 20
"""Nor is it made more often than this."""

_MOST_AUDITS = 4
_DEFINITION = re.compile(r"^\[[^]\n]++]:", re.MULTILINE)

Place = tuple[int, str]
"""A line or a value, after a hash of the headings, parents and keys above it."""


def merge(read: Reader, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
    """What should be live, and why not all of theirs is in it, if so."""
    try:
        return _merge(read, base, ours, theirs)
    except Unreadable as error:
        # A template, or JSON with comments, has no structure that we know.
        is_foreign = all(_is_invalid(read, side) for side in (ours, theirs))
        if is_foreign and (by_lines := lines.merge(base, ours, theirs)) is not None:
            return by_lines, None
        return ours, f"both sides changed it, and it {error}"
    except RecursionError:
        return ours, "both sides changed it, and it is nested too deeply to merge"


def merge_lines(read: Reader, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
    """The same for a format in which lines that nobody touched say nothing of the others."""
    folded = Folded(base, ours, theirs)
    if any(text.count("\n") > MOST_LINES for text in folded.texts):
        return ours, f"both sides changed it, and more than {MOST_LINES:,} lines are in question"
    text, reason = merge(records.reader(read, folded.texts), *folded.texts)
    return folded.unfold(text), reason


def _merge(read: Reader, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
    our_tree, their_tree = _exact(read, ours), _exact(read, theirs)
    by_lines, strays = lines.merge(base, ours, theirs), None
    if by_lines is not None:
        strays = _strays(read, by_lines, our_tree, their_tree)
        if strays == set():
            return by_lines, None
    decisions = Decisions(Parts(_exact(read, base), our_tree, their_tree), merge_heads)
    result = checked(read, decisions)
    if result is None:
        return ours, _UNSAFE
    # A line may rightly be in a new place, since one side renamed or moved what is above it.
    if by_lines is not None and strays and strays <= set(_places(result)):
        return by_lines, None
    for _ in range(_MOST_AUDITS):
        if not (found := audit.to_refuse(decisions, result.text(), ours, theirs)):
            break
        for part in found:
            decisions.refuse(part)
        if (result := checked(read, decisions)) is None:
            return ours, _UNSAFE
    else:
        return ours, _UNSAFE
    return result.text(), None if decisions.is_clean else CLASH


def _is_invalid(read: Reader, text: str) -> bool:
    try:
        read(text)
    except (Unreadable, RecursionError) as error:
        return isinstance(error, Invalid)
    return False


def _exact(read: Reader, text: str) -> Node:
    tree = read(text)
    if tree.text() != text:
        raise Unreadable("has a form that can't be taken apart")
    return tree


def _strays(read: Reader, text: str, ours: Node, theirs: Node) -> set[Place] | None:
    """What stands where neither side has it. None if the text is broken, or doubles a key."""
    try:
        tree = read(text)
    except Unreadable:
        return None
    if _doubles_a_key(tree, ours, theirs):
        return None
    return set(_places(tree)).difference(_places(ours), _places(theirs))


def _doubles_a_key(tree: Node, ours: Node, theirs: Node) -> bool:
    doubled = _doubled(tree)
    return bool(doubled and doubled - _doubled(ours) - _doubled(theirs))


def _doubled(tree: Node) -> set[str]:
    """Keys, and the names of footnotes. A reader takes only one of two that are equal."""
    keys = {e.label for e in tree.walk() if e.label and not e.is_unique and e.kind in DATA}
    heads = (e.head for e in tree.walk() if e.kind is Kind.LINE and e.head.startswith("[^"))
    names = Counter(name for head in heads for name in _DEFINITION.findall(head))
    return keys | {name for name, count in names.items() if count > 1}


def checked(read: Reader, decisions: Decisions) -> Node | None:
    """The result as it reads. Text can change its neighbours' meaning, as a deeper heading does.

    So each time that it reads otherwise than it was built, their change before that is refused.
    """
    root = decisions.parts.root
    for _ in range(min(_MOST_TRIES, 1 + _MOST_CHECKED // len(decisions.parts.all))):
        built = Arrangement(decisions)
        if not (built.is_whole and root.ours and root.theirs):
            return None
        try:
            tree = read(built.tree.text())
        except Unreadable:
            return None
        if _doubles_a_key(tree, root.ours, root.theirs):
            return None
        if (wrong := _first_misread(built.tree, tree)) is None:
            return tree
        suspects = (e for e in built.parts[wrong::-1] if _is_their_change(decisions, e))
        if (suspect := next(suspects, None)) is None:
            return None
        decisions.refuse(suspect)
    return None


def _first_misread(built: Node, tree: Node) -> int | None:
    """The position in `walk` of the first node that isn't where it was put."""
    found = Counter(_places(tree))
    for position, (above, node) in enumerate(_chains(built)):
        for place in _places_of(above, node):
            if not found[place]:
                return position
            found[place] -= 1
    return None


def _is_their_change(decisions: Decisions, part: Part) -> bool:
    base, theirs = part.base, decisions.theirs(part)
    if theirs is None or decisions.source(part) is not theirs:
        return False
    return not (base and part.ours) or base.head != theirs.head or decisions.has_moved(part, theirs)


def _chains(root: Node) -> Iterator[tuple[int, Node]]:
    """Every node in the order of the text, after a hash of what it stands under."""
    waiting = [(0, root)]
    while waiting:
        yield (item := waiting.pop())
        above, node = item
        if node.children:
            if node.kind is not Kind.PARAGRAPH:
                above = hash((above, node.label))
            waiting += [(above, child) for child in reversed(node.children)]


def _places(root: Node) -> Iterator[Place]:
    for above, node in _chains(root):
        yield from _places_of(above, node)


def _places_of(above: int, node: Node) -> list[Place]:
    if node.kind in DATA:
        # A head that was merged inside has been checked there. A comment is in no value.
        return [(above, node.label + (node.brackets or node.sense))] if node.sense else []
    if node.kind is Kind.COMMENT:
        return []
    found = node.head.removesuffix("\n").split("\n") if node.head else []
    if node.kind is Kind.VERBATIM:
        above = hash((above, found[0]))
    return [(above, line) for line in found]


def _keys(root: Node) -> set[str]:
    return {member.label for document in root.children for member in document.children}


def merge_heads(base: Node | None, ours: Node, theirs: Node) -> tuple[str, bool] | None:
    """Inside a line of JSON Lines, a fenced block or a long value."""
    if ours.inner:
        with suppress(Unreadable):
            sides = [ours.inner(each.head if each else "") for each in (base, ours, theirs)]
            if base is None and _keys(sides[1]) != _keys(sides[2]):
                return None  # Two records of different shapes only happen to share a name.
            decisions = Decisions(Parts(*sides), merge_heads)
            if (tree := checked(ours.inner, decisions)) and (base or decisions.is_clean):
                return tree.text(), decisions.is_clean
        return None
    if base is None or ours.kind is Kind.ENTRY:
        return None
    merged = lines.merge(base.head, ours.head, theirs.head)
    return None if merged is None else (merged, True)
