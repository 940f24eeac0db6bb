"""Opening a state folder, and wiring the parts that work on it."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Protocol

import psutil

from memoryd import fs
from memoryd.host.admin.check import Checker
from memoryd.host.admin.conflicts import Decisions
from memoryd.host.admin.doctor import Doctor
from memoryd.host.admin.erase import Eraser
from memoryd.host.admin.erase_homes import HomeParts
from memoryd.host.admin.erase_locations import Locations
from memoryd.host.admin.erase_plans import Planner
from memoryd.host.admin.history import Timeline
from memoryd.host.admin.prune import Pruner
from memoryd.host.admin.rename import Renamer
from memoryd.host.admin.status import Inventory
from memoryd.host.admin.trash import Trash
from memoryd.host.admin.whole_host import WholeHost
from memoryd.host.changes.edit import Edits
from memoryd.host.changes.read import ChangeReader
from memoryd.host.changes.revert import Reverter
from memoryd.host.changes.review import Review
from memoryd.host.mounts.begin import Mounter
from memoryd.host.mounts.being_erased import BeingErased
from memoryd.host.mounts.checks.quick_checks import QuickChecks
from memoryd.host.mounts.checks.secret_checks import SecretChecks
from memoryd.host.mounts.copies.erased import ErasureFilter
from memoryd.host.mounts.copies.lifecycle import Copies
from memoryd.host.mounts.copies.merge import CopyMerger
from memoryd.host.mounts.copies.table import CopyTable
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.modes.base import Mode
from memoryd.host.mounts.modes.by_copy import CopyMode, ReadonlyMode, ReviewMode
from memoryd.host.mounts.modes.in_place import DirectMode, LinkMode
from memoryd.host.mounts.recovery import Recovery
from memoryd.host.mounts.refill import Refill
from memoryd.host.mounts.refused import RefusedMounts
from memoryd.host.mounts.reuse import Clearer
from memoryd.host.mounts.task_files import TaskFiles
from memoryd.host.mounts.watched import Writes
from memoryd.host.records.embedding_job import Meaning
from memoryd.host.records.expiry import Expiry
from memoryd.host.records.read import Recall
from memoryd.host.records.task_access import Grants
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.catalog import Catalog
from memoryd.host.state.clock import Clock
from memoryd.host.state.context import Context
from memoryd.host.state.dates import Dates
from memoryd.host.state.disk import RESERVE, Space
from memoryd.host.state.event_log import EventLog
from memoryd.host.state.hub_port import QUEUED_FOR, WATCH, HubPort
from memoryd.host.state.leases import Leases
from memoryd.host.state.locks import Locks
from memoryd.host.state.pending import PendingRequests
from memoryd.host.state.platform import Platform
from memoryd.host.state.replies import Replies
from memoryd.host.stores.db_cache import Databases
from memoryd.host.stores.editors import Editors
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index
from memoryd.host.stores.moves import Moves
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.host.stores.staging import Sweeper
from memoryd.host.transfer.backups import Backups
from memoryd.host.transfer.exports import Exports
from memoryd.host.transfer.imports import Imports
from memoryd.host.transfer.packing import Packer
from memoryd.model.api import admin, changes, history
from memoryd.model.errors import CannotStart
from memoryd.model.events import Event
from memoryd.model.settings import Settings
from memoryd.store.files.removed import Removed


class HubFactory(Protocol):
    """Makes what stands behind the hub's port, from the parts that it works with."""

    def __call__(
        self,
        context: Context,
        root: fs.Folder,
        stores: Stores,
        index: Index,
        leases: Leases,
        snapshots: Snapshots,
        keeper: RecordKeeper,
        eraser: Eraser,
    ) -> HubPort: ...


