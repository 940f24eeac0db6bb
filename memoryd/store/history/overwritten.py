"""Texts that the daemon put in place, and that a linked task overwrote before any snapshot.

A save from a stale read takes the merged lines away, and history is the only place left for them.
"""

from collections import Counter
from collections.abc import Collection

from memoryd.model.changes import lines_of
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files import own_writes
from memoryd.store.history.versions import Tree, Version


def trees_between(db: Database, old: Tree, new: Tree, gaps: Collection[str]) -> list[Tree]:
    """As few trees as hold each such text, oldest first.

    The notes on a path among the `gaps` stay for a later snapshot, so they count only then.
    """
    trees: list[dict[str, Version]] = []
    counts: Counter[str] = Counter()
    for write in own_writes.every(db):
        path, blob = write.path, write.after
        if not (write.was_live and blob and path in new) or path in gaps:
            continue
        if _has_more(db, blob, [tree[path].blob for tree in (old, new) if path in tree]):
            if counts[path] == len(trees):
                trees.append(dict(new))
            trees[counts[path]][path] = Version(blob, write.mode, blobs.size(db, blob))
            counts[path] += 1
    return list(trees)


def _has_more(db: Database, blob: int, others: list[int]) -> bool:
    """Whether it has some line more often than any of the others has."""
    if blob in others:
        return False
    kept: Counter[bytes] = Counter()
    for other in others:
        kept |= _lines(db, other)
    return bool(_lines(db, blob) - kept)


def _lines(db: Database, blob: int) -> Counter[bytes]:
    return Counter(lines_of(blobs.text(db, blob) or b""))
