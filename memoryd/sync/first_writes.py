"""Noting when a store first held anything, so that a whole erasure from before then can spare it.

It is noted as it happens, and outside the database, since all that could tell later may be thinned,
rewritten or lost. A store's file `filled` is empty while the store is. Then it gets the earliest
and the latest date of the first write. With zeros, or with no file, the store was never seen empty.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from memoryd.host.state.context import Context
from memoryd.host.state.dates import Period
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.leases import Leases
from memoryd.host.stores.registry import Stores
from memoryd.model.names import StoreName
from memoryd.model.records.layers import StoreSettings
from memoryd.store.changes import table
from memoryd.store.history import snapshots
from memoryd.store.merge import conflicts
from memoryd.store.records.table import Records
from memoryd.store.store import FILLED, Store

_NEVER_EMPTY = b"0 0"


@dataclass
class FirstWrites:
    """Keeps each store's file `filled`."""

    _context: Context
    _stores: Stores
    _leases: Leases

    def look(self, store: Store) -> None:
        """After each change, under the store's lock. If it fails, the next look makes up for it."""
        with suppress(*FAULTS):
            if not (noted := _read(store)) and (now := self._to_note(store, noted)) != noted:
                with store.staging() as staged, store.folder() as folder:
                    staged.write(FILLED, [now])
                    staged.publish(FILLED, folder, FILLED, replace=True)

    def of(self, name: StoreName) -> Period | None:
        """When its first write was, as the date now stands. None if that isn't known.

        A task that may have written in its home counts from its start.
        """
        with self._stores.lock(name) as locked:
            if (store := locked.find()) is None or (noted := _read(store)) is None:
                return None
            noted = noted or self._to_note(store, noted)
            dates = [min(starts)] * 2 if (starts := self._starts(store)) else []
        with suppress(ValueError):
            earliest, latest = map(float, noted.split() or dates)
            if latest:
                when = self._context.dates.when
                return Period(when(earliest).earliest, when(latest).latest)
        return None

    def _starts(self, store: Store) -> list[float]:
        leases = *self._leases.of(store.name), *self._leases.lapsed_of(store.name)
        return [each.started for each in leases if each.access.writes]

    def _to_note(self, store: Store, noted: bytes | None) -> bytes:
        self._context.dates.look()
        now = self._context.clock.now()
        since = min(self._starts(store), default=now)
        if (date := min(_dates_in(store, since, now), default=None)) is None:
            return b""
        return _NEVER_EMPTY if noted is None else f"{min(since, date)} {date}".encode()


def _read(store: Store) -> bytes | None:
    with suppress(FileNotFoundError), store.folder() as folder:
        return folder.read(FILLED)
    return None


def _dates_in(store: Store, since: float, now: float) -> Iterator[float]:
    """Dates by which it held something. An mtime from before its tasks began may be any file's."""
    with store.files() as files:
        for entry in store.scan().files:
            yield entry.stat.st_ctime
            with suppress(OSError):
                times = entry.stat.st_mtime, files.birth_ns(entry.path) / 1e9
                yield from (each for each in times if each >= since)
    if conflicts.ids(store) or store.damaged_databases():
        yield now
    if store.has_database():
        with store.database() as db:
            yield from (each.at for each in snapshots.every(db)[-1:])
            yield from (each.at for each in table.select(db)[-1:])
            first = "SELECT json_extract(data, '$.updated') FROM records ORDER BY seq LIMIT 1"
            if updated := db.value(first):
                yield datetime.fromisoformat(updated).timestamp()
            has_had_records = db.value("SELECT seq FROM sqlite_sequence WHERE name = 'records'")
            if has_had_records or Records(db, now).settings != StoreSettings():
                yield now
