"""The tables `records` and `counts`: rows in, rows out. The layers' rules are in `write`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from memoryd.model import api, records
from memoryd.model.api.records import List, Record, View
from memoryd.model.records.layers import StoreSettings
from memoryd.model.search.ranking import Address, Turn
from memoryd.store.database import Database
from memoryd.store.records import notes, revisions, vectors, word_index
from memoryd.store.records.revisions import PAGE, Page
from memoryd.store.records.visible import Visible

EVEN_EXPIRED = View(expired=True)

_UNEXPIRED = View()
_COPIED = "id, layer, key, category, episode, tick, run, modality, at, expires, sensitive"
"""The fields of a record that have columns of their own."""
_columns_of = attrgetter(*_COPIED.split(", "))
_MARKS = ", ".join("?" * (_COPIED.count(",") + 4))
_INSERT = f"INSERT INTO records ({_COPIED}, data, turn, digest, scope) VALUES ({_MARKS}, ?)"
_UPDATE = f"UPDATE records SET ({_COPIED}, data, turn, digest) = ({_MARKS}) WHERE seq = ?"
_KEYED = "layer = ? AND scope = ? AND key = ? AND key NOT NULL"
_LABELLED = "coalesce(key, category, json_extract(data, '$.tags')) NOT NULL"
_NARROWED = """layer = ?1 AND scope = ?2
               AND (?3 IS NULL OR category = ?3) AND (?4 IS NULL OR episode = ?4)"""
_ORDERS = {
    "newest": "at DESC, seq DESC",
    "recent": "seq DESC",
    "tick": "tick DESC, episode DESC, seq DESC",
}


class Totals(NamedTuple):
    """What the catalog keeps about a store's records."""

    records: int
    due: str | None
    """When the next one expires, or some scratch is to be looked at."""


class Group(NamedTuple):
    """The records of one layer and one category, counted."""

    layer: str
    category: str | None
    records: int
    reads: float


def page_after(db: Database, row: int) -> Page:
    """Of all records, even the expired. The first page comes after row 0."""
    rows = db.read("SELECT seq, data FROM records WHERE seq > ? ORDER BY seq LIMIT ?", row, PAGE)
    return [records.from_json(data) for _, data in rows], rows[-1][0] if rows else row


def has_ever_had_any(db: Database) -> bool:
    return bool(db.value("SELECT seq FROM sqlite_sequence WHERE name = 'records'"))


def first_created(db: Database) -> float | None:
    created = db.value("SELECT min(json_extract(data, '$.created')) FROM records")
    return datetime.fromisoformat(created).timestamp() if created else None


