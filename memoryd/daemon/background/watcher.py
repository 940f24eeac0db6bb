"""Noticing writes in leased stores.

Events are only hints: a handler notes the path, and a look at it finds out what changed. What
events miss is found by the full scan of a release. Watches are set up in the background, so a mount
never waits for one and a brief lease never gets one.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from memoryd.daemon.background.watches import Watch
from memoryd.daemon.workers import Workers
from memoryd.host.host import Host
from memoryd.host.mounts.watched import Hints, InUse
from memoryd.host.state.context import log
from memoryd.host.state.lease import Lease
from memoryd.model.events import Event
from memoryd.model.names import StoreName

TICK = 0.1
QUIET = 0.15
"""A store is scanned once its writes have paused for this long..."""
LONGEST = 0.5
"""...or have gone on for this long."""
RESTING = 1
RETRY = 5
_MOST_NOTED = 256
"""Past this many files, the whole folder is scanned."""


@dataclass
class _Watched:
    watches: dict[InUse, Watch | None] = field(default_factory=dict)
    """By folder. None stands for one that can't be watched, and is polled."""
    written: set[tuple[InUse, str | None]] = field(default_factory=set)
    """The files that have had events, with None for any of a folder. watchdog's thread adds."""
    unfinished: dict[InUse, Hints] = field(default_factory=dict)
    """Those that must be looked at again, even with no event."""
    first_write: float | None = None
    last_write: float = 0
    busy: bool = False
    timer: asyncio.TimerHandle | None = None


class Watcher:
    """Keeps a watch on each folder that a task may write in, and has its store refreshed."""

    def __init__(self, host: Host, workers: Workers) -> None:
        self._host = host
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._stores: dict[str, _Watched] = {}
        self._pending: set[str] = set()
        """Stores that were written to, or whose leases changed. Any thread adds to it."""
        self._displaced: set[str] = set()
        """Stores that are looked at even with no lease, since they have displaced files."""
        self._wake = asyncio.Event()

    async def run(self) -> None:
        def changed(lease: Lease, _: bool) -> None:
            self._notice(lease.store)

        self._host.leases.on_change.append(changed)
        self._pending.update(lease.store for lease in self._host.leases.all())
        await self._workers.run(partial(self._host.writes.follow_displaced, self._notice_displaced))
        try:
            while True:
                self._wake.clear()
                if not self._pending:
                    await self._wake.wait()
                await asyncio.sleep(TICK)
                for store in self._pending.copy():
                    self._attend(store)
        finally:
            self._host.leases.on_change.remove(changed)

    def _notice(self, store: str) -> None:
        if store not in self._pending:
            self._pending.add(store)
            with suppress(RuntimeError):  # The loop has closed. Raising would end all watches.
                self._loop.call_soon_threadsafe(self._wake.set)

    def _notice_displaced(self, store: str) -> None:
        if store not in self._displaced:
            self._displaced.add(store)
            self._notice(store)

    def _mark(self, store: str, watched: _Watched, folder: InUse, path: str | None) -> None:
        watched.written.add((folder, path if len(watched.written) < _MOST_NOTED else None))
        watched.last_write = time.monotonic()
        watched.first_write = watched.first_write or watched.last_write
        self._notice(store)

    def _attend(self, store: str) -> None:
        watched, now = self._stores.setdefault(store, _Watched()), time.monotonic()
        first = watched.first_write
        if watched.busy or (first and now - watched.last_write < QUIET and now - first < LONGEST):
            return
        self._pending.discard(store)
        watched.first_write = None
        if not (watched.watches or store in self._displaced or self._host.leases.of(store)):
            del self._stores[store]
            return

        def finished(succeeded: "asyncio.Future[bool]") -> None:
            watched.busy = False
            if watched.timer:
                watched.timer.cancel()
            if not succeeded.result():
                watched.timer = self._loop.call_later(RETRY, self._notice, store)
            elif None in watched.watches.values():
                watched.timer = self._loop.call_later(LONGEST, self._notice, store)
            elif watched.unfinished:
                watched.timer = self._loop.call_later(RESTING, self._notice, store)
            elif not watched.watches:
                self._notice(store)

        watched.busy = True
        work = partial(self._update, store, watched)
        # In one lane, so that many stores' merges leave most threads to the requests.
        self._workers.job("watcher", work, "watcher").add_done_callback(finished)

    def _update(self, store: str, watched: _Watched) -> None:
        """Watch first and scan second, so that no write falls between the two."""
        name = StoreName.parse(store)
        self._displaced.discard(store)
        wanted = self._host.writes.folders_in_use(name)
        if wanted:  # So that the refresh below doesn't ask for another.
            self._displaced.add(store)
        due = watched.unfinished
        while watched.written:
            folder, path = watched.written.pop()
            due.setdefault(folder, set()).add(path)
        for folder, watch in list(watched.watches.items()):
            if folder not in wanted or (watch and watch.is_outdated):
                del watched.watches[folder]
                if watch:
                    watch.deactivate()
            elif watch is None:
                due[folder] = {None}
        for folder in wanted.keys() - watched.watches.keys():
            watched.watches[folder] = self._watch(store, watched, folder) if folder.inode else None
            due[folder] = {None}
        watched.unfinished = due = {folder: due[folder] for folder in due if folder in wanted}
        if wanted:
            written: dict[str, Hints] = {}
            for folder, hints in due.items():
                for lease in wanted[folder]:
                    written.setdefault(lease, set()).update(hints)
            resting = self._host.writes.refresh(name, written) or set()
            watched.unfinished = {e: due[e] for e in due if not resting.isdisjoint(wanted[e])}

    def _watch(self, store: str, watched: _Watched, folder: InUse) -> Watch | None:
        mark = partial(self._mark, store, watched, folder)
        try:
            return Watch(folder.path, mark, recursive=folder.recursive)
        except (OSError, RuntimeError) as error:
            log(Event.WATCH_FAILED, store=store, error=str(error))
            return None
