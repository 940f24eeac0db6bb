"""A short cut for the commonest merge: both sides have added plain items to the end of a file.

It gives what the merge by structure would, which takes as long as the whole file is.
"""

import re

from rapidfuzz import fuzz, process

from memoryd.model.merge import likeness

_ITEMS = re.compile(r"(?:- (?!\d+[.)])[^\W_][^\n:：|]*+(?<![*_\s])\n)++")  # noqa: RUF001
_OPENS_A_BLOCK = re.compile(r"```|~~~|<!--")


def merge(base: str, ours: str, theirs: str) -> str | None:
    """None unless the new lines and the one before them are plain items, none like another."""
    if not (base and ours.startswith(base) and theirs.startswith(base)):
        return None
    last = base[base.rfind("\n", 0, -1) + 1 :]
    our_lines, their_lines = ours[len(base) :], theirs[len(base) :]
    tail = last + our_lines + their_lines
    if not _ITEMS.fullmatch(tail):
        return None
    if _OPENS_A_BLOCK.search(ours + their_lines) or f"\n{last}" in tail:
        return None
    others = (line for line in base.split("\n") if line.strip() and not line.startswith("- "))
    leads = [line.strip("# \t") for line in others]
    if len(set(leads)) < len(leads):  # It may be unsure which entry the items stand under.
        return None
    known = [" ".join(line.split()) for line in our_lines.split("\n")]
    for line in (" ".join(each.split()) for each in their_lines[:-1].split("\n")):
        cutoff = likeness.VERY_ALIKE - 10 if len(line) >= 40 else 100
        if process.extractOne(line, known, scorer=fuzz.ratio, score_cutoff=cutoff):
            return None
    return ours + their_lines
