"""Noting when a store first held anything, so that a whole erasure from before then can spare it.

It is noted as it happens, and outside the database, since all that could tell later may be thinned,
rewritten or lost. Nor do the dates in a store's content tell, which an import or a move keeps.
"""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from memoryd.host.state.context import Context
from memoryd.host.state.dates import Period
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.hub_port import WATCH
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.registry import Stores
from memoryd.model import api
from memoryd.model.names import StoreName
from memoryd.model.records.layers import StoreSettings
from memoryd.store.changes import authors, table
from memoryd.store.files import places
from memoryd.store.files.arrivals import Arrivals
from memoryd.store.history import snapshots
from memoryd.store.merge import conflicts
from memoryd.store.records.table import Records, first_created, has_ever_had_any
from memoryd.store.store import FILLED, Store
from memoryd.sync.erasing import ages
from memoryd.sync.items import FILE, Item


@dataclass(frozen=True)
class _Note:
    """What a store's file `filled` holds. With no dates, nothing shows the store's age."""

    empty_at: float | None = None
    """While it is empty, when that was first seen in the `watch`."""
    watch: str | None = None
    earliest: float | None = None
    latest: float | None = None
    older_by: float = 0
    """How long before `latest` another host had written something that it has taken in."""


class FirstWrites:
    """Keeps each store's file `filled`."""

    def __init__(self, context: Context, stores: Stores, leases: Leases) -> None:
        self._context, self._stores, self._leases = context, stores, leases
        self._watch = context.catalog.note(WATCH)
        if self._watch is None:
            self._watch = os.urandom(8).hex()
            with suppress(*FAULTS):  # Then the next start begins another.
                context.catalog.set_note(WATCH, self._watch)

    def look(self, store: Store) -> None:
        """Call it under the store's lock, before a change is acknowledged."""
        if (now := self._updated(store, noted := _read(store))) != noted:
            _write(store, now)

    def dated(self, store: Store, items: Sequence[Item]) -> list[Item]:
        """For a push. Nothing in a store is older than its first write, whatever date it bears."""
        first, dates = self._age(self._settled(store)), self._context.dates
        binary = ages.of_binary_files(store, items, dates, self._context.clock.now())

        def since(item: Item) -> float:
            own = binary.get(os.fsdecode(item.key)) if item.kind == FILE else None
            return max(first, own or item.oldest_date())

        items = [each if each.data is None else replace(each, since=since(each)) for each in items]
        return ages.with_those_of_lines(store, items, dates)

    def take_in(self, store: Store, items: Sequence[Item]) -> None:
        """Before the store gets these from the hub. It is then as old as the oldest of them.

        One that a host on release 0.1 has sent may bear no date, and then counts from now.
        """
        noted, now = self._settled(store), self._context.clock.now()
        dates = (e.since or e.oldest_date() or now for e in items if e.data is not None)
        # Theirs are by today's date, so they mustn't follow the steps that ours has taken.
        if (theirs := min(dates, default=now)) < self._age(noted) or noted.empty_at:
            _write(store, _Note(None, self._watch, 0, now, max(now - theirs, 0)))

    def _settled(self, store: Store) -> _Note:
        """For one that is synced. If its first write went unnoted, its oldest trace stands in."""
        note = self._updated(store, noted := _read(store))
        if note == _Note() and (trace := self._oldest_trace(store)):
            note = _Note(None, self._watch, 0, trace)
        if note != noted:
            _write(store, note)
        return note

    def _age(self, note: _Note) -> float:
        """By today's date, the latest that its first write can have been."""
        return self._by_today(note.latest or self._context.clock.now()) - note.older_by

    def _by_today(self, date: float) -> float:
        return self._context.dates.when(date).latest

    def oldest_trace(self, name: StoreName) -> float | None:
        """For one with no known first write: a date by which it held something, if it ever has."""
        with self._stores.lock(name) as locked:
            return self._oldest_trace(store) if (store := locked.find()) else None

    def _oldest_trace(self, store: Store) -> float | None:
        dates = list(_dates_in(store, self._context.clock.now))
        if store.has_database():
            with store.database() as db:
                dates += filter(None, [first_created(db), authors.oldest_date(db)])
        return self._oldest(dates) if dates else None

    def of(self, name: StoreName) -> Period | None:
        """When its first write was, as the date now stands. None if that isn't known."""
        with self._stores.lock(name) as locked:
            if (store := locked.find()) is None:
                return None
            note = self._updated(store, _read(store))
            if note.empty_at and (starts := [each.started for each in self._writers(store)]):
                note = _Note(None, self._watch, start := self._oldest(starts), start)
        if note.earliest is None or note.latest is None:
            return None
        when = self._context.dates.when
        # One from a backup may be by another host's clock, and so never spares a store unasked.
        earliest = when(note.earliest).earliest if note.watch == self._watch else 0
        return Period(earliest, self._age(note))

    def _updated(self, store: Store, noted: _Note | None) -> _Note:
        if noted and noted.empty_at is None:
            return noted
        self._context.dates.look()
        now = self._context.clock.now()
        is_unbroken = noted is not None and noted.watch == self._watch
        if not (dates := list(_dates_in(store, self._context.clock.now))):
            return noted if noted and is_unbroken else _Note(now, self._watch)
        if noted is None or noted.empty_at is None:
            return _Note()
        writers = []
        for lease in self._writers(store):
            if (written := self._dates_by(lease, store)) is not None:
                writers.append(lease)
                dates += written
        latest = self._oldest(dates)
        if store.name.kind == "conversation":
            # One whose task ran during an erasure goes, as it would on the erasing host.
            running = [each.started for each in writers if self._leases.is_live(each)]
            latest = self._oldest([latest, *running])
        earliest = self._oldest([latest, *(each.started for each in writers)])
        return _Note(None, self._watch, earliest if is_unbroken else noted.empty_at, latest)

    def _oldest(self, dates: list[float]) -> float:
        """The date may have been set back between two of them."""
        return min(set(dates), key=self._by_today)

    def _writers(self, store: Store) -> list[Lease]:
        leases = *self._leases.of(store.name), *self._leases.lapsed_of(store.name)
        return [e for e in leases if e.access.writes and not self._leases.standing(e).was_erased]

    def _dates_by(self, lease: Lease, store: Store) -> list[float] | None:
        """Of what its task may have written. None if it has surely written nothing.

        The store was empty, so any file in a home is its task's. A home may be away.
        """
        now = self._context.clock.now
        if lease.access.in_place and self._leases.is_live(lease) and (files := store.scan().files):
            with store.files() as folder:
                arrivals = Arrivals(folder, now, lease.started)
                return [arrivals.of_any(each.path) for each in files]
        with suppress(OSError):
            if (home := lease.open_home()) is None:
                return None if lease.access.in_place else []
            with home:
                found = places.scan(home, lease.runtime).files.values()
                arrivals = Arrivals(home, now, lease.started)
                return [arrivals.of_any(each.path) for each in found] or None
        return []


def _read(store: Store) -> _Note | None:
    with suppress(FileNotFoundError), store.folder() as folder:
        try:
            return api.load(_Note, json.loads(folder.read(FILLED)))
        except (ValueError, TypeError, AttributeError):
            return _Note()
    return None


def _write(store: Store, note: _Note) -> None:
    store.write_file(FILLED, json.dumps(vars(note)).encode())


def _dates_in(store: Store, now: Callable[[], float]) -> Iterator[float]:
    """Dates by which it surely held something."""
    with store.files() as folder:
        arrivals, scan = Arrivals(folder, now), store.scan()
        yield from (arrivals.of(each.path) for each in scan.files)
    if scan.unreadable or conflicts.ids(store) or store.damaged_databases():
        yield now()
    if store.has_database():
        with store.database() as db:
            yield from (each.at for each in snapshots.every(db)[-1:])
            yield from (table.written_at(db, each) for each in table.select(db)[-1:])
            if has_ever_had_any(db) or Records(db, now()).settings != StoreSettings():
                yield now()
