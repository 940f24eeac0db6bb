"""The table `debts`: writes to live files that are decided on, but not yet made.

A merge commits one together with its new base, and the collection of a displaced file together with
how far it has got. So a crash leaves each change either wholly owed or not yet taken in.
"""

import os
from dataclasses import dataclass

from memoryd.model.changes import Actor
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
    values = os.fsencode(write.path), write.mode, write.before, write.after, write.appends
    with db.write() as sql:
        sql.execute(
            """INSERT INTO debts (path, mode, before, after, appends, actor)
               VALUES (?, ?, ?, ?, ?, ?)""",
            (*values, write.actor and write.actor.as_json()),
        )


def exist(db: Database) -> bool:
    return bool(db.value("SELECT 1 FROM debts LIMIT 1"))


def paths(db: Database) -> list[str]:
    rows = db.read("SELECT path FROM debts GROUP BY path ORDER BY min(id)")
    return [os.fsdecode(path) for (path,) in rows]


def every(db: Database, path: str | None = None) -> list[PendingWrite]:
    """Oldest first."""
    columns = "SELECT path, mode, before, after, appends, id, actor FROM debts"
    if path is None:
        rows = db.read(f"{columns} ORDER BY id")
    else:
        rows = db.read(f"{columns} WHERE path = ? ORDER BY id", os.fsencode(path))
    return [
        PendingWrite(os.fsdecode(raw), mode, before, after, bool(appends), id, _actor(actor))
        for raw, mode, before, after, appends, id, actor in rows
    ]


def _actor(text: str | None) -> Actor | None:
    return Actor.from_json(text) if text else None


def rewrite(db: Database, write: PendingWrite) -> None:
    with db.write() as sql:
        values = write.before, write.after, write.id
        sql.execute("UPDATE debts SET before = ?, after = ? WHERE id = ?", values)


def remove(db: Database, *ids: int) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM debts WHERE id = ?", [(id,) for id in ids])
