"""What becomes of each part: whether it lives, with which head, and under which parent.

A clash is settled by refusing their change, which leaves the part as ours has it. A refusal spreads
just far enough that no move or rewrite of theirs is applied by half.
"""

import re
from collections.abc import Callable, Iterable, Iterator

from memoryd.model.merge.endings import pick
from memoryd.model.merge.match import Match, Replacement
from memoryd.model.merge.parts import Part, Parts
from memoryd.model.trees.node import DATA, Kind, Node

HeadMerger = Callable[[Node | None, Node, Node], tuple[str, bool] | None]
"""Merges two heads that both changed. Gives the text and whether it is clean, or None."""

_MOST_TAKEN_APART = 200_000
"""In characters, of the heads that need a merge of their own. Any further one is a clash."""
_COMMAND = re.compile(r"(?i)\W*(?:args|argv|cmd|command|entrypoint)\W*")
"""The keys of arrays in which each word's position matters."""


class Decisions:
    """The outcome for every part of one merge."""

    def __init__(self, parts: Parts, merge_heads: HeadMerger) -> None:
        self.parts = parts
        self.refused: set[Part] = set()
        self.is_clean = True
        self.merged_heads: dict[Part, str] = {}
        self._of, self._merge_heads = parts.of, merge_heads
        self._taken_apart = 0
        self._refused_whole: set[Part] = set()
        self._replacements: dict[Node, list[Replacement]] = {}
        """Those of theirs, by each node that is in one."""
        self._replaced_by_us = self._replaced(parts.ours)
        self._replaced_by_them = self._replaced(parts.theirs)
        for part in parts.all:
            if part.ours and part.theirs:
                self._judge_kept(part, part.ours, part.theirs)
            elif part.base:
                self._judge_deleted(part, part.base)

    def _replaced(self, match: Match) -> set[Node]:
        """The old nodes for which a side has put something that the other side doesn't have."""
        found = set()
        for each in match.replacements:
            new = [e for e in each.new if not (self._of[e].ours and self._of[e].theirs)]
            if new:
                old = [e for top in each.old for e in top.walk() if e not in match.now]
                found.update(old)
                if match is self.parts.theirs:
                    own = Replacement(each.old, new)
                    for node in old + new:
                        self._replacements.setdefault(node, []).append(own)
        return found

    # Clashes

    def has_moved(self, part: Part, node: Node) -> bool:
        """Whether a side's node has another owner than the base's."""
        old = part.base
        if not (old and old.parent):
            return False
        return self._of[node.owner] is not self._of[old.owner]

    def _judge_kept(self, part: Part, ours: Node, theirs: Node) -> None:
        base = part.base
        if base and base.parent and self._of[ours.owner] is not self._of[theirs.owner]:
            we_moved, they_moved = self.has_moved(part, ours), self.has_moved(part, theirs)
            mover, other = (ours, theirs) if we_moved else (theirs, ours)
            if (we_moved and they_moved) or (_is_edited(base, other) and _is_edited(mover, other)):
                self.refuse(part, whole=ours.kind is Kind.PARAGRAPH)
        if ours.digest == theirs.digest or (base and base.digest in (ours.digest, theirs.digest)):
            return
        if ours.brackets != theirs.brackets or self._has_lost_its_subject(part, ours, theirs):
            self.refuse(part)
        elif (ours.brackets == "[]" and _COMMAND.fullmatch(ours.label)) or self._is_form(part):
            self.refuse(self._new_record_around(part) or part)
        elif ours.sense != theirs.sense and not (base and base.sense in (ours.sense, theirs.sense)):
            if merged := self._merged_head(base, ours, theirs):
                self.merged_heads[part] = merged[0]
                self.is_clean &= merged[1]
            else:
                self.refuse(self._new_record_around(part) or part, whole=ours.kind in DATA)

    def _merged_head(self, base: Node | None, ours: Node, theirs: Node) -> tuple[str, bool] | None:
        if ours.inner:
            if self._taken_apart > _MOST_TAKEN_APART:
                return None
            self._taken_apart += max(len(ours.head), len(theirs.head))
        return self._merge_heads(base, ours, theirs)

    def _has_lost_its_subject(self, part: Part, ours: Node, theirs: Node) -> bool:
        """Whether one side wrote below a head that the other may have turned into another thing."""
        for match, other in (self.parts.ours, theirs), (self.parts.theirs, ours):
            if part.base in match.unsure and ours.label != theirs.label:
                assert part.base is not None
                if other.label == part.base.label and self._has_arrivals(other):
                    return True
        return False

    def _is_form(self, part: Part) -> bool:
        """Whether both made this section, and gave different answers under its subheadings.

        Blended, nothing would say which answers belong together. But a file's title, or a heading
        with a date or a number, names one thing.
        """
        node = part.node
        if part.base or node.kind is not Kind.SECTION or re.search(r"\d", node.label):
            return False
        if node.parent and node.parent.kind is Kind.ROOT and node.head.startswith("# "):
            return False
        fields = [self._of[e] for e in node.children if e.kind is Kind.SECTION]
        answers = [(_prose(each.ours), _prose(each.theirs)) for each in fields]
        return sum(bool(ours - theirs and theirs - ours) for ours, theirs in answers) > 1

    def _has_arrivals(self, node: Node) -> bool:
        """Whether anything below it is new there, or has new words."""
        below = (each for child in node.children for each in child.walk())
        for each in below:
            part = self._of[each]
            if not part.base or part.base.label != each.label or self.has_moved(part, each):
                return True
        return False

    def _new_record_around(self, part: Part) -> Part | None:
        """Two new records with one id may be different things, so they aren't blended."""
        node = part.node.parent
        while node and not self._of[node].base:
            if node.kind is Kind.VALUE and node.parent and (node.rank or node.parent.brackets):
                return self._of[node]
            node = node.parent
        return None

    def _judge_deleted(self, part: Part, base: Node) -> None:
        kept = part.ours or part.theirs
        if kept is None:
            if base in self._replaced_by_us and base in self._replaced_by_them:
                self.refuse(part)
            return
        replaced = self._replaced_by_them if part.ours else self._replaced_by_us
        absorbed = (self.parts.theirs if part.ours else self.parts.ours).absorbed
        if base.kind in DATA and (base.label or base.children):
            clashes = kept.digest != base.digest or (base.children and self._was_touched(part))
        elif base.kind is Kind.PARAGRAPH:
            clashes = False
        elif base in absorbed and kept.sense != base.sense:
            is_wrapped = base.parent and base.parent.kind is Kind.PARAGRAPH
            self.refuse(self._of[base.parent if is_wrapped else absorbed[base]])
            clashes = True
        elif base.label and kept.label == base.label and kept.sense != base.sense:
            clashes = True  # Another bullet, number or spacing doesn't outweigh a deletion.
        elif self._was_touched(part):
            # The edit outweighs the deletion, unless it would come back without its children.
            clashes = bool(base.children) or (base in replaced and kept.sense != base.sense)
        else:
            clashes = base in replaced and base.rank <= 0 and self._has_arrivals(kept)
        if clashes:
            self.refuse(part)

    def _was_touched(self, part: Part) -> bool:
        """Of a part that one side deleted: whether the other edited or moved it."""
        base, kept = part.base, part.ours or part.theirs
        if not (base and kept):
            return False
        match = self.parts.ours if part.ours else self.parts.theirs
        return kept.sense != base.sense or self.has_moved(part, kept) or base in match.reordered

    def refuse(self, part: Part, *, whole: bool = True) -> None:
        """Give up their change to the part itself, and with `whole` to all below it."""
        self.is_clean = False
        self.refused.add(part)
        waiting = [part] if whole else []
        paragraph = part.theirs and part.theirs.parent
        is_paragraph = paragraph and paragraph.kind is Kind.PARAGRAPH
        if paragraph and is_paragraph and self.has_moved(self._of[paragraph], paragraph):
            waiting.append(self._of[paragraph])
        while waiting:
            if (each := waiting.pop()) not in self._refused_whole:
                self._refused_whole.add(each)
                self.refused.add(each)
                waiting += (self._of[node] for node in self._bound_to(each))

    def _bound_to(self, part: Part) -> Iterator[Node]:
        for node in part.base, part.theirs:
            if node:
                yield from node.children
                for old, new in self._replacements.pop(node, ()):
                    yield from old + new
                    old.clear()  # Once is enough.
                    new.clear()

    # The outcome

    def theirs(self, part: Part) -> Node | None:
        """Their node, unless it is refused."""
        return None if part in self.refused else part.theirs

    def source(self, part: Part) -> Node:
        """The node whose head the part gets."""
        base, ours, theirs = part.base, part.ours, self.theirs(part)
        if not (ours and theirs):
            return part.node
        if base and ours.sense != theirs.sense:
            return theirs if ours.sense == base.sense else ours
        return theirs if base and ours.head == base.head else ours

    def parent(self, part: Part) -> Part:
        base, ours, theirs = part.base, part.ours, self.theirs(part)
        if not (base and ours and theirs):
            return self._of[part.node.parent]
        old, first, second = self._of[base.parent], self._of[ours.parent], self._of[theirs.parent]
        if first is second:
            return first
        if self.has_moved(part, theirs) and not self.has_moved(part, ours):
            return second
        return pick(old, first, second) or first

    def children(self) -> dict[Part, set[Part]]:
        """What lives, by its parent. A deleted parent comes back for a child that lives."""
        found: dict[Part, set[Part]] = {}
        for part in self._living():
            while part is not self.parts.root:
                parent = self.parent(part)
                siblings = found.setdefault(parent, set())
                if part in siblings:
                    break
                siblings.add(part)
                part = parent
        return found

    def _living(self) -> Iterable[Part]:
        for part in self.parts.all:
            if part in self.refused:
                lives = part.ours is not None
            elif part.base and not (part.ours and part.theirs):
                lives = self._was_touched(part)
            else:
                lives = True
            if lives and part.node.kind is not Kind.PARAGRAPH:
                yield part


def _prose(section: Node | None) -> set[str]:
    paragraphs = [e for e in section.children if e.kind is Kind.PARAGRAPH] if section else []
    return {line.label for paragraph in paragraphs for line in paragraph.children}


def _is_edited(base: Node, node: Node) -> bool:
    """What is below a head may follow it when it moves. A paragraph is no head."""
    return node.digest != base.digest if base.kind is Kind.PARAGRAPH else node.sense != base.sense
