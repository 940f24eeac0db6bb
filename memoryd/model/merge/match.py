"""Which node of one side each node of the base has become.

The surest evidence is used first: equal nodes and labels, then a head that changed above the same
children, then moves, and last of all likeness. What is left was deleted or added.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from memoryd.model.merge import align, likeness
from memoryd.model.trees.node import DATA, Kind, Node


class Replacement(NamedTuple):
    """Nodes of the base that went, and the new ones that stand in their place."""

    old: list[Node]
    new: list[Node]


def token(node: Node) -> Hashable:
    return node.label or node.digest


class Match:
    """The base's nodes, paired with those of one side."""

    def __init__(self, base: Node, side: Node) -> None:
        self.now: dict[Node, Node] = {}
        self.was: dict[Node, Node] = {}
        self.unsure: set[Node] = set()
        """Old nodes whose new head may be about something else."""
        self.reordered: set[Node] = set()
        self.replacements: list[Replacement] = []
        self.absorbed: dict[Node, Node] = {}
        """Old nodes that went, each with the old neighbour that has taken in its words."""
        self._base, self._side = base, side
        self._changed: list[Node] = []
        """Old nodes whose children differ. It grows while it is gone through."""
        self._likeness = likeness.Likeness()
        self._counts: Counter[tuple[str, str]] = Counter()
        self._evidences: dict[Node, set[tuple[str, str]]] = {}
        self._pair(base, side)
        for old in self._changed:
            for gap in self._gaps(old):
                self._find_renames(*gap)
        self._find_moves()

    def added(self) -> Iterator[Node]:
        return (node for node in self._side.walk() if node not in self.was)

    def _gone(self) -> Iterator[Node]:
        return (node for node in self._base.walk() if node not in self.now)

    def forget(self, old: Node) -> None:
        for node in self.now[old].walk():
            if node in self.was:
                del self.now[self.was.pop(node)]

    # Equal nodes and labels

    def _pair(self, old: Node, new: Node) -> None:
        self.now[old], self.was[new] = new, old
        if not (old.children or new.children):
            return
        before = [node for node in old.children if node not in self.now]
        after = [node for node in new.children if node not in self.was]
        if old.digest != new.digest:
            self._changed.append(old)
        for i, k in align.pairs([e.digest for e in before], [e.digest for e in after]):
            self._pair(before[i], after[k])
        before = [node for node in before if node not in self.now]
        after = [node for node in after if node not in self.was]
        self._pair_equal(before, after)
        labelled = {_name(e): e for e in after if e.is_unique and e not in self.was}
        for node in before:
            same = labelled.get(_name(node))
            if same and node.is_unique and node not in self.now and same not in self.was:
                self._pair(node, same)
        old_leads, new_leads = _by(_lead, before), _by(_lead, after)
        for lead, node in old_leads.items():
            if (same := new_leads.get(lead)) and node not in self.now and same not in self.was:
                self._pair(node, same)

    def _pair_equal(self, before: Sequence[Node], after: Sequence[Node]) -> None:
        waiting: defaultdict[int, deque[Node]] = defaultdict(deque)
        for node in after:
            waiting[node.digest].append(node)
        for node in before:
            equal = waiting.get(node.digest)
            while equal and node not in self.now:
                if (same := equal.popleft()) not in self.was:
                    self._pair(node, same)

    def _gaps(self, old: Node) -> list[Replacement]:
        """Between each two children that kept their order: those that went, and those that came."""
        if old not in self.now:
            return []
        before, after = old.children, self.now[old].children
        gaps = []
        for edit in align.edits(before, [self.was.get(node, node) for node in after]):
            gone = [node for node in before[edit.start : edit.end] if node not in self.now]
            gone = [node for node in gone if not likeness.is_placeholder(node)]
            come = [node for node in after[edit.new_start : edit.new_end] if node not in self.was]
            if gone and come:
                gaps.append(Replacement(gone, come))
        return gaps

    # By what stands under them

    def is_rare(self, node: Node) -> bool:
        """A line that the base has many times says nothing of where its parent went."""
        if node.kind is Kind.PARAGRAPH:
            return any(map(self.is_rare, node.children))
        if not self._counts:
            self._counts.update(map(_own, self._base.walk()))
        return self._counts[_own(node)] <= 1 and not likeness.is_stock(node)

    def _evidence(self, node: Node) -> set[tuple[str, str]]:
        if node not in self._evidences:
            below = (each for child in node.children for each in child.walk())
            self._evidences[node] = {_own(e) for e in below if e.head and self.is_rare(e)}
        return self._evidences[node]

    def _shares_children(self, old: Node, new: Node) -> bool:
        before, after = self._evidence(old), self._evidence(new)
        shared = len(before & after)
        is_little_new = 2 * shared >= len(after) or likeness.is_reworded(old, new)
        return shared > 0 and 2 * shared >= len(before) and is_little_new

    def _find_renames(self, gone: list[Node], come: list[Node]) -> None:
        holders = {each: new for new in come if not new.is_keyed for each in self._evidence(new)}
        for old in (each for each in gone if each.children and not each.is_keyed):
            votes = Counter(holders[each] for each in sorted(self._evidence(old) & holders.keys()))
            for new, _ in votes.most_common(1):
                if new not in self.was and new.kind is old.kind and self._shares_children(old, new):
                    self._pair(old, new)

    def _find_moves(self) -> None:
        come = list(self.added())
        gone = [e for e in self._gone() if e.owner in self.now or self.is_rare(e)] if come else []
        by_label = {_name(node): node for node in come if node.label}
        for old in (each for each in gone if each.label):
            new = by_label.get(_name(old))
            if new and old not in self.now and new not in self.was:
                is_bare = not (old.children or old.kind is Kind.MEMBER) and self.is_rare(old)
                if is_bare or self._shares_children(old, new):
                    self._pair(old, new)
        movable = [e for e in gone if e.kind is not Kind.RULE and not likeness.is_stock(e)]
        self._pair_equal(movable, come)

    # By likeness

    def find_rewrites(self, common: Collection[Hashable]) -> None:
        """What the other side has added too is in `common`, and is never taken for a rewrite."""

        def is_free(node: Node) -> bool:
            return node not in self.was and not node.is_keyed and token(node) not in common

        for parent in self._changed:
            self._pair_subjects(parent, is_free)
            for gone, come in self._gaps(parent):
                self._rewrite([e for e in gone if not e.is_keyed], list(filter(is_free, come)))
        if any(node.head and not node.is_keyed for node in self._gone()):
            every = [node for node in self._base.walk() if _may_move(node)]
            come = [node for node in self.added() if _may_move(node) and is_free(node)]
            for old, new in self._likeness.origins(every, come):
                if not (old in self.now or new in self.was or likeness.is_stock(old)):
                    self._pair_loosely(old, new)

    def _pair_subjects(self, parent: Node, is_free: Callable[[Node], bool]) -> None:
        """The row about one host may have come to look more like the row about another."""
        if parent in self.now:
            after = _by(likeness.subject, self.now[parent].children)
            for subject, old in _by(likeness.subject, parent.children).items():
                if old not in self.now and (new := after.get(subject)) and is_free(new):
                    self._pair_loosely(old, new)

    def _rewrite(self, gone: list[Node], come: list[Node]) -> None:
        for old, new in self._likeness.best_pairs(gone, come):
            self._pair_loosely(old, new)
        if len(gone) == len(come) and not any(old in self.now for old in gone):
            for old, new in zip(gone, come, strict=True):
                if old.kind is new.kind:
                    self._pair_loosely(old, new)

    def _pair_loosely(self, old: Node, new: Node) -> None:
        if old.kind in DATA and (old.children or new.children):
            return  # Two records can look alike and be about different things.
        if old.kind is Kind.SECTION and not old.is_unique and not self._shares_children(old, new):
            return  # Nor does a heading that many entries have say which entry this is.
        if likeness.is_same_subject(old, new):
            self._pair(old, new)
        elif old.kind is not Kind.SECTION:
            self._pair(old, new)
            self.unsure.add(old)

    def finish(self) -> None:
        """Note what changed places, and what was replaced."""
        for old in self._changed:
            if new := self.now.get(old):
                kept = [e for e in old.children if e in self.now and self.now[e].parent is new]
                order = [self.was[e] for e in new.children if e in self.was]
                for edit in align.edits(kept, order):
                    self.reordered.update(kept[edit.start : edit.end])
                self._find_absorbed(old.children)
                self._find_absorbed(old.children[::-1])
            for gap in self._gaps(old):
                self.replacements += _replacements(gap)

    def _find_absorbed(self, siblings: Sequence[Node]) -> None:
        """Entries may be joined into one, or a paragraph be wrapped at other places."""
        old = None
        for is_gone, group in groupby(siblings, lambda e: e not in self.now and _may_move(e)):
            run = list(group)
            if is_gone and old and (new := self.now.get(old)):
                self.absorbed.update(dict.fromkeys(likeness.taken_in(old, new, run), old))
            old = run[-1]


