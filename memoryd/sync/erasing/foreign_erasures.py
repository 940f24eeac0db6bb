"""Applying other hosts' erasures here, to what is older than each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import groupby
from operator import attrgetter
from typing import Literal

from memoryd.host.admin.erase import Eraser, naming_no_file
from memoryd.host.admin.erase_plans import Family, Spares, spares_none
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import report_kept
from memoryd.host.stores.registry import Stores
from memoryd.model.api.host import Conflict
from memoryd.model.erasing.digest import Erasure
from memoryd.model.errors import CannotErase
from memoryd.model.names import StoreName
from memoryd.model.units import quoted
from memoryd.store.erase.late import keeping
from memoryd.store.erase.late.keeping import Keeper
from memoryd.store.erase.late.old_content import OldContent
from memoryd.store.erase.late.timeline import Timeline
from memoryd.store.erase.plan import Selection
from memoryd.store.store import Store
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.erasing.erasure_order import Order
from memoryd.sync.erasing.first_writes import FirstWrites
from memoryd.sync.items import Fetched, Scrubbed

Choice = Literal["erase", "keep"]


@dataclass
class _Paths:
    """What the erasures of paths must know of the others that come in one sync."""

    texts: Sequence[Erasure]
    read: dict[str, tuple[OldContent, Timeline]] = field(default_factory=dict)
    """By erasure, as it was before any was applied."""
    sorted_out: set[str] = field(default_factory=set)
    """The erasures whose late writes are kept. The others still need history."""

    def old_for(self, erasure: str) -> OldContent:
        found = OldContent(texts=self.texts)
        own = self.read[erasure][1] if erasure in self.read else None
        for old, timeline in self.read.values():
            found.borrow(old, besides=own.passed_on(timeline) if own else set())
        return found


@dataclass
class ForeignErasures:
    """Decides which of a family's stores an erasure is for, and has them erased."""

    _context: Context
    _stores: Stores
    _index: Index
    _eraser: Eraser
    _erasures: Erasures
    _first_writes: FirstWrites
    _choices: dict[StoreName, Choice] = field(default_factory=dict)
    _told: set[tuple[StoreName, str]] = field(default_factory=set)

    @contextmanager
    def deciding(self, name: StoreName, choice: Choice) -> Iterator[None]:
        """Around a sync in which a doubt about that store is settled so."""
        self._choices[name] = choice
        try:
            yield
        finally:
            self._choices.pop(name, None)

    def apply(self, name: StoreName, fetched: Fetched) -> None:
        """Raises while a match may remain, and the copy stays in its old generation."""
        paths = _Paths([each for each in fetched.erasures if each.scope == "text"])
        if len(fetched.erasures) > 1:
            for erasure in (each for each in fetched.erasures if each.scope == "path"):
                self._add_old_lines(name, self._order(erasure), paths)
        stuck: dict[str, Exception] = {}
        do_paths_wait = False
        for erasure in _in_turn(fetched.erasures):
            if (done := self._scrubbed(name)) is None:
                return
            is_path = erasure.scope == "path"
            if erasure.id in done.ids or (is_path and do_paths_wait):
                continue
            stuck.pop(erasure.id, None)
            try:
                self._apply_one(name, done, self._order(erasure), paths)
            except FAULTS as error:
                stuck[erasure.id] = error
                do_paths_wait |= is_path and erasure.id not in paths.sorted_out
        if stuck:
            raise stuck.popitem()[1]
        with self._stores.lock(name) as locked:
            if store := locked.find():
                self._erasures.catch_up(store, fetched)

    def _order(self, erasure: Erasure) -> Order:
        return Order(self._context, self._first_writes, erasure)

    def _scrubbed(self, name: StoreName) -> Scrubbed | None:
        with self._stores.lock(name) as locked:
            return self._erasures.scrubbed(store) if (store := locked.find()) else None

    def _apply_one(self, name: StoreName, done: Scrubbed, order: Order, paths: _Paths) -> None:
        """A store that has never met the hub is spared if it is newer than the erasure.

        So is one that has had nothing from the hub, if the erasure is of the whole store.
        """
        is_apart = done.generation is None or (done.is_own and order.may_have_been_empty(name))
        is_spared = is_apart and (
            (done.began_empty and not self._eraser.holds_anything(name)) or order.is_newer(name)
        )
        # Other hosts' dates are enough for a doubt, but not to spare a store.
        is_old = not order.may_hold_only_newer(name) and (not is_apart or order.is_older(name))
        is_due = is_old and not is_spared
        is_unsure = not (is_spared or is_due) and self._matches(name, order.erasure)
        if is_due or (is_unsure and self._choices.get(name) == "erase"):
            # An agent may have taken a text from the store into a newer conversation.
            spares = spares_none if order.erasure.scope == "text" else order.may_be_newer
            self._erase(name, order, spares, paths if is_due else None)
            spared = list(filter(spares, self._index.below(name)))
            self._apply_to_conversations(spared, order, paths)
            return
        self._apply_to_conversations(self._index.below(name), order, paths)
        if is_unsure and name not in self._choices:
            self._tell_once(name, order.erasure)
            raise CannotErase(
                "it matches another host's erasure, and it isn't known which of the two came "
                "first. It stays as it is, and isn't synced until you run "
                f"`memoryd sync {quoted(str(name))} --unsure erase`, or `--unsure keep`."
            )
        self._note_done(name, order.erasure)

    def _apply_to_conversations(
        self, names: Iterable[StoreName], order: Order, paths: _Paths
    ) -> None:
        """They reach no other host, so one that is in doubt just stays."""
        for name in names:
            if (done := self._scrubbed(name)) is None or order.erasure.id in done.ids:
                continue
            if order.is_older(name):
                self._erase(name, order, spares_none, paths)
            elif not order.is_newer(name) and self._matches(name, order.erasure):
                self._tell_once(name, order.erasure)

    def _matches(self, name: StoreName, erasure: Erasure) -> bool:
        """Without its conversations."""
        if erasure.scope == "store":
            return self._eraser.holds_anything(name)
        return bool(Selection.behind(erasure, self._eraser.contents(name, lambda _: True)))

    def _tell_once(self, name: StoreName, erasure: Erasure) -> None:
        if (name, erasure.id) not in self._told:
            self._told.add((name, erasure.id))
            self._eraser.report_unsure(name, ["."])

    def _erase(self, name: StoreName, order: Order, spares: Spares, paths: _Paths | None) -> None:
        """Without `paths`, someone has decided that all is older than the erasure."""
        timing = order if paths and order.erasure.scope == "path" else None

        def before(family: Family) -> None:
            if paths and timing:
                self._keep_late_writes(family, order, paths)
                paths.sorted_out.add(order.erasure.id)

        # It can take minutes, so tasks go on.
        selections = Selection.behind(order.erasure, self._eraser.contents(name, spares))
        # With no match, what can't be searched must still go.
        for selection in selections or [Selection()]:
            self._eraser.erase_here(name, selection, order.erasure, timing, spares, before)
        self._note_done(name, order.erasure)
        if order.erasure.scope == "path":
            self._forget_late_writes([name, *self._index.below(name)], order.erasure)

    def _note_done(self, name: StoreName, erasure: Erasure) -> None:
        with self._stores.lock(name) as locked:
            if store := locked.find():
                self._erasures.note(store, [erasure.id])

    def _add_old_lines(self, name: StoreName, order: Order, paths: _Paths) -> None:
        """Before any is applied, since each takes history that a path needs to know its lines."""
        with suppress(*FAULTS):  # Applying it meets the same, and says so.
            for each in Selection.behind(order.erasure, self._eraser.contents(name, spares_none)):
                with self._eraser.planned_here(name, each, order.erasure, order) as family:
                    keeper = self._keeper(family, order, old := OldContent())
                    keeper.read_history()
                    paths.read[order.erasure.id] = old, keeper.timeline()

    def _keep_late_writes(self, family: Family, order: Order, paths: _Paths) -> None:
        has_homes = any(tree.source for plan in family.plans for tree in plan.trees)
        with naming_no_file():
            keeper = self._keeper(family, order, paths.old_for(order.erasure.id))
            keeper.begin(reads_history=has_homes or bool(family.holders))

    def _keeper(self, family: Family, order: Order, old: OldContent) -> Keeper:
        """It can be used for as long as the family's locks are held."""
        members = {}
        for name in dict.fromkeys(plan.store for plan in family.plans if plan.erased):
            with self._stores.lock(name) as locked:
                if store := locked.find():
                    members[name] = store, [each for each in family.plans if each.store == name]
        in_place = [each.id for each in family.holders if each.access.in_place]
        now = self._context.clock.now
        return Keeper(order.erasure.id, order, members, in_place, self._tell_of, now, old)

    def _tell_of(self, store: Store, kept: list[Conflict]) -> None:
        self._index.update(store, store.scan())
        report_kept(self._context, store.name, kept)

    def _forget_late_writes(self, names: Iterable[StoreName], erasure: Erasure) -> None:
        for name in names:
            with suppress(*FAULTS), self._stores.lock(name) as locked:
                if store := locked.with_database():
                    keeping.forget(store, erasure.id)


def _in_turn(erasures: Sequence[Erasure]) -> Iterator[Erasure]:
    """As the hub had them, since a path's digests are of what earlier texts had left.

    Of paths in a row the newer leads, since each takes the history by which the next would tell
    later writes. A path is often erased because a text in it could not be, so the texts before it
    come again. The store goes last, since a text reaches newer conversations only through it.
    """
    again: list[Erasure] = []
    texts: list[Erasure] = []
    for scope, run in groupby((e for e in erasures if e.scope != "store"), attrgetter("scope")):
        if scope == "text":
            yield from (texts := list(run))
        else:
            yield from sorted(run, key=lambda each: -(each.time or 0))
            again += texts
    yield from again
    yield from (each for each in erasures if each.scope == "store")
