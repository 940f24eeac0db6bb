"""Building the merged tree: the order of each part's children, and the white space between them."""

from collections.abc import Sequence

from memoryd.model.merge import align
from memoryd.model.merge.decide import Decisions
from memoryd.model.merge.endings import pick
from memoryd.model.merge.parts import Part
from memoryd.model.trees.node import Kind, Node
from memoryd.model.trees.outline import is_title, quoted_depth

_LISTED = frozenset({Kind.ITEM, Kind.ROW, Kind.LINE})
_SET_APART = frozenset({Kind.PARAGRAPH, Kind.TABLE, Kind.RULE})


class Arrangement:
    """The tree that some decisions give."""

    def __init__(self, decisions: Decisions) -> None:
        self._decisions, self._parts, self._of = decisions, decisions.parts, decisions.parts.of
        self._children = decisions.children()
        self.parts: list[Part] = []
        """One for each node of the tree, in the order of the text."""
        self.tree = self._build(self._parts.root, "")
        self.is_whole = len(self.parts) == 1 + sum(map(len, self._children.values()))
        """False if each side moved one thing into the other, so that neither has a place."""

    def _build(self, part: Part, gap: str) -> Node:
        self.parts.append(part)
        source = self._decisions.source(part)
        node = Node(source.kind, source.head, source.label, gap, source.sense)
        node.brackets = source.brackets
        if part in self._decisions.merged_heads and part not in self._decisions.refused:
            node.head, node.sense = self._decisions.merged_heads[part], ""
        if part in self._children:
            node.separator, before = source.separator, None
            usual = _Gaps(part)
            for child in self._order(part):
                space = self._known_gap(part, before, child)
                if space is None:
                    space = self._new_gap(part, before, child, usual)
                node.children.append(self._build(child, space))
                before = child
        if source.when_empty and not node.children:
            node.tail = source.when_empty
        elif source.brackets or source.kind is Kind.ROOT:
            node.tail = self._tail(part, source, bool(node.children))
        return node

    def _tail(self, part: Part, source: Node, has_children: bool) -> str:
        """Of the sides that have the same brackets, those that are as full or empty have a say."""
        nodes = part.base, part.ours, self._decisions.theirs(part)
        tails = [
            each.tail
            if each and each.sense == source.sense and bool(each.children) == has_children
            else None
            for each in nodes
        ]
        if source.kind is Kind.ROOT and tails[0] is None and part.base:
            tails[0] = part.base.tail
        tail = pick(*tails)
        return source.tail.lstrip(",") if tail is None else tail

    # Order

    def _order(self, parent: Part) -> list[Part]:
        """Ours, with each run of what they put somewhere placed after the same neighbour."""
        living = self._children[parent]
        ours, theirs = self._sides(parent)
        anchors = {ours[i] for i, _ in align.pairs(ours, theirs)}
        our_runs = _runs(ours, anchors, living)
        their_runs = _runs(theirs, anchors, living.difference(ours))
        order = _together(None, our_runs.get(None, []), their_runs.get(None, []))
        for anchor in (each for each in ours if each in anchors):
            if anchor in living:
                order.append(anchor)
            if anchor in our_runs or anchor in their_runs:
                order += _together(anchor, our_runs.get(anchor, []), their_runs.get(anchor, []))
        return sorted(order, key=lambda part: self._decisions.source(part).rank)

    def _sides(self, parent: Part) -> tuple[list[Part], list[Part]]:
        """Each side's children, less those that the other side has put in another order."""
        ours, theirs = (
            [self._of[node] for node in side.children] if side else []
            for side in (parent.ours, parent.theirs)
        )
        we_moved = {part for part in ours if part.base in self._parts.ours.reordered}
        they_moved = {part for part in theirs if part.base in self._parts.theirs.reordered}
        they_moved -= self._decisions.refused
        if we_moved and they_moved:
            both = set(ours).intersection(theirs)
            if [e for e in ours if e in both] != [e for e in theirs if e in both]:
                self._decisions.is_clean = False
            they_moved.clear()
        return [e for e in ours if e not in they_moved], [e for e in theirs if e not in we_moved]

    # White space

    def _known_gap(self, parent: Part, before: Part | None, part: Part) -> str | None:
        """That of the versions in which the two are neighbours."""
        of = self._of
        return pick(
            *[
                node.gap
                if node
                and of[node.parent] is parent
                and (node.before and of[node.before]) is before
                else None
                for node in (part.base, part.ours, part.theirs)
            ]
        )

    def _new_gap(self, parent: Part, before: Part | None, part: Part, usual: "_Gaps") -> str:
        node, holder = part.node, self._decisions.source(parent)
        if before is None:
            firsts = (e.children[0].gap if e and e.children else None for e in _versions(parent))
            return pick(*firsts) or ""
        kinds = before.node.kind, node.kind
        if node.before and (node.before.kind, node.kind) == kinds:
            return node.gap
        if holder.spacing is not None:
            return node.gap if "\n" in node.gap else holder.spacing
        if (known := usual.get(kinds)) is not None:
            return known
        if kinds[0] is kinds[1] and node.kind in _LISTED:
            return ""
        if _SET_APART.intersection(kinds):
            return node.gap or "\n"
        return node.gap or self._parts.root.node.tail


def _versions(part: Part) -> Sequence[Node | None]:
    return part.base, part.ours, part.theirs


class _Gaps:
    """The gaps that a parent's versions have between children of two kinds."""

    def __init__(self, parent: Part) -> None:
        self._parent = parent
        self._found: dict[tuple[Kind, Kind], str] | None = None

    def get(self, kinds: tuple[Kind, Kind]) -> str | None:
        if self._found is None:
            nodes = (child for e in _versions(self._parent) if e for child in e.children)
            self._found = {(e.before.kind, e.kind): e.gap for e in nodes if e.before}
        return self._found.get(kinds)


def _runs(side: list[Part], anchors: set[Part], wanted: set[Part]) -> dict[Part | None, list[Part]]:
    """The wanted parts that follow each anchor."""
    runs: dict[Part | None, list[Part]] = {}
    anchor = None
    for part in side:
        if part in anchors:
            anchor = part
        elif part in wanted:
            runs.setdefault(anchor, []).append(part)
    return runs


def _together(anchor: Part | None, ours: list[Part], theirs: list[Part]) -> list[Part]:
    """Ours first, unless theirs would then read as part of ours, or be cut off from their list."""
    if not (ours and theirs):
        return ours + theirs
    first = theirs[0].node
    if anchor and anchor.node.kind is first.kind is Kind.ITEM and not is_title(first):
        ends = (n for n, e in enumerate(ours) if e.node.kind is not Kind.ITEM or is_title(e.node))
        cut = next(ends, len(ours))
        return ours[:cut] + theirs + ours[cut:]
    if ours[-1].node.kind is Kind.COMMENT or quoted_depth(first) > quoted_depth(ours[0].node) > 0:
        return theirs + ours
    our_title, their_title = (_first_title(run) for run in (ours, theirs))
    if our_title is not None and their_title != 0 and (our_title == 0 or their_title is None):
        return theirs + ours
    return ours + theirs


def _first_title(run: list[Part]) -> int | None:
    return next((n for n, part in enumerate(run) if is_title(part.node)), None)
