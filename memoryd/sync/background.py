"""When stores are synced, and what happens while the hub is down."""

import random
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from structlog.contextvars import bound_contextvars

from memoryd.host.state.context import Context, log, log_bug
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.hub_port import QUEUED_FOR
from memoryd.host.stores.index import Index
from memoryd.model.api.admin import SyncedStore
from memoryd.model.api.host import HubStatus
from memoryd.model.errors import HubUnavailable
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import show_time
from memoryd.sync.connections import Connections
from memoryd.sync.erasing import erasure_order
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.exchange import Exchange
from memoryd.sync.queue import Queue
from memoryd.sync.remote import Remote

_TICK = 0.5
_LONGEST_PAUSE = 60
_SLOW = 10
"""After one pull has timed out, others don't wait for this long."""
_RECHECK = 3600
"""How often every erasure is checked again, for copies that came from a backup."""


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


class Background:
    """Queues stores, polls for erasures, and backs off from a hub or a store that fails."""

    def __init__(
        self,
        context: Context,
        index: Index,
        connections: Connections,
        remote: Remote,
        erasures: Erasures,
        exchange: Exchange,
    ) -> None:
        self._context = context
        self._index = index
        self._connections = connections
        self._remote = remote
        self._erasures = erasures
        self._exchange = exchange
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

    def ask(self, name: StoreName, *, wanted: bool = False) -> "Future[SyncedStore]":
        """Whatever pause the hub or the store is in."""
        return self._queue.ask(name, wanted=wanted)

    def wait_briefly(self, future: "Future[SyncedStore]") -> str | None:
        """Returns why that sync isn't done, if it isn't."""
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

    def fault_of(self, name: StoreName) -> str | None:
        return self._failing.get(name, _Backoff()).fault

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

    def retry(self, name: StoreName) -> None:
        """Unless the hub or the store is in a pause, or the host is yet to recover."""
        is_due = self._outage.is_over() and self._failing.get(name, _Backoff()).is_over()
        if is_due and self._ready.is_set():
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
            self.poll()
        erased = (StoreName.parse(each.store) for each in self._erasures.waiting())
        for name in {*self._index.unsent(), *erased, *self._unscrubbed.copy()}:
            self.retry(name)

    def poll(self) -> None:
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
