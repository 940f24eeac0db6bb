"""What every part of the host shares."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import structlog

from memoryd.host.state.catalog import Catalog
from memoryd.host.state.clock import Clock
from memoryd.host.state.dates import Dates
from memoryd.host.state.event_log import EventLog
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.hub_port import HubPort, NoHub
from memoryd.host.state.platform import Platform
from memoryd.host.state.progress import Progress
from memoryd.model.events import Event
from memoryd.model.settings import Settings
from memoryd.store.files.removed import Removed


def log(event: Event, **fields: Any) -> None:
    getattr(structlog.get_logger(), event.level)(event.label, **_given(fields))


def caller() -> str | None:
    """Whose request, or which job, this thread is working for."""
    return structlog.contextvars.get_contextvars().get("caller")


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def log_bug(error: Exception) -> None:
    """With where it happened but not its message, which could quote a memory."""
    frames = traceback.extract_tb(error.__traceback__)
    where = [f"{frame.filename}:{frame.lineno} in {frame.name}" for frame in frames]
    log(Event.FAULT, error=type(error).__name__, traceback=where)


@dataclass
class Context:
    """The settings, the clock, the catalog and the hub's port, and a way to tell of events."""

    state_dir: str
    settings: Settings
    clock: Clock
    catalog: Catalog
    events: EventLog
    dates: Dates
    platform: Platform
    removed: Removed
    hub: HubPort = field(default_factory=NoHub)
    progress: Progress = field(default_factory=Progress)

    def emit(self, event: Event, store: object = None, **fields: Any) -> None:
        """Log an event, and keep it if it is of the lasting kind."""
        log(event, store=None if store is None else str(store), **fields)
        self.dates.look()
        # The work is done and logged, whether or not the catalog has room for this.
        with suppress(*FAULTS):
            self.keep(event, store, **fields)

    def keep(self, event: Event, store: object = None, **fields: Any) -> None:
        """Without the log line, for an event that shares the commit of its work."""
        if event.is_lasting:
            name, most = None if store is None else str(store), self.settings.limits.events
            self.events.add(event, self.clock.now(), name, caller(), _given(fields), keep=most)
