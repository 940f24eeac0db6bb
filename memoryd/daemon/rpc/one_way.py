"""One-way calls whose connection had to be closed.

Their sender reads no refusal. So what the socket has taken whole is still carried out, and waits
here with no descriptor. What the client sends after that fails in its own hands.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from memoryd import wire
from memoryd.daemon.rpc import lanes
from memoryd.daemon.rpc.connection import Connection
from memoryd.daemon.workers import Workers
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Leases

_OVERHEAD = 4096
"""Bytes that a closed connection takes while its calls wait."""


class Backlog:
    """Queues such calls, within `limits.buffered`."""

    def __init__(
        self, context: Context, leases: Leases, workers: Workers, on_progress: Callable[[], None]
    ) -> None:
        self._context = context
        self._leases = leases
        self._workers = workers
        self._on_progress = on_progress
        self._size = 0

    @property
    def is_empty(self) -> bool:
        return not self._size

    def take_over(self, connection: Connection) -> None:
        if not (calls := connection.one_way):
            return
        size = _OVERHEAD + sum(map(len, calls))
        if self._size and self._size + size > self._context.settings.limits.buffered:
            reason = f"limits.buffered has no room for its one-way calls; {len(calls)} are dropped"
            self._workers.run(partial(connection.log_drop, reason), "log")
            return
        self._size += size
        self._go_on(connection, deque(calls), size)

    def _go_on(self, connection: Connection, calls: deque[bytes], size: int) -> None:
        """In their order, and each in its own store's lane."""
        if not calls:
            self._size -= size
            self._on_progress()
            return
        work = partial(_carry_out, connection, call := calls.popleft())
        done = self._workers.run(work, *lanes.of(call, self._leases))
        done.add_done_callback(lambda _: self._go_on(connection, calls, size))


def _carry_out(connection: Connection, call: bytes) -> None:
    with suppress(wire.Malformed):
        if not wire.decode_call(call).wants_reply:
            connection.answer(call)
