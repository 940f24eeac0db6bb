"""How far long work has got, for progress bars and for operators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from structlog.contextvars import get_contextvars

from memoryd.model.api.host import ListWork, Work, WorkList


class Progress:
    """How far each long request has come, for its caller to show."""

    def __init__(self) -> None:
        self._work: dict[object, Work] = {}

    @contextmanager
    def of(self, what: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields a function to call with each amount done."""
        key, caller = object(), get_contextvars().get("caller")
        self._work[key] = Work(what, caller, 0, total)

        def advance(amount: int) -> None:
            self._work[key] = Work(what, caller, self._work[key].done + amount, total)

        try:
            yield advance
        finally:
            del self._work[key]

    def list_work(self, _: ListWork) -> WorkList:
        return WorkList(list(self._work.copy().values()))
