"""The table `debts`: writes to live files that are decided on, but not yet made.

A merge commits one together with its new base, and the collection of a displaced file together with
how far it has got. So a crash leaves each change either wholly owed or not yet taken in.
"""

import os
import sqlite3
from dataclasses import dataclass

from memoryd.model.changes import Actor
from memoryd.store import blobs
from memoryd.store.database import Database


@dataclass(frozen=True)
class PendingWrite:
    """A file's change from `before` to `after`, to be merged with what the file holds by then."""

    path: str
    mode: int
    before: bytes | None
    after: bytes
    appends: bool = False
    """Then `after` goes at the file's end, and `before` is the start of its first line."""
    id: int = 0
    actor: Actor | None = None
    """Whose it is, whoever comes to make it."""


def add(db: Database, write: PendingWrite) -> None:
    values = os.fsencode(write.path), write.mode, write.appends
    with db.write() as sql:
        sql.execute(
            """INSERT INTO debts (path, mode, appends, after, before_blob, after_blob, actor)
               VALUES (?, ?, ?, x'', ?, ?, ?)""",
            (*values, *_store_sides(db, write), write.actor and write.actor.as_json()),
        )


def _store_sides(db: Database, write: PendingWrite) -> tuple[int | None, int]:
    before = None if write.before is None else blobs.put(db, write.before)
    return before, blobs.put(db, write.after)


def _sides(db: Database, row: sqlite3.Row) -> tuple[bytes | None, bytes]:
    if row["after_blob"] is None:  # A row of format 1 holds them itself.
        return row["before"], row["after"]
    before = row["before_blob"] and blobs.raw_content(db, row["before_blob"])
    return before, blobs.raw_content(db, row["after_blob"])


def exist(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM debts LIMIT 1"))


def paths(db: Database) -> list[str]:
    rows = db.read("SELECT path FROM debts GROUP BY path ORDER BY min(id)")
    return [os.fsdecode(path) for (path,) in rows]


def every(db: Database, path: str | None = None) -> list[PendingWrite]:
    """Oldest first."""
    columns = "SELECT * FROM debts"
    if path is None:
        rows = db.read(f"{columns} ORDER BY id")
    else:
        rows = db.read(f"{columns} WHERE path = ? ORDER BY id", os.fsencode(path))
    return [
        PendingWrite(
            os.fsdecode(row["path"]),
            row["mode"],
            *_sides(db, row),
            bool(row["appends"]),
            row["id"],
            _actor(row["actor"]),
        )
        for row in rows
    ]


def _actor(text: str | None) -> Actor | None:
    return Actor.from_json(text) if text else None


def rewrite(db: Database, write: PendingWrite) -> None:
    with db.write() as sql:
        sql.execute(
            """UPDATE debts SET before = NULL, after = x'', before_blob = ?, after_blob = ?
               WHERE id = ?""",
            (*_store_sides(db, write), write.id),
        )


def remove(db: Database, *ids: int) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM debts WHERE id = ?", [(id,) for id in ids])
