"""The socket server. The event loop has each connection, except while a worker answers it."""

import asyncio
import errno
import socket
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from memoryd.daemon.rpc import lanes
from memoryd.daemon.rpc.connection import CHUNK, Answer, Connection
from memoryd.daemon.rpc.one_way import Backlog
from memoryd.daemon.workers import Work, Workers
from memoryd.host.state.context import Context, log
from memoryd.host.state.leases import Leases
from memoryd.model.errors import LimitExceeded, MemorydError, PermissionDenied
from memoryd.model.events import Event
from memoryd.model.units import show_duration, show_size

_SWEEP = 0.1
"""Seconds between looks at clients that stall or wait, and between tries to accept."""
_WARNINGS_APART = 10
_SLOW_READER = _SETTLED = 1
_SHORTAGES = errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS


@dataclass(eq=False)
class _Listener:
    """A listening socket, the terms on which it serves, and its open connections."""

    socket: socket.socket
    answer: Answer
    extra_uid: int | None
    max_connections: int | None
    open: set[Connection] = field(default_factory=set)
    is_stopped: bool = False

    def serves(self, connection: Connection) -> bool:
        return connection.caller.is_allowed or connection.caller.uid == self.extra_uid


class Server:
    """The server of the daemon's socket and of tasks' sockets.

    It admits connections and requests within their limits, and queues each request for a worker.
    """

    def __init__(self, context: Context, leases: Leases, workers: Workers) -> None:
        self._context = context
        self._leases = leases
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._open: dict[Connection, _Listener] = {}
        self._owing: set[Connection] = set()
        """Those whose clients have yet to finish a request, or to read a reply."""
        self._asked: dict[Work, Connection] = {}
        """Those that a worker has, or that wait for one."""
        self._sweeping: asyncio.TimerHandle | None = None
        self._warned = -float(_WARNINGS_APART)
        self._closed = asyncio.Event()
        self._backlog = Backlog(context, leases, workers, self._closed.set)
        self._draining = False

    def listen(
        self,
        listening: socket.socket,
        answer: Answer,
        extra_uid: int | None = None,
        max_connections: int | None = None,
        *,
        outlasts_us: bool = False,
    ) -> Callable[[], object]:
        """Take requests until the function that this returns is called.

        `extra_uid` is one more uid to answer, and `max_connections` is a limit for this socket
        alone. A socket that `outlasts_us` keeps its queue for the next daemon.
        """
        listener = _Listener(listening, answer, extra_uid, max_connections)
        listening.setblocking(False)
        self._resume(listener)

        def stop() -> None:
            listener.is_stopped = True
            self._loop.remove_reader(listening)
            for each in listener.open:
                each.end()
            if not outlasts_us:
                self._empty_queue(listener)

        return stop

    async def drain(self) -> None:
        """Once nothing listens: wait until the requests in flight have their replies."""
        self._draining = True
        while self._open or not self._backlog.is_empty:
            self._closed.clear()
            await self._closed.wait()

    # Admitting connections

    def _resume(self, listener: _Listener) -> None:
        # A mount in flight may still make a task's socket while we drain.
        if not (self._draining or listener.is_stopped):
            self._loop.add_reader(listener.socket, self._accept, listener)

    def _accept(self, listener: _Listener) -> None:
        try:
            accepted, _ = listener.socket.accept()
        except OSError as error:
            if error.errno in _SHORTAGES:
                self._warn(f"cannot accept a connection: {error.strerror}")
                if not _end_longest_idle(self._open):
                    self._loop.remove_reader(listener.socket)
                    self._loop.call_later(_SWEEP, self._resume, listener)
            return
        new = Connection(self._context, accepted, listener.answer)
        if refusal := self._refusal(listener, new):
            with accepted:
                self._refuse(new, refusal)
            if listener.serves(new):
                self._backlog.take_over(new)
        else:
            self._open[new] = listener
            listener.open.add(new)
            self._loop.add_reader(accepted, self._read, new)

    def _empty_queue(self, listener: _Listener) -> None:
        """A client that we have yet to accept may have sent one-way calls, and left."""
        with suppress(OSError):
            listener.socket.shutdown(socket.SHUT_RD)  # Nobody can connect any more.
            while True:
                with listener.socket.accept()[0] as accepted:
                    late = Connection(self._context, accepted, listener.answer)
                    late.drop()
                if listener.serves(late):
                    self._backlog.take_over(late)

    @property
    def _most_connections(self) -> int:
        return min(self._context.settings.limits.connections, self._context.platform.connections)

    def _refusal(self, listener: _Listener, new: Connection) -> MemorydError | None:
        if not listener.serves(new):
            return PermissionDenied(
                f"this daemon doesn't serve uid {new.caller.uid}. Use your own."
            )
        connections: Collection[Connection] = self._open
        limit = self._most_connections
        if listener.max_connections and _is_full(listener.open, listener.max_connections):
            connections, limit = listener.open, listener.max_connections
        if not _is_full(connections, limit) or _end_longest_idle(connections, _SETTLED):
            return None
        # One that has only just become idle is probably about to ask.
        if (connections is self._open and self._shed_a_waiter()) or _end_longest_idle(connections):
            return None
        return LimitExceeded(
            f"the daemon has {limit} requests in flight. Retry, or raise limits.connections and "
            "its limit of open files."
        )

    def _shed_a_waiter(self) -> bool:
        """The newest in the longest queue, so that no few stores have every connection."""
        queues = (list(filter(self._asked.get, each)) for each in self._workers.waiting().values())
        for work in reversed(max(queues, key=len, default=[])):
            if self._workers.withdraw(work):
                self._turn_away(self._asked.pop(work), _too_many(work.lanes))
                return True
        return False

    # Moving each one on

    def _attend(self, connection: Connection) -> None:
        """Take its next step, now that neither a worker nor the loop's watch has it."""
        self._owing.discard(connection)
        if connection.unsent:
            self._loop.add_writer(connection.socket, self._write, connection)
            self._note_owing(connection)
        elif connection.request is not None:
            self._queue(connection, connection.request)
        elif connection.is_ended:
            self._open.pop(connection).open.remove(connection)
            connection.drop()
            connection.socket.close()
            self._backlog.take_over(connection)
            self._closed.set()
        else:
            self._loop.add_reader(connection.socket, self._read, connection)
            if connection.buffered:
                self._read(connection)

    def _unwatch(self, connection: Connection) -> None:
        self._loop.remove_reader(connection.socket)
        self._loop.remove_writer(connection.socket)

    def _read(self, connection: Connection) -> None:
        try:
            if not connection.is_ended:
                connection.receive()
        except (LimitExceeded, MemoryError) as error:
            self._turn_away(connection, error if isinstance(error, LimitExceeded) else self._full())
            return
        if connection.is_ended or connection.request is not None:
            self._loop.remove_reader(connection.socket)
            self._attend(connection)
        elif connection.owing_since:
            self._note_owing(connection)
            if connection.buffered >= CHUNK:
                self._keep_buffers_within_bounds()

    def _write(self, connection: Connection) -> None:
        connection.flush()
        if not connection.unsent:
            self._loop.remove_writer(connection.socket)
            self._attend(connection)

    def _queue(self, connection: Connection, request: bytes) -> None:
        wanted = lanes.of(request, self._leases)
        most = min(self._context.settings.limits.waiting, max(self._most_connections // 2, 1))
        if self._workers.count_waiting(wanted) >= most:
            self._turn_away(connection, _too_many(wanted))
            return
        serve = partial(connection.serve, self._may_linger, self._may_begin)
        self._asked[work := self._workers.queue(serve, wanted)] = connection
        work.future.add_done_callback(lambda _: self._served(work))
        if len(self._asked) > 1:
            self._sweep_soon()

    def _may_linger(self) -> bool:
        return self._workers.go_on_in(()) and not self._workers.is_crowded

    def _may_begin(self, request: bytes) -> bool:
        return self._workers.go_on_in(lanes.of(request, self._leases))

    def _served(self, work: Work) -> None:
        if connection := self._asked.pop(work, None):
            self._attend(connection)

    # Clients that stall, leave or ask too much

    def _note_owing(self, connection: Connection) -> None:
        self._owing.add(connection)
        self._sweep_soon()

    def _sweep_soon(self) -> None:
        self._sweeping = self._sweeping or self._loop.call_later(_SWEEP, self._sweep)

    def _sweep(self) -> None:
        self._sweeping = None
        stall, now = self._context.settings.limits.stall, time.monotonic()
        for connection in [each for each in self._owing if now - (each.owing_since or now) > stall]:
            self._turn_away(connection, None, f"it stalled for {show_duration(stall)}")
        for work, connection in list(self._asked.items()):
            if connection.is_abandoned() and self._workers.withdraw(work):
                del self._asked[work]
                connection.drop()
                self._attend(connection)
        self._keep_buffers_within_bounds()
        if self._owing or len(self._asked) > 1:
            self._sweep_soon()

    def _keep_buffers_within_bounds(self) -> None:
        """The largest goes, of the requests that are unfinished or wait, and of slow replies."""
        limits, now = self._context.settings.limits, time.monotonic()
        total = sum(each.buffered for each in (*self._owing, *self._asked.values()))
        while total > max(limits.buffered, limits.request_size + CHUNK):
            queued = (work for queue in self._workers.waiting().values() for work in queue)
            waiting = {self._asked[work]: work for work in queued if work in self._asked}
            slow = (each for each in self._owing if now - (each.owing_since or now) > _SLOW_READER)
            unfinished = (each for each in self._owing if not each.unsent)
            largest = max([*waiting, *slow, *unfinished], key=lambda e: e.buffered, default=None)
            if largest is None or not CHUNK <= largest.buffered < total:
                return
            if largest in waiting:
                if not self._workers.withdraw(waiting[largest]):
                    return  # It has begun, and the next sweep looks again.
                del self._asked[waiting[largest]]
            total -= largest.buffered
            error = self._full()
            self._turn_away(largest, None if largest.unsent else error, str(error))

    def _full(self) -> LimitExceeded:
        most = show_size(self._context.settings.limits.buffered)
        return LimitExceeded(
            f"the daemon holds {most} of requests and replies. Retry, or raise limits.buffered."
        )

    def _turn_away(self, connection: Connection, error: MemorydError | None, why: str = "") -> None:
        """For one that no worker has."""
        self._unwatch(connection)
        self._refuse(connection, error, why)
        self._attend(connection)

    def _refuse(self, connection: Connection, error: MemorydError | None, why: str = "") -> None:
        if error:
            connection.refuse(error)
        else:
            connection.drop()
        self._workers.run(partial(connection.log_drop, why or str(error)), "log")

    def _warn(self, problem: str) -> None:
        if (now := time.monotonic()) - self._warned >= _WARNINGS_APART:
            self._warned = now
            self._workers.run(partial(log, Event.OVERLOADED, problem=problem), "log")


def _too_many(wanted: tuple[str, ...]) -> LimitExceeded:
    return LimitExceeded(
        f"too many requests are waiting for {', '.join(wanted)}, so this one wasn't begun. "
        "Retry, or raise limits.waiting and limits.connections."
    )


def _is_full(connections: Collection[Connection], limit: int) -> bool:
    """Whether the limit is reached, not counting connections that only wait to be closed."""
    excess = len(connections) - limit
    if excess < 0:
        return False
    return excess >= sum(1 for each in connections if each.is_ended and each.idle_since)


def _end_longest_idle(connections: Collection[Connection], least: float = 0) -> bool:
    """End the connection that has been idle longest. Our clients connect again."""
    idle = {each: since for each in connections if not each.is_ended and (since := each.idle_since)}
    if not idle or time.monotonic() - min(idle.values()) < least:
        return False
    min(idle, key=idle.__getitem__).end()
    return True
