"""How events are written: JSON lines, or text on a terminal."""

import io
import json
import logging
import sys
import time
import warnings
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from memoryd.daemon import systemd
from memoryd.host.state.context import log
from memoryd.model.events import Event
from memoryd.model.settings import LogSettings
from memoryd.model.units import printable

_FIELDS = "event", "store", "lease", "task"


def configure(settings: LogSettings) -> None:
    on_terminal, stderr = sys.stderr.isatty(), _Stderr()
    encode = json.JSONEncoder(default=repr).encode
    render: list[Processor] = [lambda _, __, event: encode(event)]
    if settings.format == "text" or (settings.format == "auto" and on_terminal):
        render = [_defuse, structlog.dev.ConsoleRenderer(colors=on_terminal, sort_keys=False)]
    if systemd.stderr_is_journal():
        render = [partial(_for_journal, render)]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            _add_duration,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            _subject_first,
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda: stderr,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)
    # It says so, with the folder's name, when a task moves a watched folder. The watch goes on.
    warnings.filterwarnings("ignore", "Callback with id .* already exists", RuntimeWarning)


def _add_duration(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """How far into its request or job the event came."""
    if started := event.pop("started_at", None):
        event["duration_ms"] = round((time.monotonic() - started) * 1000, 2)
    return event


def _subject_first(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """A pager cuts long lines."""
    return {key: event[key] for key in ("event", "store") if key in event} | dict(event)


def _for_journal(render: list[Processor], logger: WrappedLogger, level: str, event: Any) -> str:
    """Send it with fields of its own. Failing that, a line's prefix gives its priority."""
    fields = {f"MEMORYD_{key.upper()}": str(event[key]) for key in _FIELDS if key in event}
    for step in render:
        event = step(logger, level, event)
    priority = {"error": 3, "warning": 4, "info": 6, "debug": 7}[level]
    if systemd.send_to_journal({"MESSAGE": event, "PRIORITY": str(priority), **fields}):
        raise structlog.DropEvent
    return f"<{priority}>{event}"


def _defuse(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    return {key: printable(v) if isinstance(v, str) else v for key, v in event.items()}


class _Stderr:
    def __init__(self) -> None:
        self._file = io.FileIO(2, "w", closefd=False)

    def write(self, line: str) -> None:
        with suppress(OSError):  # A full or closed log must not fail the work that it reports.
            self._file.write(f"{line}\n".encode(errors="backslashreplace"))

    debug = info = warning = error = write


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(Event.LIBRARY, library=record.name, message=record.getMessage())
