"""The socket server. The event loop accepts connections and watches those that are quiet."""

import asyncio
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd.daemon.rpc.connection import Answer, Connection
from memoryd.daemon.workers import Workers
from memoryd.host.state.context import Context
from memoryd.model.errors import LimitExceeded, MemorydError, PermissionDenied


@dataclass
class _Listener:
    """A listening socket, the terms on which it serves, and its open connections."""

    socket: socket.socket
    answer: Answer
    extra_uid: int | None
    max_connections: int | None
    open: set[Connection] = field(default_factory=set)


class Server:
    """The server of the daemon's socket and of tasks' sockets.

    It admits connections within their limits, and hands each to a worker when it has a request.
    """

    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._open: dict[Connection, _Listener] = {}
        self._closed = asyncio.Event()
        self._draining = False

    def listen(
        self,
        listening: socket.socket,
        answer: Answer,
        extra_uid: int | None = None,
        max_connections: int | None = None,
    ) -> Callable[[], object]:
        """Take requests until the function that this returns is called.

        `extra_uid` is one more uid to answer, and `max_connections` is a limit for this socket
        alone.
        """
        listener = _Listener(listening, answer, extra_uid, max_connections)
        listening.setblocking(False)
        if not self._draining:  # A mount in flight may still make a task's socket.
            self._loop.add_reader(listening, self._accept, listener)

        def stop() -> None:
            self._loop.remove_reader(listening)
            for each in listener.open:
                each.end()

        return stop

    async def drain(self) -> None:
        """Once nothing listens: wait until the requests in flight have their replies."""
        self._draining = True
        while self._open:
            self._closed.clear()
            await self._closed.wait()

    def _accept(self, listener: _Listener) -> None:
        try:
            accepted, _ = listener.socket.accept()
        except OSError:
            _end_longest_idle(self._open)  # If we are out of descriptors, this frees one.
            return
        new = Connection(self._context, accepted, listener.answer)
        if error := self._refusal(listener, new):
            with accepted:
                new.refuse(error)
            self._workers.run(new.log_drop, str(error))
        else:
            self._open[new] = listener
            listener.open.add(new)
            self._watch(new)

    def _refusal(self, listener: _Listener, new: Connection) -> MemorydError | None:
        if not (new.caller.is_allowed or new.caller.uid == listener.extra_uid):
            return PermissionDenied(
                f"this daemon doesn't serve uid {new.caller.uid}. Use your own."
            )
        connections: Collection[Connection] = self._open
        limit = self._context.settings.limits.connections
        if listener.max_connections and _is_full(listener.open, listener.max_connections):
            connections, limit = listener.open, listener.max_connections
        if _is_full(connections, limit) and not _end_longest_idle(connections):
            return LimitExceeded(
                f"the daemon has {limit} requests in flight. Retry, or raise limits.connections."
            )
        return None

    def _watch(self, connection: Connection) -> None:
        if connection.is_ended:
            self._open.pop(connection).open.remove(connection)
            connection.socket.close()
            self._closed.set()
        else:
            self._loop.add_reader(connection.socket, self._wake, connection)

    def _wake(self, connection: Connection) -> None:
        self._loop.remove_reader(connection.socket)
        if connection.is_ended:
            self._watch(connection)
        else:
            with suppress(RuntimeError):  # No new thread, but the work is queued for an old one.
                self._workers.run(self._serve, connection)

    def _serve(self, connection: Connection) -> None:
        try:
            connection.serve()
        finally:
            self._loop.call_soon_threadsafe(self._watch, connection)


def _is_full(connections: Collection[Connection], limit: int) -> bool:
    """Whether the limit is reached, not counting connections that only wait to be closed."""
    excess = len(connections) - limit
    if excess < 0:
        return False
    return excess >= sum(1 for each in connections if each.is_ended and each.idle_since)


def _end_longest_idle(connections: Collection[Connection]) -> bool:
    """End the connection that has been idle longest. Our clients connect again."""
    idle = {each: since for each in connections if not each.is_ended and (since := each.idle_since)}
    if idle:
        min(idle, key=idle.__getitem__).end()
    return bool(idle)
