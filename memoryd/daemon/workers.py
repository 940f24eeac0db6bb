"""Threads for everything that may wait on a disk, so that the event loop never does."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from structlog.contextvars import bound_contextvars

from memoryd.host.state.context import log, log_bug
from memoryd.host.state.faults import FAULTS, explain
from memoryd.model.events import Event

T = TypeVar("T")


class Workers:
    """The threads that do whatever may wait on a disk."""

    def __init__(self) -> None:
        # Threads start only when none is idle. Each connection, lease and store has one piece of
        # work at a time, so the bound is never met, and those stuck on one store block no other.
        self._pool = ThreadPoolExecutor(max_workers=1 << 16, thread_name_prefix="worker")

    def run(self, work: Callable[..., T], *arguments: object) -> "asyncio.Future[T]":
        return asyncio.get_running_loop().run_in_executor(self._pool, work, *arguments)

    def job(self, name: str, work: Callable[[], object]) -> "asyncio.Future[bool]":
        """Run background work. The result says whether it succeeded; a failure is logged."""
        return self.run(run_job, name, work)

    def close(self) -> None:
        self._pool.shutdown(wait=True)


def run_job(name: str, work: Callable[[], object]) -> bool:
    with bound_contextvars(caller=name, started_at=time.monotonic()):
        try:
            work()
        except FAULTS as error:
            log(Event.FAULT, error=str(explain(error)))
        except Exception as error:  # noqa: BLE001
            log_bug(error)
        else:
            return True
        return False
