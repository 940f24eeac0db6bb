"""One store while its lock is held: finding, making, trashing and bringing back its folder."""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.locks import Lock
from memoryd.host.stores import layout, staging
from memoryd.host.stores.db_cache import Databases
from memoryd.host.stores.index import Index
from memoryd.host.stores.moves import Moves
from memoryd.model.errors import NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.changes import held
from memoryd.store.database import Database
from memoryd.store.erase import open_databases
from memoryd.store.records.table import Records
from memoryd.store.store import Store


@dataclass(frozen=True)
class LockedStore:
    """A store's name whose lock this thread holds, whether or not the store exists.

    Only `Stores.lock` makes one, and only this makes a `Store`. So a function that takes either
    type runs under the lock. A `Store` that is kept past the lock's end refuses to open anything.
    """

    name: StoreName
    taken_at: float
    _lock: Lock
    _context: Context
    _root: fs.Folder
    _index: Index
    _moves: Moves
    _databases: Databases

    def is_held(self) -> bool:
        return self._lock.is_mine()

    def open_database(self, store: Store, *, mend: bool) -> AbstractContextManager[Database]:
        return self._databases.open(store, mend=mend)

    def close_database(self) -> None:
        self._databases.close(self.name)

    # Finding it

    def at(self, *, trashed: bool = False) -> Store:
        """Where it is or would be."""
        state = self._context.state_dir
        path = f"{state}/{layout.path_of(self.name, trashed=trashed)}"
        return Store(self.name, path, trashed, f"{state}/staging", self)

    def find(self) -> Store | None:
        """In place or in the trash. A store that we can't look at is an error, not absent."""
        location = layout.find(self._context.state_dir, self.name)
        return self.at(trashed=location.trashed) if location else None

    def with_database(self) -> Store | None:
        """The same, but only if it has one: opening a database would make it."""
        return store if (store := self.find()) and store.has_database() else None

    def every_folder(self) -> list[Store]:
        """Never more than one, unless someone has moved folders by hand."""
        return [self.at(trashed=t) for t in (False, True) if self._root.stat(self._path(trashed=t))]

    def existing(self) -> Store:
        if (store := self.find()) is None:
            self._index.check_case(self.name)
            raise NoSuchStore("there is no such store. See `memoryd ls`.")
        return store

    def reindex(self) -> None:
        """Make its row agree with its folder."""
        with suppress(OSError):  # `check` reports a store that can't be read.
            self._moves.locate([self.name])
            if store := self.find():
                self._index.update(store, store.scan())
        self.count_held()

    def count_held(self) -> None:
        """`check` reports a database that can't be read."""
        with suppress(*FAULTS):
            if store := self.with_database():
                with store.database(mend=False) as db:
                    self._index.note_held(self.name, len(held.waiting(db)))

    # Moving it

    def changing(self) -> AbstractContextManager[None]:
        """Around a change to its folder, so that a start after a crash indexes it again."""
        return self._moves.of([self.name])

    def revive(self) -> Store | None:
        """The store, brought back if it was in the trash."""
        if (store := self.find()) is None:
            self._index.check_case(self.name)
            return None
        if not store.trashed:
            return store
        store.stamp(self._context.clock.now())
        self.close_database()
        with self.changing(), self._moves.owner_lock(self.name):
            self._root.publish(self._path(trashed=True), self._root, self._path(trashed=False))
            self._moves.remove_empty_parents(self.name, trashed=True)
        self._context.emit(Event.TRASH_RESTORED, self.name)
        return self.at()

    def revive_or_create(self) -> Store:
        return self.revive() or self.create()

    def create(self, staged: fs.Folder | None = None) -> Store:
        """Publish a new store by one rename of `staged/store`, whose content is durable."""
        name, store = self.name, self.at()
        if staged is None:
            with store.staging() as empty:
                return self.create(empty)
        with staged.child("store", create=True) as new, new.child("files", create=True):
            now = self._context.clock.now()
            new.write("name", [str(name).encode()], mtime_ns=int(now * 1e9))
            new.touch("used", now)
            new.sync()
        # The owner's lock makes the check of case and the new name one step.
        with self._moves.owner_lock(name), self.changing():
            self._index.check_case(name)
            try:
                staged.publish("store", self._root, self._path(trashed=False))
            except OSError:
                self._moves.remove_empty_parents(name, trashed=False)
                raise
        self._context.emit(Event.STORE_CREATED, name)
        return store

    def adopt(self, staged: fs.Folder, path: str) -> int:
        """Publish a whole store from a backup, at the same path. Returns its size."""
        with self._moves.owner_lock(self.name), self.changing():
            self._index.check_case(self.name)
            staged.publish(path, self._root, path)
            store = self.at(trashed=path.startswith("trash/"))
            self._index.update(store, scan := store.scan())
            if store.has_database():
                with suppress(*FAULTS), store.database(mend=False) as db:
                    totals = Records(db, self._context.clock.now()).totals()
                    self._index.note_records(self.name, totals, exact=True)
            self.count_held()
        return scan.bytes

    def move_to_trash(self) -> None:
        """Call it inside `Moves.of`, which many stores may share."""
        self.close_database()
        source, target = self._path(trashed=False), self._path(trashed=True)
        with self._moves.owner_lock(self.name):
            if self.name.kind != "agent" or not fs.move_with_parent(self._root, source, target):
                self._root.move(source, self._root, target)
                self._moves.remove_empty_parents(self.name, trashed=False)

    def take_over(self, old: "LockedStore") -> None:
        """Give that store this name, if it hasn't got it yet. Call it inside `Moves.of`."""
        if (store := old.find() or self.find()) is None:
            return
        old.close_database()
        with store.staging() as staged, store.folder() as folder:
            staged.write("name", [str(self.name).encode()])
            staged.publish("name", folder, "name", replace=True)
        if store.name != self.name:
            trashed = store.trashed
            with self._moves.owner_lock(self.name):
                self._root.publish(
                    old._path(trashed=trashed), self._root, self._path(trashed=trashed)
                )
            with self._moves.owner_lock(old.name):
                self._moves.remove_empty_parents(old.name, trashed=trashed)

    def destroy(self, store: Store) -> None:
        """Remove its folder for good. Call it inside `Moves.of`."""
        self.close_database()
        with store.staging() as staged:
            with self._moves.owner_lock(self.name):
                # The point of no return: from here a start finishes the removal.
                self._root.publish(self._path(trashed=store.trashed), staged, "store")
                self._moves.remove_empty_parents(self.name, trashed=store.trashed)
            open_databases.remove_below(self._context.removed, staged, ["store/files"])
            self._context.removed.tend()
            fs.remove_tree(staged, "store")

    def clear_staging(self) -> None:
        """Remove what failed work may have left of this store."""
        staging.clear(self._root, self.name)

    def _path(self, *, trashed: bool) -> str:
        return layout.path_of(self.name, trashed=trashed)
