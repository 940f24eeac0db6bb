"""Describing stores, leases and the host, and pinning."""

import heapq
import os
from dataclasses import asdict, dataclass

from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.leases import Leases
from memoryd.host.stores.index import Index, Indexed
from memoryd.host.stores.registry import Stores
from memoryd.model import VERSION
from memoryd.model.api import host as api
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import MAX_SECONDS, show_time
from memoryd.store import disk_use
from memoryd.store.store import Scan, Store

_MOST_LISTED = 1000


@dataclass
class Inventory:
    """Answers what the host has: its stores, its leases and its totals."""

    _context: Context
    _stores: Stores
    _index: Index
    _space: Space
    _leases: Leases
    _mounts: Mounts
    _started: float

    def list_stores(self, request: api.ListStores) -> api.StoreList:
        self._stores.measure()
        rows = self._index.in_place()
        return api.StoreList([self._info(r) for r in rows if r.name.startswith(request.prefix)])

    def list_trash(self, _: api.ListTrash) -> api.StoreList:
        self._stores.measure()
        return api.StoreList([self._info(row) for row in self._index.in_trash()])

    def list_runtimes(self, _: api.ListRuntimes) -> api.RuntimeList:
        known = self._context.settings.every_runtime
        return api.RuntimeList({name: asdict(runtime) for name, runtime in known.items()})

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
        warnings += self._index.size_warning(store.name, scan.bytes)
        if fault := self._context.hub.fault_of(store.name):
            warnings.append(f"cannot sync {store.name}: {fault}")
        policy = self._context.settings.policy_of(store.name)
        if 0 < policy.quota_bytes < info.disk_bytes:
            warnings.append(f"{store.name} is past its quota, and refuses writing mounts and adds.")
        largest = heapq.nlargest(_MOST_LISTED, scan.files, key=lambda entry: entry.stat.st_size)
        paths = [
            api.LiveFile(each.path, each.stat.st_size, show_time(_sane(each.stat.st_mtime)))
            for each in sorted(largest, key=lambda entry: entry.path)
        ]
        return api.StoreDetails(
            **vars(info), holders=holders, warnings=warnings, paths=paths, policy=policy
        )

    def restore(self, request: api.RestoreTrash) -> api.StoreInfo:
        with self._stores.using(request.store) as store:
            return self.describe(store)

    def listed(self, names: list[StoreName]) -> api.StoreList:
        return api.StoreList([self._info(row) for row in filter(None, map(self._index.row, names))])

    def describe(self, store: Store) -> api.StoreInfo:
        return self._fresh(store, store.scan())

    def pin(self, request: api.Pin | api.Unpin) -> api.StoreInfo:
        pinned = isinstance(request, api.Pin)
        with self._stores.lock(StoreName.parse(request.store)) as locked:
            store = (locked.revive() if pinned else None) or locked.existing()
            with store.lock.changing():
                store.set_pinned(pinned, self._context.clock.now())
                info = self._fresh(store, store.scan())
        self._context.emit(Event.PINNED if pinned else Event.UNPINNED, store.name)
        return info

    def status(self, _: api.Status) -> api.HostStatus:
        in_place, in_trash = self._index.sums(trashed=False), self._index.sums(trashed=True)
        last_prune = self._context.catalog.note("last_prune")
        free, low = self._space.check()
        self._stores.measure()
        disk = self._index.disk_use(trashed=False)._asdict() | {
            "trash": sum(self._index.disk_use(trashed=True)),
            "catalog": disk_use.of_database(self._context.catalog.path),
        }
        return api.HostStatus(
            version=VERSION,
            pid=os.getpid(),
            started=show_time(self._started),
            state_dir=self._context.state_dir,
            stores=in_place.stores,
            bytes=in_place.bytes,
            leases=len(self._leases.all()),
            conflicts=in_place.conflicts + in_trash.conflicts,
            trash_stores=in_trash.stores,
            trash_bytes=in_trash.bytes,
            records=in_place.records,
            oversized_stores=self._index.count_oversized(),
            free_bytes=free,
            low_disk=low,
            held_changes=self._index.count_held(),
            hub=self._context.hub.status(),
            disk_bytes=sum(disk.values()),
            disk_parts=disk,
            last_prune=last_prune and show_time(last_prune),
        )

    def _fresh(self, store: Store, scan: Scan) -> api.StoreInfo:
        self._index.update(store, scan)
        row = self._index.row(store.name)
        assert row is not None
        return self._info(row)

    def _info(self, row: Indexed) -> api.StoreInfo:
        trashed, grace = row.trashed, self._context.settings.prune.trash_grace
        name, leases = StoreName.parse(row.name), len(self._leases.of(row.name))
        retention = self._context.settings.policy_of(name).retention_seconds
        is_kept = trashed or leases or row.pinned or row.held or not retention
        return api.StoreInfo(
            store=row.name,
            kind=row.kind,
            path=self._stores.location(name, trashed=bool(trashed)).files_path,
            files=row.files,
            bytes=row.bytes,
            records=row.records,
            conflicts=row.conflicts,
            leases=leases,
            pinned=bool(row.pinned),
            last_used=show_time(row.used),
            trashed=show_time(trashed) if trashed else None,
            expires=show_time(trashed + grace) if trashed and grace else None,
            disk_bytes=sum(row.disk),
            disk_parts=row.disk._asdict(),
            prunes=None if is_kept else show_time(row.used + retention),
        )


def _sane(mtime: float) -> float:
    """A file's time can be set past any date."""
    return min(max(mtime, 0), MAX_SECONDS)
