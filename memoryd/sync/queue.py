"""Threads that work on stores, one thread a store. Asking twice before it starts is asking once."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future

from memoryd.model.api.admin import SyncedStore
from memoryd.model.names import StoreName

THREADS = 4


class Queue:
    """The stores that wait to be synced, and the threads that sync them."""

    def __init__(self, work: Callable[[StoreName, bool], SyncedStore]) -> None:
        self._work = work
        self._changed = threading.Condition()
        self._waiting: OrderedDict[StoreName, Future[SyncedStore]] = OrderedDict()
        self._wanted: set[StoreName] = set()
        self._running: set[StoreName] = set()
        self._stopping = False
        for _ in range(THREADS):  # Daemon threads, so that a hub that hangs can't hold up a stop.
            threading.Thread(target=self._serve, name="sync", daemon=True).start()

    def ask(self, name: StoreName, *, wanted: bool = False) -> "Future[SyncedStore]":
        """A store that someone is waiting for goes first."""
        with self._changed:
            future = self._waiting.setdefault(name, Future())
            if wanted:
                self._wanted.add(name)
                self._waiting.move_to_end(name, last=False)
            self._changed.notify_all()
        return future

    def stop(self, patience: float) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._running, patience)

    def _next(self) -> StoreName | None:
        return next((name for name in self._waiting if name not in self._running), None)

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._stopping or self._next())
                if self._stopping or (name := self._next()) is None:
                    return
                future, wanted = self._waiting.pop(name), name in self._wanted
                self._wanted.discard(name)
                self._running.add(name)
            try:
                future.set_result(self._work(name, wanted))
            except Exception as error:  # noqa: BLE001  The work has logged it.
                future.set_exception(error)
            with self._changed:
                self._running.discard(name)
                self._changed.notify_all()
