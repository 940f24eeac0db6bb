"""The catalog's table `events`: the lasting record of what happened."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from memoryd.host.state.catalog import Catalog
from memoryd.model.api.host import EventRecord, ListEvents
from memoryd.model.events import Event
from memoryd.model.units import show_time


class Making(NamedTuple):
    """The event by which a store came to be."""

    id: int
    date: float
    source: str | None
    """The store that it was forked from, or its own name if something was imported into it."""


class EventLog:
    """Keeps the newest events, numbered in the order in which they happened."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def add(
        self,
        event: Event,
        at: float,
        store: str | None,
        caller: str | None,
        details: dict[str, Any],
        *,
        keep: int,
    ) -> None:
        with self._catalog.write(durable=False) as db:
            added = db.execute(
                "INSERT INTO events (at, event, store, caller, details) VALUES (?, ?, ?, ?, ?)",
                (at, event.label, store, caller, json.dumps(details)),
            )
            if (oldest := (added.lastrowid or 0) - keep) > 0:
                db.execute("DELETE FROM events WHERE id <= ?", (oldest,))

    def details_of(self, store: str) -> list[tuple[int, dict[str, Any]]]:
        """The id and the details of each event of a store or of its conversations."""
        sql = """SELECT id, details FROM events
                 WHERE store = ?1 OR (store > ?1 || '/' AND store < ?1 || '0')"""
        return [(id, json.loads(details)) for id, details in self._catalog.read(sql, store)]

    def times_of(self, store: str, kinds: Iterable[Event]) -> list[float]:
        sql = "SELECT at FROM events WHERE store = ? AND event IN (SELECT value FROM json_each(?))"
        labels = json.dumps([each.label for each in kinds])
        return [at for (at,) in self._catalog.read(sql, store, labels)]

    def making_of(self, store: str, before: float = math.inf) -> Making | None:
        """Of the store that had this name before some event, unless it came here in another way."""
        sql = """SELECT id, event, at FROM events WHERE id < ?2 AND (event = ?3
                 OR (event = ?4 AND ?1 IN (store, json_extract(details, '$.was')))
                 OR (store = ?1 AND event IN (?5, ?6))
                 OR (store = ?1 AND event = ?7 AND json_extract(details, '$.scope') = 'store'))
                 ORDER BY id DESC LIMIT 1"""
        kinds = (
            *(Event.BACKUP_RESTORED, Event.RENAMED),
            *(Event.STORE_CREATED, Event.TRASH_DESTROYED, Event.ERASED),
        )
        for id, label, at in self._catalog.read(sql, store, before, *(e.label for e in kinds)):
            if label == Event.STORE_CREATED.label:
                return Making(id, at, self._source_of(store, id, before))
        return None

    def _source_of(self, store: str, after: int, before: float) -> str | None:
        sql = """SELECT store FROM events WHERE id > ?2 AND id < ?3 AND ((event = ?4 AND store = ?1)
                 OR (event = ?5 AND json_extract(details, '$.new') = ?1)) ORDER BY id LIMIT 1"""
        labels = Event.IMPORTED.label, Event.FORKED.label
        return next(
            (name for (name,) in self._catalog.read(sql, store, after, before, *labels)), None
        )

    def has_changed_hands(self, store: str, since: float) -> bool:
        """Whether a rename has since given this name to a store, or taken it from one."""
        sql = """SELECT 1 FROM events WHERE event = ? AND at >= ?
                 AND ? IN (store, json_extract(details, '$.was'))"""
        return bool(self._catalog.value(sql, Event.RENAMED.label, since, store))

    def set_details(self, id: int, details: dict[str, Any], *, durable: bool = True) -> None:
        with self._catalog.write(durable=durable) as db:
            db.execute("UPDATE events SET details = ? WHERE id = ?", (json.dumps(details), id))

    def add_outcome(self, store: str, lease: str, failed: bool) -> bool:
        """Add to a lease's end whether its task failed. False if that is known already."""
        sql = """SELECT id, details FROM events WHERE store = ? AND event = ?
                 AND json_extract(details, '$.lease') = ? ORDER BY id DESC LIMIT 1"""
        for id, text in self._catalog.read(sql, store, Event.LEASE_ENDED.label, lease):
            if "failed" not in (details := json.loads(text)):
                self.set_details(id, details | {"failed": failed}, durable=False)
                return True
        return False

    def stores(self) -> list[str]:
        sql = "SELECT DISTINCT store FROM events WHERE store NOT NULL"
        return [store for (store,) in self._catalog.read(sql)]

    def rename(self, old: str, new: str) -> None:
        with self._catalog.write() as db:
            db.execute("UPDATE events SET store = ? WHERE store = ?", (new, old))

    def last_id(self) -> int:
        return int(self._catalog.value("SELECT max(id) FROM events") or 0)

    def select(
        self, request: ListEvents, since: float, until: float, last: int
    ) -> list[EventRecord]:
        """Oldest first: the next ones `after` an id, or without that the newest."""
        store, after = request.store, request.after
        rows = self._catalog.read(
            f"""SELECT id, at, event, store, caller, details FROM events
                WHERE {"?1 IS NULL" if store is None else "store = ?1"} AND at >= ?2
                  AND id > ?3 AND id <= ?4 AND at < ?6
                  AND (?7 IS NULL OR ?7 IN (
                      json_extract(details, '$.task'), json_extract(details, '$.lease')))
                  AND (?8 IS NULL OR event = ?8 OR substr(event, 1, length(?8) + 1) = ?8 || '.')
                ORDER BY id {"DESC" if after is None else "ASC"} LIMIT ?5""",
            *(store, since, after or 0, last, request.limit, until, request.task, request.kind),
        )
        found = [
            EventRecord(id, show_time(at), event, name, caller, json.loads(details))
            for id, at, event, name, caller, details in rows
        ]
        return sorted(found, key=lambda event: event.id)
