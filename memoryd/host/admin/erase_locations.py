"""The one list of where content lives. An erasure, its dry run and the hub's search all go by it.

To add a table or a folder, give it a `Location` here or declare it in `FREE_OF_CONTENT`. A test
fails until you have.
"""

from dataclasses import dataclass
from functools import partial

from memoryd import fs
from memoryd.host.admin.erase_catalog import CatalogNames
from memoryd.host.admin.erase_homes import HomeParts, Homes
from memoryd.host.mounts.task_files import TaskFiles
from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.state.replies import Replies
from memoryd.host.stores.editors import Editors
from memoryd.host.stores.locked import LockedStore
from memoryd.model.erasing.content import Content
from memoryd.model.names import StoreName
from memoryd.store.erase import changes, displaced, files, heirs, lineage, records, settings, tables
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.store import Store

FREE_OF_CONTENT = {
    "state/catalog.db": "see its tables",
    "state/catalog.db-*": "see its tables",
    "state/stores": "see a store's folder",
    "state/trash": "see a store's folder",
    "state/pending": "an erasure's own text, only until it ends",
    "state/erasures": "digests",
    "state/leases": "the terms of leases, without their outcomes",
    "state/sockets": "sockets",
    "state/removed": "blanks",
    "state/reserve": "zeros",
    "store/store.db": "see its tables",
    "store/store.db-*": "see its tables",
    "store/name": "the store's name",
    "store/runtime": "a runtime's name",
    "store/used": "empty",
    "store/pinned": "empty",
    "store/copied": "empty",
    "store/unlisted": "empty",
    "store/filled": "dates",
    "store/hub": "ids of erasures",
    "store.db/authors": "names of tasks and hosts, and times",
    "store.db/recording": "a number",
    "store.db/counts": "numbers",
    "catalog.db/stores": "names of stores, numbers and times",
    "catalog.db/unsettled": "names of stores",
    "catalog.db/notes": "flags, times and the names of stores",
}


@dataclass
class Staging(Location):
    """What failed work has left of a store. Nothing reads it again, so it goes unsearched."""

    covers = ("state/staging",)
    _locked: LockedStore

    def contents(self) -> list[Content]:
        return []

    def plan(self, plan: Plan) -> None:
        plan.steps.append(self._locked.clear_staging)


@dataclass
class Quotations(Location):
    """The blocks for running tasks' prompts. One may quote what its store has lost since."""

    covers = ()
    _task_files: TaskFiles
    _leases: list[Lease]

    def contents(self) -> list[Content]:
        blocks = (block for lease in self._leases for block in self._task_files.prompts(lease))
        return [Content.of(block) for block in blocks]

    def plan(self, plan: Plan) -> None:
        if plan.selection.text:
            plan.report("prompts", None, sum(plan.search("prompts", e) for e in self.contents()))
        plan.first_steps.insert(0, partial(self._empty, plan))
        plan.steps.append(partial(self._refill, plan))

    def _empty(self, plan: Plan) -> None:
        """First, since an erasure that is finished after a crash may no longer have a match."""
        if plan.family_has_match:
            for lease in self._leases:
                self._task_files.empty_prompt(lease)

    def _refill(self, plan: Plan) -> None:
        for lease in self._leases:
            self._task_files.refill_prompt(lease, is_stale=plan.family_has_match)


@dataclass
class Locations:
    """Makes the locations, in the order in which they are erased."""

    _context: Context
    _root: fs.Folder
    _replies: Replies
    _leases: Leases
    _editors: Editors
    _homes: HomeParts
    _task_files: TaskFiles

    def in_folder(self, store: Store) -> list[Location]:
        """Those in a store's own folder, which go with it when all of it is erased."""
        found: list[Location] = [
            lineage.Lineage(store),
            files.LiveFiles(self._editors.of(store)),
            displaced.DisplacedFiles(store),
            files.Conflicts(store),
        ]
        if store.has_database():
            found += [
                heirs.Heirs(store),
                records.StoredRecords(store),
                records.RecordIds(store),
                settings.StoredSettings(store),
                tables.PendingWrites(store),
                changes.Changes(store, self._context.dates.older()),
                tables.MergeBases(store),
                tables.History(store),  # After the others, which know a renamed file only by it.
                tables.Outgoing(store),
            ]
        now = self._context.clock.now()
        return [*found, records.SearchIndex(store, now), files.DamagedDatabases(store)]

    def elsewhere(self, locked: LockedStore) -> list[Location]:
        """Those of one store that lie outside its folder, and may outlast it."""
        quotations = Quotations(self._task_files, self._leases.of(locked.name))
        return [Homes(self._homes, locked), quotations, Staging(locked)]

    def of_family(self, name: StoreName, *, compacts: bool = True) -> list[Location]:
        """Those that a store shares with its conversations."""
        return [
            CatalogNames(
                self._context, self._root, self._replies, self._leases, str(name), compacts
            )
        ]
