"""One connection's bytes. Nothing here waits for the client, but for a moment after a reply."""

import select
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from memoryd import wire
from memoryd.daemon.rpc.dispatch import refusal
from memoryd.daemon.rpc.peer import Caller
from memoryd.host.state.context import Context, log, log_bug
from memoryd.model.errors import LimitExceeded, MemorydError
from memoryd.model.events import Event
from memoryd.model.units import show_size

Answer = Callable[[bytes, Caller, Callable[[], bool]], bytes]
"""From a request, its caller, and a way to ask whether that has left, to the reply."""

LINGER = 0.01
"""Seconds for which the thread waits for a further request. Calls come in bursts, and handing each
from the event loop to a thread would cost about as much as answering it."""
CHUNK = 1 << 16
_ONE_WAY = b'"oneway"'


class Connection:
    """A client's connection to the daemon.

    The event loop reads from it until it has a whole request, a worker answers that, and the loop
    sends whatever of the reply the client didn't take at once. So a slow client costs no thread.
    Once `is_ended` is set it takes no more requests, and the server closes it.
    """

    def __init__(self, context: Context, accepted: socket.socket, answer: Answer) -> None:
        accepted.setblocking(False)
        self.socket = accepted
        self.caller = Caller.of(accepted)
        self.idle_since: float | None = time.monotonic()
        """None while a request is in flight."""
        self.owing_since: float | None = None
        """When the client began the request that it has yet to finish, or got the reply's start."""
        self.is_ended = False
        self.request: bytes | None = None
        """The next one, once it is whole."""
        self.unsent = memoryview(b"")
        self.one_way: list[bytes] = []
        """Once it is dropped: the requests that weren't begun, and that look like one-way calls."""
        self._context = context
        self._answer = answer
        self._received = bytearray()
        self._searched = 0
        self._incoming = select.poll()
        self._incoming.register(accepted, select.POLLIN)

    @property
    def buffered(self) -> int:
        return len(self._received) + len(self.request or b"") + len(self.unsent)

    def has_left(self) -> bool:
        """One that has only closed its sending half still waits for the reply."""
        hang_up = select.poll()
        hang_up.register(self.socket, 0)
        return bool(hang_up.poll(0))

    def is_abandoned(self) -> bool:
        """Whether nobody wants its request done. A one-way call needs no client."""
        return self.has_left() and _ONE_WAY not in (self.request or b"") + self._received

    def end(self) -> None:
        """Take no further request. One that is in flight still gets its reply."""
        self.is_ended = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RD)  # It wakes whoever waits to read.

    def drop(self) -> None:
        """End it, and forget all that it has sent or is owed, but for one-way calls."""
        self.end()
        with suppress(OSError, MemoryError):
            while chunk := self.socket.recv(CHUNK):
                self._received += chunk
        with suppress(MemoryError):
            whole = (self.request or b"") + self._received[: self._received.rfind(wire.END) + 1]
            most = self._context.settings.limits.request_size
            self.one_way += (e for e in whole.split(wire.END) if _ONE_WAY in e and len(e) <= most)
        self.request, self.unsent = None, memoryview(b"")
        self._received.clear()

    def refuse(self, error: MemorydError) -> None:
        with suppress(OSError):
            self.socket.send(wire.encode(refusal(error)))
        self.drop()

    def log_drop(self, reason: str) -> None:
        log(Event.CONNECTION_DROPPED, caller=str(self.caller), reason=reason)

    def receive(self) -> None:
        """Read one chunk, unless a request is there already. Raises LimitExceeded."""
        if not self._cut_request():
            try:
                chunk = self.socket.recv(CHUNK)
            except BlockingIOError:
                return
            except OSError:
                chunk = b""
            if not chunk:
                self.drop()
                return
            self._received += chunk
            self._cut_request()

    def _cut_request(self) -> bool:
        received, most = self._received, self._context.settings.limits.request_size
        end = received.find(wire.END, self._searched)
        if (len(received) if end < 0 else end) > most:
            raise LimitExceeded(
                f"the request is larger than {show_size(most)}. "
                "Send less at a time, or raise limits.request_size."
            )
        if end < 0:
            self._searched = len(received)
            self.owing_since = (self.owing_since or time.monotonic()) if received else None
            return False
        self.request = bytes(memoryview(received)[: end + 1])
        del received[: end + 1]
        self._searched, self.idle_since, self.owing_since = 0, None, None
        return True

    def serve(self, may_linger: Callable[[], bool], may_begin: Callable[[bytes], bool]) -> None:
        """In a worker: answer the request, and those that follow closely."""
        try:
            while (request := self.request) is not None:
                reply = self._answer(request, self.caller, self.has_left)
                self.request = None
                self._send(reply)
                if self.is_ended or self.unsent or not may_linger():
                    return
                if self._received or self._incoming.poll(LINGER * 1000):
                    with suppress(LimitExceeded):  # The event loop meets that too, and refuses.
                        self.receive()
                if self.request and not may_begin(self.request):
                    return
        except Exception as error:  # noqa: BLE001
            log_bug(error)
            self.request = None
            self.drop()

    def answer(self, one_way_call: bytes) -> None:
        self._answer(one_way_call, self.caller, lambda: False)

    def _send(self, reply: bytes) -> None:
        self.unsent, self.owing_since = memoryview(reply), time.monotonic()
        self.flush()

    def flush(self) -> None:
        """Send as much of the reply as the client takes now."""
        # Idle first: a client that has its reply must never find itself counted as in flight.
        self.idle_since = None if wire.END in self._received else time.monotonic()
        try:
            if self.unsent:  # Even an empty send fails once the client has left, as a one-way may.
                self.unsent = self.unsent[self.socket.send(self.unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # It has left, but one-way calls of its may still be there to read.
            self.unsent = memoryview(b"")
        if self.unsent:
            self.idle_since = None
        else:
            self.unsent, self.owing_since = memoryview(b""), None  # A slice would keep the reply.
