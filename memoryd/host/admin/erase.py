"""Erasing a store, a path or a text, from every location that may hold it.

A store and its conversations are a family, and are erased together. With all their locks held, the
whole plan is made, and only then is the request refused or the plan applied. A dry run returns that
same plan.
"""

import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from memoryd import fs
from memoryd.host.admin.erase_catalog import compact
from memoryd.host.admin.erase_plans import Family, Planner, Spares
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.model import groups
from memoryd.model.api.admin import Erase, Erased
from memoryd.model.erasing import digest
from memoryd.model.erasing.content import Content
from memoryd.model.errors import (
    CannotErase,
    HubUnavailable,
    InvalidArgument,
    NoSuchStore,
    StoreBusy,
)
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.erase.late.sides import Unreadable
from memoryd.store.erase.plan import Selection, Timing
from memoryd.store.files import read

_MOST_NAMED = 50
_UNCUT = (
    "another host's erasure has a match here that can't be cut out. Edit that file, or erase it "
    "with --path."
)
_UNFINISHED = (
    "another host's erasure isn't finished here, since a task keeps moving files, or one in its "
    "home can't be changed. It will be tried again."
)


@dataclass
class Eraser:
    """Carries out an erasure on this host, and has the hub pass it on."""

    _context: Context
    _stores: Stores
    _index: Index
    _space: Space
    _pending: PendingRequests
    _planner: Planner
    every_store: threading.Lock = field(default_factory=threading.Lock)
    """Held through an erasure from all stores, so that none is renamed out of its way."""

    def erase(self, request: Erase) -> Erased:
        name, selection = StoreName.parse(request.store), Selection.of(request)
        behind = [] if self._stores.exists(name) else self._context.hub.pull(name)
        exists = self._planner.exists(name)
        if behind and not exists:
            raise HubUnavailable(f"this host has no copy, and {behind[0]}. Try again.")
        with self._space.reserve(), self._planner.planned(name, selection) as family:
            if not (exists or any(plan.erased for plan in family.plans)):
                self._index.check_case(name)
                if not request.dry_run:  # An earlier try may have failed at its last steps.
                    family.take_steps()
                raise NoSuchStore("there is no such store. See `memoryd ls`.")
            if selection.path:
                self._refuse_lone_log(name, selection.path)
            if request.dry_run:
                return family.reply(dry_run=True)
            if family.holders and not request.force:
                lease = family.holders[0]
                raise StoreBusy(
                    f"{lease.store} is leased by {lease.holder}. Wait, or pass --force."
                )
            with family.agents_locks():
                result = self._pending.run(request, partial(self._share_and_apply, request, family))
        result.not_reached.extend(self._context.hub.deliver(name))
        if selection.path:
            late = self._planner.late_copies(family, self._context.hub.unsure(name))
            result.not_reached.extend(each for each in late if each not in result.not_reached)
        return result

    def _refuse_lone_log(self, name: StoreName, path: str) -> None:
        with suppress(OSError), fs.Folder.open(self._stores.location(name).files_path) as files:
            database = groups.without_suffix(path)
            if groups.is_log(read.header_of(files)(path)) and read.is_database(files, database):
                raise InvalidArgument(
                    f"{path} is the log of {database}, which would be damaged without it. "
                    "Erase that database, and its log goes too."
                )

    def finish(self, request: Erase) -> Erased:
        """Finish an erasure that a crash cut off."""
        with naming_no_file():
            name, selection = StoreName.parse(request.store), Selection.of(request)
            with self._planner.planned(name, selection) as family:
                return self._share_and_apply(request, family)

    def erase_among_others(self, request: Erase, *, is_at_hub: bool) -> Erased:
        """One family's part of an erasure from all, whose caller ends with `compact_catalog`."""
        name, selection = StoreName.parse(request.store), Selection.of(request)
        with (
            self._space.reserve(),
            self._planner.planned(name, selection, compacts=False) as family,
        ):
            if request.dry_run:
                return family.reply(dry_run=True)
            if family.holders and not request.force:
                raise StoreBusy(f"it is leased by {family.holders[0].holder}.")
            is_known = is_at_hub or self._planner.exists(name)
            with family.agents_locks():
                erasure = self._context.hub.erasing(request, ()) if is_known else None
                self._apply(family, is_quiet=not any(plan.erased for plan in family.plans))
            self._context.hub.erased(name, erasure)
            return family.reply(dry_run=False)

    def compact_catalog(self) -> list[str]:
        """Returns what that couldn't reach."""
        with self._space.reserve():
            return compact(self._context.catalog)

    def erase_here(
        self,
        name: StoreName,
        selection: Selection,
        erasure: digest.Erasure,
        timing: Timing | None,
        spares: Spares,
        before: Callable[[Family], None],
    ) -> None:
        """Apply another host's erasure. No lease holds that back, and its error names no file."""
        planned = self._planner.planned(name, selection, erasure, timing=timing, spares=spares)
        with self._space.reserve(), planned as family:
            before(family)
            # Before, since a later try can't tell them. The steps may find more.
            for plan in family.plans:
                self.report_unsure(plan.store, plan.doubted)
            told = [set(plan.doubted) for plan in family.plans]
            try:
                self._apply(family)
            except CannotErase:
                raise CannotErase(_UNFINISHED if family.has_failed_step() else _UNCUT) from None
            finally:
                for plan, known in zip(family.plans, told, strict=True):
                    self.report_unsure(plan.store, plan.doubted - known)

    def planned_here(
        self, name: StoreName, selection: Selection, erasure: digest.Erasure, timing: Timing
    ) -> AbstractContextManager[Family]:
        """The plans that `erase_here` would make, to be read and never applied."""
        return self._planner.planned(name, selection, erasure, timing=timing)

    def report_unsure(self, name: StoreName, paths: Collection[str]) -> None:
        """Tell of files that may be an erased one, where there may be no reply to name them."""
        if paths:
            some = sorted(paths)[:_MOST_NAMED]
            self._context.emit(Event.ERASURE_UNSURE, name, count=len(paths), paths=some)

    def contents(self, name: StoreName, spares: Spares) -> Iterator[Content]:
        """What to search for the text behind another host's erasure, which has only its digest."""
        return self._planner.contents(name, spares)

    def holds_anything(self, name: StoreName) -> bool:
        return self._planner.holds_anything(name)

    def _share_and_apply(self, request: Erase, family: Family) -> Erased:
        erasure = self._context.hub.erasing(request, family.former())
        self._apply(family)
        self._context.hub.erased(family.name, erasure)
        return family.reply(dry_run=False)

    def _apply(self, family: Family, *, is_quiet: bool = False) -> None:
        failure = None
        try:
            family.take_steps()
        except FAULTS as error:
            failure = type(explain(error)).__name__
            raise
        finally:
            self._context.removed.finish()
            count = sum(each.count for plan in family.plans for each in plan.erased)
            if count or not (is_quiet or family.selection == Selection()):
                fields = {"count": count, "stuck": len(family.stuck()) or None, "failed": failure}
                self._context.emit(
                    Event.ERASED, family.name, scope=family.selection.scope, **fields
                )
        if stuck := family.stuck():
            if family.has_failed_step():
                advice = f"Erase the {family.selection.scope} again once that is mended."
            elif not family.selection.text:
                advice = "Erase each such file with --path once that is mended."
            else:
                advice = "Erase that file with --path, and then the text again."
            raise CannotErase(f"{'; '.join(stuck[:5])}. Every other match is erased. {advice}")


@contextmanager
def naming_no_file() -> Iterator[None]:
    """Around an erasure whose failure is logged, since its error could name what was to go."""
    try:
        yield
    except Unreadable:
        raise
    except FAULTS as error:
        kind = type(explain(error)).__name__
        raise CannotErase(f"an erasure failed with {kind}. Run it again to see why.") from None
