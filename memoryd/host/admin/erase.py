"""Erasing a store, a path or a text, from everywhere that the state folder may hold it."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts.copies import Copies
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.migration import Migrator
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.admin import Erase, Erased, Erasure
from memoryd.model.erasing import inside
from memoryd.model.erasing.text import Text
from memoryd.model.errors import (
    CannotErase,
    HubUnavailable,
    InvalidArgument,
    NoSuchStore,
    StoreBusy,
)
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.erase.locations import Scrub
from memoryd.store.records.table import Records
from memoryd.store.store import Store

NOT_REACHED = (
    "forks of this store",
    "exports and backups",
    "the agent's other profiles",
    "what a running task has already read",
)


@dataclass
class Eraser:
    """Carries out an erasure on this host, and has the hub pass it on."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _space: Space
    _leases: Leases
    _pending: PendingRequests
    _snapshots: Snapshots
    _migrator: Migrator
    _copies: Copies
    _mounts: Mounts

    def erase(self, request: Erase) -> Erased:
        _selection(request)
        name = StoreName.parse(request.store)
        behind = [] if self._stores.exists(name) else self._context.hub.pull(name)
        names = self._family(request)
        if behind and not any(map(self._stores.exists, names)):
            raise HubUnavailable(f"this host has no copy, and {behind[0]}. Try again.")
        if not any(map(self._stores.exists, names)):
            self._index.check_case(names[0])
            with self._stores.lock(names[0]) as locked:
                locked.clear_staging()  # An earlier try may have failed at its last step.
            raise NoSuchStore("there is no such store. See `memoryd ls`.")
        for name in names:
            self._mounts.end_lapsed(str(name))
        if request.dry_run:
            return self.erase_here(request)
        self._refuse_holders(request, names)
        with self._space.reserve():
            result = self._pending.run(request, lambda: self.finish(request))
        result.not_reached.extend(self._context.hub.deliver(names[0]))
        return result

    def finish(self, request: Erase) -> Erased:
        erasure = self._context.hub.erasing(request)
        result = self.erase_here(request)
        self._context.hub.erased(StoreName.parse(request.store), erasure)
        return result

    def _family(self, request: Erase) -> list[StoreName]:
        name = StoreName.parse(request.store)
        return [name, *self._index.below(name)]

    def _refuse_holders(self, request: Erase, names: list[StoreName]) -> None:
        for lease in (each for name in names for each in self._leases.of(name)):
            if not request.force:
                raise StoreBusy(
                    f"{lease.store} is leased by {lease.holder}. Wait, or pass --force to end that."
                )

    def erase_here(self, request: Erase) -> Erased:
        names = self._family(request)
        result = Erased(str(names[0]), [], [], list(NOT_REACHED), request.dry_run)
        whole = request.path is None and request.text is None
        stuck: list[str] = []
        for name in names:
            with ExitStack() as stack:
                locked = self._lock_unleased(stack, request, name, result, whole=whole)
                if not request.dry_run:
                    self._migrator.close_handovers(name, discard=whole)
                    self._copies.disown(name)
                    locked.clear_staging()
                for store in locked.every_folder():
                    if whole:
                        self._destroy(locked, store, result)
                    else:
                        stuck += self._scrub(locked, store, request, result)
        if request.dry_run:
            result.not_reached[:0] = stuck
            return result
        scope = "store" if whole else "text" if request.path is None else "path"
        count = sum(each.count for each in result.erased)
        self._context.emit(
            Event.ERASED, names[0], scope=scope, count=count, stuck=len(stuck) or None
        )
        if stuck:
            raise CannotErase(
                f"{'; '.join(stuck[:5])}. Every other match is erased. "
                "Erase that file with --path, and then the text again."
            )
        return result

    def _lock_unleased(
        self, stack: ExitStack, request: Erase, name: StoreName, result: Erased, *, whole: bool
    ) -> LockedStore:
        """Ending a lease takes its home's lock first, so we let go, end it, and look again."""
        while True:
            locked = stack.enter_context(self._stores.lock(name))
            holders = self._leases.of(name)
            result.leases.extend(lease.id for lease in holders)
            if request.dry_run or not holders:
                return locked
            self._refuse_holders(request, [name])
            stack.close()
            for lease in holders:
                self._mounts.revoke(lease, unlink=whole)

    def _destroy(self, locked: LockedStore, store: Store, result: Erased) -> None:
        place = "trash" if store.trashed else "store"
        result.erased.append(Erasure(str(store.name), place, None, len(store.scan().files)))
        if not result.dry_run:
            with store.lock.changing():
                locked.destroy(store)
            fs.sync_paths(self._root, ["staging"])

    def _scrub(
        self, locked: LockedStore, store: Store, request: Erase, result: Erased
    ) -> list[str]:
        target = self._snapshots.editor(store)
        scrub = Scrub(store, target.runtime, *_selection(request), request.dry_run)
        store.check_usable()
        with store.lock.changing():
            with target.changing() as files:
                scrub.folder("files", files)
            scrub.conflicts()
            self._index.mark_snapped(store.name, None)
            if store.has_database():
                with suppress(SetAside), store.database() as db:
                    scrub.history(db)
                    scrub.merge_bases(db)
                    scrub.records(table := Records(db, self._context.clock.now()))
                    if not request.dry_run:
                        table.compact()
                        self._index.note_records(store.name, table.totals())
            scrub.set_aside_databases()
            if not request.dry_run:
                locked.clear_staging()
                self._index.update(store, store.scan())
        result.erased.extend(scrub.erased)
        result.not_reached.extend(scrub.not_reached)
        return scrub.stuck


def _selection(request: Erase) -> tuple[str | None, Text | None]:
    if request.path is not None and request.text is not None:
        raise InvalidArgument("give a path or a text, not both.")
    return (
        None if request.path is None else inside(request.path),
        None if request.text is None else Text(request.text, request.ignore_case),
    )
