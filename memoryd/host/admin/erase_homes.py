"""Homes as a location: copies, folders that took a link's place, and handovers.

Erasing all of a store ends its leases. For a text or a path they go on wherever they can. Files are
cut in place, and the copy remembers the erasure (see `mounts.copies.erased`). Only a link lease
whose link has been replaced by a folder with a match is ended, since nothing filters what it writes
there.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd import fs
from memoryd.host.admin import erase_leftovers
from memoryd.host.admin.erase_home_files import HandedOver, InHome, LeftAside, in_store
from memoryd.host.mounts import being_erased, homes
from memoryd.host.mounts.copies.erased import ErasureFilter, Sieve
from memoryd.host.mounts.copies.lifecycle import Copies, fingerprint
from memoryd.host.mounts.copies.table import Copy, CopyTable, State
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.locked import LockedStore
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.traces import Traces
from memoryd.store.erase import heirs
from memoryd.store.erase.plan import Location, Plan, Selection
from memoryd.store.erase.tables import History, MergeBases
from memoryd.store.erase.tree import Tree
from memoryd.store.files import places


@dataclass
class HomeParts:
    """The parts of the host that `Homes` works with."""

    leases: Leases
    table: CopyTable
    copies: Copies
    handovers: Handovers
    migrator: Migrator
    mounts: Mounts
    filter: ErasureFilter


@dataclass
class Homes(Location):
    """What tasks' homes hold of one store, and the names of files in the rows about its copies."""

    covers = ("catalog.db/copies", "store.db/copies", "catalog.db/handovers")
    _parts: HomeParts
    _locked: LockedStore
    _unsearched: set[str] = field(default_factory=set)
    """The copies that are out of reach, or whose files may be another task's."""
    _traced: dict[tuple[str, str | None], Traces] = field(default_factory=dict)
    """By copy and erased path."""

    def _leases(self) -> list[Lease]:
        name, leases = self._locked.name, self._parts.leases
        copies = (copy.lease for copy in self._parts.table.of(name))
        found = *copies, *leases.lapsed_of(name), *leases.of(name)
        return [lease for lease in {each.id: each for each in found}.values() if lease.places]

    def _trees(self) -> Iterator[tuple[InHome, Provenance | None]]:
        """Each with whose its files are, or with None if its home is out of reach."""
        for lease in self._leases():
            tree = InHome(lease, lease.places, "homes" if lease.access.in_place else "copies")
            copy = self._parts.copies.find(self._locked, lease.id)
            if copy and copy.state in (State.MAKING, State.CLEARED):
                continue
            if copy:
                tree.is_saved = copy.state.merges
                tree.sieve = partial(Sieve, self._parts.filter, copy)
            else:
                is_ended = self._parts.leases.standing(lease).was_erased
                tree.is_saved = lease.access.writes and not is_ended
            whose = self._parts.mounts.whose_files(self._locked, lease)
            if whose and os.path.isdir(f"{lease.home}/{homes.being_erased(lease.id)}"):
                yield LeftAside.of(tree), Provenance.TASKS
            yield tree, whose
        for handover in self._parts.handovers.of(self._locked.name):
            is_there = False
            with suppress(OSError):
                is_there = handover.lease.has_home()
            yield HandedOver.of(handover), Provenance.TASKS if is_there else None

    def contents(self) -> Iterator[Content]:
        for tree, whose in self._trees():
            if whose not in (None, Provenance.OTHERS):
                yield from tree.contents()

    def plan(self, plan: Plan) -> None:
        outcomes = self._parts.leases.outcomes_of(str(self._locked.name))
        unsaved = (path for _, outcome in outcomes for path in outcome.get("unsaved", ()))
        erase_leftovers.name_what_is_set_aside(plan, unsaved)
        for lease in self._leases():
            erase_leftovers.name_backups(plan, lease)
        erase_leftovers.name_left_files(plan, self._parts.leases, self._parts.table)
        erase_leftovers.name_lost_shares(plan, self._parts.leases)
        erase_leftovers.name_transcripts(
            plan, self._parts.leases.with_transcripts(self._locked.name)
        )
        if plan.selection.everything:
            copies = self._parts.table.of(self._locked.name)
            plan.report("copies", None, sum(each.state is not State.ERASED for each in copies))
            plan.ended += [lease.id for lease in self._parts.leases.of(self._locked.name)]
            plan.first_steps.append(partial(self._revoke_all, plan))
            return
        plan.first_steps += partial(self._remove_unmade, plan), partial(self._mark_copies, plan)
        for tree, whose in self._trees():
            if whose in (Provenance.LEASED, Provenance.TASKS):
                self._find_heirs(plan, tree)
                self._plan_cuts(plan, tree)
            else:
                self._unsearched.add(tree.lease.id)
                self._plan_to_leave(plan, tree, whose)
        if plan.foreign and plan.selection.path:
            # Now, so that a copy's merges leave out no line that is too late to be kept.
            for copy in (each for each in self._parts.table.of(plan.store) if each.state.merges):
                for each in plan, *_by_old_names(plan, copy):
                    self._traces(each, copy, plan.foreign.salt)

    def _find_heirs(self, plan: Plan, tree: InHome) -> None:
        store, lease = self._locked.with_database(), tree.lease
        has_a_name = plan.selection.path or plan.same.former
        if store and has_a_name and tree.place == "copies" and lease.access.writes:
            with tree.open() as home:
                heirs.find_in_copy(store, plan, lease.id, home, places.scan(home, lease.runtime))

    def _plan_cuts(self, plan: Plan, tree: InHome) -> None:
        steps, stuck, reported = len(plan.steps), len(plan.stuck), len(plan.erased)
        if not tree.plan(plan):
            return
        paths = [each.path for each in plan.erased[reported:] if each.path]
        what = f"{', '.join(paths[:5]) or 'files'} in {tree.lease.home}"
        if plan.timing and tree.place != "copies":  # Only history can tell its old lines.
            plan.first_steps.append(partial(_or_stuck, plan, what, plan.steps[steps:]))
        if tree.place == "copies":
            plan.steps.insert(steps, partial(self._warn_of_refused, tree))
            plan.steps.append(partial(self._follow_cuts, tree, self._is_untouched(tree)))
        elif tree.place == "homes" and len(plan.stuck) == stuck:
            if self._parts.leases.is_live(tree.lease):
                plan.ended.append(tree.lease.id)
            plan.steps.append(partial(self._save_and_end, tree.lease))
        plan.steps[steps:] = [partial(_or_stuck, plan, what, plan.steps[steps:])]
        if tree.place == "copies" and plan.same.former:  # While the store still knows those names.
            plan.first_steps.append(plan.steps.pop())

    def _plan_to_leave(self, plan: Plan, tree: InHome, whose: Provenance | None) -> None:
        lease = tree.lease
        if whose is None and (tree.place != "homes" or self._parts.leases.is_live(lease)):
            plan.not_reached.append(homes.out_of_reach(lease))
        elif whose is Provenance.UNCERTAIN:
            trial = Plan(plan.store, plan.selection, plan.runtime)
            if not (tree.plan(trial) or trial.stuck):
                return
            plan.not_reached.append(
                f"files in {lease.home} that may be {lease.holder}'s or a later task's"
            )
            if tree.place == "homes":  # Its release then sets them aside, and says so.
                plan.steps.append(partial(self._parts.mounts.revoke, self._locked, lease))

    # The steps

    def _revoke_all(self, plan: Plan) -> None:
        self._parts.migrator.discard_all(self._locked)
        plan.not_reached += self._parts.mounts.revoke_all(self._locked)
        for copy in self._parts.table.of(self._locked.name):
            self._parts.filter.forget(copy)
            bare = replace(copy, erasures=[], traces={})
            self._parts.table.save(_without_names(bare, lambda _: True))

    def _remove_unmade(self, plan: Plan) -> None:
        """What failed mounts have left half made. No task has had that, and it isn't searched."""
        for copy in self._parts.table.of(self._locked.name):
            is_left, staged = copy.state is State.MAKING, homes.hidden(copy.id)
            with suppress(OSError), copy.lease.open_home() or nullcontext() as home:
                if home and is_left:
                    self._parts.copies.remove(self._locked, copy, home, Outcome())
                elif home and (is_left := home.is_folder(staged)):
                    fs.remove_tree(home, staged)
                is_left &= home is None
            if is_left:
                plan.not_reached.append(f"what a failed mount has left in {copy.lease.home}")

    def _mark_copies(self, plan: Plan) -> None:
        """Before any base is cut, or a failure could leave the text looking newly added."""
        erasure = plan.remembered()
        for copy in self._parts.table.of(self._locked.name):
            marked = _without_names(copy, plan.is_named)
            is_concerned = plan.family_has_match or copy.id in self._unsearched
            if erasure and is_concerned and copy.state.merges and erasure not in copy.erasures:
                marked = self._remembering(marked, erasure, plan)
            if copy.state.merges:
                for by_old_name in _by_old_names(plan, copy):
                    if remembered := by_old_name.remembered():
                        marked = self._remembering(marked, remembered, by_old_name)
            # The store's record may have names that the catalog's no longer has.
            if is_concerned or marked != copy:
                self._parts.copies.save(self._locked, marked)

    def _remembering(self, copy: Copy, erasure: Erasure, plan: Plan) -> Copy:
        copy = replace(copy, erasures=[*copy.erasures, erasure])
        if erasure.scope == "path":
            traces = {erasure.id: self._traces(plan, copy, erasure.salt)}
            copy = replace(copy, traces=copy.traces | traces)
        if plan.selection != Selection():
            self._parts.filter.learn(copy, erasure, plan.selection)
        return copy

    def _traces(self, plan: Plan, copy: Copy, salt: str) -> Traces:
        """Of all that its task may have read at the erased path."""
        if (key := (copy.id, plan.selection.path)) not in self._traced:
            self._traced[key] = self._read_traces(plan, copy, salt)
        return self._traced[key]

    def _read_traces(self, plan: Plan, copy: Copy, salt: str) -> Traces:
        sources: list[Tree | Location] = []
        if is_searched := copy.id not in self._unsearched:
            sources.append(InHome(copy.lease, copy.lease.places, "copies"))
        if store := self._locked.with_database():
            sources += [MergeBases(store), History(store)]
        erased = (each for source in sources for each in source.contents() if plan.takes(each.path))
        try:
            return Traces.of(salt, erased, is_complete=is_searched)
        except FAULTS:
            return Traces(salt)

    def _is_untouched(self, tree: InHome) -> bool:
        """Whether it is a read-only copy that its task hasn't changed."""
        if (copy := self._parts.copies.find(self._locked, tree.lease.id)) and copy.fingerprint:
            with tree.open() as home:
                return copy.fingerprint == fingerprint(tree.lease, home)
        return False

    def _warn_of_refused(self, tree: InHome) -> None:
        if tree.refused:
            outcome = self._parts.leases.standing(tree.lease).outcome
            outcome.warn(being_erased.refusal(tree.lease.store))
            self._parts.leases.keep_outcome(tree.lease, outcome)

    def _follow_cuts(self, tree: InHome, was_untouched: bool) -> None:
        """Know the copy by its files as they are now, and keep their padding out of the store."""
        if (copy := self._parts.copies.find(self._locked, tree.lease.id)) is None:
            return
        with tree.open() as home:
            copy = self._parts.copies.claim(copy, home)
            if was_untouched:
                copy = replace(copy, fingerprint=fingerprint(tree.lease, home))
                self._parts.copies.save(self._locked, copy)
        if tree.paddings:
            added = {p: [*copy.paddings.get(p, []), *sizes] for p, sizes in tree.paddings.items()}
            self._parts.copies.save(self._locked, replace(copy, paddings=copy.paddings | added))

    def _save_and_end(self, lease: Lease) -> None:
        with InHome(lease, [], "homes").open() as home:
            for place in (each for each in lease.places if homes.is_real(home, each)):
                try:
                    self._parts.migrator.rescue(self._locked, lease, home, place, Outcome())
                except FAULTS:
                    if homes.is_real(home, place):  # Otherwise a handover has it, and goes on.
                        raise
        self._parts.mounts.revoke(self._locked, lease)


def _by_old_names(plan: Plan, copy: Copy) -> list[Plan]:
    """One for each earlier name that the erased file still has in the copy."""
    paths = plan.same.old_names.get(copy.id, ())
    return [Plan(plan.store, Selection(path=path), plan.runtime) for path in paths]


def _without_names(copy: Copy, goes: Callable[[str], bool]) -> Copy:
    """It knows a few of its files by name. Those of its places are the runtime's, and stay."""
    lease = copy.lease
    own = {place.home for place in lease.places}
    kept = {
        path: identity
        for path, identity in copy.identities.items()
        if path in own or not goes(in_store(lease, lease.places, path))
    }
    paddings = {path: sizes for path, sizes in copy.paddings.items() if not goes(path)}
    return replace(copy, identities=kept, paddings=paddings)


def _or_stuck(plan: Plan, what: str, steps: list[Callable[[], object]]) -> None:
    """Trouble in one home doesn't hold up the rest of the erasure."""
    try:
        for step in steps:
            step()
    except FAULTS as error:
        plan.stuck.append(f"{what} may still hold it: {str(explain(error)).rstrip('.')}")
        plan.has_failed_step = True
