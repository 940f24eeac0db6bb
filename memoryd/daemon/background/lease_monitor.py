"""Ending leases whose holders have gone.

A sweep covers time running out, homes that were removed, and any end that failed or has no pidfd.
It also gives each new lease a pidfd, which tells us of an exit at once. A brief lease never gets
one.
"""

import asyncio
import os
from contextlib import suppress
from functools import partial

from memoryd.daemon.workers import Workers
from memoryd.host.host import Host
from memoryd.host.state.lease import Lease

SWEEP = 0.5
RETRY = 10
"""Seconds before an end that failed is tried again."""


class Holders:
    """Follows the processes and deadlines that hold leases, and ends those that lapse."""

    def __init__(self, host: Host, workers: Workers) -> None:
        self._host = host
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._pidfds: dict[str, int] = {}
        self._checking: set[str] = set()
        self._is_stopped = False

    async def run(self) -> None:
        try:
            for lease in self._host.leases.all():
                self._check(lease)
            while True:
                await asyncio.sleep(SWEEP)
                self._sweep()
        finally:
            self._is_stopped = True
            for id in list(self._pidfds):
                self._forget(id)

    def _sweep(self) -> None:
        leases = self._host.leases
        live = leases.all()
        for id in self._pidfds.keys() - {lease.id for lease in live}:
            self._forget(id)
        unwatched = []
        for lease in live:
            if (left := leases.time_left(lease)) is not None and left <= 0:
                self._check(lease)
            elif lease.id not in self._pidfds and (lease.process or not lease.ttl):
                unwatched.append(lease)
        if unwatched and "sweep" not in self._checking:
            for lease in unwatched:  # Before the look, which tells if its pid is another's by now.
                self._follow(lease)
            # In one thread, and never awaited: a home on a hung mount must not stop the timers.
            self._checking.add("sweep")
            found = self._workers.run(lambda: list(filter(leases.lapse, unwatched)))
            found.add_done_callback(self._swept)

    def _swept(self, found: "asyncio.Future[list[Lease]]") -> None:
        self._checking.discard("sweep")
        if not (self._is_stopped or found.exception()):  # The next sweep tries again.
            for lease in found.result():
                self._exited(lease)

    def _follow(self, lease: Lease) -> None:
        if lease.process and len(self._pidfds) < self._host.context.platform.pidfds:
            with suppress(OSError):
                self._pidfds[lease.id] = pidfd = os.pidfd_open(lease.process.pid)
                self._loop.add_reader(pidfd, self._exited, lease)

    def _exited(self, lease: Lease) -> None:
        self._forget(lease.id)
        self._check(lease)

    def _forget(self, id: str) -> None:
        if (pidfd := self._pidfds.pop(id, None)) is not None:
            self._loop.remove_reader(pidfd)
            os.close(pidfd)

    def _check(self, lease: Lease) -> None:
        def checked(succeeded: "asyncio.Future[bool]") -> None:
            delay = 0 if succeeded.result() else RETRY
            self._loop.call_later(delay, self._checking.discard, lease.id)

        if lease.id not in self._checking and not self._is_stopped:
            self._checking.add(lease.id)
            work = partial(self._host.mounts.end_if_lapsed, lease)
            self._workers.job("holder check", work, f"holders of {lease.store}").add_done_callback(
                checked
            )
