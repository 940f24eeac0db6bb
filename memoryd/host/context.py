"""What every part of the host shares."""

from dataclasses import dataclass
from typing import Any

import structlog

from memoryd.host.catalog import Catalog
from memoryd.host.clock import Clock
from memoryd.model.events import Event
from memoryd.model.settings import Settings


def log(event: Event, **fields: Any) -> None:
    given = {key: value for key, value in fields.items() if value is not None}
    getattr(structlog.get_logger(), event.level)(event.label, **given)


@dataclass
class Context:
    state_dir: str
    settings: Settings
    clock: Clock
    catalog: Catalog

    def emit(self, event: Event, store: object = None, **fields: Any) -> None:
        log(event, store=store and str(store), **fields)
