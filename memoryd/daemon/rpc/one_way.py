"""One-way calls whose connection had to be closed.

Their sender reads no refusal. So what the socket has taken whole is still carried out, and waits
here with no descriptor. What the client sends after that fails in its own hands.
"""

from collections.abc import Sequence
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

    def __init__(self, context: Context, leases: Leases, workers: Workers) -> None:
        self._context = context
        self._leases = leases
        self._workers = workers
        self._size = 0

    def take_over(self, connection: Connection) -> None:
        if not (calls := connection.one_way):
            return
        size = _OVERHEAD + sum(map(len, calls))
        if self._size and self._size + size > self._context.settings.limits.buffered:
            reason = f"limits.buffered has no room for its one-way calls; {len(calls)} are dropped"
            self._workers.run(partial(connection.log_drop, reason), "log")
            return
        self._size += size
        wanted = lanes.of(calls[0], self._leases)
        done = self._workers.run(partial(_carry_out, connection, calls), *wanted)
        done.add_done_callback(partial(self._free, size))

    def _free(self, size: int, _: object) -> None:
        self._size -= size


def _carry_out(connection: Connection, calls: Sequence[bytes]) -> None:
    for call in calls:
        with suppress(wire.Malformed):
            if not wire.decode_call(call).wants_reply:
                connection.answer(call)
