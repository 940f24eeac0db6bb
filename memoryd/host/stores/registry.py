"""The way to every store: by taking its lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from memoryd import fs
from memoryd.host.state import asker
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.locks import Locks
from memoryd.host.stores import layout, staging
from memoryd.host.stores.db_cache import Databases
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.moves import Moves
from memoryd.model.errors import StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.store import Location, Store

BATCH = 500
"""Stores that share one sync and one commit when many are moved."""


class Contended(StoreBusy):
    """Another request kept the store's lock for longer than the caller would wait."""


class Stores:
    """Hands out the stores' locks. Without one, only a store's existence and path can be asked."""

    def __init__(
        self, context: Context, root: fs.Folder, index: Index, moves: Moves, databases: Databases
    ) -> None:
        self._context = context
        self._root = root
        self._index = index
        self._moves = moves
        self._databases = databases
        self._locks = Locks()
        self.on_lock: list[Callable[[LockedStore], None]] = []
        """Called with each store whose lock has just been taken, unless it was held already."""

    @contextmanager
    def lock(self, name: StoreName, *, patience: float = -1) -> Iterator[LockedStore]:
        """A thread may take it again. With `patience`, in seconds, it may raise Contended."""
        lock = self._locks.of(str(name))
        was_free, was_mine = lock.is_free(), lock.is_mine()
        if not lock.take(patience):
            raise Contended("it is in use. Try again.")
        try:
            asker.got_a_store(after_waiting=not was_free)
            locked = LockedStore(
                name,
                self._context.clock.now(),
                lock,
                self._context,
                self._root,
                self._index,
                self._moves,
                self._databases,
            )
            for listener in () if was_mine else self.on_lock:
                listener(locked)
            yield locked
        finally:
            lock.release()

    @contextmanager
    def reading(self, text: str) -> Iterator[Store]:
        """Lock a store that exists, and leave it where it is."""
        with self.lock(StoreName.parse(text)) as locked:
            yield locked.existing()

    @contextmanager
    def using(self, text: str, *, create: bool = False) -> Iterator[Store]:
        """Lock a store, and have it in place and stamped as used."""
        with self.lock(StoreName.parse(text)) as locked:
            store = locked.revive() or (locked.create() if create else locked.existing())
            self._index.use(store)
            yield store

    def measure(self) -> None:
        """Bring the index's disk figures up to date. It waits for no store."""
        for name in self._index.unmeasured():
            with suppress(*FAULTS), self.lock(name, patience=0) as locked:
                if store := locked.find():
                    self._index.update(store, store.scan())
        self._databases.note_sizes()

    def is_locked_by_caller(self, name: StoreName) -> bool:
        return self._locks.of(str(name)).is_mine()

    def exists(self, name: StoreName) -> bool:
        """In place or in the trash, a moment ago."""
        return layout.find(self._context.state_dir, name) is not None

    def location(self, name: StoreName, *, trashed: bool = False) -> Location:
        """Where it is or would be."""
        path = f"{self._context.state_dir}/{layout.path_of(name, trashed=trashed)}"
        return Location(name, path, trashed)

    def every_name(self) -> set[StoreName]:
        """Whether the folders have it or the index does."""
        return {name for _, name in layout.survey(self._root) if name} | set(self._index.names())

    def recover(self) -> None:
        """Undo or finish the moves that a crash cut off."""
        staging.clear_all(self._root)
        for id, names in self._moves.unfinished().items():
            for name in names:
                with self.lock(name) as locked:
                    locked.reindex()
                self._moves.remove_empty_parents(name, trashed=False)
                self._moves.remove_empty_parents(name, trashed=True)
            self._moves.finish(id)
        if not self._context.catalog.note("indexed"):
            self.rebuild()

    def rebuild(self) -> None:
        """Make the index agree with the folders. A store that it lacked counts as just used."""
        for name in (names := self.every_name()):
            with self.lock(name) as locked:
                locked.reindex()
        self._context.catalog.set_note("indexed", True, durable=True)
        if names:
            self._context.emit(Event.CATALOG_REBUILT, stores=len(names))
