"""Where stores are: finding, making, retiring and bringing back their folders.

`stores/` and `trash/` have the same layout, and a store moves between them by one rename.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.locks import Lock, Locks
from memoryd.host.stores import layout
from memoryd.host.stores.db_cache import Databases
from memoryd.host.stores.index import Index
from memoryd.model.errors import NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import StoreName, fold
from memoryd.store.records.table import Records
from memoryd.store.store import Store, staging

BATCH = 500
"""Stores that share one sync and one commit when many are moved."""
_SETTLED = 25
"""And how many of those are reread in one turn at the catalog, which requests wait for."""
STAGED = re.compile("[0-9a-f]{16}-[0-9a-f]{16}")
_NOBODY = "0" * 16


class Stores:
    def __init__(self, context: Context, root: fs.Folder) -> None:
        self.index = Index(context)
        self.space = Space(context, root)
        self.databases = Databases(context)
        self.root = root
        self._context = context
        self._locks = Locks()
        self._owners = Locks()

    def lock(self, name: StoreName) -> Lock:
        return self._locks.of(str(name))

    def holds(self, name: StoreName) -> bool:
        """Whether this thread has the store's lock."""
        return self.lock(name).is_mine()

    def at(self, name: StoreName, *, trashed: bool = False) -> Store:
        """Where it is or would be."""
        state = self._context.state_dir
        return Store(name, f"{state}/{_place(name, trashed)}", f"{state}/staging", trashed)

    def find(self, name: StoreName) -> Store | None:
        """In place or in the trash. A store that we can't look at is an error, not absent."""
        for trashed in (False, True):
            try:
                os.lstat(f"{self._context.state_dir}/{_place(name, trashed)}")
            except FileNotFoundError:
                continue
            return self.at(name, trashed=trashed)
        return None

    def with_database(self, name: StoreName) -> Store | None:
        """The same, but only if it has one: opening a database would make it."""
        return store if (store := self.find(name)) and store.has_database() else None

    def both_places(self, name: StoreName) -> list[Store]:
        """Never more than one, unless someone has moved folders by hand."""
        places = (self.at(name, trashed=trashed) for trashed in (False, True))
        return [store for store in places if self.root.stat(_place(name, store.trashed))]

    def scratch(self) -> AbstractContextManager[fs.Folder]:
        """Staging for work that belongs to no one store yet."""
        return staging(self.root.join("staging"), _NOBODY)

    def is_abandoned(self, staged: str) -> bool:
        with suppress(FileNotFoundError), self.root.child(f"staging/{staged}") as folder:
            # An empty one may be about to be locked, or its owner may have just finished.
            return bool(folder.names() and folder.try_lock() and folder.names())
        return False

    def clear_staging(self, name: StoreName) -> None:
        """Remove what failed work may have left of this store. Needs its lock."""
        with self.root.child("staging") as folder:
            for entry in filter(STAGED.fullmatch, folder.names()):
                if entry.startswith(name.key) or (
                    entry.startswith(_NOBODY) and self.is_abandoned(entry)
                ):
                    fs.remove_tree(folder, entry)

    def is_moving(self, name: StoreName) -> bool:
        rows = self._context.catalog.read("SELECT names FROM unsettled")
        return any(str(name) in json.loads(row[0]) for row in rows)

    def existing(self, name: StoreName) -> Store:
        if (store := self.find(name)) is None:
            self.index.check_case(name)
            raise NoSuchStore("there is no such store. See `memoryd ls`.")
        return store

    @contextmanager
    def reading(self, text: str) -> Iterator[Store]:
        """Lock a store that exists, and leave it where it is."""
        with self.lock(name := StoreName.parse(text)):
            yield self.existing(name)

    @contextmanager
    def using(self, text: str, *, create: bool = False) -> Iterator[Store]:
        """Lock a store, and have it in place and stamped as used."""
        name = StoreName.parse(text)
        with self.lock(name) if create else self.reading(text):
            store = self.revive(name) or self.create(name)
            self.index.use(store)
            yield store

    def revive(self, name: StoreName) -> Store | None:
        """The store, brought back if it was in the trash. Needs its lock."""
        if (store := self.find(name)) is None:
            self.index.check_case(name)
            return None
        if store.trashed:
            store.stamp(self._context.clock.now())
            self.databases.close(name)
            with self.moving([name]), self._owner_lock(name):
                self.root.publish(_place(name, True), self.root, _place(name, False))
                self._tidy(name, trashed=True)
            self._context.emit(Event.TRASH_RESTORED, name)
        return self.at(name)

    def create(self, name: StoreName, staged: fs.Folder | None = None) -> Store:
        """Publish a new store by one rename of `staged/store`, whose content is durable."""
        store = self.at(name)
        if staged is None:
            with store.staging() as empty:
                return self.create(name, empty)
        with staged.child("store", create=True) as new, new.child("files", create=True):
            new.write("name", [str(name).encode()])
            new.touch("used", self._context.clock.now())
            new.sync()
        # The owner's lock makes the check of case and the new name one step.
        with self._owner_lock(name), self.moving([name]):
            self.index.check_case(name)
            try:
                staged.publish("store", self.root, _place(name, False))
            except OSError:
                self._tidy(name, trashed=False)
                raise
        self._context.emit(Event.STORE_CREATED, name)
        return store

    def adopt(self, name: StoreName, staged: fs.Folder, path: str) -> int:
        """Publish a whole store from a backup, at the same path. Returns its size."""
        with self._owner_lock(name), self.moving([name]):
            self.index.check_case(name)
            staged.publish(path, self.root, path)
            store = self.at(name, trashed=path.startswith("trash/"))
            self.index.update(store, scan := store.scan())
            if store.has_database():
                with suppress(*FAULTS), self.databases.open(store, mend=False) as db:
                    totals = Records(db, self._context.clock.now()).totals()
                    self.index.note_records(name, totals, exact=True)
        return scan.bytes

    def retire(self, name: StoreName) -> None:
        """Move a store to the trash. Needs its lock, inside `moving`."""
        self.databases.close(name)
        source, target = _place(name, False), _place(name, True)
        with self._owner_lock(name):
            if name.kind != "agent" or not fs.move_with_parent(self.root, source, target):
                self.root.move(source, self.root, target)
                self._tidy(name, trashed=False)

    def destroy(self, store: Store) -> None:
        """Remove a store for good. Needs its lock, inside `moving`."""
        self.databases.close(store.name)
        with store.staging() as staged:
            with self._owner_lock(store.name):
                # The point of no return: from here a start finishes the removal.
                self.root.publish(_place(store.name, store.trashed), staged, "store")
                self._tidy(store.name, trashed=store.trashed)
            fs.remove_tree(staged, "store")

    @contextmanager
    def moving(self, names: Sequence[StoreName]) -> Iterator[None]:
        """Around moves of these stores' folders: the index follows, whatever happens."""
        with self._context.catalog.unsettled([str(name) for name in names]):
            try:
                yield
                places = (_place(name, trashed) for name in names for trashed in (False, True))
                fs.sync_paths(self.root, {folder for p in places for folder in _parents(p)})
            except BaseException:
                with suppress(*FAULTS):
                    self._settle(names)
                raise
            self._settle(names)

    def _settle(self, names: Sequence[StoreName]) -> None:
        # The folders are read inside the transaction, so the last writer saw the last move.
        for start in range(0, len(names), _SETTLED):
            with self._context.catalog.write(durable=False):
                for name in names[start : start + _SETTLED]:
                    with suppress(OSError):  # What we can't look at stays as it was.
                        if store := self.find(name):
                            self.index.place(store)
                        else:
                            self.index.remove(name)

    def _owner_lock(self, name: StoreName) -> Lock:
        return self._owners.of(fold(str(name).partition("/")[0]))

    def _tidy(self, name: StoreName, *, trashed: bool) -> None:
        """Remove the agent's folder once its last store has left."""
        with suppress(OSError):
            for parent in _parents(_place(name, trashed))[:-1]:
                if not self.root.rmdir(parent):
                    break

    def recover(self) -> None:
        """Undo or finish what a crash cut off."""
        with self.root.child("staging") as folder:
            for entry in filter(STAGED.fullmatch, folder.names()):
                with suppress(OSError):  # `check` reports what stays.
                    fs.remove_tree(folder, entry)
        catalog = self._context.catalog
        for row in catalog.read("SELECT * FROM unsettled"):
            for name in map(StoreName.parse, json.loads(row["names"])):
                self.reread(name)
                self._tidy(name, trashed=False)
                self._tidy(name, trashed=True)
            with catalog.write(durable=False) as db:
                db.execute("DELETE FROM unsettled WHERE id = ?", (row["id"],))
        if not catalog.note("indexed"):
            self.rebuild()

    def reread(self, name: StoreName) -> None:
        with self.lock(name), suppress(OSError):
            self._settle([name])
            if store := self.find(name):
                self.index.update(store, store.scan())

    def rebuild(self) -> None:
        """Make the index agree with the folders. A store that it lacked counts as just used."""
        for name in (names := self.every_name()):
            self.reread(name)
        self._context.catalog.set_note("indexed", True, durable=True)
        if names:
            self._context.emit(Event.CATALOG_REBUILT, stores=len(names))

    def every_name(self) -> set[StoreName]:
        """Whether the folders have it or the index does."""
        found = {name for _, name in self.survey() if name}
        rows = self._context.catalog.read("SELECT name FROM stores")
        return found | {StoreName.parse(row[0]) for row in rows}

    def survey(self) -> layout.Found:
        return layout.survey(self.root)


def _place(name: StoreName, trashed: bool) -> str:
    return f"{'trash' if trashed else 'stores'}/{name.folder}"


def _parents(place: str) -> list[str]:
    """Innermost first, up to the folder of its kind, such as `stores/agents`."""
    parts = place.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 1, -1)]
