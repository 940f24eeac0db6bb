"""The table of records: rows in, rows out. The layers' rules are in `writing` and `search`."""

import json
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

from memoryd.model import api, records
from memoryd.model.api.records import Filter, Record, View
from memoryd.model.records.layers import MOST_REVISIONS, StoreSettings
from memoryd.model.search import words
from memoryd.model.units import WEEK
from memoryd.store.database import Database

_PAGE = 500
_COPIED = "id, layer, key, category, episode, tick, run, modality, at, expires, sensitive"
"""The fields of a record that have columns of their own."""
_columns_of = attrgetter(*_COPIED.split(", "))
_MARKS = ", ".join("?" * (_COPIED.count(",") + 4))
_INSERT = f"INSERT INTO records ({_COPIED}, data, turn, digest, scope) VALUES ({_MARKS}, ?)"
_UPDATE = f"UPDATE records SET ({_COPIED}, data, turn, digest) = ({_MARKS}) WHERE seq = ?"


class Totals(NamedTuple):
    records: int
    due: str | None
    """When the next one expires."""


class Records:
    def __init__(self, db: Database, now: float) -> None:
        self.db = db
        self.now = now
        self.moment = records.moment(now)
        saved = db.value("SELECT value FROM notes WHERE key = 'settings'")
        self.settings = api.load(StoreSettings, json.loads(saved)) if saved else StoreSettings()

    def configure(self, settings: StoreSettings) -> None:
        with self.db.write() as sql:
            sql.execute("REPLACE INTO notes VALUES ('settings', ?)", [json.dumps(vars(settings))])
        self.settings = settings

    def where(self, view: View) -> tuple[str, list[Any]]:
        """The condition, for a query of `records`, that leaves out what a reader may not see."""
        tests: list[tuple[str, Any]] = []
        if not view.expired:
            tests.append(("(expires IS NULL OR expires > ?)", self.moment))
        if view.sensitive == "omit":
            tests.append(("sensitive = ?", False))
        if isinstance(view, Filter):
            tests += [(f"{n} = ?", getattr(view, n)) for n in ("category", "episode", "modality")]
            tests.append(("? IN (SELECT value FROM json_each(data, '$.tags'))", view.tag))
        given = [(sql, value) for sql, value in tests if value is not None]
        return " AND ".join(sql for sql, _ in given) or "1", [value for _, value in given]

    def select(self, clause: str, *arguments: Any) -> list[Record]:
        rows = self.db.read(f"SELECT data FROM records WHERE {clause}", *arguments)
        return [records.from_json(row[0]) for row in rows]

    def find(self, clause: str, *arguments: Any, view: View | None = None) -> Record | None:
        visible, values = self.where(view or View())
        return next(iter(self.select(f"{clause} AND {visible} LIMIT 1", *arguments, *values)), None)

    def each(
        self, clause: str = "1", *arguments: Any, newest_first: bool = False
    ) -> Iterator[Record]:
        """Any number of them, a page at a time."""
        beyond, order, last = ("<", "DESC", 2**63 - 1) if newest_first else (">", "ASC", 0)
        sql = f"SELECT seq, data FROM records NOT INDEXED WHERE seq {beyond} ? AND {clause}"
        while rows := self.db.read(f"{sql} ORDER BY seq {order} LIMIT {_PAGE}", last, *arguments):
            yield from (records.from_json(row[1]) for row in rows)
            last = rows[-1][0]

    def count(self, layer: str) -> int:
        return int(self.db.value("SELECT count FROM counts WHERE layer = ?", layer) or 0)

    def totals(self) -> Totals:
        sql = """SELECT (SELECT coalesce(sum(count), 0) FROM counts),
                        (SELECT min(expires) FROM records WHERE expires NOT NULL)"""
        return Totals(*self.db.read(sql)[0])

    def reply(self, request: str) -> Any:
        """What this request got the first time, if it has been here before."""
        body = self.db.value("SELECT reply FROM requests WHERE id = ?", request)
        return body and json.loads(body)

    def remember_reply(self, request: str, reply: object) -> None:
        with self.db.write() as sql:
            body = json.dumps(reply, default=vars)
            added = sql.execute("INSERT INTO requests VALUES (?, ?, ?)", (request, self.now, body))
            if (added.lastrowid or 0) % 100 == 0:
                sql.execute("DELETE FROM requests WHERE at < ?", [self.now - WEEK])

    def add(self, record: Record, *, scope: str = "", digest: str | None = None) -> None:
        """As the newest. No other has its id."""
        values = *_columns_of(record), records.to_json(record), self._next_turn(record)
        with self.db.write() as sql:
            _index(sql, sql.execute(_INSERT, (*values, digest, scope)).lastrowid, record)

    def put(self, record: Record, *, scope: str = "", digest: str | None = None) -> None:
        """Change it where it stands, or else add it."""
        with self.db.write() as sql:
            old = sql.execute("SELECT * FROM records WHERE id = ?", [record.id]).fetchone()
            if old is None:
                self.add(record, scope=scope, digest=digest)
                return
            self._keep_revision(sql, old)
            turn = old["turn"] if old["episode"] == record.episode else self._next_turn(record)
            values = *_columns_of(record), records.to_json(record), turn
            sql.execute(_UPDATE, (*values, None, seq := old["seq"]))
            sql.execute("DELETE FROM search WHERE rowid = ?", [seq])
            sql.execute("DELETE FROM vectors WHERE row = ?", [seq])
            _index(sql, seq, record)

    def _next_turn(self, record: Record) -> int | None:
        if record.layer != "episode":
            return None
        sql = "SELECT max(turn) FROM records WHERE episode IS ? AND turn NOT NULL"
        return int(self.db.value(sql, record.episode) or 0) + 1

    def _keep_revision(self, sql: sqlite3.Connection, old: sqlite3.Row) -> None:
        if old["layer"] == "fact":
            revision = records.from_json(old["data"]).revision
            sql.execute(
                "REPLACE INTO revisions VALUES (?, ?, ?)", (old["id"], revision, old["data"])
            )
            oldest = old["id"], revision - MOST_REVISIONS
            sql.execute("DELETE FROM revisions WHERE id = ? AND revision <= ?", oldest)

    def revisions(self, id: str) -> list[Record]:
        """The earlier ones, newest first."""
        rows = self.db.read("SELECT data FROM revisions WHERE id = ? ORDER BY revision DESC", id)
        return [records.from_json(row[0]) for row in rows]

    def count_read(self, record: Record) -> Record:
        record = replace(record, reads=record.reads + 1)
        with self.db.write(durable=False) as sql:
            sql.execute(
                "UPDATE records SET data = ? WHERE id = ?", (records.to_json(record), record.id)
            )
        return record

    def delete(self, clause: str, *arguments: Any) -> int:
        """With their revisions and their words in the index."""
        with self.db.write() as sql:
            return sql.execute(f"DELETE FROM records WHERE {clause}", arguments).rowcount

    def delete_expired(self) -> int:
        return self.delete("expires <= ?", self.moment)

    def compact(self) -> None:
        """The index keeps deleted words until it is rebuilt."""
        with self.db.write() as sql:
            sql.execute("INSERT INTO search (search) VALUES ('rebuild')")
        self.db.compact()


def _index(sql: sqlite3.Connection, seq: int | None, record: Record) -> None:
    text = words.indexed(" ".join(records.searchable(record)))
    day = words.date(record.at) if record.layer == "episode" else ""
    sql.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", (seq, f"{text} {day}"))
