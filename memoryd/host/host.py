"""Opening a state folder, and wiring the parts that work on it."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

import psutil

from memoryd import fs
from memoryd.host.backups import Backups
from memoryd.host.catalog import Catalog
from memoryd.host.check import check
from memoryd.host.clock import Clock
from memoryd.host.context import Context
from memoryd.host.decisions import Decisions
from memoryd.host.doctor import Doctor
from memoryd.host.erase import Eraser
from memoryd.host.expiry import Expiry
from memoryd.host.exports import Exports
from memoryd.host.grants import Grants
from memoryd.host.hub import NoHub
from memoryd.host.imports import Imports
from memoryd.host.intents import Intents
from memoryd.host.inventory import Inventory
from memoryd.host.leases import Leases
from memoryd.host.mounting import Mounter
from memoryd.host.mounts import Mounts
from memoryd.host.prune import Pruner
from memoryd.host.recall import Recall
from memoryd.host.records import RecordKeeper
from memoryd.host.space import RESERVE
from memoryd.host.stores import Stores
from memoryd.host.timeline import Timeline
from memoryd.host.trash import Trash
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
