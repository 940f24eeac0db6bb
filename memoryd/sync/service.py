"""The hub as the host sees it: when stores are synced, and what happens while it is down."""

import random
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from structlog.contextvars import bound_contextvars

from memoryd import fs
from memoryd.host.admin.erase import Eraser
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context, log, log_bug
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.hub_port import QUEUED_FOR
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.admin import Erase, Sync, Synced, SyncedStore
from memoryd.model.api.host import HubStatus
from memoryd.model.erasing import inside
from memoryd.model.erasing.digest import Erasure
from memoryd.model.errors import HubUnavailable, InvalidArgument, NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import show_time
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.store import Store
from memoryd.sync import erasure_order, new_names
from memoryd.sync.connections import Connections
from memoryd.sync.erasure_at_host import Erasures
from memoryd.sync.exchange import Exchange
from memoryd.sync.first_writes import FirstWrites
from memoryd.sync.foreign_erasures import ForeignErasures
from memoryd.sync.queue import Queue
from memoryd.sync.remote import Remote

_TICK = 0.5
_LONGEST_PAUSE = 60
_SLOW = 10
"""After one pull has timed out, others don't wait for this long."""
_SYNC_LIMIT = 600
_RECHECK = 3600
"""How often every erasure is checked again, for copies that came from a backup."""
_NEVER_REACHED = "other hosts, until each next reaches the hub", "the hub's logs and backups"


@dataclass
class _Backoff:
    """A pause before the next try, which doubles with each failure."""

    pause: float = 0
    until: float = 0
    fault: str | None = None

    def fail(self) -> None:
        if self.is_over():
            self.pause = min(2 * self.pause or _TICK, _LONGEST_PAUSE)
            self.until = time.monotonic() + self.pause * random.uniform(0.5, 1)

    def is_over(self) -> bool:
        return time.monotonic() >= self.until


