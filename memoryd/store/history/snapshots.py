"""The table `snapshots`: when each was taken, why, and what it doesn't cover."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memoryd.model.thinning import Point
from memoryd.store.database import Database

_COLUMNS = "seq, id, at, cause, changed, tasks, holders, precedes, not_covered"


@dataclass(frozen=True)
class SnapshotRow:
    """One snapshot. Its files are the versions that span its `seq`."""

    seq: int
    id: str
    at: float
    cause: str
    changed: int
    tasks: list[str]
    holders: list[str]
    """The leases, or the operation, that made it."""
    precedes: list[str]
    """The holders that began from it."""
    not_covered: dict[str, str]
    """The cause, for each path that it couldn't hold."""


@dataclass(frozen=True)
class Cause:
    """Why a snapshot is taken, and who may have made its changes."""

    name: str
    tasks: Sequence[str] = ()
    holders: Sequence[str] = ()


def _rows(db: Database, clause: str, *arguments: object) -> list[SnapshotRow]:
    rows = db.read(f"SELECT {_COLUMNS} FROM snapshots {clause}", *arguments)
    return [
        SnapshotRow(seq, id, at, cause, changed, *json.loads(f"[{','.join(encoded)}]"))
        for seq, id, at, cause, changed, *encoded in rows
    ]


def every(db: Database) -> list[SnapshotRow]:
    """Newest first."""
    return _rows(db, "ORDER BY seq DESC")


def points(db: Database) -> list[Point]:
    """Newest first."""
    rows = db.read("SELECT seq, at, precedes FROM snapshots ORDER BY seq DESC")
    lists = json.loads(f"[{','.join(row['precedes'] for row in rows)}]")
    return [Point(row["seq"], row["at"], each) for row, each in zip(rows, lists, strict=True)]


def first_time_from(db: Database, seq: int) -> float:
    """That snapshot's, or if it was dropped that of the next."""
    return float(db.value("SELECT at FROM snapshots WHERE seq >= ? ORDER BY seq LIMIT 1", seq))


def head(db: Database) -> SnapshotRow | None:
    return next(iter(_rows(db, "ORDER BY seq DESC LIMIT 1")), None)


def add(db: Database, cause: Cause, at: float, not_covered: Mapping[str, str], changed: int) -> int:
    """Returns its `seq`. The one before it learns which holders began from it."""
    with db.write() as sql:
        if last := head(db):
            earlier = set(last.holders)
            began = json.dumps([each for each in cause.holders if each not in earlier])
            sql.execute("UPDATE snapshots SET precedes = ? WHERE seq = ?", (began, last.seq))
        encoded = map(json.dumps, (cause.tasks, cause.holders, dict(sorted(not_covered.items()))))
        added = sql.execute(
            """INSERT INTO snapshots (id, at, cause, changed, tasks, holders, not_covered)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (os.urandom(6).hex(), at, cause.name, changed, *encoded),
        )
    return added.lastrowid or 0


def set_not_covered(db: Database, seq: int, not_covered: Mapping[str, str]) -> None:
    with db.write() as sql:
        values = json.dumps(not_covered, sort_keys=True), seq
        sql.execute("UPDATE snapshots SET not_covered = ? WHERE seq = ?", values)


def remove(db: Database, seqs: Sequence[int]) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM snapshots WHERE seq = ?", [(seq,) for seq in seqs])
