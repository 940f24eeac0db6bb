"""What a snapshot learns from the filesystem: when its files came, and which inodes they are.

What history doesn't cover isn't read, so all that one inode holds counts as one binary version.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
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
from memoryd.store.store import Scan


class Look:
    """Make it before the snapshot, which forgets by which stamps the last one knew the files."""

    def __init__(
        self, history: History, files: fs.Folder, scan: Scan, now: float, older: Older
    ) -> None:
        self._db, self._files, self.older = history.db, files, older
        last = history.head()
        self._had: Collection[str] = last.not_covered if last else ()
        if table.thinned_size(self._db) is None:
            self._catch_up(history.tree(last), Arrivals(files, last.at if last else now))
        stamps = {path: version.stamp for path, version in history.tree(last, scan.scope).items()}
        stayed = (each for each in scan.files if stamps.get(each.path) == read.stamp(each))
        self.arrival = Arrivals(files, now, last.at if last else 0, above(stayed)).of

    def _catch_up(self, tree: Tree, then: Arrivals) -> None:
        """Begin with what the last snapshot had."""
        for path, file in authors.tracked(self._db).items():
            if file:
                date = then.as_it_was(path, tree[path].stamp if path in tree else None)
                for batch in keys.of_blob(self._db, file.blob):
                    table.add(self._db, Sighting("stood", path, date, batch))
        table.mark_whole(self._db)

    def follow(
        self, tree: Tree, gaps: Collection[str], in_place: Sequence[str], merged: str | None
    ) -> None:
        """What isn't covered or wasn't, before the snapshot's steps are noted.

        `in_place` are the leases that write the store's files, and `merged` is a copy's.
        """
        if not (paths := {*self._had, *gaps}):
            return
        leases = [*in_place, merged] if merged else in_place
        writings = {groups.family_of(e): Writing(self.arrival(e), leases, in_place) for e in paths}
        blobs = {path: e.blob for path, e in tree.items() if groups.family_of(path) in writings}
        covered = shapes.of(shapes.in_blobs(self._db, blobs))
        versions, inodes = (
            Versions(self._db, self.older),
            {e.path: e for e in self._inodes(gaps, tree)},
        )
        before = self._before(versions, inodes, covered)
        after = inodes | {path: covered[path] for path in (before.keys() - gaps) & covered.keys()}
        new = [(e, versions.known.last_at(p)) for p, e in inodes.items() if e != before.get(p)]
        versions.note(before, after, writings)
        for shape, last in new:  # A merge makes a new inode, of which the copy's version tells.
            if last and last.key and merged in last.sources:
                versions.note_told(shape, last.ancestry)

    def _inodes(self, gaps: Collection[str], tree: Tree) -> Iterator[Shape]:
        """With no birth time, a new file could be taken for one whose inode it has got."""
        for path in gaps:
            with suppress(OSError):
                is_wanted = groups.in_git(path) or self._is_unlike_history(path, tree)
                if is_wanted and not (identity := self._files.identity(path)).endswith(":0"):
                    yield shapes.of_inode(path, identity)

    def _is_unlike_history(self, path: str, tree: Tree) -> bool:
        """A file that has only become unreadable is best known by its last version."""
        if not (self._files.is_file(path) and (found := self._files.stat(path))):
            return False
        is_lone = not any(map(self._files.is_file, groups.sidecar_names(path)))
        return not (is_lone and path in tree and tree[path].size == found.st_size)

    def _before(
        self, versions: Versions, inodes: Mapping[str, Shape], covered: Mapping[str, Shape]
    ) -> dict[str, Shape]:
        """Each path's noted inode, or else its last covered version, or else one of any age."""
        unknown = {e: Shape(e, frozenset(), "binary") for e in inodes if e in self._had}
        noted = {path: shape for path in self._had if (shape := versions.known.inode_at(path))}
        return unknown | {path: covered[path] for path in inodes if path in covered} | noted
