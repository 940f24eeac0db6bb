"""How one definition of a method serves both clients.

A plan is a generator that does no I/O. It yields a request for the daemon, or an external step
such as a question for a model, and is sent the answer. On an object with a blocking connection a
planned method runs it, and on one with an asynchronous connection it is a coroutine that does. Type
checkers see both.
"""

import os
from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, overload

from memoryd import wire
from memoryd.client.connection import AsyncConnection, Connection
from memoryd.model import api

Via_co = TypeVar("Via_co", bound=Connection | AsyncConnection, covariant=True)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class ExternalStep(Protocol):
    """A step that waits for something other than the daemon."""

    def run(self) -> object: ...
    async def run_async(self) -> object: ...


Plan = Generator[api.Request[Any] | ExternalStep, Any, Result]


def call(
    request: api.Request[Any], finish: Callable[[Any], Result] = lambda reply: reply
) -> Plan[Result]:
    """The plan of one request, and what to make of its reply."""
    return finish((yield request))


def _parameters(request: api.Request[Any]) -> wire.Message:
    values = dict(vars(request))
    for field in api.fields(type(request)):
        if field.is_path and values[field.name]:
            path = os.fsdecode(values[field.name])
            values[field.name] = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
    if values.get("request_id", "") is None:
        values["request_id"] = os.urandom(16).hex()
    return values


def send(connection: Connection, request: api.Request[Result]) -> Result:
    reply = connection.call(request.method(), _parameters(request))
    result: Result = api.load(request.reply_type(), reply)
    return result


async def send_async(connection: AsyncConnection, request: api.Request[Result]) -> Result:
    reply = await connection.call(request.method(), _parameters(request))
    result: Result = api.load(request.reply_type(), reply)
    return result


def run(connection: Connection, plan: Plan[Result]) -> Result:
    answer: object = None
    while True:
        try:
            step = plan.send(answer)
        except StopIteration as done:
            result: Result = done.value
            return result
        answer = send(connection, step) if isinstance(step, api.Request) else step.run()


async def run_async(connection: AsyncConnection, plan: Plan[Result]) -> Result:
    answer: object = None
    while True:
        try:
            step = plan.send(answer)
        except StopIteration as done:
            result: Result = done.value
            return result
        if isinstance(step, api.Request):
            answer = await send_async(connection, step)
        else:
            answer = await step.run_async()


class Bound(Generic[Via_co]):
    """The base of a class with planned methods: it holds the connection that they run over."""

    _connection: Via_co


class planned(Generic[Arguments, Result]):
    """A decorator that makes a plan a method, which blocks or is awaited as its client does."""

    def __init__(self, build: Callable[Concatenate[Any, Arguments], Plan[Result]]) -> None:
        self.build = build

    def _signature(self, owner: object) -> Any:
        """Whose name, parameters and docstring the method shows."""
        return self.build.__get__(owner)

    @overload
    def __get__(self, owner: Bound[Connection], _: object) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, owner: Bound[AsyncConnection], _: object
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, owner: Any, _: object) -> Any:
        if owner is None:
            return self

        def blocking(*args: Any, **kwargs: Any) -> Any:
            return run(owner._connection, self.build(owner, *args, **kwargs))

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await run_async(owner._connection, self.build(owner, *args, **kwargs))

        method = blocking if isinstance(owner._connection, Connection) else awaited
        return wraps(self._signature(owner), updated=())(method)


class Operation(planned[Arguments, Result]):
    """A client's method that sends one request, and has that request's parameters."""

    def __init__(self, request: Callable[Arguments, api.Request[Result]]) -> None:
        super().__init__(lambda _, /, *args, **kwargs: call(request(*args, **kwargs)))
        self._request = request

    def _signature(self, owner: object) -> Any:
        return self._request
