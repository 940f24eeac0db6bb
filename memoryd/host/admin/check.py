"""Checking that the catalog, the stores and their databases agree."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.refill import Refill
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.stores import layout, staging
from memoryd.host.stores.db_cache import Databases
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.moves import Moves
from memoryd.host.stores.registry import Stores
from memoryd.model.api.admin import Check, Checked, Problem
from memoryd.model.events import Event
from memoryd.store import blobs
from memoryd.store.changes import verify
from memoryd.store.database import Damaged, Database
from memoryd.store.files import displaced, rewrites
from memoryd.store.history import versions
from memoryd.store.merge import conflicts
from memoryd.store.store import Store

_FOREIGN = "it isn't memoryd's, and is left alone"
_OURS = {
    "stores",
    "trash",
    "staging",
    "pending",
    "leases",
    "erasures",
    "sockets",
    "reserve",
    "removed",
    "lost+found",
    "manifest.json",
}


class _Findings:
    """What one check has found, and repaired if it was asked to."""

    def __init__(self, context: Context, request: Check) -> None:
        self.request = request
        self.result = Checked(0, [], [], [])
        self._context = context

    def add(
        self, store: object, path: str, problem: str, repair: Callable[[], object] | None = None
    ) -> None:
        entry = Problem(None if store is None else str(store), path, problem)
        if repair and self.request.repair:
            with suppress(*FAULTS):
                repair()
                self.result.repaired.append(entry)
                self._context.emit(Event.REPAIRED, store, problem=problem)
                return
        self.result.problems.append(entry)


@dataclass
class Checker:
    """Goes through the catalog and every store, each under its lock."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _moves: Moves
    _databases: Databases
    _handovers: Handovers
    _migrator: Migrator
    _refill: Refill

    def check(self, request: Check) -> Checked:
        catalog, found = self._context.catalog, _Findings(self._context, request)
        try:
            catalog.verify()
        except Damaged:
            found.add(None, catalog.path, "the catalog is damaged", self._replace_catalog)
            if found.result.problems:
                return found.result
        self._top(found)
        names = set(self._index.names())
        for path, name in layout.survey(self._root):
            if name:
                names.add(name)
            else:
                found.add(None, self._root.join(path), _FOREIGN)
        with self._context.progress.of("checking", len(names)) as advance:
            for name in sorted(names):
                with self._stores.lock(name) as locked:
                    try:
                        self._store(locked, found)
                    except FAULTS as error:
                        found.add(name, locked.at().path, str(explain(error)))
                advance(1)
        return replace(found.result, stores=len(names))

    def _replace_catalog(self) -> None:
        aside = self._context.catalog.replace(self._context.clock.now())
        self._context.emit(Event.DATABASE_SET_ASIDE, path=aside)
        self._stores.rebuild()
        self._refill.begin()
        if self._context.hub.status():  # The queue for the hub went with the old catalog.
            self._index.mark_all_unsent()

    def _top(self, found: _Findings) -> None:
        root = self._root
        for name in root.names():
            if name.startswith("catalog.db.damaged-"):
                found.result.notes.append(f"{root.join(name)} was set aside, and may be deleted.")
            elif (
                name not in _OURS
                and not name.startswith("catalog.db")
                and not _is_socket(root, name)
            ):
                found.add(None, root.join(name), _FOREIGN)
        with root.child("staging") as folder:
            for name in folder.names():
                if not staging.NAME.fullmatch(name):
                    found.add(None, folder.join(name), _FOREIGN)
                elif staging.is_abandoned(root, name):
                    problem, path = "it is left over from failed work", folder.join(name)
                    found.add(None, path, problem, partial(fs.remove_tree, folder, name))

    def _store(self, locked: LockedStore, found: _Findings) -> None:
        name, reread = locked.name, locked.reindex
        places, row = locked.every_folder(), self._index.row(name)
        if not places:
            if row:
                found.add(name, locked.at().path, "its folder is missing", reread)
            return
        store = places[0]
        if len(places) > 1:
            found.add(name, places[1].path, "it is both in place and in the trash")
        elif row is None:
            found.add(name, store.path, "the catalog doesn't list it", reread)
        elif bool(row.trashed) != store.trashed and not self._moves.is_under_way(name):
            found.add(name, store.path, "the catalog lists it in the wrong place", reread)
        if not os.path.lexists(store.files_path):
            found.add(name, store.files_path, "it is missing", store.check_usable)
        scan = store.scan()
        for path, cause in scan.unreadable.items():
            found.add(name, f"{store.files_path}/{path}", f"it can't be read: {cause}")
        for entry in scan.special:
            found.add(name, f"{store.files_path}/{entry.path}", f"it is a {entry.kind}")
        for id in conflicts.ids(store):
            conflicts.describe(store, id)
        for handover in self._handovers.of(name):
            found.add(
                name,
                f"{handover.lease.home}/{handover.hidden}",
                "it is still waiting to be migrated",
                partial(self._migrator.finish_all, locked),
            )
        if store.has_database():
            self._database(store, found)
        if store.has_displaced():
            self._displaced(store, found)
        for each in store.damaged_databases():
            problem = "it was damaged and set aside; salvage what you need, then delete it"
            found.add(name, f"{store.path}/{each}", problem)

    def _displaced(self, store: Store, found: _Findings) -> None:
        with displaced.open_folder(store) as folder:
            for name in folder.names():
                if rewrites.is_folder_of_one(name):
                    problem = "a database's rewrite was cut off, and the log says why it can't end"
                    found.add(store.name, folder.join(name), problem)
                elif not folder.is_file(name):
                    found.add(store.name, folder.join(name), "it isn't a file, so it isn't merged")
                elif not os.access(folder.join(name), os.R_OK):
                    found.add(store.name, folder.join(name), "it can't be read, so it isn't merged")
                else:
                    found.result.notes.append(
                        f"{folder.join(name)} was replaced while a task may have had it open. "
                        "It goes once its writes are merged."
                    )

    def _database(self, store: Store, found: _Findings) -> None:
        path = store.database_path
        store.lock.close_database()  # Or its cache could hide what is on the disk.
        try:
            with store.database(mend=False) as db:
                db.verify(thorough=True)
                if found.request.read_data:
                    self._data(store, db, found)
        except Damaged:
            found.add(store.name, path, "it is damaged", lambda: self._databases.set_aside(store))

    def _data(self, store: Store, db: Database, found: _Findings) -> None:
        path, bad = store.database_path, blobs.damaged(db)

        def mark_damaged() -> None:
            versions.mark_damaged(db, bad)
            self._index.mark_snapped(store, None)

        if bad:
            problem = f"{len(bad)} of its versions don't match their digests"
            found.add(store.name, path, problem, mark_damaged)
        for fault in verify.faults(db, set(bad)):
            found.add(store.name, path, fault.problem, fault.repair)


def _is_socket(folder: fs.Folder, name: str) -> bool:
    return (found := folder.stat(name)) is not None and stat.S_ISSOCK(found.st_mode)
