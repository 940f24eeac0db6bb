"""Syncing one store. It never holds the store's lock while it waits for the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from memoryd.host.host import Host
from memoryd.host.stores.merge_report import report
from memoryd.model.api.admin import SyncedStore
from memoryd.model.api.host import Migration
from memoryd.model.errors import HubUnavailable
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.store import Store
from memoryd.sync.connections import Connections
from memoryd.sync.erasure_at_host import Erasures
from memoryd.sync.items import Fetched, Item, Position, Scrubbed
from memoryd.sync.remote import Remote
from memoryd.sync.replica import Replica

_ROUNDS = 200
_TOUCH = 3600
"""How often a host that only reads a store tells the hub that it is in use."""


class Exchange:
    """At most one thread works on any one store."""

    def __init__(self, host: Host, connections: Connections, remote: Remote) -> None:
        self.erasures = Erasures(host)
        self._host = host
        self._stores = host.stores
        self._at_hub = connections.transaction
        self._remote = remote
        self._touched: set[StoreName] = set()
        self._touched_at = host.context.clock.uptime()

    @contextmanager
    def replica(self, store: Store) -> Iterator[Replica]:
        with self._host.records.table(store) as table:
            yield Replica(self._host.mounts.snapshots.live(store), table)

    def _state(self, name: StoreName) -> tuple[Store | None, Position, Scrubbed]:
        with self._stores.lock(name):
            if (store := self._stores.find(name)) is None:
                return None, Position(), Scrubbed()
            with self.replica(store) as replica:
                return store, replica.position, self.erasures.scrubbed(store)

    def sync(self, name: StoreName, *, wanted: bool) -> SyncedStore:
        """Unless it is `wanted`, a store that isn't in place here isn't fetched."""
        pulled = pushed = conflicts = 0
        for _ in range(_ROUNDS):
            self._deliver_erasures(name)
            state = store, position, scrubbed = self._state(name)
            if not (store or wanted):
                break
            fetch = partial(self._remote.fetch, name=str(name), make=bool(store))
            fetched = self._at_hub(partial(fetch, position=position, scrubbed=scrubbed))
            if fetched is None:
                break
            if store is None:
                if not fetched.head:
                    break
                self._make(name, fetched)
            elif fetched.erasures or fetched.generation != scrubbed.generation:
                self.erasures.apply(name, fetched)
            elif outcome := self._absorb(name, state, fetched, wanted=wanted):
                merged, at, items = outcome
                pulled, conflicts = pulled + len(fetched.items), conflicts + len(merged.conflicts)
                if not items:
                    if wanted:
                        self._touch(name)
                    break
                pushed += self._push(name, at, fetched.generation, items)
        else:
            raise HubUnavailable("the store keeps changing at the hub. It is tried again later.")
        if pushed:
            self._host.context.emit(Event.PUSHED, name, items=pushed)
        return SyncedStore(str(name), pulled, pushed, conflicts)

    def _deliver_erasures(self, name: StoreName) -> None:
        known = self._host.context.settings.every_runtime
        for erasure in self.erasures.waiting(name):
            self._at_hub(partial(self._remote.erase, erasure=erasure, known=known))
            self.erasures.delivered(erasure)

    def _make(self, name: StoreName, fetched: Fetched) -> None:
        """A new copy has nothing to scrub."""
        with self._stores.lock(name):
            if not self._stores.find(name) and not self.erasures.waiting(name):
                self._stores.index.check_case(name)
                self.erasures.catch_up(self._stores.create(name), fetched)

    def _absorb(
        self, name: StoreName, state: object, fetched: Fetched, *, wanted: bool
    ) -> tuple[Migration, Position, list[Item]] | None:
        """What was merged, and what to push from where. None if it must all be looked at again."""
        snapshots, merged = self._host.mounts.snapshots, Migration()
        with self._stores.lock(name):
            # An erasure here since the fetch must not be undone by what was fetched.
            if self._state(name) != state or self.erasures.waiting(name):
                return None
            store = self._stores.revive(name) if wanted else self._stores.find(name)
            if store is None or store.trashed:
                self._stores.index.mark_sent(name)
                return merged, Position(), []
            store.check_usable()
            if fetched.runtime and not store.runtime_name():
                store.set_runtime_name(fetched.runtime)
            snapshots.look(store, "write" if self._host.leases.of(name) else "found")
            with self.replica(store) as replica:
                if fetched.items or fetched.whole:
                    with snapshots.around(store, "sync"):
                        merged = replica.absorb(fetched)
                    with self._host.records.changing(store):
                        pass  # So that the index learns of the records, and their expiry.
                else:
                    replica.absorb(fetched)
                if fetched.items:
                    report(self._host.context, Event.PULLED, name, merged, items=len(fetched.items))
                if merged != Migration():  # What we push must be a snapshot of the merged files.
                    snapshots.take(store, "sync", store.scan())
                if replica.refetch_damage():
                    return None
                if not (items := replica.prepare()):
                    self._stores.index.mark_sent(name)
                return merged, replica.position, items

    def _push(self, name: StoreName, at: Position, generation: int, items: list[Item]) -> int:
        runtime = self._stores.at(name).runtime_name()
        push = partial(self._remote.push, name=str(name), runtime=runtime, items=items)
        if not self._at_hub(partial(push, at=at, generation=generation)):
            return 0  # The next fetch closes it, in case a first try landed after all.
        with self._stores.lock(name):
            if store := self._stores.find(name):
                with self.replica(store) as replica:
                    if replica.position == at:
                        replica.settle(landed=True, head=at.head + 1)
        return len(items)

    def _touch(self, name: StoreName) -> None:
        if (now := self._host.context.clock.uptime()) - self._touched_at > _TOUCH:
            self._touched, self._touched_at = set(), now
        if name not in self._touched:
            self._at_hub(partial(self._remote.touch, name=str(name)))
            self._touched.add(name)
