"""Erasures on their way to the hub, and those that come from it.

One that waits is a file in `erasures/`, since the store's own folder may be gone. How far a copy
has scrubbed is in its `hub` file and not in its database, which might be damaged and begun anew.
"""

import json
import os
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.admin.erase import Eraser
from memoryd.host.records.write import RecordKeeper
from memoryd.host.stores import staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.model import api, records
from memoryd.model.api.admin import Erase
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.text import encoded, said_in
from memoryd.model.errors import CannotErase
from memoryd.model.names import StoreName
from memoryd.store.erase import locations as scrub
from memoryd.store.history import blobs
from memoryd.store.merge import conflicts
from memoryd.store.records.table import Records
from memoryd.store.store import Store
from memoryd.sync.items import Fetched, Scrubbed

FOLDER = "erasures"


@dataclass
class Erasures:
    """Queues this host's erasures for the hub, and applies other hosts' here."""

    _root: fs.Folder
    _stores: Stores
    _index: Index
    _keeper: RecordKeeper
    _eraser: Eraser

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

    def scrubbed(self, store: Store) -> Scrubbed:
        with suppress(FileNotFoundError), store.folder() as folder:
            try:
                return api.load(Scrubbed, json.loads(folder.read("hub")))
            except (ValueError, TypeError):
                return Scrubbed(0)  # In doubt, every erasure applies.
        return Scrubbed()

    def note(self, store: Store, ids: Sequence[str], generation: int | None = None) -> None:
        was = self.scrubbed(store)
        now = Scrubbed(
            was.generation if generation is None else generation, sorted({*was.ids, *ids})
        )
        with store.staging() as staged, store.folder() as folder:
            staged.write("hub", [json.dumps(vars(now)).encode()])
            staged.publish("hub", folder, "hub", replace=True)

    def catch_up(self, store: Store, fetched: Fetched) -> None:
        """Also those that had nothing to erase here, so that they are never sent again."""
        self.note(store, [each.id for each in fetched.erasures], fetched.generation)

    def apply(self, name: StoreName, fetched: Fetched) -> None:
        """Raises CannotErase while a match remains, and the copy stays in its old generation."""
        stuck = None
        # A path is often erased because a text in it could not be, so paths go first.
        for erasure in sorted(fetched.erasures, key=lambda each: each.scope == "text"):
            with self._stores.lock(name) as locked:
                if (store := locked.find()) is None:
                    return
                done = self.scrubbed(store)
                # A copy that never met the hub holds nothing of the store that was erased there.
                if erasure.id in done.ids or (erasure.scope == "store" and done.generation is None):
                    continue
            requests = self._requests(name, erasure)  # It can take minutes, so tasks go on.
            try:
                for request in requests:
                    self._eraser.erase_here(request)
            except CannotErase as error:
                stuck = error
                continue
            with self._stores.lock(name) as locked:
                if store := locked.find():
                    self.note(store, [erasure.id])
        if stuck:
            raise CannotErase(
                "another host's erasure has a match here that can't be cut out. "
                "Erase that file with --path."
            )
        with self._stores.lock(name) as locked:
            if store := locked.find():
                self.catch_up(store, fetched)

    def _requests(self, name: StoreName, erasure: Erasure) -> list[Erase]:
        whole = Erase(str(name), force=True)
        if erasure.scope == "store":
            return [whole]
        family = [name, *self._index.below(name)]
        for each in family:  # As in an erasure here, what can't be searched goes whole.
            with self._stores.lock(each) as locked:
                if store := locked.find():
                    scrub.drop_damaged_databases(store)
        if erasure.scope == "path":
            paths = (path for each in family for path, _ in self._contents(each, read=False))
            path = erasure.path(paths)
            return [replace(whole, path=path)] if path else []
        texts = erasure.texts(
            form
            for each in family
            for path, content in self._contents(each, read=True)
            for form in (Content.of(os.fsencode(path)), Content.of(content, path))
        )
        if not texts:  # Rows that were deleted earlier may still lie in the database's pages.
            with self._table(name) as table:
                table.compact()
        return [replace(whole, text=text.text, ignore_case=text.ignore_case) for text in texts]

    def _contents(self, name: StoreName, *, read: bool) -> Iterator[tuple[str, bytes]]:
        """Everything that a store holds, the likeliest first."""
        with self._stores.lock(name) as locked:
            if (store := locked.find()) is None:
                return
            top = store.folder()
        with top:
            for place in ["files", *(content for _, content in conflicts.content_folders(top))]:
                with top.child(place) as folder:
                    # What can't be read raises, since it may hold a match.
                    for entry in (each for each in fs.walk(folder) if each.is_file):
                        most = sys.maxsize if read else 0
                        with suppress(FileNotFoundError):
                            yield entry.path, folder.read(entry.path, most)
        if not store.has_database():
            return
        if read:
            sql = "SELECT data FROM records UNION ALL SELECT data FROM revisions"
            yield from (  # noqa: E501
                ("", encoded(said_in(records.from_json(data)))) for (data,) in self._rows(name, sql)
            )
            for (text,) in self._rows(name, "SELECT text FROM passages"):
                yield "", text.encode()
        for path, blob in self._rows(name, "SELECT DISTINCT path, blob FROM versions"):
            with self._table(name) as table:
                content = b"".join(blobs.raw_chunks(table.db, blob)) if read else b""
            yield os.fsdecode(path), content
        for path, text in self._rows(name, "SELECT path, text FROM bases"):
            yield os.fsdecode(path), text or b""

    def _rows(self, name: StoreName, sql: str) -> list[sqlite3.Row]:
        with self._table(name) as table:
            return table.db.read(sql)

    @contextmanager
    def _table(self, name: StoreName) -> Iterator[Records]:
        with self._stores.reading(str(name)) as store, self._keeper.table(store) as table:
            yield table
