"""Finding a text in every store, and erasing it there. Both go by an erasure's own plans."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from memoryd.host.admin.erase import Eraser, naming_no_file
from memoryd.host.admin.erase_plans import Planner
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.registry import Stores
from memoryd.model.api import admin as api
from memoryd.model.errors import CannotErase, HubUnavailable, StoreBusy
from memoryd.model.names import StoreName
from memoryd.model.units import counted
from memoryd.store.erase.plan import MOST_LINES, Plan, Selection, Showing

_MOST_FOUND = 1000
_ROUNDS = 3
"""How often to look for stores that were made, by a fork say, while the others were erased."""
_NOT_REACHED = "exports and backups", "what a running task has already read"


@dataclass
class WholeHost:
    """Takes the stores one family at a time, so that tasks on the others go on."""

    _context: Context
    _stores: Stores
    _leases: Leases
    _pending: PendingRequests
    _planner: Planner
    _eraser: Eraser

    # Finding

    def grep(self, request: api.Grep) -> api.Matches:
        selection = _selection(request)
        showing = Showing(_MOST_FOUND, in_each_place=True, sensitive=request.sensitive)
        names = sorted(e for e in self._stores.every_name() if str(e).startswith(request.prefix))
        found: list[api.Match] = []
        warnings: list[str] = []
        with self._context.progress.of("searching", len(names)) as advance:
            for name in names:
                try:
                    for plan in self._planner.search(name, selection, showing):
                        found += _matches(plan)
                        warnings += (f"Not searched: {each}." for each in plan.unsearched())
                except FAULTS as error:
                    warnings.append(f"{name} isn't searched: {explain(error)}")
                if len(found) > _MOST_FOUND:
                    break
                advance(1)
        warnings += self._only_at_hub(request.prefix, names)
        return api.Matches(found[:_MOST_FOUND], len(found) > _MOST_FOUND, warnings)

    def _only_at_hub(self, prefix: str, here: Iterable[StoreName]) -> list[str]:
        try:
            others = set(self._context.hub.names()).difference(here)
        except HubUnavailable as error:
            return [f"Stores that only the hub has aren't searched: {error}"]
        if not (names := sorted(str(each) for each in others if str(each).startswith(prefix))):
            return []
        return [f"Only the hub has these, so they aren't searched: {_some(names)}."]

    # Erasing

    def erase(self, request: api.EraseAll) -> api.Erased:
        _selection(request)
        if request.dry_run:
            return self._erase(request)
        with self._eraser.every_store:
            if not request.force:
                leased = sorted(_families(lease.name for lease in self._leases.all()))
                trial = replace(request, dry_run=True)
                if busy := [str(name) for name in leased if self._one(trial, name).needs_force]:
                    raise StoreBusy(
                        f"tasks hold stores that have a match: {_some(busy)}. Nothing was erased. "
                        "Wait, or pass --force."
                    )
            return self._pending.run(request, lambda: self._erase(request))

    def finish(self, request: api.EraseAll) -> api.Erased:
        """Finish an erasure that a crash cut off."""
        with naming_no_file():
            return self._erase(replace(request, force=True))

    def _erase(self, request: api.EraseAll) -> api.Erased:
        hub, text = self._context.hub, _selection(request).text
        at_hub: set[StoreName] = set()
        hub_fault = None
        try:
            at_hub = set(hub.names())
        except HubUnavailable as error:
            hub_fault = error
        done: dict[StoreName, api.Erased] = {}
        failed: dict[StoreName, str] = {}
        for _ in range(_ROUNDS):
            names = sorted(self._every_family(at_hub) - done.keys() - failed.keys())
            with self._context.progress.of("erasing", len(names)) as advance:
                for name in names:
                    try:
                        done[name] = self._one(request, name, is_at_hub=name in at_hub)
                    except FAULTS as error:  # It doesn't hold up the others.
                        failed[name] = str(explain(error))
                    advance(1)
        not_reached = [] if request.dry_run else self._eraser.compact_catalog() + hub.deliver_all()
        assert text is not None
        every_name = map(str, sorted(self._stores.every_name()))
        if named := [each for each in every_name if text.is_in_string(each)]:
            not_reached.append(f"the names of the stores {_some(named)}; erase or rename those")
        if request.dry_run:
            not_reached += (f"{name}: {why}" for name, why in failed.items())
            not_reached += self._only_at_hub("", self._stores.every_name())
        elif failed:
            causes = "; ".join(f"{name}: {why}" for name, why in list(failed.items())[:5])
            raise CannotErase(
                f"it may remain in {_some(list(map(str, failed)))}, and is erased in the other "
                f"{counted(len(done), 'store')}. {causes}"
            )
        elif hub_fault:
            raise HubUnavailable(
                "it is erased in this host's stores, but not in those that only the hub or other "
                f"hosts have. Run it again once the hub answers: {hub_fault}"
            )
        return _joined(list(done.values()), not_reached, dry_run=request.dry_run)

    def _every_family(self, at_hub: set[StoreName]) -> set[StoreName]:
        """Also those that have gone, whose files the catalog may still name."""
        remembered = map(StoreName.parse, self._context.events.stores())
        return _families([*self._stores.every_name(), *at_hub, *remembered])

    def _one(
        self, request: api.EraseAll, name: StoreName, *, is_at_hub: bool = False
    ) -> api.Erased:
        terms = {key: value for key, value in vars(request).items() if key != "request_id"}
        return self._eraser.erase_among_others(api.Erase(str(name), **terms), is_at_hub=is_at_hub)


def _selection(request: api.Grep | api.EraseAll) -> Selection:
    return Selection.of(api.Erase("", text=request.text, ignore_case=request.ignore_case))


def _families(names: Iterable[StoreName]) -> set[StoreName]:
    return {StoreName(name.parts[:2]) for name in names}


def _some(names: list[str]) -> str:
    return ", ".join(names[:20]) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def _matches(plan: Plan) -> list[api.Match]:
    """Its lines, and then each file that matches and has none to show, such as a database."""
    lines = [(each.place, each.path, each.text) for each in plan.lines.values()]
    shown = {path for _, path, _ in lines}
    others = [(place, path, None) for place, path in plan.holding if path not in shown]
    return [api.Match(str(plan.store), plan.is_trashed, *each) for each in (*lines, *others)]


def _joined(replies: list[api.Erased], not_reached: list[str], *, dry_run: bool) -> api.Erased:
    lines = [line for each in replies for line in each.lines]
    own = (place for each in replies for place in each.not_reached if place not in api.NOT_REACHED)
    return api.Erased(
        store="*",
        erased=[place for each in replies for place in each.erased],
        leases=[lease for each in replies for lease in each.leases],
        not_reached=list(
            dict.fromkeys([*own, *(e.rstrip(".") for e in not_reached), *_NOT_REACHED])
        ),
        dry_run=dry_run,
        lines=lines[:MOST_LINES],
        more_lines=len(lines) > MOST_LINES or any(each.more_lines for each in replies),
        other_case=sum(each.other_case for each in replies),
        needs_force=any(each.needs_force for each in replies),
    )
