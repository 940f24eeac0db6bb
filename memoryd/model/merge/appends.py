"""A short cut for the commonest merge: both sides have added plain items to the end of a file.

It gives what the merge by structure would, without reading the whole file into three trees.
"""

import re

from rapidfuzz import fuzz, process

from memoryd.model.merge import likeness

_ITEMS = re.compile(r"(?>- (?!\d+[.)])[^\W_][^\n:：|]*+(?<![*_\s])\n)++")  # noqa: RUF001
"""Items of one line that begin with a word, and can't be a field, a label or a table's row."""
_OPENS_A_BLOCK = re.compile(r"```|~~~|<!--")
_LONG_LINE, _ALIKE = 40, likeness.VERY_ALIKE - 10
"""Two long lines this alike may be versions of one text. Both are lower than the audit's bounds."""


def merge(base: str, ours: str, theirs: str) -> str | None:
    """None unless the new lines and the one before them are plain items, none like another."""
    if not (base and ours.startswith(base) and theirs.startswith(base)):
        return None
    last = base[base.rfind("\n", 0, -1) + 1 :]
    our_lines, their_lines = ours[len(base) :], theirs[len(base) :]
    tail = last + our_lines + their_lines
    if not _ITEMS.fullmatch(tail) or _OPENS_A_BLOCK.search(ours + their_lines):
        return None
    repeats_the_last = f"\n{last}" in tail
    if repeats_the_last or _has_equal_leads(base) or _share_a_line(our_lines, their_lines):
        return None
    return ours + their_lines


def _has_equal_leads(base: str) -> bool:
    """Where two headings or labels are equal, it may be unsure which the items stand under."""
    others = (line for line in base.split("\n") if line.strip() and not line.startswith("- "))
    leads = [line.strip("# \t") for line in others]
    return len(set(leads)) < len(leads)


def _share_a_line(our_lines: str, their_lines: str) -> bool:
    """Whether one of theirs is one of ours, or is long and much like one."""
    known = [" ".join(line.split()) for line in our_lines.split("\n")]
    for line in (" ".join(each.split()) for each in their_lines[:-1].split("\n")):
        cutoff = _ALIKE if len(line) >= _LONG_LINE else 100
        if process.extractOne(line, known, scorer=fuzz.ratio, score_cutoff=cutoff):
            return True
    return False
