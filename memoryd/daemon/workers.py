"""Threads for everything that may wait on a disk, so that the event loop never does."""

import asyncio
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from structlog.contextvars import bound_contextvars

from memoryd.host.context import log
from memoryd.host.faults import FAULTS, explain
from memoryd.model.events import Event

T = TypeVar("T")


class Workers:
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


def log_bug(error: Exception) -> None:
    """With where it happened but not its message, which could quote a memory."""
    frames = traceback.extract_tb(error.__traceback__)
    where = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log(Event.FAULT, error=type(error).__name__, traceback=where)
