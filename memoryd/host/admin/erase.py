"""Erasing a store, a path or a text, from everywhere that the state folder may hold it."""

from contextlib import ExitStack, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import Intents
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.registry import Stores
from memoryd.model.api.admin import Erase, Erased, Erasure
from memoryd.model.erasing import Text, inside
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
    _context: Context
    _stores: Stores
    _leases: Leases
    _mounts: Mounts
    _intents: Intents

    def erase(self, request: Erase) -> Erased:
        _selection(request)
        name = StoreName.parse(request.store)
        behind = [] if self._stores.find(name) else self._context.hub.pull(name)
        names = self._family(request)
        if behind and not any(map(self._stores.find, names)):
            raise HubUnavailable(f"this host has no copy, and {behind[0]}. Try again.")
        if not any(map(self._stores.find, names)):
            self._stores.index.check_case(names[0])
            with self._stores.lock(names[0]):  # An earlier try may have failed at its last step.
                self._stores.clear_staging(names[0])
            raise NoSuchStore("there is no such store. See `memoryd ls`.")
        for name in names:
            self._mounts.end_lapsed(str(name))
        if request.dry_run:
            return self.erase_here(request)
        self._refuse_holders(request, names)
        with self._stores.space.reserve():
            result = self._intents.run(request, lambda: self.finish(request))
        result.not_reached.extend(self._context.hub.deliver(names[0]))
        return result

    def finish(self, request: Erase) -> Erased:
        erasure = self._context.hub.erasing(request)
        result = self.erase_here(request)
        self._context.hub.erased(StoreName.parse(request.store), erasure)
        return result

    def _family(self, request: Erase) -> list[StoreName]:
        name = StoreName.parse(request.store)
        return [name, *self._stores.index.below(name)]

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
                self._lock_unleased(stack, request, name, result, whole=whole)
                if not request.dry_run:
                    self._mounts.migrator.close_handovers(name, discard=whole)
                    self._mounts.copies.disown(name)
                    self._stores.clear_staging(name)
                for store in self._stores.both_places(name):
                    if whole:
                        self._destroy(store, result)
                    else:
                        stuck += self._scrub(store, request, result)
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
    ) -> None:
        """Ending a lease takes its home's lock first, so we let go, end it, and look again."""
        while True:
            stack.enter_context(self._stores.lock(name))
            holders = self._leases.of(name)
            result.leases.extend(lease.id for lease in holders)
            if request.dry_run or not holders:
                return
            self._refuse_holders(request, [name])
            stack.close()
            for lease in holders:
                self._mounts.revoke(lease, unlink=whole)

    def _destroy(self, store: Store, result: Erased) -> None:
        place = "trash" if store.trashed else "store"
        result.erased.append(Erasure(str(store.name), place, None, len(store.scan().files)))
        if not result.dry_run:
            with self._stores.moving([store.name]):
                self._stores.destroy(store)
            fs.sync_paths(self._stores.root, ["staging"])

    def _scrub(self, store: Store, request: Erase, result: Erased) -> list[str]:
        target = self._mounts.snapshots.live(store)
        scrub = Scrub(store, target.runtime, *_selection(request), request.dry_run)
        store.check_usable()
        with self._stores.moving([store.name]):
            with target.changing() as files:
                scrub.folder("files", files)
            scrub.conflicts()
            self._stores.index.mark_snapped(store.name, "", settled=False)
            if store.has_database():
                with suppress(SetAside), self._stores.databases.open(store) as db:
                    scrub.history(db)
                    scrub.merge_bases(db)
                    scrub.records(table := Records(db, self._context.clock.now()))
                    if not request.dry_run:
                        table.compact()
                        self._stores.index.note_records(store.name, table.totals())
            scrub.set_aside_databases()
            if not request.dry_run:
                self._stores.clear_staging(store.name)
                self._stores.index.update(store, store.scan())
        result.erased.extend(scrub.erased)
        result.not_reached.extend(scrub.not_reached)
        return scrub.stuck


def _selection(request: Erase) -> tuple[str | None, Text | None]:
    if request.path is not None and request.text is not None:
        raise InvalidArgument("give a path or a text, not both.")
    return (
        None if request.path is None else inside(request.path),
        None if request.text is None else Text(request.text),
    )
