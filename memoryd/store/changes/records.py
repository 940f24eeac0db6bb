"""The tables `changed_records` and `recording`. The schema's triggers fill the first."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.changes import Actor
from memoryd.model.records.layers import LAYERS
from memoryd.store.changes import table as changes
from memoryd.store.database import Database
from memoryd.store.records.table import EVEN_EXPIRED, Records


@dataclass(frozen=True)
class RecordStep:
    """A record going from one state to another. None stands for no record."""

    change: int
    id: str
    before: Record | None
    after: Record | None


@contextmanager
def recording(db: Database, change: int) -> Iterator[None]:
    """One transaction, whose changes to records belong to that change."""
    with db.write() as sql:
        sql.execute("INSERT INTO recording VALUES (?)", (change,))
        yield
        sql.execute("DELETE FROM recording")


@contextmanager
def recording_for(stored: Records, actor: Actor | None) -> Iterator[None]:
    """The same for an actor's change, if there is an actor."""
    if actor is None:
        yield
        return
    with stored.db.write(), recording(stored.db, changes.touch(stored.db, actor, stored.now).seq):
        yield


def _record(data: str | None) -> Record | None:
    return records.from_json(data) if data else None


def steps(db: Database, change: int) -> list[RecordStep]:
    sql = "SELECT id, before, after FROM changed_records WHERE change = ? ORDER BY rowid"
    return [RecordStep(change, id, _record(a), _record(b)) for id, a, b in db.read(sql, change)]


def count(db: Database, change: int) -> int:
    return int(db.value("SELECT count(*) FROM changed_records WHERE change = ?", change))


def set_steps(db: Database, change: int, new: Sequence[RecordStep]) -> None:
    rows = [(change, e.id, *(r and records.to_json(r) for r in (e.before, e.after))) for e in new]
    with db.write() as sql:
        sql.execute("DELETE FROM changed_records WHERE change = ?", (change,))
        sql.executemany("INSERT INTO changed_records VALUES (?, ?, ?, ?)", rows)


def _say_the_same(one: Record | None, other: Record | None) -> bool:
    if not (one and other):
        return one is other
    return (records.essence(one), one.expires) == (records.essence(other), other.expires)


def move(table: Records, id: str, expected: Record | None, wanted: Record | None) -> bool:
    """Make a record as wanted, unless it is no longer as expected or its key has been taken."""
    now = table.by_id(id, EVEN_EXPIRED)
    if _say_the_same(now, wanted):
        return True
    if not _say_the_same(now, expected):
        return False
    if wanted is None:
        table.delete(id)
        return True
    keyed = table.by_key(wanted.layer, "", wanted.key) if LAYERS[wanted.layer].keyed else []
    if any(other.id != id for other in keyed):
        return False
    if now:
        revision = max(now.revision + 1, wanted.revision)
        wanted = replace(wanted, revision=revision, updated=table.moment, reads=now.reads)
    table.put(wanted, digest=records.repeat_digest(wanted))
    return True
