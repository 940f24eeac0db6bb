"""Whether a store or a write came before another host's erasure, or after it.

Neither time is always known exactly, so the answer may be that nobody can tell.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from memoryd.host.state.context import Context
from memoryd.host.state.dates import Dates, Period
from memoryd.host.state.faults import FAULTS
from memoryd.host.stores import layout
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.readings import Older
from memoryd.model.names import StoreName
from memoryd.sync.erasing.first_writes import FirstWrites

_ALL_CLEAR = "hub_all_clear"
_HUB_DATE = "hub_date"
_NOTED_EVERY = 600


def note_all_clear(context: Context, date: float) -> None:
    """This host had applied every erasure that the hub had by then."""
    if abs(date - (context.catalog.note(_ALL_CLEAR) or 0)) > _NOTED_EVERY:
        with suppress(*FAULTS):
            context.catalog.set_note(_ALL_CLEAR, date)


def note_hub_date(context: Context, date: float | None) -> None:
    """By the hub's clock, nothing that this host has sent or had is newer than that."""
    with suppress(*FAULTS):
        context.catalog.set_note(_HUB_DATE, date)


def dated_now(context: Context, erasure: Erasure) -> Erasure:
    context.dates.look()
    return replace(erasure, after=context.catalog.note(_HUB_DATE), time=context.clock.now())


def by_todays_date(erasure: Erasure, dates: Dates, lead: float) -> Erasure:
    """One of this host's own, which has waited for the hub, whose clock has that lead."""
    if erasure.time is None:
        return erasure
    earliest, latest = dates.when(erasure.time)
    # A date that was set back here may have been set back at the hub too.
    if erasure.after is not None and earliest >= erasure.time:
        earliest = min(max(earliest, erasure.after - lead), latest)
    return replace(erasure, time=latest, leeway=latest - earliest, after=None)


@dataclass
class Order:
    """Compares this host's dates with one erasure's, which is by this host's clock."""

    _context: Context
    _first_writes: FirstWrites
    erasure: Erasure
    _made: dict[StoreName, Period] = field(default_factory=dict)
    _filled: dict[StoreName, Period | None] = field(default_factory=dict)

    def is_older(self, name: StoreName) -> bool:
        return self.erasure.time is not None and not self.may_be_newer(name)

    def is_newer(self, name: StoreName) -> bool:
        return self._making_of(name).earliest > self._end()

    def may_be_newer(self, name: StoreName) -> bool:
        return self._making_of(name).latest > self._start

    def may_have_been_empty(self, name: StoreName) -> bool:
        """At the time of a whole store's erasure."""
        return self._is_whole and (self.may_hold_only_newer(name) or self.is_newer(name))

    def may_hold_only_newer(self, name: StoreName) -> bool:
        """Than a whole store's erasure, counting what it has had from the hub."""
        if filled := self._filling_of(name):
            return filled.latest > self._start
        trace = self._first_writes.oldest_trace(name) if self._is_whole else None
        return trace is not None and self.may_be_late(trace)

    def is_late(self, date: float) -> bool:
        return self._context.dates.when(date).earliest > self._end()

    def may_be_late(self, date: float) -> bool:
        return self._context.dates.when(date).latest > self._start

    def is_early(self, date: float) -> bool:
        return not self.may_be_late(date)

    def older(self) -> Older:
        return self._context.dates.older()

    @property
    def _is_whole(self) -> bool:
        return self.erasure.scope == "store" and self.erasure.time is not None

    def _end(self) -> float:
        return self.erasure.time or self.erasure.seen or math.inf

    @cached_property
    def _start(self) -> float:
        """One with no time counts from when this host last knew that the hub had none for it."""
        if self.erasure.time is not None:
            return self.erasure.time - self.erasure.leeway
        clear = self._context.catalog.note(_ALL_CLEAR)
        return min(self._context.dates.when(clear).earliest if clear else math.inf, self._end())

    def _making_of(self, name: StoreName) -> Period:
        if name not in self._made:
            self._made[name] = self._find_making(name)
        return self._made[name]

    def _filling_of(self, name: StoreName) -> Period | None:
        """For a whole erasure, a store's age counts from its first write, if that is known."""
        if self._is_whole and name not in self._filled:
            self._filled[name] = self._first_writes.of(name)
        return self._filled.get(name)

    def _find_making(self, name: StoreName, before: float = math.inf) -> Period:
        """Of the store that had this name before some event.

        Its `name` file is no older than it, but may be newer.
        """
        dates, found = self._context.dates, layout.find(self._context.state_dir, name)
        named = Period(0, dates.when(found.named_at() if found else math.inf).latest)
        is_conversation = name.kind == "conversation"
        events = self._context.events
        is_present = before == math.inf or (
            events.making_of(str(name), before) == events.making_of(str(name))
        )
        filled = self._filling_of(name) if is_present else None
        if is_conversation and (filled or named).latest <= self._start < math.inf:
            return filled or named  # Most are old, and the events are slow to search.
        if (making := events.making_of(str(name), before)) is None:
            return filled or named
        made = dates.when(making.date)
        if filled:
            made = Period(max(made.earliest, filled.earliest), max(made.latest, filled.latest))
        if not (is_conversation and making.source):
            return made
        # A fork within the family is as old as its source. Any other copy may be of any age.
        source = StoreName.parse(making.source)
        if source == name or not f"{source}/".startswith(f"{self.erasure.store}/"):
            return Period(0, made.latest)
        if filled and source.kind == "conversation":
            return filled
        earliest, latest = self._find_making(source, making.id)
        # A newer profile may have had older memory from the hub.
        return Period(earliest if source.kind == "conversation" else 0, min(latest, made.latest))
