"""The locations behind search: records, the passages of files, and the ids that outlive records."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import said_in
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.files import read
from memoryd.store.records.table import Records
from memoryd.store.store import Store

_PAGE = 500


def search_record(plan: Plan, place: str, record: Record, *, is_hidden: bool) -> bool:
    """Whether it holds the text. Notes the matching lines, or that it matches in another case."""
    text, loose = plan.selection.text, plan.selection.in_any_case
    if not (text and loose):
        return False
    if not text.is_in_record(record):
        if not text.ignore_case and loose.is_in_record(record):
            plan.other_case.add(hash(record.id))
        return False
    if is_hidden:
        plan.show(place, None, None)
        return True
    for value in said_in(record).split("\0"):
        for window in Content.of_string(value).windows(len(text.canonical)):
            for line in text.lines_in(window):
                plan.show(place, None, line)
    return True


def _each(store: Store, table: str) -> Iterator[Record]:
    """Those of `records` or of `revisions`, a page at a time."""
    sql, last = f"SELECT rowid, data FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_PAGE}", 0
    while True:
        with store.database() as db:
            rows = db.read(sql, last)
        if not rows:
            return
        yield from (records.from_json(data) for _, data in rows)
        last = rows[-1][0]


@dataclass
class StoredRecords(Location):
    """A record that holds the text goes whole; so does an excerpt, or an earlier revision."""

    covers = ("store.db/records", "store.db/revisions")
    store: Store

    def contents(self) -> Iterator[Content]:
        for table in "records", "revisions":
            yield from (Content.of_string(said_in(each)) for each in _each(self.store, table))

    def plan(self, plan: Plan) -> None:
        if (text := plan.selection.text) is None:
            return
        whole, trimmed, sensitive = [], [], set()
        for record in _each(self.store, "records"):
            if record.sensitive:
                sensitive.add(record.id)
            if search_record(plan, "records", record, is_hidden=record.sensitive):
                if text.is_in_record(without_excerpt := replace(record, excerpt=None)):
                    whole.append(record.id)
                else:
                    trimmed.append(without_excerpt)
        earlier = [
            (each.id, each.revision)
            for each in _each(self.store, "revisions")
            if search_record(
                plan, "revisions", each, is_hidden=each.sensitive or each.id in sensitive
            )
        ]
        plan.report("records", None, len(whole))
        plan.report("excerpts", None, len(trimmed))
        plan.report("revisions", None, len(earlier))
        if whole or trimmed or earlier:
            plan.steps.append(partial(self._remove, whole, trimmed, earlier))

    def _remove(
        self, whole: list[str], trimmed: list[Record], earlier: list[tuple[str, int]]
    ) -> None:
        ids = [[id] for id in whole]
        with self.store.database() as db, db.write() as sql:
            sql.executemany("DELETE FROM revisions WHERE id = ? AND revision = ?", earlier)
            sql.executemany("DELETE FROM records WHERE id = ?", ids)
            # The hub scrubs its own, and a tombstone would carry the id.
            sql.executemany("DELETE FROM outbox WHERE id = ?", ids)
            sql.executemany("DELETE FROM shared WHERE id = ?", ids)
            sql.executemany(
                "UPDATE records SET data = ? WHERE id = ?",
                [(records.to_json(each), each.id) for each in trimmed],
            )


@dataclass
class RecordIds(Location):
    """An id that a user chose outlives its record in replies, and in what the hub must hear."""

    covers = ("store.db/requests", "store.db/shared", "store.db/outbox")
    store: Store

    def _rows(self) -> list[tuple[str, str, str]]:
        """Each row's table and key, and the chosen ids in it."""
        with self.store.database() as db:
            rows = [
                (table, id, [id])
                for table in ("shared", "outbox")
                for (id,) in db.read(f"SELECT id FROM {table}")
            ]
            for key, body in db.read("SELECT id, reply FROM requests"):
                reply = json.loads(body)
                ids = [each.get("id") or "" for each in reply.get("results", [reply])]
                rows.append(("requests", key, ids))
        own = ((t, key, [o for id in ids for o in records.own_id(id)]) for t, key, ids in rows)
        return [(table, key, "\0".join(ids)) for table, key, ids in own if ids]

    def contents(self) -> Iterator[Content]:
        return (Content.of_string(ids) for _, _, ids in self._rows())

    def plan(self, plan: Plan) -> None:
        if plan.selection.text is None:
            return
        doomed = [
            (table, key) for table, key, ids in self._rows() if plan.selection.is_in_name(ids)
        ]
        if doomed:
            plan.steps.append(partial(self._remove, doomed))

    def _remove(self, doomed: list[tuple[str, str]]) -> None:
        with self.store.database() as db, db.write() as sql:
            for table, key in doomed:
                sql.execute(f"DELETE FROM {table} WHERE id = ?", [key])


@dataclass
class SearchIndex(Location):
    """What is derived from files and records, and the database's pages that no row uses any more.

    It comes after every other table. Whatever a live file or record no longer holds goes from it,
    so it needn't be searched.
    """

    covers = ("store.db/texts", "store.db/passages", "store.db/vectors", "store.db/search*")
    store: Store
    now: float

    def contents(self) -> list[Content]:
        return []

    def plan(self, plan: Plan) -> None:
        plan.steps.append(self._refresh)

    def _refresh(self) -> None:
        with self.store.database() as db, self.store.files() as files:
            stale = [
                [raw]
                for raw, stamp in db.read("SELECT path, stamp FROM texts")
                if not _is_current(files, os.fsdecode(raw), stamp)
            ]
            with db.write() as sql:  # The next search reads those files again.
                sql.executemany("DELETE FROM texts WHERE path = ?", stale)
            Records(db, self.now).compact()


def _is_current(files: fs.Folder, path: str, stamp: str | None) -> bool:
    try:
        found = files.stat(path)
    except OSError:
        return False
    return found is not None and read.stamp(fs.Entry(path, found)) == stamp
