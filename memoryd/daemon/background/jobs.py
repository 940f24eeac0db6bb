"""Work that runs on a schedule."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial

from apscheduler.schedulers.asyncio import AsyncIOScheduler

from memoryd.daemon.metrics import Meter
from memoryd.daemon.workers import Workers
from memoryd.host.host import Host
from memoryd.model.api.host import Prune
from memoryd.model.api.records import Expire

FIRST_RUN = 5
"""Seconds from the start to each job's first run, or a host that restarts often would get none."""
LEFTOVERS_INTERVAL: float = 5


class Jobs:
    """Runs the daemon's periodic work, each job at its own interval."""

    def __init__(self, host: Host, workers: Workers, meter: Meter) -> None:
        self._meter = meter
        self._host = host
        self._workers = workers
        # By default a run that is a second late is skipped, and the local zone may not parse.
        defaults = {"misfire_grace_time": None, "coalesce": True}
        self._scheduler = AsyncIOScheduler(timezone=UTC, job_defaults=defaults)
        self._running: set[str] = set()

    def start(self) -> None:
        self._scheduler.start()
        self.schedule()

    def schedule(self) -> None:
        """Set the jobs up from the current settings."""
        self._scheduler.remove_all_jobs()
        settings = self._host.context.settings
        self._every(settings.prune.interval, "prune job", lambda: self._host.pruner.prune(Prune()))
        expire = partial(self._host.expiry.expire, Expire())
        self._every(settings.records.expiry_interval, "expiry job", expire)
        self._every(LEFTOVERS_INTERVAL, "leftovers job", self._host.clear_leftovers)
        if settings.search.model:
            self._every(1, "vectors job", self._host.meaning.catch_up)
        if settings.metrics.file:
            self._every(settings.metrics.interval, "metrics job", self._meter.write_file)

    def stop(self) -> None:
        """Start no more runs. The workers finish the one under way."""
        self._scheduler.pause()
        self._scheduler.shutdown(wait=False)

    def _every(self, seconds: float, name: str, work: Callable[[], object]) -> None:
        async def start() -> None:
            if name not in self._running:
                self._running.add(name)
                done = self._workers.job(name, work)
                done.add_done_callback(lambda _: self._running.discard(name))

        if seconds:
            first = datetime.now(UTC) + timedelta(seconds=min(FIRST_RUN, seconds))
            self._scheduler.add_job(start, "interval", seconds=seconds, next_run_time=first)
