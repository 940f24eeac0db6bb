"""The hub as the host sees it."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from memoryd import fs
from memoryd.host.admin.erase import Eraser
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.admin import Erase, Sync, Synced
from memoryd.model.api.host import HubStatus
from memoryd.model.erasing import inside
from memoryd.model.erasing.digest import Erasure
from memoryd.model.errors import CannotErase, HubUnavailable, InvalidArgument, NoSuchStore
from memoryd.model.names import StoreName
from memoryd.model.units import counted
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.store import Store
from memoryd.sync.background import Background
from memoryd.sync.connections import Connections
from memoryd.sync.erasing import new_names
from memoryd.sync.erasing.delivery import Delivery
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.erasing.erasure_order import dated_now
from memoryd.sync.erasing.first_writes import FirstWrites
from memoryd.sync.erasing.foreign_erasures import ForeignErasures
from memoryd.sync.erasing.late_at_hub import OVERDUE, LateAtHub
from memoryd.sync.exchange import Exchange
from memoryd.sync.remote import Remote

_SYNC_LIMIT = 600
_NEVER_REACHED = "other hosts, until each next reaches the hub", "the hub's logs and backups"


class Hub:
    """The `HubPort` of a host with a hub."""

    def __init__(
        self,
        context: Context,
        root: fs.Folder,
        stores: Stores,
        index: Index,
        leases: Leases,
        snapshots: Snapshots,
        keeper: RecordKeeper,
        eraser: Eraser,
    ) -> None:
        assert context.settings.hub.url is not None
        self._context = context
        self._stores = stores
        self._index = index
        self._snapshots = snapshots
        self._connections = Connections(context.settings.hub.url.get_secret_value())
        self._remote = Remote(context.settings.hub.namespace, context.state_dir, context.clock)
        self._erasures = Erasures(root, index, eraser)
        self._first_writes = FirstWrites(context, stores, leases)
        self._foreign = ForeignErasures(
            context, stores, index, eraser, self._erasures, self._first_writes
        )
        late = LateAtHub(context, stores, index, self._erasures, self._first_writes)
        delivery = Delivery(
            context, self._erasures, self._foreign, late, self._connections, self._remote
        )
        self._exchange = Exchange(
            context,
            stores,
            index,
            leases,
            snapshots,
            keeper,
            self._erasures,
            self._first_writes,
            self._foreign,
            delivery,
            self._connections,
            self._remote,
        )
        self._background = Background(
            context, index, self._connections, self._remote, self._erasures, self._exchange
        )

    def start(self) -> None:
        self._background.start()

    def stop(self) -> None:
        self._background.stop()

    def pull(self, name: StoreName) -> list[str]:
        if name.kind == "conversation" or self._stores.is_locked_by_caller(name):
            return []
        cause = self._background.wait_briefly(self._background.ask(name, wanted=True))
        return [f"{name} may be behind other hosts, since {cause}"] if cause else []

    def changed(self, store: Store) -> None:
        self._first_writes.look(store)
        if store.name.kind != "conversation":
            self._index.mark_unsent(store.name)
            if not self._exchange.is_merging(store):
                self._background.retry(store.name)

    def keeps(self, store: Store) -> str | None:
        if store.name.kind == "conversation":
            return None
        if self._index.below(store.name):
            return "it has conversations, which other hosts' erasures reach through it"
        if conflicts.ids(store):
            return "it has conflicts, which only this host keeps"
        self._snapshots.take(store, "found", store.scan(), quiet=True)
        with self._exchange.replica(store) as replica:
            if replica.has_changes():
                self.changed(store)
                return "it has changes that the hub lacks"
            return "it has files that can't be shared" if replica.unshared() else None

    def keeps_in_trash(self, name: StoreName) -> str | None:
        if name.kind != "conversation":
            row = self._index.row(name)
            if row and self._context.clock.now() - row.used <= OVERDUE:
                return "it was used within a day"
            if fault := self._background.wait_briefly(self._background.ask(name)):
                return f"it hasn't synced: {fault}"
        with self._stores.lock(name) as locked:
            if (store := locked.find()) and conflicts.has_any_from_erasure(store):
                return "it has a conflict that an erasure left"
        return None

    def fault_of(self, name: StoreName) -> str | None:
        return self._background.fault_of(name)

    def erasing(self, request: Erase, former: Iterable[tuple[str, str]]) -> str | None:
        if (name := StoreName.parse(request.store)).kind == "conversation":
            return None
        erasure = dated_now(self._context, Erasure.of(request).with_former(former))
        if request.path is not None:
            erasure = erasure.with_place(inside(request.path))
        with self._stores.lock(name) as locked, suppress(SetAside):
            if request.path is not None and (store := locked.with_database()):
                with store.database() as db:
                    had = new_names.had_at(erasure, inside(request.path), Bases(db, HUB))
                erasure = replace(erasure, had=had)
        self._erasures.queue(erasure)
        return erasure.id

    def erased(self, name: StoreName, erasure: str | None) -> None:
        if not erasure:
            return
        with self._stores.lock(name) as locked:
            if store := locked.find():
                self._erasures.note(store, [erasure])
            elif self._index.below(name):
                self._erasures.note(self._erasures.make_for_conversations(locked), [erasure])

    def deliver(self, name: StoreName) -> list[str]:
        self._background.wait_briefly(self._background.ask(name))
        queued = [f"the hub, {self._until(name)}"] if self._erasures.waiting(name) else []
        return [*queued, *_NEVER_REACHED]

    def _until(self, name: StoreName) -> str:
        fault = self.fault_of(name)
        return f"until the store can sync ({fault})" if fault else "until it answers"

    def unsure(self, name: StoreName) -> list[str]:
        return self._erasures.take_unsure(name)

    def deliver_all(self) -> list[str]:
        names = {StoreName.parse(each.store) for each in self._erasures.waiting()}
        for future in [self._background.ask(name) for name in sorted(names)]:
            self._background.wait_briefly(future)
        left = sorted({StoreName.parse(each.store) for each in self._erasures.waiting()}, key=str)
        queued = [f"the hub's copy of {name}, {self._until(name)}" for name in left]
        unknown = (
            "stores that another host has never synced, such as those made while it was cut off"
        )
        return [*queued, *_NEVER_REACHED, unknown]

    def names(self) -> list[StoreName]:
        return list(map(StoreName.parse, self._connections.transaction(self._remote.names)))

    def status(self) -> HubStatus:
        return self._background.status()

    def sync(self, request: Sync) -> Synced:
        if request.unsure is None:
            return self._sync(request)
        if request.store is None:
            raise InvalidArgument("unsure goes only with a store.")
        with self._foreign.deciding(StoreName.parse(request.store), request.unsure):
            return self._sync(request)

    def _sync(self, request: Sync) -> Synced:
        if request.store is None:
            self._background.poll()
            names = {*self._index.shared(), *self._index.with_conversations()}
            names |= {StoreName.parse(each.store) for each in self._erasures.waiting()}
        elif (name := StoreName.parse(request.store)).kind == "conversation":
            raise InvalidArgument("a conversation's store stays on its host.")
        else:
            names = {name}
        may_go = request.unsure == "erase" and self._stores.exists(name)
        futures = [self._background.ask(each, wanted=bool(request.store)) for each in sorted(names)]
        done, stuck = [], []
        with self._context.progress.of("syncing", len(futures)) as advance:
            for future in futures:
                try:
                    done.append(future.result(_SYNC_LIMIT))
                except TimeoutError:
                    raise HubUnavailable("the hub hasn't answered. Changes stay queued.") from None
                except CannotErase as error:
                    stuck.append(error)
                advance(1)
        if stuck[1:]:
            others = counted(len(stuck) - 1, "other store")
            raise CannotErase(f"{stuck[0]} `memoryd doctor` also names {others} that can't sync.")
        if stuck:
            raise stuck[0]
        if request.store is not None and not (may_go or self._stores.exists(name)):
            raise NoSuchStore("neither this host nor the hub has such a store.")
        return Synced(done)
