"""Erasures on their way to the hub, and the note of those that a store has had from it.

One that waits is a file in `erasures/`, since the store's own folder may be gone. How far a copy
has scrubbed is in its `hub` file and not in its database, which might be damaged and begun anew.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memoryd import fs
from memoryd.host.admin.erase import Eraser
from memoryd.host.stores import staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.model import api
from memoryd.model.erasing.digest import Erasure
from memoryd.model.names import StoreName
from memoryd.store.store import Store
from memoryd.sync.items import Fetched, Scrubbed

FOLDER = "erasures"


@dataclass
class Erasures:
    """Queues this host's erasures for the hub, and notes which each store has applied."""

    _root: fs.Folder
    _index: Index
    _eraser: Eraser
    _unsure: dict[StoreName, list[str]] = field(default_factory=dict)

    def queue(self, erasure: Erasure) -> None:
        name = f"{StoreName.parse(erasure.store).key}-{erasure.id}"
        with staging.scratch(self._root) as staged:
            staged.write(name, [json.dumps(erasure, default=vars).encode()])
            staged.publish(name, self._root, f"{FOLDER}/{name}")

    def waiting(self, name: StoreName | None = None) -> list[Erasure]:
        """Oldest first."""
        found = []
        with suppress(FileNotFoundError), self._root.child(FOLDER) as folder:
            for file in (each for each in folder.names() if not name or each.startswith(name.key)):
                with suppress(FileNotFoundError):
                    found.append(api.load(Erasure, json.loads(folder.read(file))))
        return sorted(found, key=lambda erasure: erasure.time or 0)

    def delivered(self, erasure: Erasure) -> None:
        self._root.unlink(f"{FOLDER}/{StoreName.parse(erasure.store).key}-{erasure.id}")

    def note_unsure(self, name: StoreName, paths: list[str]) -> None:
        """Of the hub's files that may be the erased one under a new name.

        A name isn't told if an erasure that still waits will take it, since that is done here.
        """
        waiting = self.waiting(name) if paths else []
        if paths := [path for path in paths if not any(each.takes_name(path) for each in waiting)]:
            self._eraser.report_unsure(name, paths)
            self._unsure[name] = paths

    def take_unsure(self, name: StoreName) -> list[str]:
        return self._unsure.pop(name, [])

    def scrubbed(self, store: Store) -> Scrubbed:
        with suppress(FileNotFoundError), store.folder() as folder:
            try:
                return api.load(Scrubbed, json.loads(folder.read("hub")))
            except (ValueError, TypeError):
                return Scrubbed(0)  # In doubt, every erasure applies.
        return Scrubbed()

    def note(self, store: Store, ids: Sequence[str], generation: int | None = None) -> None:
        was = self.scrubbed(store)
        now = replace(was, ids=sorted({*was.ids, *ids}))
        if generation is not None:
            now = Scrubbed(generation, now.ids, is_own=was.is_own or was.generation is None)
        self._write(store, now)

    def note_shared(self, store: Store) -> None:
        """Before it takes in anything that may be another host's."""
        if (was := self.scrubbed(store)).is_own:
            self._write(store, replace(was, is_own=False))

    def _write(self, store: Store, scrubbed: Scrubbed) -> None:
        store.write_file("hub", json.dumps(vars(scrubbed)).encode())

    def make_copy(self, locked: LockedStore, fetched: Fetched) -> Store:
        """A new one has nothing to scrub, but its conversations may, which were here before."""
        if self._index.below(locked.name):
            return self.make_for_conversations(locked)
        self.catch_up(store := locked.create(), fetched)
        return store

    def make_for_conversations(self, locked: LockedStore) -> Store:
        """Make a profile's store, which keeps the note of its conversations' erasures."""
        with locked.at().staging() as staged:
            staged.write("store/hub", [json.dumps(vars(Scrubbed(began_empty=True))).encode()])
            return locked.create(staged)

    def catch_up(self, store: Store, fetched: Fetched) -> None:
        """Also those that had nothing to erase here, so that they are never sent again."""
        self.note(store, [each.id for each in fetched.erasures], fetched.generation)
