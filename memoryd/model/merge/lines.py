"""A three-way merge of text by lines.

Each side is a set of edits to the base. Edits that touch different lines all apply, even side by
side. Additions at the same place are both kept. A line that one side rewrote and the other removed
stays rewritten. Only two different rewrites of the same line clash, and then ours stands.

All code fences look alike, so the edits may pair them up wrongly. If that tears a fenced block, the
merge is made again with each block as one line.
"""

from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_MOST_PAIRS = 4_000_000
"""Past this many pairs of lines, the matcher skips very common lines to stay fast."""


class _Edit(NamedTuple):
    start: int
    end: int
    lines: list[bytes]

    @property
    def rewrites(self) -> bool:
        return self.end > self.start and bool(self.lines)


def merge(base: bytes, ours: bytes, theirs: bytes) -> tuple[bytes, bool]:
    """The result, and whether all of theirs is in it."""
    if ours in (base, theirs):
        return theirs, True
    if theirs == base:
        return ours, True
    sides = base, ours, theirs
    newline = b"\r\n" if all(b"\r\n" in side for side in sides if b"\n" in side) else b"\n"
    was_open, we_open, they_open = (side[-1:] not in (b"", b"\n") for side in sides)
    split = [_split(side, newline) for side in sides]
    merged, clean = _combine(*split)
    if not _fences(merged) <= _fences(split[1]) | _fences(split[2]):
        merged, clean = _combine(*map(_blocks_as_lines, split))
    result = b"".join(merged)
    if they_open if we_open == was_open else we_open:
        result = result.removesuffix(newline)
    return result, clean


def _combine(old: list[bytes], ours: list[bytes], theirs: list[bytes]) -> tuple[list[bytes], bool]:
    our_edits, their_edits = _edits(old, ours), _edits(old, theirs)
    clean = _settle(our_edits, their_edits)
    removed = {n for edit in our_edits + their_edits for n in range(edit.start, edit.end)}
    added: dict[int, list[bytes]] = {}
    for edit in sorted(our_edits + their_edits, key=lambda edit: edit.end > edit.start):
        added[edit.start] = _union(added.get(edit.start, []), edit.lines)
    result = []
    for n in range(len(old) + 1):
        result += added.get(n, [])
        result += [] if n in removed else old[n : n + 1]
    return result, clean


def _fences(lines: list[bytes]) -> set[tuple[bytes, bool]]:
    """Each fence, and the end of the text, with whether a block is open there."""
    fences = [*filter(_is_fence, lines), b""]
    return {(fence, n % 2 == 1) for n, fence in enumerate(fences)}


def _blocks_as_lines(lines: list[bytes]) -> list[bytes]:
    blocks: list[list[bytes]] = []
    fenced = False
    for line in lines:
        if not fenced:
            blocks.append([])
        blocks[-1].append(line)
        fenced ^= _is_fence(line)
    return [b"".join(block) for block in blocks]


def _split(text: bytes, newline: bytes) -> list[bytes]:
    """The last line is ended too, so that adding after it doesn't count as changing it."""
    *lines, last = text.split(b"\n")
    return [line + b"\n" for line in lines] + ([last + newline] if last else [])


def _edits(old: list[bytes], new: list[bytes]) -> list[_Edit]:
    edits, i, k = [], 0, 0
    for j, m in [*_anchors(old, new), (len(old), len(new))]:
        if old[i:j] != new[k:m]:
            edits += _between(old[i:j], new[k:m], i)
        i, k = j + 1, m + 1
    # Where equal lines leave a choice, an edit goes as far down as it can, so both sides agree.
    for n in reversed(range(len(edits))):
        start, end, lines = edits[n]
        stop = edits[n + 1].start - 1 if n + 1 < len(edits) else len(old)
        while not edits[n].rewrites and end < stop and old[end] == (lines or old[start:end])[0]:
            start, end, lines = start + 1, end + 1, lines[1:] + lines[:1]
        edits[n] = _Edit(start, end, lines)
    return edits


