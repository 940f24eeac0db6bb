"""Calls over the socket, which reconnect and retry across a restart of the daemon.

Any call may be sent twice: a method is either safe to repeat or carries a request id.
"""

import os
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from memoryd import wire
from memoryd.client import locations
from memoryd.model import errors

if TYPE_CHECKING:
    import socket
else:  # All that we need of `socket`, whose enums take a fifteenth of a short command to build.
    import _socket as socket

RETRY_SECONDS = 30.0
"""Seconds to wait for a daemon that has answered before."""
FIRST_RETRY_SECONDS = 3.0
"""Seconds to wait for a daemon that has never answered: long enough for it to start."""
RECEIVE_SIZE = 1 << 16
_PATHS = "home", "file", "source"


class Endpoint:
    """What the blocking and the asynchronous connection share: everything but the waiting."""

    def __init__(self, path: str | os.PathLike[str] | None, retry_seconds: float | None) -> None:
        self.given_path = None if path is None else os.path.abspath(path)
        self._paths = locations.sockets() if self.given_path is None else [self.given_path]
        self._retry_seconds = retry_seconds
        self._answered = False
        self._idle: list[socket.socket] = []
        self._pid = os.getpid()

    @property
    def path(self) -> str:
        """The socket that answered, or until then the first that is tried."""
        return self._paths[0]

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        idle, self._idle = getattr(self, "_idle", []), []
        for each in idle:
            each.close()

    def take(self) -> socket.socket:
        """A connection of this call's own. Connecting to a local socket never waits."""
        if self._pid != os.getpid():  # After a fork, the parent still uses them.
            self._pid = os.getpid()
            self.close()
        with suppress(IndexError):
            return self._idle.pop()
        failures = []
        for path in self._paths:
            connection = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
            try:
                with locations.address(path) as address:
                    connection.connect(address)
            except OSError as error:
                connection.close()
                failures.append((path, error))
            else:
                self._paths = [path]  # A retry must never reach another daemon.
                return connection
        for path, failure in failures:
            if isinstance(failure, PermissionError):
                raise errors.PermissionDenied(
                    f"cannot connect to {path}: it is another user's. Use your own daemon."
                )
        raise failures[0][1]

    def finish(self, connection: socket.socket, frame: bytes) -> wire.Message:
        """The reply's parameters, or its error."""
        self._answered = True
        self._idle.append(connection)
        try:
            reply = wire.decode(frame)
        except wire.Malformed as error:
            raise errors.NoDaemon(f"{self._paths[0]} isn't memoryd's socket: {error}.") from None
        parameters: wire.Message = reply.get("parameters") or {}
        if (name := reply.get("error")) is None:
            return parameters
        message = parameters.get("message") or f"{name}: {parameters}"
        if name == "org.varlink.service.InvalidParameter":
            raise errors.InvalidArgument(message)
        raise errors.on_the_wire().get(name, errors.MemorydError)(message)

    def retry_delay(self, failures: list[float], error: OSError) -> float:
        """How long to wait before the next try. Raises NoDaemon when the time is up."""
        failures.append(time.monotonic())
        if len(failures) == 1 and self._answered:
            self.close()
            return 0  # Most likely the daemon closed an idle connection.
        allowed = self._retry_seconds
        if allowed is None:
            reached = self._answered or isinstance(error, BrokenPipeError | ConnectionResetError)
            self._answered = reached
            allowed = RETRY_SECONDS if reached else FIRST_RETRY_SECONDS
        if failures[-1] - failures[0] >= allowed:
            raise errors.NoDaemon(
                f"no daemon answers at {' or '.join(self._paths)}: {error.strerror or error}. "
                + _advice(self._paths)
            )
        return min(0.01 * len(failures), 0.2)


def _advice(tried: list[str]) -> str:
    others = [path for path in locations.other_users_sockets() if path not in tried]
    if not others:
        return "Start one with `memoryd serve`, or set MEMORYD_SOCKET."
    return (
        f"Other users' daemons are at {', '.join(others[:8])}. Pass one as `--socket {others[0]}`, "
        "or start your own with `memoryd serve`."
    )


def encode_call(method: str, parameters: wire.Message) -> bytes:
    given = {key: value for key, value in parameters.items() if value is not None}
    call = {"method": method, "parameters": given}
    paths = {key: path for key in _PATHS if isinstance(path := given.get(key), str)}
    if inodes := {key: locations.inode(path) for key, path in paths.items() if path[:1] == "/"}:
        call[wire.INODES] = inodes
    try:
        return wire.encode(call)
    except (TypeError, ValueError, RecursionError) as error:
        raise errors.InvalidArgument(f"cannot call {method}: not JSON: {error}.") from None


def add_chunk(frame: bytearray, chunk: bytes) -> bool:
    """Add a chunk, and say whether the reply is whole."""
    if not chunk:
        raise ConnectionResetError("the daemon closed the connection")
    frame += chunk
    return chunk.endswith(wire.END)


class Connection(Endpoint):
    """A blocking connection to the daemon. Each call in flight has a socket of its own."""

    def call(self, method: str, parameters: wire.Message) -> wire.Message:
        failures: list[float] = []
        while True:
            try:
                return self._exchange(encode_call(method, parameters))
            except OSError as error:
                time.sleep(self.retry_delay(failures, error))

    def _exchange(self, request: bytes) -> wire.Message:
        connection, frame = self.take(), bytearray()
        try:
            connection.setblocking(True)
            # The daemon may refuse and hang up before it has read all. Its reason is still there.
            with suppress(ConnectionError):
                connection.sendall(request, socket.MSG_NOSIGNAL)
            while not add_chunk(frame, connection.recv(RECEIVE_SIZE)):
                pass
        except BaseException:
            connection.close()
            raise
        return self.finish(connection, bytes(frame))


class AsyncConnection(Endpoint):
    """A `Connection` whose calls are awaited."""

    async def call(self, method: str, parameters: wire.Message) -> wire.Message:
        import asyncio

        failures: list[float] = []
        while True:
            try:
                return await self._exchange(encode_call(method, parameters))
            except OSError as error:
                await asyncio.sleep(self.retry_delay(failures, error))

    async def _exchange(self, request: bytes) -> wire.Message:
        import asyncio

        loop = asyncio.get_running_loop()
        connection, frame = self.take(), bytearray()
        try:
            with suppress(ConnectionError):
                await loop.sock_sendall(connection, request)
            while not add_chunk(frame, await loop.sock_recv(connection, RECEIVE_SIZE)):
                pass
        except BaseException:
            connection.close()
            raise
        return self.finish(connection, bytes(frame))
