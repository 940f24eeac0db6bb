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
from memoryd.host.stores.registry import Stores
from memoryd.model.erasing.digest import Erasure
from memoryd.model.names import StoreName
from memoryd.store.erase import first_write
from memoryd.store.erase.first_write import FirstWrite

_ALL_CLEAR = "hub_all_clear"
_NOTED_EVERY = 600


def note_all_clear(context: Context, date: float) -> None:
    """This host had applied every erasure that the hub had by then."""
    if abs(date - (context.catalog.note(_ALL_CLEAR) or 0)) > _NOTED_EVERY:
        with suppress(*FAULTS):
            context.catalog.set_note(_ALL_CLEAR, date)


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
    _stores: Stores
    erasure: Erasure
    _made: dict[StoreName, Period] = field(default_factory=dict)

    def is_older(self, name: StoreName) -> bool:
        return self.erasure.time is not None and not self.may_be_newer(name)

    def is_newer(self, name: StoreName) -> bool:
        return self._making_of(name).earliest > self._end()

    def may_be_newer(self, name: StoreName) -> bool:
        return self._making_of(name).latest > self._start

    def goes_by_first_write(self, name: StoreName) -> bool:
        """Whether this store's age counts from when it first held anything."""
        if self.erasure.scope != "store" or self.erasure.time is None:
            return False
        making = self._context.events.making_of(str(name))
        return making is not None and making.source is None

    def is_late(self, date: float) -> bool:
        return self._context.dates.when(date).earliest > self._end()

    def may_be_late(self, date: float) -> bool:
        return self._context.dates.when(date).latest > self._start

    def held_early(self) -> set[str]:
        return {change for change, date in self._approvals.items() if not self.may_be_late(date)}

    @cached_property
    def _approvals(self) -> dict[str, float]:
        return self._context.events.approvals()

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
            made = self._find_making(name)
            if made.latest <= self._start and self.goes_by_first_write(name):
                made = self._find_filling(name, made)
            self._made[name] = made
        return self._made[name]

    def _find_filling(self, name: StoreName, made: Period) -> Period:
        """A task that ran during the erasure may have written before anything that shows."""
        with self._stores.lock(name) as locked:
            first = first_write.of(store) if (store := locked.find()) else FirstWrite()
        leases = self._context.events.leases_of(str(name))
        running = [began for began, ended in leases if ended == math.inf]
        was_in_use = any(
            not self.is_late(began) and (ended == math.inf or self.may_be_late(ended))
            for began, ended in leases
        )
        is_in_doubt = was_in_use or first.may_hide_older
        if first.date == math.inf and (is_in_doubt or not running):
            return made
        if is_in_doubt:
            return Period(made.earliest, self._context.dates.when(first.date).latest)
        return self._context.dates.when(min([first.date, *running]))

    def _find_making(self, name: StoreName, before: float = math.inf) -> Period:
        """Of the store that had this name before some event.

        Its `name` file is no older than it, but may be newer.
        """
        dates, found = self._context.dates, layout.find(self._context.state_dir, name)
        named = Period(0, dates.when(found.named_at() if found else math.inf).latest)
        is_conversation = name.kind == "conversation"
        if is_conversation and named.latest <= self._start < math.inf:
            return named  # Most are old, and the events are slow to search.
        making = self._context.events.making_of(str(name), before)
        if making is None:
            return named
        made = dates.when(making.date)
        if not (is_conversation and making.source):
            return made
        # A fork within the family is as old as its source. Any other copy may be of any age.
        source = StoreName.parse(making.source)
        if source == name or not f"{source}/".startswith(f"{self.erasure.store}/"):
            return Period(0, made.latest)
        earliest, latest = self._find_making(source, making.id)
        # A newer profile may have had older memory from the hub.
        return Period(earliest if source.kind == "conversation" else 0, min(latest, made.latest))
