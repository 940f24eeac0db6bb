"""Checking that the catalog, the stores and their databases agree."""

import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd import fs
from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.stores.registry import STAGED, Stores
from memoryd.model.api.admin import Check, Checked, Problem
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.database import Damaged
from memoryd.store.history import blobs
from memoryd.store.merge import conflicts
from memoryd.store.store import Store

_FOREIGN = "it isn't memoryd's, and is left alone"
_OURS = {
    "stores",
    "trash",
    "staging",
    "pending",
    "erasures",
    "sockets",
    "reserve",
    "lost+found",
    "manifest.json",
}


def check(
    context: Context, stores: Stores, leases: Leases, mounts: Mounts, request: Check
) -> Checked:
    return _Pass(context, stores, leases, mounts, request).run()


@dataclass
class _Pass:
    _context: Context
    _stores: Stores
    _leases: Leases
    _mounts: Mounts
    _request: Check
    _result: Checked = field(default_factory=lambda: Checked(0, [], [], []))

    def _found(
        self, store: object, path: str, problem: str, repair: Callable[[], object] | None = None
    ) -> None:
        found = Problem(None if store is None else str(store), path, problem)
        if repair and self._request.repair:
            with suppress(*FAULTS):
                repair()
                self._result.repaired.append(found)
                self._context.emit(Event.REPAIRED, store, problem=problem)
                return
        self._result.problems.append(found)

    def run(self) -> Checked:
        catalog = self._context.catalog
        try:
            catalog.verify()
        except Damaged:
            self._found(None, catalog.path, "the catalog is damaged", self._replace_catalog)
            if self._result.problems:
                return self._result
        self._top()
        names = {StoreName.parse(row[0]) for row in catalog.read("SELECT name FROM stores")}
        for path, name in self._stores.survey():
            if name:
                names.add(name)
            else:
                self._found(None, self._stores.root.join(path), _FOREIGN)
        with self._context.progress.of("checking", len(names)) as advance:
            for name in sorted(names):
                with self._stores.lock(name):
                    try:
                        self._store(name)
                    except FAULTS as error:
                        self._found(name, self._stores.at(name).path, str(explain(error)))
                advance(1)
        return replace(self._result, stores=len(names))

    def _replace_catalog(self) -> None:
        aside = self._context.catalog.replace(self._context.clock.now())
        self._context.emit(Event.DATABASE_SET_ASIDE, path=aside)
        for lease in self._leases.all():
            self._leases.save(lease)
        self._stores.rebuild()

    def _top(self) -> None:
        root = self._stores.root
        for name in root.names():
            if name.startswith("catalog.db.damaged-"):
                self._result.notes.append(f"{root.join(name)} was set aside, and may be deleted.")
            elif (
                name not in _OURS
                and not name.startswith("catalog.db")
                and not _is_socket(root, name)
            ):
                self._found(None, root.join(name), _FOREIGN)
        with root.child("staging") as staging:
            for name in staging.names():
                if not STAGED.fullmatch(name):
                    self._found(None, staging.join(name), _FOREIGN)
                elif self._stores.is_abandoned(name):
                    problem, path = "it is left over from failed work", staging.join(name)
                    self._found(None, path, problem, partial(fs.remove_tree, staging, name))

    def _store(self, name: StoreName) -> None:
        places, row = self._stores.both_places(name), self._stores.index.row(name)
        reread = partial(self._stores.reread, name)
        if not places:
            if row:
                self._found(name, self._stores.at(name).path, "its folder is missing", reread)
            return
        store = places[0]
        if len(places) > 1:
            self._found(name, places[1].path, "it is both in place and in the trash")
        elif row is None:
            self._found(name, store.path, "the catalog doesn't list it", reread)
        elif bool(row["trashed"]) != store.trashed and not self._stores.is_moving(name):
            self._found(name, store.path, "the catalog lists it in the wrong place", reread)
        if not os.path.lexists(store.files_path):
            self._found(name, store.files_path, "it is missing", store.check_usable)
        scan = store.scan()
        for path, cause in scan.unreadable.items():
            self._found(name, f"{store.files_path}/{path}", f"it can't be read: {cause}")
        for entry in scan.odd:
            self._found(name, f"{store.files_path}/{entry.path}", f"it is a {entry.kind}")
        for id in conflicts.ids(store):
            conflicts.describe(store, id)
        for handover in self._mounts.migrator.handovers(str(name)):
            self._found(
                name,
                f"{handover.lease.home}/{handover.hidden}",
                "it is still waiting to be migrated",
                lambda: self._mounts.migrator.close_handovers(name, discard=False),
            )
        if store.has_database():
            self._database(store)
        for each in store.damaged_databases():
            problem = "it was damaged and set aside; salvage what you need, then delete it"
            self._found(name, f"{store.path}/{each}", problem)

    def _database(self, store: Store) -> None:
        databases, path = self._stores.databases, store.database_path
        databases.close(store.name)  # Or its cache could hide what is on the disk.
        try:
            with databases.open(store, mend=False) as db:
                db.verify(thorough=True)
                if self._request.read_data and (bad := blobs.damaged(db)):

                    def disown() -> None:
                        blobs.disown(db, bad)
                        self._stores.index.mark_snapped(store.name, "", settled=False)

                    problem = f"{len(bad)} of its versions don't match their digests"
                    self._found(store.name, path, problem, disown)
        except Damaged:
            self._found(store.name, path, "it is damaged", lambda: databases.set_aside(store))


def _is_socket(folder: fs.Folder, name: str) -> bool:
    return (found := folder.stat(name)) is not None and stat.S_ISSOCK(found.st_mode)
