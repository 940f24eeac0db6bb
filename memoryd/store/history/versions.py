"""The table `versions`: each content that a path has had, and which snapshots hold it.

A version belongs to every snapshot from `since` up to but not including `until`, so a snapshot
costs only the rows that changed.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from memoryd.model import groups
from memoryd.store import blobs
from memoryd.store.database import Database

_IN = "since <= {0} AND (until IS NULL OR until > {0})"


@dataclass(frozen=True)
class Version:
    """One file of a snapshot."""

    blob: int
    mode: int
    size: int
    stamp: str | None = None
    """While the live file has this stamp, it needn't be read."""
    digest: str | None = None
    """Given for those read from the table, unless their content is damaged."""

    def is_like(self, other: "Version | None") -> bool:
        return other is not None and (self.blob, self.mode) == (other.blob, other.mode)


Tree = Mapping[str, Version]


@dataclass(frozen=True)
class VersionRow:
    """A version with its place in history."""

    path: str
    since: int
    until: int | None
    blob: int
    size: int


def every(db: Database) -> list[VersionRow]:
    rows = db.read("SELECT path, since, until, blob, size FROM versions JOIN blobs ON id = blob")
    return [VersionRow(os.fsdecode(row[0]), *row[1:]) for row in rows]


def tree(db: Database, seq: int, among: Collection[str] | None = None) -> dict[str, Version]:
    """The files of a snapshot, or just those among some paths."""
    sql = f"""SELECT path, blob, mode, size, stamp, digest FROM versions JOIN blobs ON id = blob
              WHERE {_IN.format("?1")}"""
    if among is None:
        rows = db.read(sql, seq)
    else:
        one = f"{sql} AND path = ?2"
        rows = [row for path in among for row in db.read(one, seq, os.fsencode(path))]
    return {os.fsdecode(row[0]): Version(*row[1:]) for row in rows}


def totals(db: Database) -> dict[int, tuple[int, int]]:
    """How many files and bytes each snapshot holds, by its `seq`."""
    rows = db.read(
        f"""SELECT seq, count(blob), total(size) FROM snapshots
            LEFT JOIN versions ON {_IN.format("seq")} LEFT JOIN blobs ON blobs.id = blob
            GROUP BY seq"""
    )
    return {seq: (files, int(size)) for seq, files, size in rows}


def header(db: Database) -> groups.Header:
    """Takes a path for a database, or else for a log, if any of its versions is one."""

    def of(path: str) -> bytes:
        rows = db.read("SELECT DISTINCT blob FROM versions WHERE path = ?", os.fsencode(path))
        starts = [blobs.start(db, blob, groups.HEADER_SIZE) for (blob,) in rows]
        return groups.most_telling(starts)

    return of


def record(db: Database, seq: int, ended: Collection[str], begun: Mapping[str, Version]) -> None:
    with db.write() as sql:
        sql.executemany(
            "UPDATE versions SET until = ? WHERE path = ? AND until IS NULL",
            [(seq, os.fsencode(path)) for path in ended],
        )
        sql.executemany(
            "INSERT INTO versions VALUES (?, ?, NULL, ?, ?, ?)",
            [(os.fsencode(path), seq, v.blob, v.mode, v.stamp) for path, v in begun.items()],
        )


def set_stamps(db: Database, stamps: Mapping[str, str | None]) -> None:
    """Of the newest versions of these paths."""
    with db.write() as sql:
        sql.executemany(
            "UPDATE versions SET stamp = ? WHERE path = ? AND until IS NULL",
            [(stamp, os.fsencode(path)) for path, stamp in stamps.items()],
        )


def set_blob(db: Database, row: VersionRow, blob: int) -> None:
    with db.write() as sql:
        sql.execute(
            "UPDATE versions SET blob = ?, stamp = NULL WHERE path = ? AND since = ?",
            (blob, os.fsencode(row.path), row.since),
        )


def remove(db: Database, row: VersionRow) -> None:
    with db.write() as sql:
        key = os.fsencode(row.path), row.since
        sql.execute("DELETE FROM versions WHERE path = ? AND since = ?", key)


def mark_damaged(db: Database, damaged: Collection[int]) -> None:
    """Keep these blobs, but never again take them for the content of a live file."""
    with db.write() as sql:
        blobs.forget_digests(db, damaged)
        sql.executemany("UPDATE versions SET stamp = NULL WHERE blob = ?", [[b] for b in damaged])


def drop_unused(db: Database) -> None:
    """Those that no snapshot holds."""
    with db.write() as sql:
        sql.execute(
            """DELETE FROM versions WHERE until IS NOT NULL AND NOT EXISTS
               (SELECT 1 FROM snapshots WHERE seq >= since AND seq < until)"""
        )