def _name(node: Node) -> tuple[Kind, str]:
    """A task is the same one, ticked or not."""
    return node.kind, likeness.unticked(node.label)


def _own(node: Node) -> tuple[str, str]:
    """What it says by itself, however it is marked up."""
    return node.label, node.sense if node.kind in DATA or not node.label else ""


def _by(name_of: Callable[[Node], str], nodes: Sequence[Node]) -> dict[str, Node]:
    """Those that have a name which no other has."""
    names = list(map(name_of, nodes))
    counts = Counter(names)
    return {name: e for name, e in zip(names, nodes, strict=True) if name and counts[name] == 1}


def _lead(node: Node) -> str:
    """A paragraph's first line, if it has others under it."""
    is_led = node.kind is Kind.PARAGRAPH and node.children[0].children
    return node.children[0].label if is_led else ""


def _may_move(node: Node) -> bool:
    return bool(node.head) and node.kind is not Kind.RULE and node.kind not in DATA


def _replacements(gap: Replacement) -> Iterator[Replacement]:
    """A key is replaced only by one with its value, and a section only by one that is like it."""
    gone, come = ([e for e in side if not e.is_keyed and e.rank <= 0] for side in gap)
    if gone and come:
        yield Replacement(gone, come)
    renamed = {_value(node): node for node in gap.new if node.is_keyed}
    sections = [node for node in gap.new if node.rank > 0 and not node.is_keyed][:20]
    openings = {node: likeness.opening(node) for node in sections}
    for old in gap.old:
        if old.is_keyed and _value(old) in renamed:
            yield Replacement([old], [renamed[_value(old)]])
        elif old.rank > 0:
            opening = likeness.opening(old)
            if alike := [e for e in sections if likeness.resembles(opening, openings[e])]:
                yield Replacement([old], alike)


def _value(node: Node) -> Hashable:
    return node.brackets or node.sense, *(child.digest for child in node.children)
