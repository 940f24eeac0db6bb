"""Keeping other hosts' later writes that this host's erasure of a path takes off the hub.

Their writers keep them as a rule, and can best tell what is old in them. But a host lets its copy
of an idle store go, since the hub has it. So once an erasure is `OVERDUE`, its own host keeps them
too, going by the ages that came with them.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial

from memoryd.host.state.context import Context
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.merge_report import report_kept
from memoryd.host.stores.registry import Stores
from memoryd.model import groups
from memoryd.model.erasing import inside
from memoryd.model.erasing.digest import Erasure
from memoryd.model.names import StoreName
from memoryd.model.runtimes import GENERIC, Runtime
from memoryd.model.units import DAY
from memoryd.store.changes.sightings import noting
from memoryd.store.changes.sightings.noting import Earlier
from memoryd.store.files import read
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Store
from memoryd.sync.erasing import ages, erasure_at_hub, late_parts
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.erasing.erasure_order import Order
from memoryd.sync.erasing.first_writes import FirstWrites
from memoryd.sync.items import Fetched, Item

OVERDUE = DAY
"""No host lets a copy go that was used within this time."""
_REASON = "another host wrote this after that path was erased, and it may say again what was erased"


@dataclass
class Unheard(Exception):
    """The store must first have these erasures, or they would take what came after them."""

    fetched: Fetched


@dataclass
class LateAtHub:
    """Makes conflicts of those writes."""

    _context: Context
    _stores: Stores
    _index: Index
    _erasures: Erasures
    _first_writes: FirstWrites

    def is_overdue(self, erasure: Erasure) -> bool:
        """For one that is by today's date."""
        waited = self._context.clock.now() - (erasure.time or 0) + erasure.leeway
        return erasure.scope == "path" and waited > OVERDUE

    def keep(
        self,
        name: StoreName,
        erasure: Erasure,
        at_hub: Fetched,
        dated: Callable[[Erasure], Erasure],
        *,
        is_stuck: bool,
    ) -> None:
        """Before the hub commits. What this host has erased since goes from them too.

        It raises `Unheard`. If the store `is_stuck`, it does so only for an erasure of all of it.
        """
        files = {inside(os.fsdecode(each.key)): each for each in at_hub.items if each.data}
        earlier = {path: ages.of_pulled(item, self._context.dates) for path, item in files.items()}
        with self._stores.lock(name) as locked:
            waiting = list(map(dated, self._erasures.waiting(name)))
            if not files or any(each.scope == "store" for each in waiting):
                return
            order = partial(Order, self._context, self._first_writes)
            due = [order(each) for each in waiting if each.scope == "path"]
            done = [order(each) for each in at_hub.erasures if each.scope == "path"]
            texts = [each for each in waiting if each.scope == "text"]
            late = late_parts.of(files, earlier, order(erasure), due, done, texts)
            for each in texts:
                late = self._without_text(locked, each, late)
            if late:
                store = locked.find() or self._erasures.make_copy(locked, at_hub)
                after = self._unheard(store, at_hub, is_stuck=is_stuck)
                origin = Origin(None, self._context.clock.now(), erasure=erasure.id, after=after)
                self._save(locked.revive_or_create(), origin, late, earlier)

    def _unheard(self, store: Store, at_hub: Fetched, *, is_stuck: bool) -> tuple[str, ...]:
        """The ids of the erasures that are to leave what is kept. One of the store would not."""
        done = self._erasures.scrubbed(store)
        lacking = [each for each in at_hub.erasures if each.id not in done.ids]
        is_behind = lacking or done.generation is None
        if (is_behind and not is_stuck) or any(each.scope == "store" for each in lacking):
            raise Unheard(replace(at_hub, erasures=lacking, items=[]))
        return tuple(each.id for each in lacking)

    def _without_text(
        self, locked: LockedStore, erasure: Erasure, files: dict[str, Item]
    ) -> dict[str, Item]:
        name = (locked.find() or locked.at()).runtime_name()
        runtime = self._context.settings.every_runtime.get(name or GENERIC, Runtime())
        named, changed = erasure_at_hub.with_text(erasure, list(files.values()), runtime)
        cut = {each.key: None for each in named} | {each.key: each.data for each in changed}
        left = {path: replace(e, data=cut.get(e.key, e.data)) for path, e in files.items()}
        return {path: item for path, item in left.items() if item.data}

    def _save(
        self,
        store: Store,
        origin: Origin,
        files: Mapping[str, Item],
        earlier: Mapping[str, Earlier],
    ) -> None:
        """With their dates, by which a third host's erasure will tell what it takes.

        Their sources don't stay, since an erased name could be guessed from those.
        """
        assert origin.erasure
        earlier = {path: earlier[path]._replace(sources={}) for path in files}
        self._erasures.note(store, [origin.erasure])
        if self._erasures.scrubbed(store).generation is not None:  # Or its age is yet to be judged.
            self._first_writes.take_in(store, list(files.values()))
            self._erasures.note_shared(store)
        known = conflicts.ids(store)
        with store.staging() as staged:
            for path, item in files.items():
                staged.write(path, item.chunks(), mode=item.mode | 0o400)
            with store.database() as db:
                dates = {path: _latest(earlier[path], origin.now) for path in files}
                older = self._context.dates.older()
                noting.note_staged("came", Bases(db, HUB), staged, dates, earlier, older)
            grouped = groups.grouped(files, read.header_of(staged))
            kept = [conflicts.keep(store, staged, *e, _REASON, origin) for e in grouped.items()]
        self._index.update(store, store.scan())
        report_kept(self._context, store.name, (each for each in kept if each.id not in known))


def _latest(earlier: Earlier, now: float) -> float:
    return max((date for at_path in earlier.lines[:1] for date in at_path.values()), default=now)
