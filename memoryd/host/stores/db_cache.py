"""The stores' databases that are open: a bounded cache."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.stores.index import Index
from memoryd.model.errors import StorageFailed
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store import schema
from memoryd.store.database import Damaged, Database, set_aside
from memoryd.store.store import Store

MOST_IDLE = 32


class SetAside(StorageFailed):
    """The database was damaged. The next use begins a new one."""


class Databases:
    """Keeps the most recently used stores' databases open, and sets damaged ones aside."""

    def __init__(self, context: Context, index: Index) -> None:
        self._index = index
        self._context = context
        self._guard = threading.Lock()
        self._idle: dict[StoreName, tuple[Database, int]] = {}
        """With each file's inode, least recently used first."""
        self._busy: dict[StoreName, Database] = {}
        self._closing: dict[StoreName, Database] = {}

    @contextmanager
    def open(self, store: Store, *, mend: bool = True) -> Iterator[Database]:
        """Open it, or make it. With `mend`, a damaged one is set aside; either way that raises."""
        if db := self._busy.get(store.name):
            yield db
            return
        try:
            db, inode = self._take(store)
            self._busy[store.name] = db
            try:
                yield db
            finally:
                del self._busy[store.name]
                self._put_back(store.name, db, inode)
        except Damaged as error:
            self.close(store.name)
            if not mend:
                raise
            aside = self.set_aside(store)
            raise SetAside(
                f"{error}. It is set aside as {aside}, and the store's files are unharmed."
            ) from None

    def set_aside(self, store: Store) -> str:
        self.close(store.name)
        aside = set_aside(store.database_path, self._context.clock.now())
        self._index.mark_snapped(store, None)
        self._index.note_held(store.name, 0)
        self._context.emit(Event.DATABASE_SET_ASIDE, store.name, path=aside)
        return aside

    def _take(self, store: Store) -> tuple[Database, int]:
        try:
            found = os.stat(store.database_path)
        except FileNotFoundError:
            self._index.mark_snapped(store, None)  # In case there was one, and it has gone.
            with store.staging() as staged, store.folder() as folder:
                staged.write("store.db", [schema.empty_database()])
                staged.publish("store.db", folder, "store.db")
            found = os.stat(store.database_path)
        if found.st_size == 0:
            raise Damaged(f"{store.database_path}: file is empty")
        with self._guard:
            cached = self._idle.pop(store.name, None)
        if cached and cached[1] == found.st_ino:
            return cached
        if cached:
            cached[0].close()
        self.close(store.name)
        return schema.open_database(store.database_path), found.st_ino

    def _put_back(self, name: StoreName, db: Database, inode: int) -> None:
        with self._guard:
            self._idle[name] = db, inode
            if len(self._idle) <= MOST_IDLE:
                return
            oldest = next(iter(self._idle))
            self._closing[oldest] = evicted = self._idle.pop(oldest)[0]
        self._close(oldest, evicted)
        with self._guard:
            if self._closing.get(oldest) is evicted:
                del self._closing[oldest]

    def close(self, name: StoreName) -> None:
        """Before its folder moves. It also waits for a close that another thread has begun."""
        with self._guard:
            cached, closing = self._idle.pop(name, None), self._closing.get(name)
        for db in filter(None, (cached and cached[0], closing)):
            self._close(name, db)

    def _close(self, name: StoreName, db: Database) -> None:
        db.close()
        with suppress(*FAULTS):  # Its log has gone.
            self._index.note_database(name, db.path)

    def note_sizes(self) -> None:
        """Have the index know the size of each that is open, which any write may have changed."""
        with self._guard:
            every = {name: db for name, (db, _) in self._idle.items()} | self._busy
        with suppress(*FAULTS), self._context.catalog.write(durable=False):
            for name, db in every.items():
                self._index.note_database(name, db.path)

    def close_all(self) -> None:
        for name in list(self._idle):
            self.close(name)
