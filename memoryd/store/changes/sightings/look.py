"""What a snapshot learns from the filesystem: when its files came, and which inodes they are.

What history doesn't cover isn't read, so all that one inode holds counts as one version.
"""

import errno
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress

from memoryd import fs
from memoryd.model import groups
from memoryd.model.erasing.readings import Older
from memoryd.store.changes import authors
from memoryd.store.changes.sightings import keys, shapes, table
from memoryd.store.changes.sightings.ancestry import Writing
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.changes.sightings.versions import Versions
from memoryd.store.files import read
from memoryd.store.files.arrivals import Arrivals, above
from memoryd.store.history.read import History
from memoryd.store.history.versions import Tree
from memoryd.store.records import notes
from memoryd.store.store import Scan

_QUICK = 1
"""Seconds. Only of a look that takes longer is it noted when it began."""


class Look:
    """Make it before the snapshot, which forgets by which stamps the last one knew the files."""

    def __init__(
        self, history: History, files: fs.Folder, scan: Scan, now: Callable[[], float], older: Older
    ) -> None:
        self._db, self._files, self.older = history.db, files, older
        last = history.head()
        self._had: Collection[str] = last.not_covered if last else ()
        if table.thinned_size(self._db) is None:
            self._catch_up(history.tree(last), Arrivals(files, (lambda: last.at) if last else now))
        stamps = {path: version.stamp for path, version in history.tree(last, scan.scope).items()}
        stayed = [each for each in scan.files if stamps.get(each.path) == read.stamp(each)]
        self._stayed = {each.path for each in stayed}
        # The last one bears the time of its end, and may have missed what came while it ran.
        since = float(notes.get(self._db, "look_began") or last.at - _QUICK) if last else 0
        self._arrivals = Arrivals(files, now, since, above(stayed))
        self._read: Tree = {}

    def arrival(self, path: str) -> float:
        """Of the version that the snapshot has. Ask only after `follow`."""
        return self._arrivals.as_read(path, self._read[path].stamp if path in self._read else None)

    def note_snapshot(self, began: float, ended: float) -> None:
        """Call it if this look has added one."""
        if ended - began > _QUICK:
            notes.put(self._db, "look_began", str(began))
        else:
            notes.remove(self._db, "look_began")

    def _catch_up(self, tree: Tree, then: Arrivals) -> None:
        """Begin with what the last snapshot had."""
        for path, file in authors.tracked(self._db).items():
            if file:
                date = then.as_it_was(path, tree[path].stamp if path in tree else None)
                for batch in keys.of_blob(self._db, file.blob):
                    table.add(self._db, Sighting("stood", path, date, batch))
        table.mark_whole(self._db)

    def follow(
        self, tree: Tree, gaps: Mapping[str, str], in_place: Sequence[str], merged: str | None
    ) -> None:
        """What isn't covered or wasn't, before the snapshot's steps are noted.

        `in_place` are the leases that write the store's files, and `merged` is a copy's.
        """
        self._read = tree
        if not (self._had or gaps or table.has_made_with(self._db, shapes.INODE)):
            return
        versions = Versions(self._db, self.older)
        leases = [*in_place, merged] if merged else in_place
        noted = {path: shape for path in self._had if (shape := versions.known.inode_at(path))}
        inodes = self._inodes(path for path in gaps if self._is_followed(path, gaps[path], tree))
        # A snapshot may have found one that was being moved under neither of its names.
        sought = {e.parts for e in noted.values()} | versions.known.inodes_that_left(leases)
        inodes |= self._covered_again(sought, inodes, tree.keys() - gaps.keys())
        if not (paths := (*inodes, *noted)):
            return
        writings = {
            groups.family_of(e): Writing(self._arrivals.of(e), leases, in_place) for e in paths
        }
        blobs = {path: e.blob for path, e in tree.items() if groups.family_of(path) in writings}
        covered = shapes.of(shapes.in_blobs(self._db, blobs))
        # One that has no noted inode was its last covered version, or else is of any age.
        before = {path: Shape(path, frozenset(), "unread") for path in inodes.keys() & self._had}
        before |= {path: covered[path] for path in inodes.keys() & gaps & covered.keys()} | noted
        after = {path: covered[path] for path in (noted.keys() - gaps) & covered.keys()} | inodes
        new = [(e, versions.known.last_at(p)) for p, e in inodes.items() if e != before.get(p)]
        versions.note(before, after, writings)
        for shape, last in new:  # A merge makes a new inode, of which the copy's version tells.
            if last and last.key and merged in last.sources:
                versions.note_told(shape, last.ancestry)
        # One that is empty just now has no shape, and counts as gone until it is written.
        read_now = {path: inodes[path] for path in inodes.keys() - gaps}
        versions.note(read_now, {e: covered[e] for e in read_now.keys() & covered}, writings)

    def _is_followed(self, path: str, why: str, tree: Tree) -> bool:
        """A file that has only become unreadable is best known by its last version."""
        with suppress(OSError):
            if self._files.is_file(path) and (found := self._files.stat(path)):
                is_as_it_was = path in tree and tree[path].size == found.st_size
                return not (is_as_it_was and why == os.strerror(errno.EACCES))
        return groups.in_git(path)

    def _covered_again(
        self, sought: Set[frozenset[str]], uncovered: Mapping[str, Shape], covered: Set[str]
    ) -> dict[str, Shape]:
        """Those of the inodes that history now covers, under whatever name."""
        if not (left := sought - {e.parts for e in uncovered.values()}):
            return {}
        found = self._inodes(set(map(groups.group_of, covered - self._stayed)))
        return {path: shape for path, shape in found.items() if shape.parts in left}

    def _inodes(self, paths: Iterable[str]) -> dict[str, Shape]:
        """With no birth time, a new file could be taken for one whose inode it has got."""
        found = {}
        for path in paths:
            with suppress(OSError):
                if not (identity := self._files.identity(path)).endswith(":0"):
                    found[path] = shapes.of_inode(path, identity)
        return found
