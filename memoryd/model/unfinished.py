"""Signs that a file is only on its way to being saved."""

import re

from memoryd.model.merge import align

_TEMPORARY = re.compile(
    r".*\.(tmp|temp)([.\-_]\w+)*|.*\.(new|part|partial)|\.tmp.*|tmp\w{8}|sed\w{6}"
    r"|\..*\.sw[m-p]|.*~|\.#.*|#.*#"
)
_TEXT_SUFFIXES = ".md", ".txt", ".json"


def is_temporary(path: str) -> bool:
    """By the names that editors, and writers that save by a rename, give their files."""
    name = path.rpartition("/")[2]
    return bool(_TEMPORARY.fullmatch(name)) and not name.endswith(_TEXT_SUFFIXES)


def is_start_of(old: bytes, new: bytes) -> bool:
    """Whether the new text is the old one without its end. A final line end is no loss."""
    return old.startswith(new) and bool(old[len(new) :].strip())


def ends_inside_a_line(old: bytes, new: bytes) -> bool:
    """The same, with the cut where no edit of whole lines would have put it."""
    around = old[max(len(new) - 1, 0) : len(new) + 1]
    return is_start_of(old, new) and b"\n" not in around and b"\r" not in around


def has_lost_its_end(old: bytes, new: bytes) -> bool:
    """Whether the new text may be the first part of an edit of the old one."""
    if new.startswith(old):
        return False
    before, after = ([line for line in each.splitlines() if line.strip()] for each in (old, new))
    edits = align.edits(before, after)
    if not edits or edits[-1].end < len(before) or edits[-1].start == edits[-1].end:
        return False
    last = edits[-1]
    if last.end - last.start > last.new_end - last.new_start:
        return True
    return not new.endswith(b"\n") and (old.endswith(b"\n") or before[-1].startswith(after[-1]))
