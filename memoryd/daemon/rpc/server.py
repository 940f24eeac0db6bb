"""The socket server. The event loop accepts connections and watches those that are quiet."""

import asyncio
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd.daemon.rpc.connection import Answer, Conversation
from memoryd.daemon.workers import Workers
from memoryd.host.state.context import Context
from memoryd.model.errors import LimitExceeded, MemorydError, PermissionDenied


@dataclass
class _Door:
    listener: socket.socket
    answer: Answer
    guest: int | None
    most: int | None
    open: set[Conversation] = field(default_factory=set)


class Server:
    def __init__(self, context: Context, workers: Workers) -> None:
        self._context = context
        self._workers = workers
        self._loop = asyncio.get_running_loop()
        self._open: dict[Conversation, _Door] = {}
        self._closed = asyncio.Event()
        self._draining = False

    def listen(
        self,
        listener: socket.socket,
        answer: Answer,
        guest: int | None = None,
        most: int | None = None,
    ) -> Callable[[], object]:
        """Take requests until the function that this returns is called.

        `guest` is one more uid to answer, and `most` a limit on this listener's own connections.
        """
        door = _Door(listener, answer, guest, most)
        listener.setblocking(False)
        if not self._draining:  # A mount in flight may still make a task's socket.
            self._loop.add_reader(listener, self._accept, door)

        def stop() -> None:
            self._loop.remove_reader(listener)
            for each in door.open:
                each.end()

        return stop

    async def drain(self) -> None:
        """Once nothing listens: wait until the requests in flight have their replies."""
        self._draining = True
        while self._open:
            self._closed.clear()
            await self._closed.wait()

    def _accept(self, door: _Door) -> None:
        try:
            connection, _ = door.listener.accept()
        except OSError:
            _evict(self._open)  # If we are out of descriptors, this frees one.
            return
        new = Conversation(self._context, connection, door.answer)
        if error := self._objection(door, new):
            with connection:
                new.refuse(error)
            self._workers.run(new.log_drop, str(error))
        else:
            self._open[new] = door
            door.open.add(new)
            self._watch(new)

    def _objection(self, door: _Door, new: Conversation) -> MemorydError | None:
        if not (new.caller.is_allowed or new.caller.uid == door.guest):
            return PermissionDenied(
                f"this daemon doesn't serve uid {new.caller.uid}. Use your own."
            )
        crowd: Collection[Conversation] = self._open
        limit = self._context.settings.limits.connections
        if door.most and _is_full(door.open, door.most):
            crowd, limit = door.open, door.most
        if _is_full(crowd, limit) and not _evict(crowd):
            return LimitExceeded(
                f"the daemon has {limit} requests in flight. Retry, or raise limits.connections."
            )
        return None

    def _watch(self, conversation: Conversation) -> None:
        if conversation.is_over:
            self._open.pop(conversation).open.remove(conversation)
            conversation.socket.close()
            self._closed.set()
        else:
            self._loop.add_reader(conversation.socket, self._wake, conversation)

    def _wake(self, conversation: Conversation) -> None:
        self._loop.remove_reader(conversation.socket)
        if conversation.is_over:
            self._watch(conversation)
        else:
            with suppress(RuntimeError):  # No new thread, but the work is queued for an old one.
                self._workers.run(self._serve, conversation)

    def _serve(self, conversation: Conversation) -> None:
        try:
            conversation.serve()
        finally:
            self._loop.call_soon_threadsafe(self._watch, conversation)


def _is_full(crowd: Collection[Conversation], limit: int) -> bool:
    """Those that only wait to be closed don't count."""
    spare = len(crowd) - limit
    return spare >= 0 and spare >= sum(1 for each in crowd if each.is_over and each.idle_since)


def _evict(crowd: Collection[Conversation]) -> bool:
    """End the conversation that has been idle longest. Our clients connect again."""
    idle = {each: since for each in crowd if not each.is_over and (since := each.idle_since)}
    if idle:
        min(idle, key=idle.__getitem__).end()
    return bool(idle)
