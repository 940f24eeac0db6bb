"""The table of requests: the reply that each write got, so that a retry doesn't write twice."""

import json
from typing import Any, NamedTuple

from memoryd.model.units import WEEK
from memoryd.store.database import Database


class Answered(NamedTuple):
    """A request whose reply is kept."""

    id: str
    record_ids: list[str]
    """The records that the reply names. It holds nothing else that a user gave."""


def reply(db: Database, id: str) -> Any:
    """What this request got the first time, if it has been here before."""
    body = db.value("SELECT reply FROM requests WHERE id = ?", id)
    return body and json.loads(body)


def remember(db: Database, id: str, reply: object, now: float) -> None:
    with db.write() as sql:
        body = json.dumps(reply, default=vars)
        added = sql.execute("INSERT INTO requests VALUES (?, ?, ?)", (id, now, body))
        if (added.lastrowid or 0) % 100 == 0:
            sql.execute("DELETE FROM requests WHERE at < ?", [now - WEEK])


def each(db: Database) -> list[Answered]:
    found = []
    for id, body in db.read("SELECT id, reply FROM requests"):
        replied = json.loads(body)
        results = replied.get("results", [replied])
        found.append(Answered(id, [result["id"] for result in results if result.get("id")]))
    return found


def remove(db: Database, id: str) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM requests WHERE id = ?", [id])
