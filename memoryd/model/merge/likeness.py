"""Judging whether a new node is an old one in other words."""

import re
from collections.abc import Iterator, Sequence

from rapidfuzz import fuzz, process

from memoryd.model.trees.node import Kind, Node
from memoryd.model.trees.outline import field_of

ALIKE = 50
"""The least score, of 100, at which a node in another's place is taken for a rewrite of it."""
VERY_ALIKE = 80
"""The same for one that stands elsewhere."""

_COMPARED = 400
"""How many characters of each are compared."""
_MOST_PAIRS = 300_000
"""The most comparisons for one side. With none left, a rewrite counts as a replacement."""

_TERM = re.compile(r"\w+|[^\0-\x7f]")
_LINK = re.compile(r"\[[^]]*+]\(([^)]++)\)")
_STOCK = re.compile(r"[^:]*:[*_]* [^\W\d]{1,8}")
_PLACEHOLDER = re.compile(r"(?i)[(_*]*(?:none|nothing|empty|tbd|n/a)(?: yet| so far)?[)_*.]*")


def words(node: Node) -> str:
    is_whole = node.kind is Kind.PARAGRAPH or not node.label
    return (node.text() if is_whole else node.label)[:_COMPARED]


def is_same_subject(old: Node, new: Node) -> bool:
    """Whether what stood under the old head may surely stand under the new one.

    It may if words were only added at its end. One in front may be "not", and a few other letters
    may make another name.
    """
    if old.kind is Kind.TABLE:
        return is_reworded(old, new)
    before, after = (_TERM.findall(unticked(node.label).casefold()) for node in (old, new))
    return before == after[: len(before)]


def unticked(label: str) -> str:
    return label[4:] if label.startswith(("[ ] ", "[x] ", "[X] ")) else label


def subject(node: Node) -> str:
    """What a line says that it is about: its first cell, its link or its field."""
    if node.kind is Kind.ROW:
        return node.label.partition("|")[0]
    if node.kind not in (Kind.ITEM, Kind.LINE):
        return ""
    if link := _LINK.match(node.label):
        return link[1]
    return "" if node.children else field_of(node)


def is_reworded(old: Node, new: Node) -> bool:
    """Whether words were only added, or a few letters changed, and no number."""
    if old.kind is Kind.TABLE:
        columns = old.label.split("|"), new.label.split("|")
        return len(columns[0]) == len(columns[1]) and all(map(_is_within, *columns))
    if _is_within(old.label, new.label):
        return True
    numbers = [re.findall(r"\d+", node.label) for node in (old, new)]
    return numbers[0] == numbers[1] and fuzz.ratio(words(old), words(new)) >= 85


def _terms(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _is_within(old: str, new: str) -> bool:
    return _terms(old) <= _terms(new)


def taken_in(old: Node, new: Node, gone: Sequence[Node]) -> Iterator[Node]:
    """The next neighbours, as long as a rewrite has gained half of the words that only they had."""
    before, after = _terms(old.label), _terms(new.label)
    for node in gone:
        own = _terms(node.label) - before
        if not own or 2 * len(own & after) < len(own):
            return
        yield node


def is_placeholder(node: Node) -> bool:
    """Whether it only marks where a template is to be filled in, as an empty item does."""
    if node.kind is Kind.PARAGRAPH:
        return all(map(is_placeholder, node.children))
    if node.children or node.kind not in (Kind.ITEM, Kind.LINE):
        return False
    return node.label in ("", "[ ]", "...") or bool(_PLACEHOLDER.fullmatch(node.label))


def is_stock(node: Node) -> bool:
    """Whether any entry might have it, as with "Result: ok"."""
    if node.kind is Kind.PARAGRAPH:
        return all(map(is_stock, node.children))
    return bool(field_of(node) and not node.children and _STOCK.fullmatch(node.label))


def opening(node: Node) -> str:
    """As much as is compared of it and what is below it."""
    return node.text()[:_COMPARED]


def resembles(old: str, new: str) -> bool:
    return fuzz.ratio(old, new) >= ALIKE


def are_versions(first: Node, second: Node) -> bool:
    """Whether two new texts are too long and too alike to have been written apart."""
    return len(first.label) >= 60 and fuzz.ratio(words(first), words(second)) >= VERY_ALIKE


class Likeness:
    """Finds similar nodes, within a bound on the work."""

    def __init__(self) -> None:
        self._left = _MOST_PAIRS

    def _can_afford(self, pairs: int) -> bool:
        if pairs > self._left:
            return False
        self._left -= pairs
        return True

    def best_pairs(self, old: Sequence[Node], new: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
        """Those of one kind that are alike, the most alike first, and each node once."""
        if not (old and new and self._can_afford(len(old) * len(new))):
            return
        choices, scored = list(map(words, new)), []
        for i, node in enumerate(old):
            found = process.extract(words(node), choices, scorer=fuzz.ratio, score_cutoff=ALIKE)
            scored += [(-score, abs(i - k), i, k) for _, score, k in found]
            longer = (k for k, each in enumerate(choices) if each.startswith(node.label or "\0"))
            scored += [(-ALIKE, abs(i - k), i, k) for k in longer]
        taken: set[Node] = set()
        for _, _, i, k in sorted(scored):
            if old[i].kind is new[k].kind and taken.isdisjoint((old[i], new[k])):
                taken.update((old[i], new[k]))
                yield old[i], new[k]

    def origins(self, old: Sequence[Node], new: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
        """Each new node that is very like one of the old, and clearly less like all the others."""
        if not (new and self._can_afford(len(old) * len(new))):
            return
        choices = list(map(words, old))
        for node in new:
            found = process.extract(words(node), choices, scorer=fuzz.ratio, limit=2)
            best, second = [*(score for _, score, _ in found), 0, 0][:2]
            if best >= max(VERY_ALIKE, second + 10) and old[found[0][2]].kind is node.kind:
                yield old[found[0][2]], node
