"""The table `changes`."""

import json
import math
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from memoryd.model.changes import Actor, State
from memoryd.model.errors import NotFound
from memoryd.store.changes.removed import Removed
from memoryd.store.database import Database
from memoryd.store.records import notes

_COLUMNS = "seq, id, source, cause, state, at, caller, host, version, listed, shown, tasks, reverts"


@dataclass(frozen=True)
class ChangeRow:
    """One change, without its files and records. The schema says what each field holds."""

    seq: int
    id: str
    source: str
    cause: str
    state: State
    at: float
    caller: str | None
    host: str | None
    version: int
    listed: int | None
    shown: int | None
    tasks: list[str]
    reverts: list[str]


def new_id() -> str:
    return os.urandom(6).hex()


def _rows(db: Database, clause: str, *arguments: object) -> list[ChangeRow]:
    rows = db.read(f"SELECT {_COLUMNS} FROM changes WHERE {clause}", *arguments)
    return [
        ChangeRow(*plain, *json.loads(f"[{tasks},{reverts}]")) for *plain, tasks, reverts in rows
    ]


def select(
    db: Database, *, task: str | None = None, state: State | None = None, since: float = 0
) -> list[ChangeRow]:
    """Newest first."""
    clause = """at >= ?3 AND (?2 IS NULL OR state = ?2)
                AND (?1 IS NULL OR instr(tasks, ?1)) ORDER BY at DESC, seq DESC"""
    rows = _rows(db, clause, None if task is None else json.dumps(task), state, since)
    return [row for row in rows if task is None or task in row.tasks]


def held(db: Database) -> list[ChangeRow]:
    return _rows(db, "state = 'held'")


def get(db: Database, id: str) -> ChangeRow | None:
    return next(iter(_rows(db, "id = ?", id)), None)


def numbered(db: Database, seq: int) -> ChangeRow:
    return _rows(db, "seq = ?", seq)[0]


def find(db: Database, start: str) -> ChangeRow:
    if len(start) < 4:
        raise NotFound("give at least 4 characters of a change's id. See `memoryd changes`.")
    found = _rows(db, "id >= ?1 AND id < ?1 || 'g'", start) if start.isascii() else []
    found = [row for row in found if row.id.startswith(start)]
    if len(found) != 1:
        many = "several changes start with" if found else "there is no change"
        raise NotFound(f"{many} {start[:40]!r}. See `memoryd changes`.")
    return found[0]


def current(db: Database, source: str, state: State = "live") -> ChangeRow | None:
    """The one that a source adds to."""
    found = _rows(db, "id = ?1 OR (source = ?1 AND state = ?2)", source, state)
    return max(found, key=lambda row: row.seq, default=None)


def of_source(db: Database, source: str) -> list[ChangeRow]:
    return _rows(db, "source = ?", source)


def touch(
    db: Database, actor: Actor, now: float, tasks: Iterable[str] = (), state: State = "live"
) -> ChangeRow:
    """The actor's change, made if need be. `tasks` are those who may have written in its stead."""
    with db.write() as sql:
        row = current(db, actor.source, state)
        own = row.tasks if row else [actor.task] if actor.task else []
        names = json.dumps(list(dict.fromkeys([*own, *tasks])))
        if row:
            sql.execute(
                "UPDATE changes SET at = ?, tasks = ?, version = version + 1 WHERE seq = ?",
                (now, names, row.seq),
            )
            return numbered(db, row.seq)
        id = new_id() if actor.cause == "task" else actor.source
        sql.execute(
            """INSERT INTO changes (id, source, cause, state, at, caller, host, tasks)
               VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
            (id, actor.source, actor.cause, state, now, actor.caller, actor.host, names),
        )
        return _rows(db, "id = ?", id)[0]


def set_state(db: Database, row: ChangeRow, state: State) -> None:
    with db.write() as sql:
        sql.execute("UPDATE changes SET state = ? WHERE seq = ?", (state, row.seq))


def decide(db: Database, row: ChangeRow, state: State, now: float) -> None:
    """Its age counts from now, however long it was held."""
    with db.write() as sql:
        sql.execute("UPDATE changes SET state = ?, at = ? WHERE seq = ?", (state, now, row.seq))
        notes.put_for_rows(db, "written", [row.seq], written_at(db, row))


def written_at(db: Database, row: ChangeRow) -> float:
    """When its task last wrote, even if it was decided on later."""
    return notes.of_row(db, "written", row.seq) or row.at


def set_reverts(db: Database, row: ChangeRow, ids: Collection[str]) -> None:
    with db.write() as sql:
        sql.execute("UPDATE changes SET reverts = ? WHERE seq = ?", (json.dumps([*ids]), row.seq))


def note_listed(db: Database, row: ChangeRow) -> None:
    with db.write() as sql:
        sql.execute("UPDATE changes SET listed = version WHERE seq = ?", (row.seq,))


def note_shown(db: Database, row: ChangeRow) -> None:
    with db.write() as sql:
        sql.execute("UPDATE changes SET shown = version WHERE seq = ?", (row.seq,))


def known(db: Database, seq: int) -> Removed:
    return Removed.from_json(db.value("SELECT known FROM changes WHERE seq = ?", seq))


def every_known(db: Database) -> Iterator[tuple[int, Removed]]:
    """The same for each change that has any, newest first. Those not asked for aren't read."""
    sql = """SELECT at, seq, known FROM changes WHERE (at, seq) < (?, ?) AND known NOT NULL
             ORDER BY at DESC, seq DESC LIMIT 100"""
    at, seq = math.inf, 0
    while rows := db.read(sql, at, seq):
        yield from ((row["seq"], Removed.from_json(row["known"])) for row in rows)
        at, seq, _ = rows[-1]


def set_known(db: Database, seq: int, removed: Removed) -> None:
    with db.write() as sql:
        sql.execute("UPDATE changes SET known = ? WHERE seq = ?", (removed.as_json(), seq))


def decided_before(db: Database, time: float) -> list[ChangeRow]:
    """Oldest first, and none that is held."""
    return _rows(db, "at < ? AND state != 'held' ORDER BY at, seq", time)


def remove(db: Database, row: ChangeRow) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM changes WHERE seq = ?", (row.seq,))
        notes.remove_for_rows(db, "written", [row.seq])
        notes.remove_for_rows(db, "partly_erased", [row.seq])


def is_partly_erased(db: Database, row: ChangeRow) -> bool:
    """Whether an erasure has taken more from it than the steps at an erased path."""
    return notes.of_row(db, "partly_erased", row.seq) is not None


def mark_partly_erased(db: Database, seqs: Collection[int]) -> None:
    notes.put_for_rows(db, "partly_erased", seqs, 1)
