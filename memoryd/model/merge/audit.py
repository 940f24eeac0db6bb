"""A last look at a merged text, for what a wrong match between the trees would double or drop.

Two entries may rightly share a stock line. So a line that the result has more often than either
side counts only if the two sides put it at one place, and it is too long to be equal by chance, or
is markup, or was in the base. A shorter line counts where the merge has clashed elsewhere, or where
the sides added much else alike.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from memoryd.model.merge.decide import Decisions
from memoryd.model.merge.likeness import Likeness, are_versions, is_stock
from memoryd.model.merge.parts import Part, Parts
from memoryd.model.trees.node import DATA, Kind, Node

_SHORT_LINE, _LONG_LINE = 30, 100
_MUCH_IN_COMMON = 300
"""With this many new characters in common, the sides have taken one text from one source."""


def to_refuse(decisions: Decisions, result: str, ours: str, theirs: str) -> set[Part]:
    parts = decisions.parts
    changes = [e for e in parts.all if _is_changed(e) and e.node.kind not in (*DATA, Kind.COMMENT)]
    counts, first, second = (Counter(text.split("\n")) for text in (result, ours, theirs))
    said = {line for line in first & second if any(map(str.isalnum, line)) and "```" not in line}
    # An underline says nothing, but one too many shows a heading that is there under two names.
    headings = (_lines(e.ours) for e in changes if e.node.kind is Kind.SECTION)
    said.update(line for lines in headings for line in lines if line and line in second)
    extra = {line for line in said if counts[line] > max(first[line], second[line])}
    found = {*_versions(parts, changes), *_doubling(decisions, changes, extra)}
    if not decisions.is_clean:  # Otherwise each side has deleted another copy of the line.
        missing = said - counts.keys()
        found.update(_deletion(parts, e) for e in changes if _lines(e.ours) & missing)
    return found - decisions.refused


def _is_changed(part: Part) -> bool:
    base, ours, theirs = part.base, part.ours, part.theirs
    return not (base and ours and theirs and base.head == ours.head == theirs.head)


def _lines(node: Node | None) -> set[str]:
    return set(node.head.split("\n")) if node else set()


def _deletion(parts: Parts, part: Part) -> Part:
    """The outermost thing around it that they deleted."""
    while part.ours and part.ours.parent and not parts.of[part.ours.parent].theirs:
        part = parts.of[part.ours.parent]
    return part


def _doubling(decisions: Decisions, changes: Sequence[Part], extra: set[str]) -> Iterator[Part]:
    parts = decisions.parts
    is_doubtful = _in_common(changes) >= _MUCH_IN_COMMON or not decisions.is_clean
    # Where we have each line and they don't. None stands for a part that the base had.
    ours: defaultdict[str, set[Part | None]] = defaultdict(set)
    for part in changes:
        for line in (_lines(part.ours) - _lines(part.theirs)) & extra:
            ours[line].add(None if part.base else _place(parts, part)[1])
    tagged: set[Node] = set()
    for part in (each for each in changes if not is_stock(each.node)):
        for line in (_lines(decisions.theirs(part)) - _lines(part.ours)) & extra:
            top, place = _place(parts, part)
            if part.base and part.ours:  # Both may have corrected different lines to this.
                is_double = ours[line] != {None}
            elif part.base or None in ours[line]:
                is_double = True
            else:
                is_suspect = _stands_out(line, _SHORT_LINE if is_doubtful else _LONG_LINE)
                is_double = is_suspect and place in ours[line]
            if is_double:
                yield top
                if top.theirs and _is_tag(line):
                    tagged.add(top.theirs)
    yield from _added_with(parts, tagged)


def _added_with(parts: Parts, tags: set[Node]) -> Iterator[Part]:
    """What they added next to a tag. Without the tag it would land inside one of ours, or bare."""
    for parent in {tag.parent for tag in tags if tag.parent}:
        for is_new, group in groupby(parent.children, lambda node: not parts.of[node].base):
            run = list(group)
            if is_new and not tags.isdisjoint(run):
                yield from (parts.of[node] for node in run if not parts.of[node].ours)


def _place(parts: Parts, part: Part) -> tuple[Part, Part]:
    """The outermost new thing around it that only its side has, and the owner that all have."""
    top = part
    while not (part.base and part.ours and part.theirs) or part.node.kind is Kind.PARAGRAPH:
        if not (part.base or (part.ours and part.theirs)):
            top = part
        part = parts.of[part.node.parent]
    return top, part


def _in_common(changes: Sequence[Part]) -> int:
    return sum(len(e.node.head) for e in changes if e.ours and e.theirs and not e.base)


def _stands_out(line: str, length: int) -> bool:
    return len(line) > length or _is_tag(line)


def _is_tag(line: str) -> bool:
    return line.lstrip().startswith("<")


def _versions(parts: Parts, changes: Sequence[Part]) -> Iterator[Part]:
    """Where both sides added much the same text, the pieces of it that differ a little."""
    if _in_common(changes) < _MUCH_IN_COMMON:
        return
    new = [part for part in changes if not part.base]
    sides: defaultdict[Part, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for part in (each for each in new if each.node.head and not (each.ours and each.theirs)):
        sides[parts.of[part.node.owner]][part.ours is None].append(part.node)
    likeness = Likeness()
    for ours, theirs in sides.values():
        for first, second in likeness.best_pairs(ours, theirs):
            if are_versions(first, second):
                yield _place(parts, parts.of[second])[0]