class Hub:
    """The `HubPort` of a host with a hub. It queues stores, and backs off while the hub is down."""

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
        self._erasures = Erasures(root, eraser)
        self._first_writes = FirstWrites(context, stores, leases)
        self._foreign = ForeignErasures(
            context, stores, index, eraser, self._erasures, self._first_writes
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
            self._connections,
            self._remote,
        )
        self._error: str | None = None
        self._last_contact: float | None = None
        self._outage = _Backoff()
        self._failing: dict[StoreName, _Backoff] = {}
        self._slow_until = self._next_poll = self._next_recheck = 0.0
        self._seen_erasure: str | None = None
        self._unscrubbed: set[StoreName] = set()
        """Those with an erasure at the hub, until a sync that began after the news succeeds."""
        self._stopping = threading.Event()
        self._ready = threading.Event()
        self._queue = Queue(self._work)

    def start(self) -> None:
        catalog = self._context.catalog
        hub = f"{self._connections.address} {self._context.settings.hub.namespace}"
        if catalog.note(QUEUED_FOR) != hub:
            self._index.mark_all_unsent()
            catalog.set_note(QUEUED_FOR, hub)
        self._ready.set()
        threading.Thread(target=self._run, name="hub", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        self._queue.stop(self._context.settings.hub.timeout)
        self._connections.close_idle(0)

    # What the host asks

    def pull(self, name: StoreName) -> list[str]:
        if name.kind == "conversation" or self._stores.is_locked_by_caller(name):
            return []
        cause = self._await(name, self._queue.ask(name, wanted=True))
        return [f"{name} may be behind other hosts, since {cause}"] if cause else []

    def _await(self, name: StoreName, future: "Future[SyncedStore]") -> str | None:
        limit = self._context.settings.hub.timeout
        patient = time.monotonic() > self._slow_until
        try:
            future.result(limit if patient else 0)
        except TimeoutError:
            self._slow_until = time.monotonic() + _SLOW if patient else self._slow_until
            return "the hub hasn't answered in time"
        except FAULTS as error:
            return str(explain(error))
        except Exception:  # noqa: BLE001  The work has logged it.
            return "syncing it failed. See the daemon's log."
        return None

    def changed(self, store: Store) -> None:
        self._first_writes.look(store)
        if store.name.kind != "conversation":
            self._index.mark_unsent(store.name)
            if self._ready.is_set() and not self._exchange.is_merging(store):
                self._retry(store.name)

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

    def fault_of(self, name: StoreName) -> str | None:
        return self._failing.get(name, _Backoff()).fault

    def erasing(self, request: Erase, former: Iterable[tuple[str, str]]) -> str | None:
        if (name := StoreName.parse(request.store)).kind == "conversation":
            return None
        self._context.dates.look()
        erasure = replace(Erasure.of(request).with_former(former), time=self._context.clock.now())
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
        self._await(name, self._queue.ask(name))
        queued = ["the hub, until it answers"] if self._erasures.waiting(name) else []
        return [*queued, *_NEVER_REACHED]

    def unsure(self, name: StoreName) -> list[str]:
        return self._erasures.take_unsure(name)

    def deliver_all(self) -> list[str]:
        names = {StoreName.parse(each.store) for each in self._erasures.waiting()}
        for name, future in [(name, self._queue.ask(name)) for name in sorted(names)]:
            self._await(name, future)
        left = sorted({each.store for each in self._erasures.waiting()})
        queued = [f"the hub's copy of {name}, until it answers" for name in left]
        unknown = (
            "stores that another host has never synced, such as those made while it was cut off"
        )
        return [*queued, *_NEVER_REACHED, unknown]

    def names(self) -> list[StoreName]:
        return list(map(StoreName.parse, self._connections.transaction(self._remote.names)))

    def status(self) -> HubStatus:
        count, oldest = self._index.backlog()
        return HubStatus(
            namespace=self._context.settings.hub.namespace,
            reachable=self._error is None and self._last_contact is not None,
            error=self._error,
            queued_stores=count,
            queued_erasures=len(self._erasures.waiting()),
            lag_seconds=max(self._context.clock.now() - oldest, 0) if oldest else 0,
            last_contact=show_time(self._last_contact) if self._last_contact else None,
        )

    def sync(self, request: Sync) -> Synced:
        if request.unsure is None:
            return self._sync(request)
        if request.store is None:
            raise InvalidArgument("unsure goes only with a store.")
        with self._foreign.deciding(StoreName.parse(request.store), request.unsure):
            return self._sync(request)

    def _sync(self, request: Sync) -> Synced:
        if request.store is None:
            self._poll()
            names = {*self._index.shared(), *self._index.with_conversations()}
            names |= {StoreName.parse(each.store) for each in self._erasures.waiting()}
        elif (name := StoreName.parse(request.store)).kind == "conversation":
            raise InvalidArgument("a conversation's store stays on its host.")
        else:
            names = {name}
        may_go = request.unsure == "erase" and self._stores.exists(name)
        futures = [self._queue.ask(each, wanted=bool(request.store)) for each in sorted(names)]
        done = []
        with self._context.progress.of("syncing", len(futures)) as advance:
            for future in futures:
                try:
                    done.append(future.result(_SYNC_LIMIT))
                except TimeoutError:
                    raise HubUnavailable("the hub hasn't answered. Changes stay queued.") from None
                advance(1)
        if request.store is not None and not (may_go or self._stores.exists(name)):
            raise NoSuchStore("neither this host nor the hub has such a store.")
        return Synced(done)

    # In the background

    def _work(self, name: StoreName, wanted: bool) -> SyncedStore:
        with bound_contextvars(caller="hub", started_at=time.monotonic()):
            scrubbing = self._unscrubbed & {name}
            self._unscrubbed -= scrubbing
            try:
                result = self._exchange.sync(name, wanted=wanted)
            except Exception as error:
                self._unscrubbed |= scrubbing
                self._failed(name, error)
                raise
            self._failing.pop(name, None)
            if wanted or result.pushed:
                self._reached()
            return result

    def _failed(self, name: StoreName | None, error: Exception) -> None:
        if isinstance(error, HubUnavailable):
            if self._error is None:
                log(Event.HUB_UNREACHABLE, error=str(error))
                if name:  # If the hub refuses only this, the next poll ends the hub's own pause.
                    self._failing.setdefault(name, _Backoff()).fail()
            self._error = str(error)
            self._outage.fail()
            return
        backoff = self._failing.setdefault(name, _Backoff()) if name else self._outage
        backoff.fail()
        if isinstance(error, FAULTS):
            backoff.fault = str(explain(error))
            log(Event.SYNC_FAILED, store=name and str(name), error=backoff.fault)
        elif not self._stopping.is_set():
            log_bug(error)

    def _reached(self) -> None:
        if self._error:
            log(Event.HUB_REACHED)
            self._next_poll = 0
        self._error, self._outage, self._slow_until = None, _Backoff(), 0
        self._last_contact = self._context.clock.now()

    def _retry(self, name: StoreName) -> None:
        if self._outage.is_over() and self._failing.get(name, _Backoff()).is_over():
            self._queue.ask(name)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._tick()
            except Exception as error:  # noqa: BLE001
                self._failed(None, error)
            self._stopping.wait(_TICK)

    def _tick(self) -> None:
        self._context.dates.look()
        self._connections.close_idle()
        if self._outage.is_over() and (self._error or time.monotonic() >= self._next_poll):
            self._poll()
        erased = (StoreName.parse(each.store) for each in self._erasures.waiting())
        for name in {*self._index.unsent(), *erased, *self._unscrubbed.copy()}:
            self._retry(name)

    def _poll(self) -> None:
        """Learn of erasures in stores that no task here is asking for, and tidy the hub."""
        settings, at_hub = self._context.settings.hub, self._connections.transaction
        if time.monotonic() >= self._next_recheck:
            self._seen_erasure, self._next_recheck = None, time.monotonic() + _RECHECK
        asked = self._context.clock.now()
        if news := at_hub(partial(self._remote.erased_since, id=self._seen_erasure)):
            at_hub(partial(self._remote.date_erasures, ids=[id for id, _ in news]))
        elif not self._index.backlog()[0]:
            erasure_order.note_all_clear(self._context, asked)
        for id, text in news:
            name = StoreName.parse(text)
            with suppress(*FAULTS):  # A full disk mustn't hold it up. Each start polls for all.
                self._index.mark_unsent(name)
            self._unscrubbed.add(name)  # A sync that began before the erasure may clear that mark.
            self._queue.ask(name)
            self._seen_erasure = id
        self._reached()
        self._next_poll = time.monotonic() + settings.interval
        with suppress(HubUnavailable):
            if count := at_hub(partial(self._remote.tidy, retention=settings.retention)):
                log(Event.HUB_PRUNED, stores=count)
