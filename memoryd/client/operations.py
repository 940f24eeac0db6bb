"""How one definition of a method serves both clients.

An operation only builds a request. On an object with a blocking connection it returns the reply,
and on one with an asynchronous connection an awaitable of it. Type checkers see both.
"""

import os
from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Generic, ParamSpec, TypeVar, overload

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
