"""Opening a state folder, and wiring the parts that work on it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

import psutil

from memoryd import fs
from memoryd.host.admin.check import check
from memoryd.host.admin.conflicts import Decisions
from memoryd.host.admin.doctor import Doctor
from memoryd.host.admin.erase import Eraser
from memoryd.host.admin.history import Timeline
from memoryd.host.admin.prune import Pruner
from memoryd.host.admin.status import Inventory
from memoryd.host.admin.trash import Trash
from memoryd.host.mounts.begin import Mounter
from memoryd.host.mounts.end import Mounts
from memoryd.host.records.expiry import Expiry
from memoryd.host.records.read import Recall
from memoryd.host.records.task_access import Grants
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.catalog import Catalog
from memoryd.host.state.clock import Clock
from memoryd.host.state.context import Context
from memoryd.host.state.disk import RESERVE
from memoryd.host.state.hub_port import NoHub
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import Intents
from memoryd.host.stores.registry import Stores
from memoryd.host.transfer.backups import Backups
from memoryd.host.transfer.exports import Exports
from memoryd.host.transfer.imports import Imports
from memoryd.model.api import admin, history
from memoryd.model.errors import CannotStart
from memoryd.model.events import Event
from memoryd.model.settings import Settings


class Host:
    def __init__(self, context: Context, root: fs.Folder) -> None:
        self.context = context
        self.stores = stores = Stores(context, root)
        self.space = stores.space
        self.leases = leases = Leases(context)
        self.mounts = mounts = Mounts(context, stores, leases)
        self.mounter = Mounter(context, stores, leases, mounts)
        self.doctor = Doctor(context, stores, leases, mounts)
        self.trash = Trash(context, stores)
        self.pruner = Pruner(context, stores, leases, mounts, self.trash)
        self.inventory = Inventory(context, stores, leases, mounts)
        self.records = keeper = RecordKeeper(context, stores, leases)
        self.recall = Recall(context, stores, mounts.snapshots, keeper)
        self.grants = Grants(context, stores, leases, keeper)
        self.expiry = Expiry(context, stores, keeper)
        self.decisions = Decisions(context, stores, mounts.snapshots, keeper)
        self._intents = intents = Intents(context, root)
        self.timeline = Timeline(context, stores, leases, mounts, intents)
        self.eraser = Eraser(context, stores, leases, mounts, intents)
        self.exports = Exports(context, stores, mounts.snapshots, self.inventory, keeper)
        self.imports = Imports(context, stores, mounts.snapshots, keeper)
        self.backups = Backups(context, stores, mounts.snapshots, intents)
        self.check = partial(check, context, stores, leases, mounts)

    def recover(self) -> None:
        with self.space.reserve():
            self.stores.recover()
            self._intents.resume(
                {
                    admin.Erase: self.eraser.finish,
                    admin.RestoreBackup: self.backups.finish,
                    history.Restore: self.timeline.finish_restore,
                }
            )
            self.mounts.migrator.finish_all()
            self.mounts.copies.tidy()
            self.mounts.end_lapsed()
        self.space.fill_reserve()


@contextmanager
def open_host(
    state_dir: str, settings: Settings, clock: Clock, hub: Callable[[Host], NoHub]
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
            for area in ("stores", "staging", "trash", "pending"):
                fs.make_folders(root.join(area))
            context = Context(state_dir, settings, clock, catalog)
            if catalog.damaged_copy:
                context.emit(Event.DATABASE_SET_ASIDE, path=catalog.damaged_copy)
            host = Host(context, root)
            context.hub = hub(host)  # Before recovery, which may finish an erasure.
            try:
                host.recover()
                context.hub.start()
                yield host
            finally:
                context.hub.stop()
                host.stores.databases.close_all()
