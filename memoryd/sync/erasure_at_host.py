"""Erasures on their way to the hub, and those that come from it.

One that waits is a file in `erasures/`, since the store's own folder may be gone. How far a copy
has scrubbed is in its `hub` file and not in its database, which might be damaged and begun anew.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from memoryd import fs
from memoryd.host.admin.erase import Eraser
from memoryd.host.state.context import Context
from memoryd.host.stores import staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Stores
from memoryd.model import api
from memoryd.model.erasing.digest import Erasure
from memoryd.model.errors import CannotErase, StoreBusy
from memoryd.model.names import StoreName
from memoryd.store.erase.plan import Selection
from memoryd.store.store import Store
from memoryd.sync.items import Fetched, Scrubbed

FOLDER = "erasures"


@dataclass
class Erasures:
    """Queues this host's erasures for the hub, and applies other hosts' here."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _eraser: Eraser
    _unsure: dict[StoreName, list[str]] = field(default_factory=dict)

    def queue(self, erasure: Erasure) -> None:
        name = f"{StoreName.parse(erasure.store).key}-{erasure.id}"
        with staging.scratch(self._root) as staged:
            staged.write(name, [json.dumps(erasure, default=vars).encode()])
            staged.publish(name, self._root, f"{FOLDER}/{name}")

    def waiting(self, name: StoreName | None = None) -> list[Erasure]:
        found = []
        with suppress(FileNotFoundError), self._root.child(FOLDER) as folder:
            for file in (each for each in folder.names() if not name or each.startswith(name.key)):
                with suppress(FileNotFoundError):
                    found.append(api.load(Erasure, json.loads(folder.read(file))))
        return found

    def delivered(self, erasure: Erasure) -> None:
        self._root.unlink(f"{FOLDER}/{StoreName.parse(erasure.store).key}-{erasure.id}")

    def note_unsure(self, name: StoreName, paths: list[str]) -> None:
        """Of the hub's files that may be the erased one under a new name."""
        if paths:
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
            now = Scrubbed(generation, now.ids)
        with store.staging() as staged, store.folder() as folder:
            staged.write("hub", [json.dumps(vars(now)).encode()])
            staged.publish("hub", folder, "hub", replace=True)

    def make_for_conversations(self, locked: LockedStore) -> Store:
        """Make a profile's store, which keeps the note of its conversations' erasures."""
        with locked.at().staging() as staged:
            staged.write("store/hub", [json.dumps(vars(Scrubbed(began_empty=True))).encode()])
            return locked.create(staged)

    def catch_up(self, store: Store, fetched: Fetched) -> None:
        """Also those that had nothing to erase here, so that they are never sent again."""
        self.note(store, [each.id for each in fetched.erasures], fetched.generation)

    def _is_due(self, erasure: Erasure, name: StoreName) -> bool:
        """To a store that has never met the hub. One that was made after it is spared.

        In doubt a path or a text goes from a store that would pass it on to other hosts. Anything
        else stays, and is reported if it matches.
        """
        made = self._context.events.making_of(str(name))
        if erasure.time is not None and made is not None:
            return made <= erasure.time
        if erasure.scope != "store" and name.kind != "conversation":
            return True
        with self._stores.lock(name) as locked:
            if (store := locked.find()) is None:
                return False
            if erasure.time is not None and store.named_at() <= erasure.time:
                return True
        if Selection.behind(erasure, self._eraser.contents(name)):
            self._eraser.report_unsure(name, ["."])
        return False

    def _targets(self, erasure: Erasure, name: StoreName, done: Scrubbed) -> list[StoreName]:
        """The store, and with it its conversations, or else those of them that are older."""
        if erasure.id in done.ids:
            return []
        is_empty = done.began_empty and not self._eraser.holds_anything(name)
        if done.generation is not None or (not is_empty and self._is_due(erasure, name)):
            return [name]
        return [each for each in self._index.below(name) if self._is_due(erasure, each)]

    def apply(self, name: StoreName, fetched: Fetched) -> None:
        """Raises while a match may remain, and the copy stays in its old generation."""
        stuck = None
        # A path is often erased because a text in it could not be, so paths go first.
        for erasure in sorted(fetched.erasures, key=lambda each: each.scope == "text"):
            with self._stores.lock(name) as locked:
                if (store := locked.find()) is None:
                    return
                done = self.scrubbed(store)
            try:
                if not (targets := self._targets(erasure, name, done)):
                    continue
                for target in targets:
                    # It can take minutes, so tasks go on.
                    selections = Selection.behind(erasure, self._eraser.contents(target))
                    # With no match, what can't be searched must still go.
                    for selection in selections or [Selection()]:
                        self._eraser.erase_here(target, selection, erasure)
            except (CannotErase, StoreBusy) as error:
                stuck = error
                continue
            with self._stores.lock(name) as locked:
                if store := locked.find():
                    self.note(store, [erasure.id])
        if stuck:
            raise stuck
        with self._stores.lock(name) as locked:
            if store := locked.find():
                self.catch_up(store, fetched)
