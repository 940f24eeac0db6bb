"""How one definition of a method serves both clients.

An operation only builds a request. On an object with a blocking connection it returns the reply,
and on one with an asynchronous connection an awaitable of it. Type checkers see both.
"""

import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from memoryd import wire
from memoryd.client.connection import AsyncConnection, Connection
from memoryd.model import api

Via_co = TypeVar("Via_co", bound=Connection | AsyncConnection, covariant=True)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Bound(Generic[Via_co]):
    """Something with operations."""

    _connection: Via_co


def parameters(request: api.Request[Any]) -> wire.Message:
    values = dict(vars(request))
    for field in api.fields(type(request)):
        if field.is_path and values[field.name]:
            path = os.fsdecode(values[field.name])
            values[field.name] = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if values.get("request_id", "") is None:
        values["request_id"] = os.urandom(16).hex()
    return values


def send(connection: Connection, request: api.Request[Result]) -> Result:
    reply = connection.call(request.method(), parameters(request))
    result: Result = api.load(request.reply_type(), reply)
    return result


async def send_async(connection: AsyncConnection, request: api.Request[Result]) -> Result:
    reply = await connection.call(request.method(), parameters(request))
    result: Result = api.load(request.reply_type(), reply)
    return result


class Operation(Generic[Arguments, Result]):
    def __init__(self, build: Callable[Arguments, api.Request[Result]]) -> None:
        self._build = build

    @overload
    def __get__(self, owner: Bound[Connection], _: object) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, owner: Bound[AsyncConnection], _: object
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, owner: Any, _: object) -> Any:
        @wraps(self._build, updated=())
        def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            request, connection = self._build(*args, **kwargs), owner._connection
            if isinstance(connection, Connection):
                return send(connection, request)
            return send_async(connection, request)

        return call


@dataclass(frozen=True)
class Call(Generic[Result]):
    """A request, and what to make of its reply."""

    request: api.Request[Any]
    finish: Callable[[Any], Result] = lambda reply: reply

    async def awaited(self, connection: AsyncConnection) -> Result:
        return self.finish(await send_async(connection, self.request))


class method(Generic[Arguments, Result]):
    """Like an `Operation`, for a method that returns a `Call`."""

    def __init__(self, build: Callable[Concatenate[Any, Arguments], Call[Result]]) -> None:
        self._build = build

    @overload
    def __get__(self, owner: Bound[Connection], _: object) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, owner: Bound[AsyncConnection], _: object
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, owner: Any, _: object) -> Any:
        @wraps(self._build)
        def bound(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Any:
            call, connection = self._build(owner, *args, **kwargs), owner._connection
            if isinstance(connection, Connection):
                return call.finish(send(connection, call.request))
            return call.awaited(connection)

        return bound
