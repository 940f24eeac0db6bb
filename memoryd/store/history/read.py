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

MOST_DIFF = 8_000_000
TOO_LONG = "The rest is too long to show\n"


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

    def tree(
        self, snapshot: SnapshotRow | None, among: Collection[str] | None = None
    ) -> dict[str, Version]:
        return versions.tree(self.db, snapshot.seq, among) if snapshot else {}

    def header_of(self, tree: Mapping[str, Version]) -> groups.Header:
        def header(path: str) -> bytes:
            version = tree.get(path)
            return blobs.start(self.db, version.blob, groups.HEADER_SIZE) if version else b""

        return header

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
        """The snapshots around those that a task held the store for, or with None the latest."""
        rows = self.rows()
        ours = [0] if task is None else [n for n, row in enumerate(rows) if task in row.tasks]
        if not ours:
            return None, None
        return next(iter(rows[ours[-1] + 1 :]), None), next(iter(rows[ours[0] :]), None)

    def compare(self, old: SnapshotRow | None, new: SnapshotRow | None) -> Difference:
        changes, text = self.compare_trees(self.tree(old), self.tree(new))
        return Difference(old.id if old else None, new.id if new else None, changes, text)

    def compare_trees(
        self, before: Mapping[str, Version], after: Mapping[str, Version]
    ) -> tuple[list[Change], str]:
        changes, text = [], ""
        for path in sorted(before.keys() | after.keys()):
            was, now = before.get(path), after.get(path)
            if was and was.is_like(now):
                continue
            changes.append(
                Change(path, "changed" if was and now else "removed" if was else "added")
            )
            if len(text) < MOST_DIFF:
                old, new = (self.preview(each.blob if each else None) for each in (was, now))
                text += diffs.unified(path, old, new, "a", "b")
        if len(text) >= MOST_DIFF:
            text += TOO_LONG
        return changes, text

    def preview(self, blob: int | None) -> bytes | None:
        """Its content, or as much as shows that it is too large to compare."""
        if blob and blobs.size(self.db, blob) > diffs.MAX_SIZE:
            return next(blobs.raw_chunks(self.db, blob)).ljust(diffs.MAX_SIZE + 1)
        return b"".join(blobs.chunks(self.db, blob)) if blob else None

    def thin(self, live: Collection[str], policy: HistorySettings) -> list[tuple[int, float]]:
        """By their number. Returns those that may go in turn to save room, with their times."""
        points, head = snapshots.points(self.db), self.head()
        current = {*live, *(head.holders if head else ())}
        dropped, optional = thinning.expendable(points, current, policy)
        self.drop(dropped)
        times = {point.seq: point.time for point in points}
        return [(seq, times[seq]) for seq in optional]

    def drop(self, seqs: list[int]) -> None:
        with self.db.write():
            if seqs:
                snapshots.remove(self.db, seqs)
                versions.drop_unused(self.db)
            blobs.tidy(self.db)