def _anchors(old: list[bytes], new: list[bytes]) -> list[tuple[int, int]]:
    """Where the lines that each has only once line up.

    They come first. Otherwise a longer run of blank lines and stock bullets wins over a heading,
    and a line that was added is taken for one that was there before.
    """
    in_old, in_new = Counter(old), Counter(new)
    xs, ys = (
        [n for n, line in enumerate(side) if in_old[line] == in_new[line] == 1 and line.strip()]
        for side in (old, new)
    )
    blocks = SequenceMatcher(None, [old[n] for n in xs], [new[n] for n in ys]).get_matching_blocks()
    return [(xs[i + n], ys[k + n]) for i, k, size in blocks for n in range(size)]


def _between(old: list[bytes], new: list[bytes], offset: int) -> list[_Edit]:
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    a, b, at = old[head : len(old) - tail], new[head : len(new) - tail], offset + head
    opcodes = SequenceMatcher(None, a, b, autojunk=len(a) * len(b) > _MOST_PAIRS).get_opcodes()
    return [_Edit(at + i, at + j, b[k:m]) for tag, i, j, k, m in opcodes if tag != "equal"]


def _common(a: Sequence[bytes], b: Sequence[bytes]) -> int:
    differences = (n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def _settle(ours: list[_Edit], theirs: list[_Edit]) -> bool:
    """Leave one rewrite of each line. Returns whether none of theirs had to be given up."""
    clean = True
    for their in [edit for edit in theirs if edit.rewrites]:
        rivals = [o for o in ours if o.rewrites and o.start < their.end and their.start < o.end]
        if not rivals:
            continue
        our_lines = [line for rival in rivals for line in rival.lines]
        if _holds(our_lines, their.lines):
            theirs[theirs.index(their)] = their._replace(lines=[])
        elif _holds(their.lines, our_lines):
            ours[:] = [edit._replace(lines=[]) if edit in rivals else edit for edit in ours]
        else:
            theirs.remove(their)
            clean = False
    return clean


def _holds(whole: Sequence[bytes], part: Sequence[bytes]) -> bool:
    rest = iter(whole)
    return all(line in rest for line in part)


def _union(first: list[bytes], second: list[bytes], depth: int = 20) -> list[bytes]:
    """Both additions, with nothing said twice, down to `depth` levels of indentation."""
    if _holds(first, second):
        return first
    if _holds(second, first):
        return second
    items, more = _items(first), _items(second)
    # A line that says nothing by itself, or that stands under a new heading, isn't a repeat.
    said = {item[0]: item for item in items if _says_something(item[0])}
    headings = (n for n, item in enumerate(more) if item[0][:1] == b"#" and item[0] not in said)
    own = next(headings, len(more))
    for item in more[:own]:
        if _is_fence(item[0]):
            items += [] if item in items else [item]
        elif same := said.get(item[0]):
            same[1:] = _union(same[1:], item[1:], depth - 1) if depth else same[1:] + item[1:]
        else:
            items.append(item)
    return [line for item in items + more[own:] for line in item]


def _items(lines: list[bytes]) -> list[list[bytes]]:
    """Lines that only make sense together: a fenced block, or one with those indented under it."""
    items: list[list[bytes]] = []
    fenced, depth = False, 0
    for line in lines:
        indent = len(line) - len(line.lstrip(b" \t"))
        if items and (fenced or indent > depth):
            items[-1].append(line)
        else:
            items.append([line])
            depth = indent
        fenced ^= _is_fence(line)
    return items


def _is_fence(line: bytes) -> bool:
    is_whole_block = line.count(b"```") > 1 or line.count(b"\n") > 1
    return line.lstrip().startswith((b"```", b"~~~")) and not is_whole_block


def _says_something(line: bytes) -> bool:
    return any(map(str.isalnum, line.decode(errors="replace")))
