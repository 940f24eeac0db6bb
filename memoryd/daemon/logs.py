"""How events are written: JSON lines, or text on a terminal."""

import io
import json
import logging
import sys
import time
from contextlib import suppress
from typing import Any

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from memoryd.daemon import systemd
from memoryd.host.state.context import log
from memoryd.model.events import Event
from memoryd.model.settings import LogSettings
from memoryd.model.units import printable


def configure(settings: LogSettings) -> None:
    on_terminal, stderr = sys.stderr.isatty(), _Stderr()
    encode = json.JSONEncoder(default=repr).encode
    render: list[Processor] = [lambda _, __, event: encode(event)]
    if settings.format == "text" or (settings.format == "auto" and on_terminal):
        render = [_defuse, structlog.dev.ConsoleRenderer(colors=on_terminal, sort_keys=False)]
    if systemd.stderr_is_journal():
        render.append(_add_priority)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            _add_duration,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.level),
        logger_factory=lambda: stderr,
    )
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)


def _add_duration(_: WrappedLogger, __: str, event: EventDict) -> EventDict:
    """How far into its request or job the event came."""
    if started := event.pop("started_at", None):
        event["duration_ms"] = round((time.monotonic() - started) * 1000, 2)
    return event


def _add_priority(_: WrappedLogger, level: str, line: Any) -> str:
    """journald takes a line's priority from this prefix."""
    priority = {"error": 3, "warning": 4, "info": 6, "debug": 7}[level]
    return f"<{priority}>{line}"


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
