"""Planning an erasure: what each location holds of it, and the steps that remove that.

A store and its conversations are a family, and are planned together, with all their locks held.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import filterfalse
from typing import TypeVar

from memoryd import fs
from memoryd.host.admin.erase_locations import Locations
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.refill import Refill
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.admin import NOT_REACHED, Erased, Erasure
from memoryd.model.erasing import digest
from memoryd.model.erasing.content import Content
from memoryd.model.errors import StoreBusy
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Runtime
from memoryd.store.erase import open_databases
from memoryd.store.erase.files import LiveFiles
from memoryd.store.erase.plan import MOST_LINES, Location, Plan, Selection, Showing, Timing
from memoryd.store.records.table import Records
from memoryd.store.store import Store

T = TypeVar("T")
Spares = Callable[[StoreName], bool]
"""Whether a conversation is left out of its family."""


def spares_none(name: StoreName) -> bool:
    return False


@dataclass
class Family:
    """The plans for a store and its conversations, while all their locks are held."""

    name: StoreName
    selection: Selection
    plans: list[Plan]
    holders: list[Lease]
    """The live leases that call for --force: none, if nothing matches."""

    def stuck(self) -> list[str]:
        return list(dict.fromkeys(each for plan in self.plans for each in plan.stuck))

    def has_failed_step(self) -> bool:
        return any(plan.has_failed_step for plan in self.plans)

    def former(self) -> set[tuple[str, str]]:
        """The erased file's earlier names, for hosts that haven't heard of its present one."""
        return {
            (path, each)
            for plan in self.plans
            for path, digests in plan.same.former.items()
            for each in (digests if path in plan.same.live else {*digests, ""})
        }

    @contextmanager
    def agents_locks(self) -> Iterator[None]:
        """Take them all first, so that one that stays held refuses an erasure that hasn't begun."""
        with ExitStack() as stack:
            for plan in self.plans:
                for lock in plan.agents_locks:
                    stack.enter_context(lock())
            yield

    def take_steps(self) -> None:
        for plan in self.plans:
            for step in plan.first_steps:
                with suppress(SetAside):  # A later step removes that database.
                    step()
        for plan in self.plans:
            for step in plan.steps:
                step()

    def reply(self, *, dry_run: bool) -> Erased:
        plans = self.plans
        lines = [line for plan in plans for line in plan.lines.values()] if dry_run else []
        not_reached = [each for plan in plans for each in plan.not_reached]
        return Erased(
            store=str(self.name),
            erased=[each for plan in plans for each in plan.erased],
            leases=[lease for plan in plans for lease in plan.ended],
            not_reached=[*self.stuck(), *NOT_REACHED, *dict.fromkeys(not_reached)],
            dry_run=dry_run,
            lines=lines[:MOST_LINES],
            more_lines=len(lines) > MOST_LINES,
            other_case=len({each for plan in plans for each in plan.other_case}),
            needs_force=bool(self.holders),
        )


