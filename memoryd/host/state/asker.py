"""Whether anybody still waits for the request that this thread is working on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from memoryd.model.errors import StoreBusy


@dataclass
class _Asker:
    has_left: Callable[[], bool]
    wants_reply: bool
    has_had_a_store: bool = False


_ASKER: ContextVar[_Asker | None] = ContextVar("asker", default=None)


@contextmanager
def serving(has_left: Callable[[], bool], *, wants_reply: bool) -> Iterator[None]:
    token = _ASKER.set(_Asker(has_left, wants_reply))
    try:
        yield
    finally:
        _ASKER.reset(token)


def is_one_way() -> bool:
    return bool((asker := _ASKER.get()) and not asker.wants_reply)


def require_present() -> None:
    """For a point at which the request can still be given up as a whole."""
    if (asker := _ASKER.get()) and asker.wants_reply and asker.has_left():
        raise StoreBusy("its client left while it waited, so it wasn't begun.")


def got_a_store(*, after_waiting: bool) -> None:
    """Until its first store's lock a request has changed nothing. After that, it is finished."""
    if (asker := _ASKER.get()) and not asker.has_had_a_store:
        if after_waiting:
            require_present()
        asker.has_had_a_store = True
