"""Telling the index and the log of what waits for approval."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.stores.index import Index
from memoryd.model.changes import Actor
from memoryd.model.events import Event
from memoryd.store.changes import held
from memoryd.store.changes.table import ChangeRow
from memoryd.store.store import Store


@dataclass
class Holds:
    """Keeps count of each store's held changes."""

    _context: Context
    _index: Index

    def count(self, store: Store) -> list[ChangeRow]:
        """Returns those that wait."""
        rows = []
        if store.has_database():
            with store.database() as db:
                rows = held.waiting(db)
        self._index.note_held(store.name, len(rows))
        return rows

    def of(self, store: Store, lease: Lease) -> str | None:
        """The id of the lease's held change."""
        return self.of_actor(store, lease.actor)

    def of_actor(self, store: Store, actor: Actor) -> str | None:
        return next((row.id for row in self.count(store) if row.source == actor.source), None)

    @contextmanager
    def noting(self, store: Store, actor: Actor, lease: Lease | None) -> Iterator[None]:
        """Around what may add to the actor's held change."""
        before = self.of_actor(store, actor)
        yield
        self._index.use(store)
        now = self.of_actor(store, actor)
        if now != before:
            self._context.hub.changed(store)
        if now and now != before and not (lease and lease.is_screened):
            by = {"lease": lease.id, "task": lease.task} if lease else {"task": actor.task}
            self._context.emit(Event.CHANGE_HELD, store.name, change=now, **by)
