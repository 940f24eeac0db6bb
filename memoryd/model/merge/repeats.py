"""Which new nodes both sides have added under one parent, so that they are kept once.

Equal text isn't enough. `- Result: failed` below two different new lines says two things, and so
does a line that follows a different one in its paragraph.
"""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Hashable, Iterator, Sequence

from memoryd.model.merge.likeness import unticked
from memoryd.model.trees.node import DATA, Kind, Node
from memoryd.model.trees.outline import field_of, is_label

_TURN = re.compile(r"""\brole["']?\s*[:=]\s*["']?(?:user|assistant|tool|human|ai|model)\b""")


def find(ours: Sequence[Node], theirs: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """Given each side's new children of one parent, in order."""
    our_names, their_names = _names(ours, theirs), _names(theirs, ours)
    our_own = _introduced(our_names, set(their_names.values()))
    their_own = _introduced(their_names, set(our_names.values()))
    our_fields, their_fields = _fields(our_names, their_names), _fields(their_names, our_names)
    in_both = set(our_fields.values()) & set(their_fields.values())
    our_own.update(_in_records(ours, {e for e in our_fields if our_fields[e] in in_both}))
    their_own.update(_in_records(theirs, {e for e in their_fields if their_fields[e] in in_both}))
    waiting: defaultdict[Hashable, deque[Node]] = defaultdict(deque)
    for node, name in our_names.items():
        waiting[name].append(node)
    for node, name in their_names.items():
        if (same := waiting.get(name)) and not (same[0] in our_own and node in their_own):
            yield same.popleft(), node


def _names(nodes: Sequence[Node], others: Sequence[Node]) -> dict[Node, Hashable]:
    """Two nodes are the same thing if their names are equal."""
    ambiguous = {node.label for node in others if not node.is_unique}
    beginnings = {_lines(node) for node in others if node.kind is Kind.PARAGRAPH}
    followed = {node.before for node in nodes if node.kind is Kind.PARAGRAPH}
    names: dict[Node, Hashable] = {}
    for node in nodes:
        if node.is_unique and node.label not in ambiguous and not _leads_lines(node):
            names[node] = node.kind, unticked(node.label)
        elif node.kind is Kind.PARAGRAPH:
            names[node] = _paragraph_name(node, beginnings, node in followed)
        else:
            names[node] = node.digest
    following = 0
    for node in reversed(nodes):  # A rule belongs with all that it sets apart.
        following = hash((following, node.digest))
        if node.kind is Kind.RULE:
            names[node], following = following, 0
        above = node.before
        if above and above.kind is Kind.COMMENT and above in names and node.gap.count("\n") == 1:
            names[above] = hash((above.digest, names[node]))  # It is about the line below it.
    return names


def _fields(names: dict[Node, Hashable], others: dict[Node, Hashable]) -> dict[Node, str]:
    """Of the nodes that only this side has."""
    shared = set(others.values())
    return {e: key for e, name in names.items() if name not in shared and (key := field_of(e))}


def _in_records(nodes: Sequence[Node], differing: set[Node]) -> set[Node]:
    """The fields that follow one which the other side has filled in differently."""
    found = set(differing)
    for node in nodes:
        if node.before in found and field_of(node):
            found.add(node)
    return found


def _leads_lines(node: Node) -> bool:
    """What follows "User:" is one turn, so it isn't blended with another as a list would be."""
    return node.kind is Kind.LINE and any(e.kind is Kind.PARAGRAPH for e in node.children[:1])


def _lines(paragraph: Node) -> tuple[int, ...]:
    return tuple(line.digest for line in paragraph.children)


def _paragraph_name(node: Node, others: Collection[tuple[int, ...]], is_followed: bool) -> Hashable:
    first, lines = node.children[0], _lines(node)
    if first.children and not _leads_lines(first):
        return Kind.LINE, first.label
    assert node.parent is not None
    is_set_apart = (
        is_followed or node.gap or (node is node.parent.children[-1] and node.parent.tail)
    )
    if not (is_set_apart or any(line.children for line in node.children)):
        return Kind.PARAGRAPH, node.before and node.before.label  # Only lines, added at one place.
    # One side may have written more of it.
    shorter = (lines[:size] for size in range(1, min(len(lines), 100)))
    return next((each for each in shorter if each in others), lines)


def _introduced(names: dict[Node, Hashable], shared: Collection[Hashable]) -> set[Node]:
    """Those that depend on something new before them, which the other side doesn't have."""
    found: set[Node] = set()
    previous, after_label, after_text, after_anything = None, False, False, False
    for node, name in names.items():
        if node.before is not previous:
            after_label = after_text = after_anything = False
        previous = node
        if node.kind is Kind.RULE:
            depends = after_anything
        elif node.kind is Kind.PARAGRAPH:
            depends = after_label and not node.children[0].children
        elif node.kind in DATA:  # A turn of a conversation answers the one before it.
            depends = after_anything and not node.label and bool(_TURN.search(node.text()))
        else:
            depends = after_text and node.kind is not Kind.SECTION
        if depends:
            found.add(node)
        if depends or name not in shared:
            after_anything = True
            after_text |= node.kind in (Kind.LINE, Kind.PARAGRAPH, Kind.RULE)
            after_label |= node.kind is Kind.RULE or (
                node.kind is Kind.PARAGRAPH and is_label(node.children[0])
            )
    return found
