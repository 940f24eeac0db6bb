"""The three trees as one set of parts, each a thing with its node in every version that has it."""

from dataclasses import dataclass

from memoryd.model.merge import repeats
from memoryd.model.merge.match import Match, token
from memoryd.model.trees.node import Node


@dataclass(slots=True, eq=False)
class Part:
    """One thing in the file. A version that lacks it has None."""

    base: Node | None
    ours: Node | None
    theirs: Node | None

    @property
    def node(self) -> Node:
        """Ours, or else whichever there is."""
        node = self.ours or self.theirs or self.base
        assert node is not None
        return node


class Parts:
    """Every part, with each side's match to the base."""

    def __init__(self, base: Node, ours: Node, theirs: Node) -> None:
        self.ours, self.theirs = Match(base, ours), Match(base, theirs)
        self._drop_false_moves()
        common = set(map(token, self.ours.added())) & set(map(token, self.theirs.added()))
        for match in self.ours, self.theirs:
            match.find_rewrites(common)
            match.finish()
        self.all: list[Part] = []
        self.of: dict[Node | None, Part] = {}
        for old in base.walk():
            self._add(Part(old, self.ours.now.get(old), self.theirs.now.get(old)))
        for part in self.all:  # It grows meanwhile.
            if part.ours and part.theirs and part.ours.children and part.theirs.children:
                sides = part.ours.children, part.theirs.children
                new = ([node for node in side if node not in self.of] for side in sides)
                for pair in repeats.find(*new):
                    self._add(Part(None, *pair))
        for node in ours.walk():
            if node not in self.of:
                self._add(Part(None, node, None))
        for node in theirs.walk():
            if node not in self.of:
                self._add(Part(None, None, node))
        self.root = self.all[0]

    def _add(self, part: Part) -> None:
        self.all.append(part)
        self.of[part.base] = self.of[part.ours] = self.of[part.theirs] = part

    def _drop_false_moves(self) -> None:
        """Both sides may have dropped a stock line, and each written it again somewhere else."""
        for old in list(self.ours.now):
            if not (old.owner and old in self.ours.now and old in self.theirs.now):
                continue
            ours, theirs = self.ours.now[old].owner, self.theirs.now[old].owner
            if not (ours and theirs) or ours.label == theirs.label:
                continue
            origins = self.ours.was.get(ours), self.theirs.was.get(theirs)
            is_from_old_entry = old.owner not in self.ours.now and old.owner not in self.theirs.now
            if (is_from_old_entry and origins == (None, None)) or (
                old.owner not in origins and not self.ours.is_rare(old)
            ):
                self.ours.forget(old)
                self.theirs.forget(old)