class Records:
    """A store's records and its settings, as of one moment.

    A record's scope is whose scratch it is. In the other layers it is "".
    """

    def __init__(self, db: Database, now: float) -> None:
        self.db = db
        self.now = now
        self.moment = records.moment(now)
        saved = notes.get(db, "settings")
        self.settings = api.load(StoreSettings, json.loads(saved)) if saved else StoreSettings()

    def configure(self, settings: StoreSettings) -> None:
        notes.put(self.db, "settings", json.dumps(vars(settings)))
        self.settings = settings

    # Finding

    def _select(self, clause: str, *arguments: Any) -> list[Record]:
        rows = self.db.read(f"SELECT data FROM records WHERE {clause}", *arguments)
        return [records.from_json(row[0]) for row in rows]

    def _matching(self, view: View, clause: str, *arguments: Any) -> list[Record]:
        visible = Visible.of(view, self.moment)
        return self._select(f"{clause} AND {visible.sql}", *arguments, *visible.values)

    def _exists(self, clause: str, *arguments: Any) -> bool:
        return bool(self.db.value(f"SELECT 1 FROM records WHERE {clause} LIMIT 1", *arguments))

    def by_id(self, id: str | None, view: View = _UNEXPIRED) -> Record | None:
        return next(iter(self._matching(view, "id = ?", id)), None)

    def by_key(
        self, layer: str, scope: str, key: str | None, view: View = _UNEXPIRED
    ) -> list[Record]:
        """In a keyed layer there is at most one, except in the middle of a pull."""
        return self._matching(view, _KEYED, layer, scope, key)

    def by_digest(self, digest: str, at: str | None = None) -> list[Record]:
        if at is None:
            return self._matching(_UNEXPIRED, "digest = ?", digest)
        return self._matching(_UNEXPIRED, "digest = ? AND at = ?", digest, at)

    def by_row(self, row: int) -> list[Record]:
        """By its number in the word index."""
        return self._select("seq = ?", row)

    def page(self, request: List, scope: str | None, limit: int) -> list[Record]:
        """Of one scope, or with None of all. A limit of -1 is none."""
        visible = Visible.of(request, self.moment)
        clause, values = f"layer = ? AND {visible.sql}", [request.layer, *visible.values]
        if scope is not None:
            clause, values = f"{clause} AND scope = ?", [*values, scope]
        order = f"ORDER BY {_ORDERS[request.order]} LIMIT ? OFFSET ?"
        return self._select(f"{clause} {order}", *values, limit, request.offset)

    def each(
        self, visible: Visible | None = None, *, newest_first: bool = False
    ) -> Iterator[Record]:
        """Any number of them, read a page at a time. By default all, even the expired."""
        visible = visible or Visible.of(EVEN_EXPIRED, self.moment)
        beyond, order, last = ("<", "DESC", 2**63 - 1) if newest_first else (">", "ASC", 0)
        sql = f"""SELECT seq, data FROM records NOT INDEXED WHERE seq {beyond} ? AND {visible.sql}
                  ORDER BY seq {order} LIMIT {PAGE}"""
        while rows := self.db.read(sql, last, *visible.values):
            yield from (records.from_json(row[1]) for row in rows)
            last = rows[-1][0]

    def turns(self, scores: dict[Address, float], visible: Visible) -> list[Turn]:
        """The episode records at these addresses, each with its score and no hidden text."""
        rows = self.db.read(
            f"""SELECT seq, episode, turn,
                    iif({visible.readable}, json_extract(data, '$.text'), NULL), at
                FROM (SELECT value AS address FROM json_each(?)) CROSS JOIN records
                ON episode = json_extract(address, '$[0]')
                    AND turn = json_extract(address, '$[1]')
                WHERE turn NOT NULL AND {visible.sql}""",
            json.dumps(list(scores)),
            *visible.values,
        )
        return [
            Turn(seq, scores[episode, n], text or "", at, episode)
            for seq, episode, n, text, at in rows
        ]

    def standing_alone(self, scores: dict[int, float]) -> list[Turn]:
        """The records in these rows, each with only its score and its time."""
        sql = "SELECT seq, at FROM records WHERE seq IN (SELECT value FROM json_each(?))"
        rows = self.db.read(sql, json.dumps(list(scores)))
        return [Turn(seq, scores[seq], "", at) for seq, at in rows]

    def sensitive_rows(self, visible: Visible) -> dict[int, Record]:
        """The sensitive records that a search may match, by row, each as its caller may see it."""
        if visible.sensitive == "omit":
            return {}
        sql = f"""SELECT seq, data FROM records INDEXED BY records_sensitive
                  WHERE sensitive AND {visible.sql} AND ({visible.readable} OR {_LABELLED})"""
        found = {row: records.from_json(data) for row, data in self.db.read(sql, *visible.values)}
        if visible.sensitive == "show":
            return found
        return {row: records.redacted(record) for row, record in found.items()}

    def is_others_scratch(self, id: str, scope: str) -> bool:
        return self._exists("id = ? AND layer = 'scratch' AND scope != ?", id, scope)

    def is_sensitive(self, id: str | None, layer: str | None, key: str | None) -> bool:
        """Whether the record with this id is, or the one with this key outside scratch."""
        if self._exists("id = ? AND sensitive", id):
            return True
        return self._exists(f"{_KEYED} AND sensitive", layer, "", key)

    def has_sensitive(self, layer: str, category: str | None, episode: str | None) -> bool:
        """Whether any is among those that `clear` would delete, outside scratch."""
        return self._exists(f"{_NARROWED} AND sensitive", layer, "", category, episode)

    # Counting

    def count(self, layer: str, scope: str = "") -> int:
        """Without a scope, the whole layer."""
        if scope:
            sql = "SELECT count(*) FROM records WHERE layer = ? AND scope = ?"
            return int(self.db.value(sql, layer, scope))
        return int(self.db.value("SELECT count FROM counts WHERE layer = ?", layer) or 0)

    def totals(self) -> Totals:
        sql = """SELECT (SELECT coalesce(sum(count), 0) FROM counts),
                        (SELECT min(expires) FROM records WHERE expires NOT NULL)"""
        count, expires = self.db.read(sql)[0]
        look = (notes.get(self.db, "scratch_due") or self.moment) if self.count("scratch") else None
        return Totals(count, min(filter(None, (expires, look)), default=None))

    def last_scratch_writes(self) -> dict[str, str]:
        """By scope."""
        sql = """SELECT scope, max(json_extract(data, '$.updated')) FROM records
                 WHERE layer = 'scratch' GROUP BY scope"""
        return {row[0]: row[1] for row in self.db.read(sql)}

    def groups(self, view: View) -> list[Group]:
        visible = Visible.of(view, self.moment)
        sql = f"""SELECT layer, category, count(*), total(json_extract(data, '$.reads'))
                  FROM records WHERE {visible.sql} GROUP BY 1, 2"""
        return [Group(*row) for row in self.db.read(sql, *visible.values)]

    # Writing

    def add(self, record: Record, *, scope: str = "", digest: str | None = None) -> None:
        """As the newest. No other has its id."""
        values = *_columns_of(record), records.to_json(record), self._next_turn(record)
        with self.db.write() as sql:
            row = sql.execute(_INSERT, (*values, digest, scope)).lastrowid or 0
            word_index.add_record(self.db, row, record)

    def put(self, record: Record, *, scope: str = "", digest: str | None = None) -> None:
        """Change it where it stands, or else add it. A fact's old form becomes a revision."""
        with self.db.write() as sql:
            old = sql.execute("SELECT * FROM records WHERE id = ?", [record.id]).fetchone()
            if old is None:
                self.add(record, scope=scope, digest=digest)
                return
            if old["layer"] == "fact":
                revisions.put(self.db, records.from_json(old["data"]))
            turn = old["turn"] if old["episode"] == record.episode else self._next_turn(record)
            values = *_columns_of(record), records.to_json(record), turn
            sql.execute(_UPDATE, (*values, None, row := old["seq"]))
            word_index.remove(self.db, row)
            vectors.remove(self.db, row)
            word_index.add_record(self.db, row, record)

    def _next_turn(self, record: Record) -> int | None:
        if record.layer != "episode":
            return None
        sql = "SELECT max(turn) FROM records WHERE episode IS ? AND turn NOT NULL"
        return int(self.db.value(sql, record.episode) or 0) + 1

    def count_read(self, record: Record) -> Record:
        record = replace(record, reads=record.reads + 1)
        self._rewrite(record, durable=False)
        return record

    def drop_excerpt(self, record: Record) -> None:
        """It makes no revision, which would keep the excerpt."""
        self._rewrite(replace(record, excerpt=None), durable=True)

    def _rewrite(self, record: Record, *, durable: bool) -> None:
        """For fields that have no column and aren't searched."""
        with self.db.write(durable=durable) as sql:
            values = records.to_json(record), record.id
            sql.execute("UPDATE records SET data = ? WHERE id = ?", values)

    # Deleting. A record's revisions, words and vector go with it.

    def _delete(self, clause: str, *arguments: Any) -> int:
        with self.db.write() as sql:
            return sql.execute(f"DELETE FROM records WHERE {clause}", arguments).rowcount

    def delete(self, id: str) -> int:
        return self._delete("id = ?", id)

    def clear(self, layer: str, scope: str, category: str | None, episode: str | None) -> int:
        return self._delete(_NARROWED, layer, scope, category, episode)

    def delete_expired(self) -> int:
        return self._delete("expires <= ?", self.moment)

    def free_id(self, id: str) -> None:
        """Delete the record with this id if it has expired."""
        self._delete("id = ? AND expires <= ?", id, self.moment)

    def free_key(self, layer: str, scope: str, key: str) -> None:
        """Delete the record with this key if it has expired."""
        self._delete(f"{_KEYED} AND expires <= ?", layer, scope, key, self.moment)

    def delete_other_episodes(self, scope: str, episode: str | None) -> None:
        """Of one caller's scratch. Reads ask this too, so it writes only if there are any."""
        other = "layer = 'scratch' AND scope = ? AND episode IS NOT ?"
        if self._exists(other, scope, episode):
            self._delete(other, scope, episode)

    def delete_oldest(self, new: Record, scope: str, count: int, *, spare_sensitive: bool) -> int:
        """Of the others in a new record's layer."""
        others = "layer = ? AND scope = ? AND id != ? AND NOT (? AND sensitive)"
        oldest = f"SELECT seq FROM records WHERE {others} ORDER BY seq LIMIT ?"
        return self._delete(f"seq IN ({oldest})", new.layer, scope, new.id, spare_sensitive, count)

    def delete_old_ticks(self, run: str | None, ticks: int, *, spare_sensitive: bool) -> None:
        """The run's episode records that are more than `ticks` behind its newest."""
        in_run = "layer = 'episode' AND run IS ? AND tick NOT NULL"
        newest = self.db.value(f"SELECT max(tick) FROM records WHERE {in_run}", run)
        old = f"{in_run} AND tick < ? AND NOT (? AND sensitive)"
        self._delete(old, run, max(newest - ticks, -(2**63)), spare_sensitive)

    def compact(self) -> None:
        """Leave no trace of what was deleted, in the word index or in the database's pages."""
        word_index.rebuild(self.db)
        self.db.compact()
