"""Whether a store or a write came before another host's erasure, or after it.

Neither time is always known exactly, so the answer may be that nobody can tell.
"""

import math
from dataclasses import dataclass, field, replace

from memoryd.host.state.context import Context
from memoryd.host.state.dates import Dates, Period
from memoryd.host.stores import layout
from memoryd.model.erasing.digest import Erasure
from memoryd.model.names import StoreName


def by_todays_date(erasure: Erasure, dates: Dates) -> Erasure:
    """One of this host's own, which has waited for the hub."""
    if erasure.time is None:
        return erasure
    earliest, latest = dates.when(erasure.time)
    return replace(erasure, time=latest, leeway=latest - earliest)


@dataclass
class Order:
    """Compares this host's dates with one erasure's, which is by this host's clock."""

    _context: Context
    erasure: Erasure
    _made: dict[StoreName, Period] = field(default_factory=dict)

    def is_older(self, name: StoreName) -> bool:
        return self.erasure.time is not None and not self.may_be_newer(name)

    def is_newer(self, name: StoreName) -> bool:
        latest = self.erasure.time or self.erasure.seen or math.inf
        return self._making_of(name).earliest > latest

    def may_be_newer(self, name: StoreName) -> bool:
        return self._making_of(name).latest > self._start()

    def is_late(self, date: float) -> bool:
        """Whether it may lie after the erasure."""
        return self._context.dates.when(date).latest > self._start()

    def _start(self) -> float:
        """An erasure with no time takes all that was there when it was first seen."""
        if self.erasure.time is None:
            return self.erasure.seen or math.inf
        return self.erasure.time - self.erasure.leeway

    def _making_of(self, name: StoreName) -> Period:
        if name not in self._made:
            self._made[name] = self._find_making(name)
        return self._made[name]

    def _find_making(self, name: StoreName) -> Period:
        """Its `name` file is no older than it, but may be newer."""
        dates, found = self._context.dates, layout.find(self._context.state_dir, name)
        named = dates.when(found.named_at() if found else math.inf).latest
        # Most conversations are old, and the events are slow to search.
        is_old = name.kind == "conversation" and named <= self._start() < math.inf
        made = None if is_old else self._context.events.making_of(str(name))
        return Period(0, named) if made is None else dates.when(made)
