"""One connection's requests: read, answered and replied to in a worker thread."""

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
from memoryd.model.units import show_duration, show_size

Answer = Callable[[bytes, Caller], bytes]

LINGER = 0.01
"""Seconds for which the thread waits for a further request. Calls come in bursts, and handing each
from the event loop to a thread would cost about as much as answering it."""


class Connection:
    """A client's connection to the daemon.

    The event loop watches it while it is idle, and a worker thread runs `serve` when it has a
    request. Once `is_ended` is set it takes no more requests, and the server closes it.
    """

    def __init__(self, context: Context, accepted: socket.socket, answer: Answer) -> None:
        accepted.setblocking(False)
        self.socket = accepted
        self.caller = Caller.of(accepted)
        self.idle_since: float | None = time.monotonic()
        """None while a request is in flight."""
        self.is_ended = False
        self._context = context
        self._answer = answer
        self._received = bytearray()
        self._incoming = select.poll()
        self._incoming.register(accepted, select.POLLIN)

    def end(self) -> None:
        """Take no further request. One that is in flight still gets its reply."""
        self.is_ended = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RD)  # It wakes whoever waits to read.

    def serve(self) -> None:
        """Answer requests until the client pauses, or the connection has ended."""
        try:
            while not self.is_ended and (self._received or self._has_more(LINGER)):
                frame = self._receive()
                self.idle_since = None
                self._send(self._answer(frame, self.caller))
            return
        except LimitExceeded as error:
            self.refuse(error)
            self.log_drop(str(error))
        except TimeoutError:
            self.log_drop(f"it stalled for {show_duration(self._context.settings.limits.stall)}")
        except (EOFError, OSError):
            pass  # The client has left.
        except Exception as error:  # noqa: BLE001
            log_bug(error)
        self.is_ended = True

    def refuse(self, error: MemorydError) -> None:
        with suppress(OSError):
            self.socket.send(wire.encode(refusal(error)))

    def log_drop(self, reason: str) -> None:
        log(Event.CONNECTION_DROPPED, caller=str(self.caller), reason=reason)

    def _has_more(self, seconds: float) -> bool:
        return bool(self._incoming.poll(min(max(seconds, 0) * 1000, 2**31 - 1)))

    def _receive(self) -> bytes:
        limits, received, searched = self._context.settings.limits, self._received, 0
        deadline = time.monotonic() + limits.stall
        while (end := received.find(wire.END, searched)) < 0:
            if (searched := len(received)) > limits.request_size:
                break
            if received and not self._has_more(deadline - time.monotonic()):
                raise TimeoutError
            if not (chunk := self.socket.recv(1 << 16)):
                raise EOFError
            received += chunk
        if not 0 <= end <= limits.request_size:
            raise LimitExceeded(
                f"the request is larger than {show_size(limits.request_size)}. "
                "Send less at a time, or raise limits.request_size."
            )
        frame = bytes(received[: end + 1])
        del received[: end + 1]
        return frame

    def _send(self, reply: bytes) -> None:
        # Idle first: a client that has its reply must never find itself counted as in flight.
        self._mark_idle()
        sent = 0
        if reply:  # Even an empty send fails once the client has left, as a one-way caller may.
            with suppress(BlockingIOError):
                sent = self.socket.send(reply)
        if sent < len(reply):
            self.idle_since = None
            self.socket.settimeout(min(self._context.settings.limits.stall, 2**31))
            self.socket.sendall(memoryview(reply)[sent:])
            self.socket.setblocking(False)
            self._mark_idle()

    def _mark_idle(self) -> None:
        if wire.END not in self._received:
            self.idle_since = time.monotonic()
