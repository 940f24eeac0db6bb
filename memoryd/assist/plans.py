"""Work of several steps, written once for the blocking and the asynchronous client.

A plan is a generator. It yields a request for the daemon or a question for a model, and is sent the
answer. It does no I/O itself.
"""

import inspect
from collections.abc import Awaitable, Callable, Coroutine, Generator
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, Generic, TypeVar, overload

from memoryd.client.connection import AsyncConnection, Connection
from memoryd.client.operations import Arguments, Bound, Result, send, send_async
from memoryd.model.api import Request
from memoryd.model.errors import MemorydError, ModelFailed

T = TypeVar("T")
Messages = list[dict[str, str]]
Model = Callable[[Messages], str | Awaitable[str]]


@dataclass(frozen=True)
class Ask:
    model: Model
    messages: Messages


Plan = Generator[Request[Any] | Ask, Any, T]


def run(connection: Connection, plan: Plan[T]) -> T:
    answer: Any = None
    while True:
        try:
            step = plan.send(answer)
        except StopIteration as done:
            result: T = done.value
            return result
        if isinstance(step, Ask):
            answer = _ask(step)
            if inspect.iscoroutine(answer):
                answer.close()
                raise ModelFailed("the model is asynchronous. Use a store from AsyncClient.")
        else:
            answer = send(connection, step)


async def run_async(connection: AsyncConnection, plan: Plan[T]) -> T:
    import asyncio

    answer: Any = None
    while True:
        try:
            step = plan.send(answer)
        except StopIteration as done:
            result: T = done.value
            return result
        if not isinstance(step, Ask):
            answer = await send_async(connection, step)
        elif inspect.isawaitable(answer := await asyncio.to_thread(_ask, step)):
            try:
                answer = await answer
            except Exception as error:
                raise _failure(error) from error


def _ask(step: Ask) -> object:
    try:
        return step.model(step.messages)
    except MemorydError:
        raise
    except Exception as error:
        raise _failure(error) from error


def _failure(error: Exception) -> ModelFailed:
    return ModelFailed(f"the model failed ({type(error).__name__}: {error}). Nothing was changed.")


class planned(Generic[Arguments, Result]):
    """Turns a method that is a plan into one that blocks or is awaited, as its client does."""

    def __init__(self, build: Callable[Concatenate[Any, Arguments], Plan[Result]]) -> None:
        self.build = build

    @overload
    def __get__(self, owner: Bound[Connection], _: object) -> Callable[Arguments, Result]: ...
    @overload
    def __get__(
        self, owner: Bound[AsyncConnection], _: object
    ) -> Callable[Arguments, Coroutine[Any, Any, Result]]: ...
    def __get__(self, owner: Any, _: object) -> Any:
        if owner is None:
            return self
        build = self.build.__get__(owner)

        @wraps(build)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            return run(owner._connection, build(*args, **kwargs))

        @wraps(build)
        async def awaited(*args: Any, **kwargs: Any) -> Any:
            return await run_async(owner._connection, build(*args, **kwargs))

        return blocking if isinstance(owner._connection, Connection) else awaited
