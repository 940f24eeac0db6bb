"""Reading a store's snapshots, and keeping their number bounded."""

from collections.abc import Collection, Mapping

from memoryd.model import groups, thinning
from memoryd.model.api.history import Change, Difference, Snapshot
from memoryd.model.errors import NotFound
from memoryd.model.merge import diffs
from memoryd.model.settings import HistorySettings
from memoryd.model.units import show_time
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.history import snapshots, versions
from memoryd.store.history.snapshots import SnapshotRow
from memoryd.store.history.versions import Version

_MOST_DIFF = 8_000_000


class History:
    """One store's snapshots, with the files that each holds."""

    def __init__(self, db: Database) -> None:
        self.db = db

    def rows(self) -> list[SnapshotRow]:
        return snapshots.every(self.db)

    def head(self) -> SnapshotRow | None:
        return snapshots.head(self.db)

    def find(self, id: str) -> SnapshotRow:
        if len(id) < 4:
            raise NotFound("give at least 4 characters of a snapshot's id. See `memoryd log`.")
        rows = self.rows()
        found = rows[:1] if id == "latest" else [r for r in rows if r.id.startswith(id)]
        if len(found) != 1:
            many = "several snapshots start with" if len(found) > 1 else "there is no snapshot"
            raise NotFound(f"{many} {id[:40]!r}. See `memoryd log`.")
        return found[0]

    def start_of(self, holder: str) -> SnapshotRow | None:
        """The snapshot that a lease began from, if it has changed anything."""
        return next((row for row in self.rows() if holder in row.precedes), None)

    def tree(self, snapshot: SnapshotRow | None) -> dict[str, Version]:
        return versions.tree(self.db, snapshot.seq) if snapshot else {}

    def header_of(self, tree: Mapping[str, Version]) -> groups.Header:
        def header(path: str) -> bytes:
            version = tree.get(path)
            return blobs.start(self.db, version.blob, groups.HEADER_SIZE) if version else b""

        return header

    def last_holders(self, path: str) -> list[str]:
        """Who last wrote or removed a file, if the snapshot of that is still there."""
        seq = versions.last_change(self.db, path)
        snapshot = snapshots.get(self.db, seq) if seq else None
        return snapshot.holders if snapshot else []

    def log(self) -> list[Snapshot]:
        totals = versions.totals(self.db)
        return [
            Snapshot(
                id=row.id,
                time=show_time(row.at),
                cause=row.cause,
                task=row.tasks[-1] if row.tasks else None,
                tasks=row.tasks,
                files=totals[row.seq][0],
                bytes=totals[row.seq][1],
                changed=row.changed,
                not_covered=row.not_covered,
            )
            for row in self.rows()
        ]

    def span(self, task: str | None) -> tuple[SnapshotRow | None, SnapshotRow | None]:
        """The snapshots before and after a task's changes, or with None the latest change."""
        rows = self.rows()
        if task is None:
            first, last = 0, 0
        elif ours := [n for n, row in enumerate(rows) if task in row.tasks]:
            first, last = ours[-1], ours[0]
        else:
            raise NotFound(f"no snapshot holds a change by task {task[:40]!r}. See `memoryd log`.")
        return next(iter(rows[first + 1 :]), None), next(iter(rows[last:]), None)

    def compare(self, old: SnapshotRow | None, new: SnapshotRow | None) -> Difference:
        before, after = self.tree(old), self.tree(new)
        changes, text = [], ""
        for path in sorted(before.keys() | after.keys()):
            was, now = before.get(path), after.get(path)
            if was and was.is_like(now):
                continue
            changes.append(
                Change(path, "changed" if was and now else "removed" if was else "added")
            )
            if len(text) < _MOST_DIFF:
                text += diffs.unified(path, self._preview(was), self._preview(now), "a", "b")
        if len(text) >= _MOST_DIFF:
            text += "The rest is too long to show\n"
        return Difference(old.id if old else None, new.id if new else None, changes, text)

    def _preview(self, version: Version | None) -> bytes | None:
        if version and version.size > diffs.MAX_SIZE:
            return next(blobs.raw_chunks(self.db, version.blob)).ljust(diffs.MAX_SIZE + 1)
        return b"".join(blobs.chunks(self.db, version.blob)) if version else None

    def thin(self, live: Collection[str], policy: HistorySettings) -> None:
        points = [thinning.Point(r.seq, r.at, r.holders, r.precedes) for r in self.rows()]
        dropped, optional = thinning.expendable(points, live, policy)
        self._drop(dropped)
        for seq in optional:
            if not policy.max_size or blobs.total_size(self.db) <= policy.max_size:
                break
            self._drop([seq])

    def _drop(self, seqs: list[int]) -> None:
        with self.db.write():
            if seqs:
                snapshots.remove(self.db, seqs)
                versions.drop_unused(self.db)
            blobs.drop_unused(self.db)
