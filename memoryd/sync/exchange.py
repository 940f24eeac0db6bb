"""Syncing one store. It never holds the store's lock while it waits for the network."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.admin import SyncedStore
from memoryd.model.api.host import Migration
from memoryd.model.errors import HubUnavailable
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.store import Store
from memoryd.sync.connections import Connections
from memoryd.sync.erasing import ages, erasure_order
from memoryd.sync.erasing.delivery import Delivery, KnownFiles
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.erasing.first_writes import FirstWrites
from memoryd.sync.erasing.foreign_erasures import ForeignErasures
from memoryd.sync.items import FILE, Fetched, Item, Position, Scrubbed
from memoryd.sync.remote import Remote
from memoryd.sync.replica import Replica
from memoryd.sync.spool import Spool

_ROUNDS = 200
_TOUCH = 3600
"""How often a host that only reads a store tells the hub that it is in use."""


@dataclass
class Exchange:
    """The round of pulling, merging and pushing that syncs a store, in one thread at a time."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _keeper: RecordKeeper
    _erasures: Erasures
    _first_writes: FirstWrites
    _foreign: ForeignErasures
    _delivery: Delivery
    _connections: Connections
    _remote: Remote
    _touched: set[StoreName] = field(default_factory=set)
    _touched_at: float = 0
    _merging: set[StoreName] = field(default_factory=set)

    @contextmanager
    def replica(self, store: Store) -> Iterator[Replica]:
        with self._keeper.table(store) as table:
            yield Replica(self._snapshots.editors.of(store), table, self._context.dates.older())

    def _state(self, name: StoreName) -> tuple[Store | None, Position, Scrubbed]:
        with self._stores.lock(name) as locked:
            if (store := locked.find()) is None:
                return None, Position(), Scrubbed()
            with self.replica(store) as replica:
                replica.settings.note_base()
                return store, replica.position, self._erasures.scrubbed(store)

    def sync(self, name: StoreName, *, wanted: bool) -> SyncedStore:
        """Unless it is `wanted`, a store that this host lacks or has trashed isn't fetched."""
        pulled = pushed = conflicts = 0
        warnings: list[str] = []
        for _ in range(_ROUNDS):
            self._delivery.send_all(name, partial(self._known_files, name))
            state = store, position, scrubbed = self._state(name)
            has_conversations = store is None and bool(self._index.below(name))
            if not (store or wanted or has_conversations):
                break
            fetch = partial(self._remote.fetch, name=str(name), make=bool(store))
            fetched = self._connections.transaction(
                partial(fetch, position=position, scrubbed=scrubbed)
            )
            if fetched is None:
                break
            if fetched.items:
                erasure_order.note_hub_date(self._context, self._remote.last_date)
            if store is None:
                if not ((wanted and fetched.head) or (has_conversations and fetched.erasures)):
                    break
                self._make(name, fetched)
            elif fetched.erasures or fetched.generation != scrubbed.generation:
                self._foreign.apply(name, fetched)
            elif outcome := self._merge(name, state, fetched, warnings, wanted=wanted):
                merged, at, items = outcome
                pulled, conflicts = pulled + len(fetched.items), conflicts + len(merged.conflicts)
                if not items:
                    if wanted:
                        self._touch(name)
                    break
                count = self._push(name, at, fetched.generation, items)
                is_ahead = pushed and count and all(each.kind == FILE for each in items)
                pushed += count
                if is_ahead:  # Of what it found. A task that never pauses has queued it again.
                    break
        else:
            raise HubUnavailable("the store keeps changing at the hub. It is tried again later.")
        if pushed:
            self._context.emit(Event.PUSHED, name, items=pushed)
        return SyncedStore(str(name), pulled, pushed, conflicts, list(dict.fromkeys(warnings)))

    def _known_files(self, name: StoreName) -> KnownFiles:
        """Its paths, with the digests that it has had from the hub. None if it has lost those."""
        with self._stores.lock(name) as locked:
            if (store := locked.with_database()) is None:
                return None
            with self.replica(store) as replica, store.database() as db:
                if replica.position.incarnation is None:
                    return None
                bases = {path: base.digest for path, base in Bases(db, HUB).all().items()}
                return {each.path: "" for each in store.scan().files} | bases

    def _make(self, name: StoreName, fetched: Fetched) -> None:
        with self._stores.lock(name) as locked:
            if not locked.find() and not self._erasures.waiting(name):
                self._erasures.make_copy(locked, fetched)

    def _merge(
        self, name: StoreName, state: object, fetched: Fetched, warnings: list[str], *, wanted: bool
    ) -> tuple[Migration, Position, list[Item]] | None:
        """What was merged, and what to push from where. None if it must all be looked at again.

        It adds to `warnings`.
        """
        snapshots, merged = self._snapshots, Migration()
        with self._stores.lock(name) as locked, self._marked_as_merging(name):
            # An erasure here since the fetch must not be undone by what was fetched.
            if self._state(name) != state or self._erasures.waiting(name):
                return None
            store = locked.revive() if wanted else locked.find()
            if store is None or store.trashed:
                self._index.mark_sent(name)
                return merged, Position(), []
            store.check_usable()
            if fetched.runtime and not store.runtime_name():
                store.set_runtime_name(fetched.runtime)
            # An older snapshot would be pushed as a change, and undo what was pulled since.
            cause = "write" if self._leases.of(name) else "found"
            snapshots.snapshot_if_changed(store, cause, strict=True)

            def take_snapshot() -> None:
                snapshots.take(store, "sync", store.scan(), operation=True)

            with self.replica(store) as replica:
                if any(each.data is not None for each in fetched.items):
                    self._note_intake(store, replica, fetched.items)
                ages_of = partial(ages.of_pulled, dates=self._context.dates)
                if fetched.items or fetched.whole:
                    with snapshots.around(store, "sync"):
                        merged = replica.take_pull(fetched, ages_of, take_snapshot)
                    with self._keeper.changing(store):
                        pass  # So that the index learns of the records, and their expiry.
                else:
                    replica.take_pull(fetched, ages_of, take_snapshot)
                if fetched.items or merged.conflicts:
                    counts = {"items": len(fetched.items), "warnings": len(replica.warnings)}
                    report(self._context, Event.PULLED, name, merged, **counts)
                warnings += replica.warnings
                if replica.refetch_lost_files():
                    return None
                if not (items := replica.prepare(Spool(self._context.state_dir))):
                    self._index.mark_sent(name)
                warnings += (
                    f"{path} in {name} stays on this host, as history doesn't cover it: {why}."
                    for path, why in replica.unshared().items()
                )
                return merged, replica.position, self._first_writes.dated(store, items)

    def _note_intake(self, store: Store, replica: Replica, items: list[Item]) -> None:
        """Before the store takes them in, unless they are only its own that have come back."""
        if not self._erasures.scrubbed(store).is_own or replica.lacks_any(items):
            self._first_writes.take_in(store, items)
            self._erasures.note_shared(store)

    @contextmanager
    def _marked_as_merging(self, name: StoreName) -> Iterator[None]:
        self._merging.add(name)
        try:
            yield
        finally:
            self._merging.discard(name)

    def is_merging(self, store: Store) -> bool:
        """Then a change to it is our own, and the sync under way pushes whatever is left."""
        return store.name in self._merging

    def _push(self, name: StoreName, at: Position, generation: int, items: list[Item]) -> int:
        with self._stores.lock(name) as locked:
            runtime = locked.at().runtime_name()
        push = partial(self._remote.push, name=str(name), runtime=runtime, items=items)
        if not self._connections.transaction(partial(push, at=at, generation=generation)):
            return 0  # The next fetch closes it, in case a first try landed after all.
        erasure_order.note_hub_date(self._context, self._remote.last_date)
        with self._stores.lock(name) as locked:
            if store := locked.find():
                with self.replica(store) as replica:
                    if replica.position == at:
                        replica.close_push(landed=True, head=at.head + 1)
        return len(items)

    def _touch(self, name: StoreName) -> None:
        if (now := self._context.clock.uptime()) - self._touched_at > _TOUCH:
            self._touched, self._touched_at = set(), now
        if name not in self._touched:
            self._connections.transaction(partial(self._remote.touch, name=str(name)))
            self._touched.add(name)
