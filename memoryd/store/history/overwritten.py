"""What the daemon put in place, and a linked task overwrote or removed before any snapshot.

A save from a stale read takes the merged lines away, and history is the only place left for them.
"""

from collections import Counter
from collections.abc import Collection

from memoryd.model import groups
from memoryd.model.changes import line_counts
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files import own_writes, places
from memoryd.store.files.own_writes import OwnWrite
from memoryd.store.history.versions import Tree, Version


def versions_between(
    db: Database, old: Tree, new: Tree, scope: Collection[str] | None
) -> list[Tree]:
    """As few sets of versions as hold each such content, oldest first. Each is given only once."""
    sets: list[dict[str, Version]] = []
    counts: Counter[str] = Counter()
    writes = [e for e in own_writes.unrecorded(db) if scope is None or e.path in scope]
    own_writes.mark_recorded(db, writes)
    present = {version.blob for version in new.values()} if writes else set()
    for top, group in _groups(db, writes):
        if any(
            version.blob not in present and _has_more(db, version.blob, path, old, new)
            for path, version in group.items()
        ):
            if counts[top] == len(sets):
                sets.append({})
            sets[counts[top]] |= group
            counts[top] += 1
    return list(sets)


def with_versions(db: Database, tree: Tree, versions: Tree) -> dict[str, Version]:
    """The tree with these in it, and without what would be in their way or be their log."""
    databases = [path for path, version in versions.items() if _is_database(db, version)]
    dropped = {*groups.with_families(databases), *places.overwritten(tree, versions)}
    return {path: version for path, version in tree.items() if path not in dropped} | dict(versions)


def _groups(db: Database, writes: list[OwnWrite]) -> list[tuple[str, dict[str, Version]]]:
    """Each file by itself, or a database with the logs that were put in place after it."""
    found: list[tuple[str, dict[str, Version]]] = []
    for write in writes:
        if write.after is None:
            continue
        version = Version(write.after, write.mode, blobs.size(db, write.after))
        top, group = found[-1] if found else ("", {})
        if group and write.path in groups.sidecar_names(top) and _is_database(db, group[top]):
            group[write.path] = version
        else:
            found.append((write.path, {write.path: version}))
    return found


def _is_database(db: Database, version: Version) -> bool:
    return groups.is_database(blobs.start(db, version.blob, groups.HEADER_SIZE))


def _has_more(db: Database, blob: int, path: str, *trees: Tree) -> bool:
    """Whether it is other binary data, or has some line more often than the trees have it there."""
    others = [tree[path].blob for tree in trees if path in tree]
    if blob in others:
        return False
    if (text := blobs.text(db, blob)) is None:
        return True
    kept: Counter[bytes] = Counter()
    for other in others:
        kept |= line_counts(blobs.text(db, other) or b"")
    return bool(line_counts(text) - kept)
