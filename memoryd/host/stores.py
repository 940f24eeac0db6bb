"""Where stores are: finding, making, retiring and bringing back their folders.

`stores/` and `trash/` have the same layout, and a store moves between them by one rename.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress

from memoryd import fs
from memoryd.host.context import Context
from memoryd.host.faults import FAULTS
from memoryd.host.index import Index
from memoryd.host.locks import Locks
from memoryd.host.space import Space
from memoryd.model.errors import InvalidName, NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import DEPTHS, StoreName, fold
from memoryd.store.store import Store

STAGED = re.compile("[0-9a-f]{16}-[0-9a-f]{16}")


class Stores:
    def __init__(self, context: Context, root: fs.Folder) -> None:
        self.index = Index(context)
        self.space = Space(context, root)
        self.root = root
        self._context = context
        self._locks = Locks()
        self._owners = Locks()

    def lock(self, name: StoreName, *, wait: bool = True) -> AbstractContextManager[bool]:
        return self._locks.hold(str(name), wait=wait)

    def at(self, name: StoreName, *, trashed: bool = False) -> Store:
        """Where it is or would be."""
        state = self._context.state_dir
        return Store(name, f"{state}/{_place(name, trashed)}", f"{state}/staging", trashed)

    def find(self, name: StoreName) -> Store | None:
        """In place or in the trash. A store that we can't look at is an error, not absent."""
        for trashed in (False, True):
            store = self.at(name, trashed=trashed)
            with suppress(FileNotFoundError):
                os.lstat(store.path)
                return store
        return None

    @contextmanager
    def reading(self, text: str) -> Iterator[Store]:
        """Lock a store that exists, and leave it where it is."""
        name = StoreName.parse(text)
        with self.lock(name):
            if (store := self.find(name)) is None:
                self.index.check_case(name)
                raise NoSuchStore("there is no such store. See `memoryd ls`.")
            yield store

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

    def retire(self, name: StoreName) -> None:
        """Move a store to the trash. Needs its lock, inside `moving`."""
        with self._owner_lock(name):
            parent = _place(name, True).rpartition("/")[0]
            with suppress(FileExistsError, FileNotFoundError):
                self.root.mkdir(parent)  # Nearly always enough, and needs no sync of its own.
            self.root.move(_place(name, False), self.root, _place(name, True))
            self._tidy(name, trashed=False)

    def destroy(self, store: Store) -> None:
        """Remove a store for good. Needs its lock, inside `moving`."""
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
        with self._context.catalog.write(durable=False):
            for name in names:
                with suppress(OSError):  # What we can't look at stays as it was.
                    if store := self.find(name):
                        self.index.place(store)
                    else:
                        self.index.remove(name)

    def _owner_lock(self, name: StoreName) -> AbstractContextManager[bool]:
        return self._owners.hold(fold(str(name).partition("/")[0]))

    def _tidy(self, name: StoreName, *, trashed: bool) -> None:
        """Remove the agent's folder once its last store has left."""
        with suppress(OSError):
            for parent in _parents(_place(name, trashed))[:-1]:
                if not self.root.rmdir(parent):
                    break

    def recover(self) -> None:
        """Undo or finish what a crash cut off."""
        with self.root.child("staging") as staging:
            for entry in filter(STAGED.fullmatch, staging.names()):
                with suppress(OSError):  # `check` reports what stays.
                    fs.remove_tree(staging, entry)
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
        catalog = self._context.catalog
        names = {found for _, found in self.survey() if found}
        names.update(StoreName.parse(row[0]) for row in catalog.read("SELECT name FROM stores"))
        for name in names:
            self.reread(name)
        catalog.set_note("indexed", True, durable=True)
        if names:
            self._context.emit(Event.CATALOG_REBUILT, stores=len(names))

    def survey(self) -> Iterator[tuple[str, StoreName | None]]:
        """Each store's folder with its name, and each entry that isn't ours with None."""
        for area in ("stores", "trash"):
            for top in self._names(area):
                yield from self._survey(f"{area}/{top}", DEPTHS.get(top))

    def _survey(self, path: str, depth: int | None) -> Iterator[tuple[str, StoreName | None]]:
        try:
            if depth is None or not self.root.is_folder(path):
                yield path, None
            elif depth == 0:
                yield path, self._name_of(path)
            else:
                for name in self._names(path):
                    yield from self._survey(f"{path}/{name}", depth - 1)
        except OSError:
            yield path, StoreName.of_folder(path.partition("/")[2])

    def _names(self, path: str) -> list[str]:
        with self.root.child(path) as folder:
            return folder.names()

    def _name_of(self, path: str) -> StoreName | None:
        folder = path.partition("/")[2]
        with suppress(FileNotFoundError, InvalidName, UnicodeError):
            name = StoreName.parse(self.root.read(f"{path}/name").decode())
            if name.folder == folder:
                return name
        return StoreName.of_folder(folder) if self.root.is_folder(f"{path}/files") else None


def _place(name: StoreName, trashed: bool) -> str:
    return f"{'trash' if trashed else 'stores'}/{name.folder}"


def _parents(place: str) -> list[str]:
    """Innermost first, up to the folder of its kind, such as `stores/agents`."""
    parts = place.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 1, -1)]