class Host:
    """Builds every part once, from the bottom up, and gives each the others that it uses."""

    def __init__(self, context: Context, root: fs.Folder, hub: HubFactory | None) -> None:
        self.context = context
        self.root = root
        self.space = space = Space(context, root)
        self.leases = leases = Leases(context, root)
        self.replies = replies = Replies(context)
        self._pending = pending = PendingRequests(context, root, replies)

        self.index = index = Index(context)
        moves = Moves(context, root, index)
        self._databases = databases = Databases(context, index)
        self._stores = stores = Stores(context, root, index, moves, databases)
        editors = Editors(context, index, leases)
        snapshots, holds = Snapshots(context, index, leases, editors), Holds(context, index)

        self.meaning = meaning = Meaning(context, stores)
        self.records = keeper = RecordKeeper(context, stores, index, leases, meaning, holds)
        self.recall = Recall(context, stores, index, editors, meaning, keeper)
        self.grants = Grants(context, stores, leases, keeper)
        self.expiry = Expiry(context, stores, index, keeper, leases)

        home_locks = Locks()
        copy_table, handovers = CopyTable(context.catalog), Handovers(context.catalog)
        self._refill = refill = Refill(context, stores, index, leases, handovers, copy_table)
        migrator = Migrator(context, index, space, snapshots, handovers)
        erased = ErasureFilter()
        copies = Copies(copy_table, snapshots, erased, context.removed)
        merger = CopyMerger(context, index, snapshots, copy_table, erased, holds)
        modes: dict[str, Mode] = {
            "link": LinkMode(migrator, leases, context.removed),
            "direct": DirectMode(migrator),
            "copy": CopyMode(migrator, copies, merger, context.removed),
            "review": ReviewMode(migrator, copies, merger, context.removed),
            "readonly": ReadonlyMode(migrator, copies, merger, context.removed),
        }
        task_files = TaskFiles(context, stores, index, leases)
        secrets, checks = SecretChecks(context, leases), QuickChecks(index, leases)
        self.mounts = mounts = Mounts(
            context,
            stores,
            index,
            space,
            leases,
            snapshots,
            home_locks,
            copy_table,
            modes,
            holds,
            task_files,
            secrets,
            checks,
            BeingErased(context, index, copies, erased),
            refill,
        )
        self.writes = Writes(stores, index, leases, snapshots, mounts, modes)
        self.clearer = clearer = Clearer(
            context, stores, leases, home_locks, copy_table, copies, mounts, modes
        )
        self._refused = RefusedMounts(handovers, migrator, copy_table, mounts)
        self._staging = Sweeper(root)
        self.mounter = Mounter(
            context,
            stores,
            index,
            leases,
            snapshots,
            home_locks,
            mounts,
            clearer,
            modes,
            task_files,
            checks,
            self._refused,
        )
        self._recovery = recovery = Recovery(
            stores, leases, handovers, copy_table, migrator, merger, mounts, refill
        )

        self.inventory = inventory = Inventory(
            context, stores, index, space, leases, mounts, context.clock.now()
        )
        self.timeline = Timeline(context, stores, index, leases, pending, snapshots, mounts)
        self.changes = reader = ChangeReader(
            context, stores, index, leases, snapshots, self.writes, holds
        )
        self.review = Review(context, stores, pending, snapshots, keeper, holds, reader)
        secrets.approve = self.review.approve_screened
        self.edits = Edits(context, stores, snapshots, reader)
        self.reverter = Reverter(context, stores, index, pending, snapshots, keeper, reader)
        self.decisions = decisions = Decisions(context, stores, index, snapshots, keeper)
        self.trash = trash = Trash(context, stores, index, moves, space, refill)
        self.pruner = Pruner(
            context,
            stores,
            index,
            moves,
            space,
            leases,
            replies,
            recovery,
            mounts,
            trash,
            editors,
            decisions,
            holds,
            refill,
        )
        self.doctor = Doctor(context, stores, index, leases, snapshots, home_locks, migrator)
        self.checker = Checker(
            context, root, stores, index, moves, databases, handovers, migrator, refill
        )
        homes = HomeParts(leases, copy_table, copies, handovers, migrator, mounts, erased)
        locations = Locations(context, root, replies, leases, editors, homes, task_files)
        planner = Planner(
            context, root, stores, index, leases, snapshots, mounts, locations, refill
        )
        self.eraser = eraser = Eraser(context, stores, index, space, pending, planner)
        self.whole_host = WholeHost(context, stores, leases, pending, planner, eraser)
        self.renamer = Renamer(
            context,
            stores,
            index,
            moves,
            leases,
            replies,
            pending,
            editors,
            mounts,
            copy_table,
            handovers,
            eraser,
            refill,
        )

        packer = Packer(context, space, editors)
        self.exports = Exports(context, stores, index, snapshots, keeper, packer, inventory, reader)
        self.imports = Imports(context, root, stores, index, space, snapshots, keeper)
        self.backups = Backups(context, root, stores, index, space, pending, snapshots, packer)

        if hub:
            context.hub = hub(context, root, stores, index, leases, snapshots, keeper, eraser)
        else:  # Nothing is queued or watched from here on.
            for key in filter(context.catalog.note, (QUEUED_FOR, WATCH)):
                context.catalog.set_note(key, None, durable=True)

    def close(self) -> None:
        self.context.dates.look()
        self.context.hub.stop()
        self._databases.close_all()

    def clear_leftovers(self) -> None:
        """What failed work couldn't remove at the time."""
        self._staging.sweep()
        self._refused.clear()
        self.context.removed.tend()
        self.writes.finish_rewrites({e.name for e in self.leases.all() if e.access.in_place})

    def recover(self) -> None:
        with self.space.reserve():
            self.context.removed.load()
            self._stores.recover()
            self._refill.begin()
            self.writes.finish_rewrites(self.index.names())
            self._pending.resume(
                {
                    admin.Erase: self.eraser.finish,
                    admin.EraseAll: self.whole_host.finish,
                    admin.Rename: self.renamer.finish,
                    admin.RestoreBackup: self.backups.finish,
                    changes.Approve: self.review.finish_approval,
                    changes.Revert: self.reverter.finish,
                    history.Restore: self.timeline.finish_restore,
                }
            )
            self._recovery.tidy()
            self.mounts.end_lapsed(ending=Ending.FOUND_LAPSED)
        self.space.fill_reserve()


@contextmanager
def open_host(
    state_dir: str, settings: Settings, clock: Clock, platform: Platform, hub: HubFactory | None
) -> Iterator[Host]:
    """Take the state folder for this process alone, and finish what a crash cut off."""
    state_dir = os.path.realpath(state_dir)
    fs.make_folders(state_dir)
    with fs.Folder.open(state_dir) as root:
        if not root.try_lock():
            raise CannotStart(
                f"another daemon is using {state_dir}. Stop it, or set another state_dir."
            )
        with suppress(OSError):  # On a full disk, even opening the catalog needs the reserve.
            if psutil.disk_usage(state_dir).free < 1_000_000:
                root.unlink(RESERVE)
        with closing(Catalog(state_dir, clock.now())) as catalog:
            root.set_folder("", mode=0o700)
            for area in ("stores", "staging", "trash", "pending", "leases"):
                fs.make_folders(root.join(area))
            events, dates = EventLog(catalog), Dates(clock, catalog)
            removed = Removed(root, platform.removed_databases)
            context = Context(state_dir, settings, clock, catalog, events, dates, platform, removed)
            if catalog.damaged_copy:
                context.emit(Event.DATABASE_SET_ASIDE, path=catalog.damaged_copy)
            with closing(Host(context, root, hub)) as host:
                host.recover()
                context.hub.start()
                yield host