@dataclass
class Planner:
    """Asks every location for its part of an erasure. It applies nothing itself."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _mounts: Mounts
    _locations: Locations
    _refill: Refill

    def exists(self, name: StoreName) -> bool:
        """Whether this host has any store of the family."""
        return any(map(self._stores.exists, self._names(name)))

    def search(self, name: StoreName, selection: Selection, showing: Showing) -> list[Plan]:
        """The plans for one store alone, which are never applied."""
        with self._stores.lock(name) as locked:
            return list(self._plans(locked, selection, None, showing))

    def late_copies(self, family: Family, unsure: list[str]) -> list[str]:
        """What may be the erased file, among those that a pull has brought since its plan."""
        with self._stores.lock(family.name) as locked, suppress(*FAULTS):
            for done in family.plans:
                if (store := locked.find()) and done.store == store.name and done.same.live:
                    plan = replace(done, not_reached=[])
                    for path in (each for each in unsure if not plan.takes(each)):
                        plan.doubt(f"{store.files_path}/{path}", path)
                    LiveFiles(self._snapshots.editors.of(store)).name_new_copies(plan)
                    return list(dict.fromkeys(plan.not_reached))
        return []

    def contents(self, name: StoreName, spares: Spares) -> Iterator[Content]:
        """All that a family holds. It takes the locks only for moments, so tasks go on.

        If some files wouldn't keep still it raises StoreBusy, after everything else.
        """
        busy = None
        for member, location in self._every_location(name, spares):
            try:
                for content in self._in_steps(member, location.contents):
                    yield replace(content, read=partial(self._in_steps, member, content.read))
            except SetAside:  # Then it goes whole.
                continue
            except StoreBusy as error:
                busy = error
        if busy:
            raise busy

    def holds_anything(self, name: StoreName) -> bool:
        """In its own folder, whatever its conversations hold."""
        with self._stores.lock(name) as locked:
            places = (
                e for store in locked.every_folder() for e in self._locations.in_folder(store)
            )
            return any(True for location in places for _ in location.contents())

    def _every_location(
        self, name: StoreName, spares: Spares
    ) -> Iterator[tuple[StoreName, Location]]:
        for member in self._names(name, spares):
            with self._stores.lock(member) as locked:
                places = [e for s in locked.every_folder() for e in self._locations.in_folder(s)]
                places += self._locations.elsewhere(locked)
            if member == name:
                places += self._locations.of_family(name)
            yield from ((member, location) for location in places)

    def _in_steps(self, name: StoreName, make: Callable[[], Iterable[T]]) -> Iterator[T]:
        with self._stores.lock(name):
            items = iter(make())
        while True:
            with self._stores.lock(name):
                item = next(items, None)
            if item is None:
                return
            yield item

    def _names(self, name: StoreName, spares: Spares = spares_none) -> list[StoreName]:
        return sorted([name, *filterfalse(spares, self._index.below(name))])

    @contextmanager
    def planned(
        self,
        name: StoreName,
        selection: Selection,
        foreign: digest.Erasure | None = None,
        *,
        timing: Timing | None = None,
        compacts: bool = True,
        spares: Spares = spares_none,
    ) -> Iterator[Family]:
        """The whole plan for a family, whose locks are held until the block ends."""
        for member in self._names(name, spares):
            self._mounts.end_lapsed(str(member))
        with self._locked(name, spares) as members:
            plans = [
                plan
                for locked in members
                for plan in self._plans(locked, selection, foreign, Showing(), timing)
            ]
            has_match = selection.everything or any(plan.erased for plan in plans)
            for plan in plans:
                plan.family_has_match = has_match
            holders = [lease for locked in members for lease in self._leases.of(locked.name)]
            shared = Plan(name, selection, Runtime())
            for same in (plan.same for plan in plans):
                shared.same.former |= {e: same.former[e] for e in same.former.keys() - same.live}
            _ask(self._locations.of_family(name, compacts=compacts), shared)
            yield Family(name, selection, [*plans, shared], holders if has_match else [])

    @contextmanager
    def _locked(self, name: StoreName, spares: Spares) -> Iterator[list[LockedStore]]:
        """In order. If a conversation has come while we waited, we let go and begin again."""
        while True:
            names = self._names(name, spares)
            with ExitStack() as stack:
                members = [stack.enter_context(self._stores.lock(each)) for each in names]
                if set(self._names(name, spares)) <= set(names):
                    yield members
                    return

    def _plans(
        self,
        locked: LockedStore,
        selection: Selection,
        foreign: digest.Erasure | None,
        showing: Showing,
        timing: Timing | None = None,
    ) -> Iterator[Plan]:
        """Homes come after the folder, so that what is saved from one meets files that are cut."""
        runtime = self._snapshots.editors.of(locked.find() or locked.at()).runtime
        warn = partial(self._warn_writers, locked.name)
        new_plan = partial(
            Plan,
            locked.name,
            selection,
            runtime,
            removed=self._context.removed,
            foreign=foreign,
            timing=timing,
            warn_writers=warn,
            showing=showing,
        )
        self._find_copies(locked, last := new_plan())
        if selection.path:  # A task may have renamed a file, and the store not have heard of it.
            for location in self._locations.elsewhere(locked):
                with suppress(*FAULTS):  # Its plan says what can't be read.
                    for content in (each for each in location.contents() if last.takes(each.path)):
                        last.same.add(content.path, content.read())
        for store in locked.every_folder():
            plan = new_plan(replace(last.same, versions=set()), is_trashed=store.trashed)
            if selection.everything:
                place, count = "trash" if store.trashed else "store", len(store.scan().files)
                plan.erased.append(Erasure(str(store.name), place, None, count))
                plan.steps.append(partial(self._destroy, locked, store))
            else:
                self._snapshots.editors.collect(store)
                if (selection.path or (foreign and foreign.had)) and not store.trashed:
                    self._record_renames(store, plan)
                _ask(self._locations.in_folder(store), plan)
                plan.steps = [partial(self._change, locked, store, plan, plan.steps)]
            yield plan
        _ask(self._locations.elsewhere(locked), last)
        yield last

    def _find_copies(self, locked: LockedStore, plan: Plan) -> None:
        """Only a store that goes whole can't get anything back from one that is missed."""
        try:
            self._refill.require(locked)
            is_lost = any(store.may_have_unlisted_copies() for store in locked.every_folder())
        except FAULTS:
            if not plan.selection.everything:
                raise
            is_lost = True
        if is_lost:
            plan.not_reached.append(f"any copies of {locked.name} in homes, whose record is lost")

    def _record_renames(self, store: Store, plan: Plan) -> None:
        """Take a snapshot, since a rename that came with an edit shows only in a change."""
        cause = "write" if self._leases.of(store.name) else "found"
        try:
            if plan.foreign or any(plan.takes(entry.path) for entry in store.scan().files):
                self._snapshots.snapshot_if_changed(store, cause, strict=True)
        except FAULTS:
            plan.not_reached.append("a name that it had until just now, since a snapshot failed")

    # The steps

    def _warn_writers(self, name: StoreName, id: str | None) -> None:
        """With no lease's id, the file was the store's own, and any task in place may have it."""
        for lease in (*self._leases.of(name), *self._leases.lapsed_of(name)):
            if lease.access.writes and (lease.id == id if id else lease.access.in_place):
                outcome = self._leases.standing(lease).outcome
                outcome.warn(
                    f"A file was erased from {name} while this task may have had it open. "
                    "What it wrote to that file afterwards, without opening it again, isn't kept."
                )
                self._leases.keep_outcome(lease, outcome)

    def _destroy(self, locked: LockedStore, store: Store) -> None:
        with store.lock.changing():
            with suppress(OSError), store.folder() as folder:
                open_databases.remove_below(self._context.removed, folder, ["files"])
            locked.destroy(store)
        fs.sync_paths(self._root, ["staging"])

    def _change(
        self, locked: LockedStore, store: Store, plan: Plan, steps: list[Callable[[], object]]
    ) -> None:
        """Take the steps in a store's folder, and have the index follow."""
        with store.lock.changing():
            if plan.erased:
                self._index.mark_snapped(store, None)
            for step in steps:
                with suppress(SetAside):  # The last step removes it.
                    step()
            locked.clear_staging()
            self._index.update(store, store.scan())
            if store.has_database():
                with store.database() as db:
                    totals = Records(db, self._context.clock.now()).totals()
                self._index.note_records(store.name, totals)
            locked.count_held()


def _ask(locations: list[Location], plan: Plan) -> None:
    for location in locations:
        with suppress(SetAside):  # A later location finds it, and takes it whole.
            location.plan(plan)
