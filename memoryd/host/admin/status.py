"""Describing stores, leases and the host, and pinning."""

import os
import sqlite3

from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases
from memoryd.host.stores.registry import Stores
from memoryd.model import VERSION
from memoryd.model.api import host as api
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import show_time
from memoryd.store.store import Scan, Store


class Inventory:
    def __init__(self, context: Context, stores: Stores, leases: Leases, mounts: Mounts) -> None:
        self._context = context
        self._stores = stores
        self._leases = leases
        self._mounts = mounts
        self._started = context.clock.now()

    def list_stores(self, request: api.ListStores) -> api.StoreList:
        rows = self._context.catalog.read(
            "SELECT * FROM stores WHERE trashed IS NULL ORDER BY name"
        )
        return api.StoreList([self._info(r) for r in rows if r["name"].startswith(request.prefix)])

    def list_trash(self, _: api.ListTrash) -> api.StoreList:
        sql = "SELECT * FROM stores WHERE trashed IS NOT NULL ORDER BY name"
        return api.StoreList([self._info(row) for row in self._context.catalog.read(sql)])

    def list_leases(self, request: api.ListLeases) -> api.LeaseList:
        store = None if request.store is None else str(StoreName.parse(request.store))
        self._mounts.end_lapsed(store)
        leases = self._leases.all() if store is None else self._leases.of(store)
        return api.LeaseList([self._leases.describe(lease) for lease in leases])

    def show(self, request: api.Show) -> api.StoreDetails:
        holders = self.list_leases(api.ListLeases(request.store)).leases
        with self._stores.reading(request.store) as store:
            scan = store.scan()
            info = self._fresh(store, scan)
            warnings = scan.warnings(store) + store.damage_warnings()
        warnings += self._stores.index.size_warning(store.name)
        return api.StoreDetails(**vars(info), holders=holders, warnings=warnings)

    def restore(self, request: api.RestoreTrash) -> api.StoreInfo:
        with self._stores.using(request.store) as store:
            return self.describe(store)

    def describe(self, store: Store) -> api.StoreInfo:
        return self._fresh(store, store.scan())

    def pin(self, request: api.Pin | api.Unpin) -> api.StoreInfo:
        pinned = isinstance(request, api.Pin)
        with self._stores.reading(request.store) as found:
            store = (self._stores.revive(found.name) if pinned else None) or found
            with self._stores.moving([store.name]):
                store.set_pinned(pinned, self._context.clock.now())
                info = self._fresh(store, store.scan())
        self._context.emit(Event.PINNED if pinned else Event.UNPINNED, store.name)
        return info

    def status(self, _: api.Status) -> api.HostStatus:
        catalog = self._context.catalog
        totals = "SELECT count(*), total(bytes), total(conflicts) FROM stores WHERE trashed IS"
        stores, size, conflicts = map(int, catalog.read(f"{totals} NULL")[0])
        trash_stores, trash_size, trash_conflicts = map(int, catalog.read(f"{totals} NOT NULL")[0])
        last_prune = catalog.note("last_prune")
        free, low = self._stores.space.check()
        oversized = "SELECT count(*) FROM stores WHERE trashed IS NULL AND ?1 AND bytes > ?1"
        return api.HostStatus(
            version=VERSION,
            pid=os.getpid(),
            started=show_time(self._started),
            state_dir=self._context.state_dir,
            stores=stores,
            bytes=size,
            leases=len(self._leases.all()),
            conflicts=conflicts + trash_conflicts,
            trash_stores=trash_stores,
            trash_bytes=trash_size,
            records=int(catalog.value("SELECT total(records) FROM stores WHERE trashed IS NULL")),
            oversized_stores=catalog.value(oversized, self._context.settings.limits.store_size),
            free_bytes=free,
            low_disk=low,
            hub=self._context.hub.status(),
            last_prune=last_prune and show_time(last_prune),
        )

    def _fresh(self, store: Store, scan: Scan) -> api.StoreInfo:
        self._stores.index.update(store, scan)
        row = self._stores.index.row(store.name)
        assert row is not None
        return self._info(row)

    def _info(self, row: sqlite3.Row) -> api.StoreInfo:
        trashed, grace = row["trashed"], self._context.settings.prune.trash_grace
        return api.StoreInfo(
            store=row["name"],
            kind=row["kind"],
            path=self._stores.at(StoreName.parse(row["name"]), trashed=bool(trashed)).files_path,
            files=row["files"],
            bytes=row["bytes"],
            records=row["records"],
            conflicts=row["conflicts"],
            leases=len(self._leases.of(row["name"])),
            pinned=bool(row["pinned"]),
            last_used=show_time(row["used"]),
            trashed=show_time(trashed) if trashed else None,
            expires=show_time(trashed + grace) if trashed and grace else None,
        )
