"""The socket server. It only moves bytes: each request is answered in a worker thread."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from memoryd import wire
from memoryd.daemon.callers import Caller
from memoryd.daemon.dispatch import refusal
from memoryd.daemon.workers import Workers
from memoryd.host.context import Context, log
from memoryd.model.errors import LimitExceeded, MemorydError, PermissionDenied
from memoryd.model.events import Event
from memoryd.model.units import show_duration, show_size

Answer = Callable[[bytes, Caller], bytes]


@dataclass
class _Door:
    listener: socket.socket
    answer: Answer
    guest: int | None
    most: int | None
    open: set["asyncio.Task[None]"] = field(default_factory=set)
    closed: bool = False


class Server:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._open: set[asyncio.Task[None]] = set()
        self._idle: dict[asyncio.Task[None], None] = {}
        """The connections with no request in flight, longest idle first."""
        self._stopping = False

    def listen(
        self,
        listener: socket.socket,
        answer: Answer,
        guest: int | None = None,
        most: int | None = None,
    ) -> Callable[[], object]:
        """Accept connections until the function that this returns is called.

        `guest` is one more uid to answer, and `most` a limit on this listener's own connections.
        """
        loop, door = asyncio.get_running_loop(), _Door(listener, answer, guest, most)
        listener.setblocking(False)
        loop.add_reader(listener, self._accept, door)

        def stop() -> None:
            door.closed = True
            loop.remove_reader(listener)
            while self._evict(door.open):
                pass

        return stop

    async def drain(self) -> None:
        """Finish the requests in flight, and close every connection."""
        self._stopping = True
        for task in self._idle:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _accept(self, door: _Door) -> None:
        try:
            connection, _ = door.listener.accept()
        except OSError:
            self._evict(self._open)  # If we are out of descriptors, this frees one.
            return
        connection.setblocking(False)
        caller = Caller.of(connection)
        crowd, limit = self._open, self._context.settings.limits.connections
        if door.most and len(door.open) >= door.most:
            crowd, limit = door.open, door.most
        error: MemorydError | None = None
        if not (caller.is_allowed or caller.uid == door.guest):
            error = PermissionDenied(f"this daemon doesn't serve uid {caller.uid}. Use your own.")
        elif len(crowd) >= limit and not self._evict(crowd):
            error = LimitExceeded(
                f"the daemon has {limit} requests in flight. Retry, or raise limits.connections."
            )
        if error:
            with connection:
                self._refuse(connection, caller, error)
            return
        task = asyncio.create_task(self._converse(connection, caller, door))
        self._open.add(task)
        door.open.add(task)
        task.add_done_callback(door.open.discard)
        self._idle[task] = None
        task.add_done_callback(partial(self._closed, connection))

    def _evict(self, among: set["asyncio.Task[None]"]) -> bool:
        """Close the connection that has been idle longest. Our clients connect again."""
        if (task := next((each for each in self._idle if each in among), None)) is None:
            return False
        del self._idle[task]
        task.cancel()
        return True

    def _closed(self, connection: socket.socket, task: "asyncio.Task[None]") -> None:
        self._open.discard(task)
        self._idle.pop(task, None)
        connection.close()

    async def _converse(self, connection: socket.socket, caller: Caller, door: _Door) -> None:
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        assert task is not None
        received = bytearray()
        try:
            while not (self._stopping or door.closed):
                if not (frame := await self._receive(connection, received)):
                    break
                self._idle.pop(task, None)
                reply = await self._workers.run(door.answer, frame, caller)
                async with asyncio.timeout(self._context.settings.limits.stall):
                    await loop.sock_sendall(connection, reply)
                self._idle[task] = None
        except LimitExceeded as error:
            self._refuse(connection, caller, error)
        except TimeoutError:
            stall = show_duration(self._context.settings.limits.stall)
            self._log_drop(caller, f"it stalled for {stall}")
        except OSError:
            pass  # The client has left, which is its right.

    async def _receive(self, connection: socket.socket, received: bytearray) -> bytes:
        """The next request, or nothing once the client has hung up."""
        loop, limits = asyncio.get_running_loop(), self._context.settings.limits
        searched, deadline = 0, None
        while (end := received.find(wire.END, searched)) < 0:
            if (searched := len(received)) > limits.request_size:
                break
            if received:
                deadline = deadline or loop.time() + limits.stall
            async with asyncio.timeout_at(deadline):
                if not (chunk := await loop.sock_recv(connection, 1 << 16)):
                    return b""
            received += chunk
        if not 0 <= end <= limits.request_size:
            raise LimitExceeded(
                f"the request is larger than {show_size(limits.request_size)}. "
                "Send less at a time, or raise limits.request_size."
            )
        frame = bytes(received[: end + 1])
        del received[: end + 1]
        return frame

    def _refuse(self, connection: socket.socket, caller: Caller, error: MemorydError) -> None:
        with suppress(OSError):
            connection.send(wire.encode(refusal(error)))
        self._log_drop(caller, str(error))

    def _log_drop(self, caller: Caller, reason: str) -> None:
        self._workers.run(partial(log, Event.CONNECTION_DROPPED, caller=str(caller), reason=reason))
