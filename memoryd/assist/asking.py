"""A question for a model, as a step in a plan."""

import inspect
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memoryd.model.errors import MemorydError, ModelFailed

Messages = list[dict[str, str]]
Model = Callable[[Messages], str | Awaitable[str]]


@dataclass(frozen=True)
class Ask:
    """A step of a plan that sends messages to a model, and gives its answer."""

    model: Model
    messages: Messages

    def run(self) -> object:
        if inspect.iscoroutine(answer := self._ask()):
            answer.close()
            raise ModelFailed("the model is asynchronous. Use a store from AsyncClient.")
        return answer

    async def run_async(self) -> object:
        import asyncio

        answer = await asyncio.to_thread(self._ask)
        with _explained():
            return await answer if inspect.isawaitable(answer) else answer

    def _ask(self) -> object:
        with _explained():
            return self.model(self.messages)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except MemorydError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise ModelFailed(f"the model failed ({cause}). Nothing was changed.") from error
