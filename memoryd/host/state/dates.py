"""Remembering when the host's date was set, so that an earlier reading of it can be understood.

While the date is left alone it stays a fixed offset ahead of the uptime. A change of that offset
begins a new *stretch*. A step back is always a correction. A step forward may also be a machine
that was paused, whose uptime stood still, and so leaves a doubt.
"""

import json
import math
import threading
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from memoryd.host.state.catalog import Catalog
from memoryd.host.state.clock import Clock
from memoryd.host.state.faults import FAULTS
from memoryd.model.erasing.readings import Older

_NOTE = "dates"
_LEAST_STEP = 0.1
_MOST_STRETCHES = 100
_ROUNDING = 1e-5


class Period(NamedTuple):
    """When something happened, as the date now stands."""

    earliest: float
    latest: float


@dataclass(frozen=True)
class _Stretch:
    boot: str
    offset: float
    first: float
    last: float | None = None
    """With `first`, the bounds of the dates that it may have shown."""


class Dates:
    """The stretches of this host's date, which the catalog keeps."""

    def __init__(self, clock: Clock, catalog: Catalog) -> None:
        self._clock = clock
        self._catalog = catalog
        self._lock = threading.Lock()
        self._stretches = [_Stretch(*each) for each in json.loads(catalog.note(_NOTE) or "[]")]
        self._confirmed: float | None = None
        """The uptime at which the last stretch was last seen to hold."""
        self.look()

    def look(self) -> None:
        """Call it whenever the date is about to be written down."""
        with self._lock:
            uptime, now = self._clock.uptime(), self._clock.now()
            if self._clock.uptime() - uptime > _LEAST_STEP / 2:
                return  # We were held up between the two readings.
            has_stepped = self._follow(now, uptime)
            self._confirmed = uptime
        if has_stepped:
            # If that fails, it is still known for as long as the daemon runs.
            with suppress(*FAULTS), self._catalog.write(durable=False):
                self._catalog.set_note(_NOTE, json.dumps(list(map(astuple, self._stretches))))

    def _follow(self, now: float, uptime: float) -> bool:
        new = _Stretch(self._clock.boot_id, now - uptime, now)
        if not self._stretches:
            self._stretches = [new]
            return True
        *earlier, old = self._stretches
        if old.boot != new.boot:
            old = replace(old, last=now)
        elif abs(new.offset - old.offset) < _LEAST_STEP:
            return False
        else:
            new = replace(new, first=new.offset + (self._confirmed or old.first - old.offset))
            old = replace(old, last=old.offset + uptime)
        self._stretches = [*earlier, old, new][-_MOST_STRETCHES:]
        return True

    def when(self, date: float) -> Period:
        """When it was that this host's clock showed that date."""
        self.look()
        stretches, now = self._stretches, self._clock.now()
        ends = [now if each.last is None else each.last for each in stretches]
        places = [n for n, each in enumerate(stretches) if each.first <= date <= ends[n]]
        if not places and date > now:
            return Period(0, now)
        shifts = [each for n in places or range(len(ends)) for each in _shifts(stretches[n:])]
        return Period(date + min(shifts, default=0), min(date + max(shifts, default=0), now))

    def older(self) -> Older:
        """For comparing many readings, by the latest that each can have been."""
        self.look()
        if not _shifts(self._stretches)[0]:
            return min
        rank = cache(lambda date: (self.when(date).latest if date < math.inf else date, date))
        return partial(min, key=rank)

    def as_shown(self, date: float) -> float | None:
        """The other way: the reading that best stands for a moment which is given by today's date.

        `when` never takes it for an earlier moment. None if there is no such reading.
        """
        if date <= self._clock.now() and self.when(date) == (date, date):
            return date
        stretches = self._stretches
        readings = {date - _shifts(stretches[n:])[1] for n in range(len(stretches))}
        latest = ((self.when(each).latest, each) for each in readings)
        return min((e for e in latest if e[0] > date - _ROUNDING), default=(0, None))[1]


def _shifts(stretches: list[_Stretch]) -> tuple[float, float]:
    """The least and the most to add to a date from the first of these.

    A step after a reboot may only have mended what the reboot did to the date.
    """
    least = most = 0.0
    for before, after in pairwise(stretches):
        if before.boot == after.boot:
            step = after.offset - before.offset
            least += min(step, 0)
            most += step if after.boot == stretches[0].boot else max(step, 0)
    return least, most
