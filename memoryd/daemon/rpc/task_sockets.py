"""A socket for one task, which lives as long as its lease.

Its folder outlasts a restart of the daemon, so a sandbox that has the folder bound finds the new
socket there. The task may be able to write in that folder, so we treat it as untrusted.
"""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from memoryd import fs
from memoryd.daemon.methods import Handlers
from memoryd.daemon.metrics import Meter
from memoryd.daemon.rpc.dispatch import Dispatcher
from memoryd.daemon.rpc.server import Server
from memoryd.daemon.workers import run_job
from memoryd.host.host import Host
from memoryd.host.records import task_access
from memoryd.host.state.lease import SOCKETS, Lease

MOST_CONNECTIONS = 16
"""For each task, so that none can crowd the others out."""


class TaskSockets:
    """Keeps one listening socket open for each lease that asked for one."""

    def __init__(self, host: Host, server: Server, handlers: Handlers, meter: Meter) -> None:
        self._host = host
        self._server = server
        self._handlers = handlers
        self._meter = meter
        self._loop = asyncio.get_running_loop()
        self._bound: set[str] = set()
        self._open: dict[str, tuple[Callable[[], object], socket.socket]] = {}

    def start(self) -> None:
        """In a worker, before any request is taken."""
        root, leases = self._host.root, self._host.leases
        live = {lease.id: lease for lease in leases.all() if lease.grant}
        with root.child(SOCKETS, create=True) as folder:
            for stale in set(folder.names()) - live.keys():
                run_job("task socket", partial(fs.remove_tree, folder, stale))
        for lease in live.values():
            run_job("task socket", partial(self._changed, lease, True))
        leases.on_change.append(self._changed)

    def stop(self) -> None:
        for id in list(self._open):
            self._close(id)

    def _changed(self, lease: Lease, live: bool) -> None:
        """Under the lease's store's lock, so the socket is there before the mount is answered."""
        if lease.grant and live and lease.id not in self._bound:
            self._loop.call_soon_threadsafe(self._listen, lease, self._bind(lease))
            self._bound.add(lease.id)
        elif lease.grant and not live:
            self._bound.discard(lease.id)
            with suppress(RuntimeError, OSError):  # The next start clears what is left.
                self._loop.call_soon_threadsafe(self._close, lease.id)
                fs.remove_tree(self._host.root, os.path.dirname(lease.socket))

    def _bind(self, lease: Lease) -> socket.socket:
        assert lease.grant is not None
        parent, name = os.path.split(lease.socket)
        with self._host.root.child(parent, create=True) as folder:
            fs.remove_tree(folder, name)
            listener = socket.socket(socket.AF_UNIX)
            listener.bind(f"/proc/self/fd/{folder.fd}/{name}")
            listener.listen()
            if lease.grant.uid is not None:
                for path in name, "":
                    folder.chown(path, (lease.grant.uid, -1))
        return listener

    def _listen(self, lease: Lease, listener: socket.socket) -> None:
        assert lease.grant is not None
        allowed: Handlers = {
            method: partial(self._host.grants.answer, lease, self._handlers[method])
            for method in (*task_access.READS, *task_access.WRITES)
        }
        withheld = {method.method() for method in self._handlers.keys() - allowed.keys()}
        answer = Dispatcher(self._host, allowed, self._meter, withheld).answer
        stop = self._server.listen(
            listener, answer, extra_uid=lease.grant.uid, max_connections=MOST_CONNECTIONS
        )
        self._open[lease.id] = stop, listener

    def _close(self, id: str) -> None:
        if id in self._open:
            stop, listener = self._open.pop(id)
            stop()
            listener.close()
