"""Reading a store's snapshots, and keeping their number bounded."""

import json
import os
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass

from memoryd.model import thinning
from memoryd.model.api.history import Change, Difference, Snapshot
from memoryd.model.errors import NotFound
from memoryd.model.merge import diffs
from memoryd.model.settings import HistorySettings
from memoryd.model.units import show_time
from memoryd.store.database import Database
from memoryd.store.history import blobs

_IN = "since <= {0} AND (until IS NULL OR until > {0})"
_MOST_DIFF = 8_000_000


@dataclass(frozen=True)
class Version:
    blob: int
    mode: int
    size: int
    stamp: str | None = None

    def is_like(self, other: "Version | None") -> bool:
        return other is not None and (self.blob, self.mode) == (other.blob, other.mode)


class History:
    def __init__(self, db: Database) -> None:
        self.db = db

    def rows(self) -> list[sqlite3.Row]:
        return self.db.read("SELECT * FROM snapshots ORDER BY seq DESC")

    def head(self) -> sqlite3.Row | None:
        return next(iter(self.db.read("SELECT * FROM snapshots ORDER BY seq DESC LIMIT 1")), None)

    def find(self, id: str) -> sqlite3.Row:
        if len(id) < 4:
            raise NotFound("give at least 4 characters of a snapshot's id. See `memoryd log`.")
        rows = self.rows()
        found = rows[:1] if id == "latest" else [r for r in rows if r["id"].startswith(id)]
        if len(found) != 1:
            many = "several snapshots start with" if len(found) > 1 else "there is no snapshot"
            raise NotFound(f"{many} {id[:40]!r}. See `memoryd log`.")
        return found[0]

    def start_of(self, holder: str) -> sqlite3.Row | None:
        """The snapshot that a lease began from, if it has changed anything."""
        return next((row for row in self.rows() if holder in json.loads(row["precedes"])), None)

    def tree(self, snapshot: sqlite3.Row | None) -> dict[str, Version]:
        rows = self.db.read(
            "SELECT path, blob, mode, size, stamp FROM versions JOIN blobs ON id = blob"
            f" WHERE {_IN.format('?1')}",
            snapshot["seq"] if snapshot else 0,
        )
        return {os.fsdecode(row[0]): Version(*row[1:]) for row in rows}

    def log(self) -> list[Snapshot]:
        rows = self.db.read(
            f"""SELECT snapshots.*, count(blob) AS files, total(size) AS bytes FROM snapshots
                LEFT JOIN versions ON {_IN.format("seq")} LEFT JOIN blobs ON blobs.id = blob
                GROUP BY seq ORDER BY seq DESC"""
        )
        return [
            Snapshot(
                id=row["id"],
                time=show_time(row["at"]),
                cause=row["cause"],
                task=next(reversed(json.loads(row["tasks"])), None),
                tasks=json.loads(row["tasks"]),
                files=row["files"],
                bytes=int(row["bytes"]),
                changed=row["changed"],
                not_covered=json.loads(row["not_covered"]),
            )
            for row in rows
        ]

    def span(self, task: str | None) -> tuple[sqlite3.Row | None, sqlite3.Row | None]:
        """The snapshots before and after a task's changes, or with None the latest change."""
        rows = self.rows()
        if task is None:
            first, last = 0, 0
        elif ours := [n for n, row in enumerate(rows) if task in json.loads(row["tasks"])]:
            first, last = ours[-1], ours[0]
        else:
            raise NotFound(f"no snapshot holds a change by task {task[:40]!r}. See `memoryd log`.")
        return next(iter(rows[first + 1 :]), None), next(iter(rows[last:]), None)

    def compare(self, old: sqlite3.Row | None, new: sqlite3.Row | None) -> Difference:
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
        return Difference(old["id"] if old else None, new["id"] if new else None, changes, text)

    def _preview(self, version: Version | None) -> bytes | None:
        if version and version.size > diffs.MAX_SIZE:
            return next(blobs.raw_chunks(self.db, version.blob)).ljust(diffs.MAX_SIZE + 1)
        return b"".join(blobs.chunks(self.db, version.blob)) if version else None

    def thin(self, live: Collection[str], policy: HistorySettings) -> None:
        points = [
            thinning.Point(r["seq"], r["at"], json.loads(r["holders"]), json.loads(r["precedes"]))
            for r in self.rows()
        ]
        dropped, optional = thinning.expendable(points, live, policy)
        self._drop(dropped)
        for seq in optional if policy.max_size else ():
            if self.db.value("SELECT total(size) FROM blobs") <= policy.max_size:
                break
            self._drop([seq])

    def _drop(self, seqs: list[int]) -> None:
        with self.db.write() as sql:
            sql.executemany("DELETE FROM snapshots WHERE seq = ?", [(seq,) for seq in seqs])
            if seqs:
                sql.execute(
                    """DELETE FROM versions WHERE until IS NOT NULL AND NOT EXISTS
                       (SELECT 1 FROM snapshots WHERE seq >= since AND seq < until)"""
                )
            blobs.drop_unused(self.db)
