"""A lease after its mount: renewing it, and ending it in each of the ways that it can end."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.being_erased import BeingErased
from memoryd.host.mounts.checks import losses, quick_checks
from memoryd.host.mounts.checks.secret_checks import SecretChecks
from memoryd.host.mounts.copies.table import CopyTable
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.modes.base import Mode, Visit
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.mounts.refill import Refill
from memoryd.host.mounts.task_files import TaskFiles
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import ERASED, Leases
from memoryd.host.state.locks import Locks
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import host as api
from memoryd.model.errors import NoSuchLease
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import quoted
from memoryd.store.changes import table
from memoryd.store.store import Store

RELEASED = "released"
ENDED_BY_ERASURE = "An erasure ended this lease, so nothing that the task wrote after it is kept."


@dataclass
class Mounts:
    """Ends leases: it saves what the task left, ends the lease, and only then clears the home.

    An end that can't save raises, and the lease stays. Anything that it can never save is named in
    the outcome, which the lease keeps for whoever releases it.
    """

    _context: Context
    _stores: Stores
    _index: Index
    _space: Space
    _leases: Leases
    _snapshots: Snapshots
    _home_locks: Locks
    _copy_table: CopyTable
    _modes: Mapping[str, Mode]
    _holds: Holds
    _task_files: TaskFiles
    _secrets: SecretChecks
    _checks: quick_checks.QuickChecks
    _being_erased: BeingErased
    _refill: Refill

    @contextmanager
    def visiting(self, lease: Lease, successors: Sequence[Lease] = ()) -> Iterator[Visit]:
        """Hold the lease's locks, and open its home if that is still there."""
        with (
            self._home_locks.of(lease.home or lease.id),
            self._stores.lock(lease.name) as locked,
            self._visit(locked, lease, successors) as visit,
        ):
            yield visit

    @contextmanager
    def _visit(
        self, locked: LockedStore, lease: Lease, successors: Sequence[Lease] = ()
    ) -> Iterator[Visit]:
        now = self._leases.standing(lease)
        with now.lease.open_home() or nullcontext() as home:
            yield Visit(
                lease=now.lease,
                locked=locked,
                home=home,
                is_live=now.is_live,
                claims_home=now.claims_home,
                was_erased=now.was_erased,
                outcome=now.outcome,
                successors=successors,
            )

    # On request

    def release(self, request: api.Release) -> api.Released:
        # A copy knows its lease even if its mount failed at the last step, or a catalog was lost.
        copy = None if self._find(request.lease) else self._copy_table.find(request.lease)
        lease = copy.lease if copy else self._leases.get(request.lease)
        return self.give_up(lease, Ending.FAILED if request.failed else Ending.RELEASED, RELEASED)

    def give_up(self, lease: Lease, ending: Ending, reason: str) -> api.Released:
        """End it for good, with its conversation's and its shared stores'."""
        outcome, erased = Outcome(), False
        for each in self._with_companions(lease):
            with self.visiting(each) as visit:
                self.end(visit, ending, reason)
            outcome.include(visit.outcome)
            erased = erased or (visit.was_erased and each is lease)
        self._name_lost_copies(lease, outcome)
        may_hold = lease.holds_files or lease.shared or self._context.settings.policy
        held = self._held(lease) if may_hold else {}
        outcome.warn(
            *(
                f"change {id} of {store} is held. See `memoryd changes review {quoted(store)}`."
                for store, id in held.items()
                if store != lease.store
            )
        )
        return api.Released(
            lease=lease.id,
            store=lease.store,
            erased=erased,
            migration=outcome.migration,
            warnings=outcome.all_warnings(),
            unsaved=list(outcome.unsaved),
            held=held.get(lease.store),
        )

    def _name_lost_copies(self, lease: Lease, outcome: Outcome) -> None:
        """Those of its further stores, whose leases a new catalog hasn't got back."""
        for store, id in lease.companions.items():
            if not self._leases.find(id) and homes.has_marker(lease, id):
                outcome.leave(
                    f"{lease.home}/{homes.marker(id)}",
                    f"marks a copy of {store} that isn't saved, as the record of it can't be read. "
                    "Mend the store and release again, or `memoryd import` the copy.",
                )

    def _held(self, lease: Lease) -> dict[str, str]:
        """The ids of what its task has had held, by store."""
        sources = {each.name: each for each in self._with_companions(lease)}
        if lease.grant and lease.grant.user:
            sources.setdefault(StoreName.parse(lease.grant.user), lease)
        held = {}
        for name, source in sources.items():
            with self._stores.lock(name) as locked:
                if (store := locked.find()) and (id := self._holds.of(store, source)):
                    held[str(name)] = id
        return held

    def renew(self, request: api.Renew) -> api.LeaseInfo:
        lease = self._find(request.lease) or self._leases.get(request.lease)
        late = [each for each in self._with_companions(lease) if not self._leases.extend(each)]
        for each in late:
            with self._stores.lock(each.name):  # Its end may have begun.
                if self._leases.is_live(each):
                    self._leases.hold(self._leases.get(each.id))
                elif each is lease:
                    raise NoSuchLease("that lease has ended. Mount the store again.")
        self._leases.emit(Event.RENEWED, lease)
        return self._leases.describe(lease)

    def _find(self, id: str) -> Lease | None:
        """A catalog that was begun anew may not have got it back yet."""
        if found := self._leases.find(id):
            return found
        self._refill.retry()
        return self._leases.find(id)

    def _with_companions(self, lease: Lease) -> list[Lease]:
        ids = filter(None, [lease.conversation, *lease.shared.values()])
        return [lease, *filter(None, map(self._find, ids))]

    # By themselves

    def end_lapsed(self, store: str | None = None, ending: Ending = Ending.LAPSED) -> None:
        for lease in self._leases.all() if store is None else self._leases.of(store):
            with suppress(*FAULTS):  # The lease stays, and the lease monitor retries and logs why.
                self.end_if_lapsed(lease, ending)

    def end_if_lapsed(self, lease: Lease, ending: Ending = Ending.LAPSED) -> None:
        if self._leases.lapse(lease):
            with self.visiting(lease) as visit:
                # It may have been renewed or released while we waited.
                if visit.is_live and (reason := self._leases.lapse(visit.lease)):
                    self.end(visit, ending, reason)

    def clear_lapsed(self, name: StoreName) -> None:
        """Take a store out of the homes of lapsed leases, unless files there are in doubt."""
        for lease in self._leases.lapsed_of(name):
            with self.visiting(lease) as visit:
                if self._modes[lease.mode].examine(visit) is not Provenance.UNCERTAIN:
                    self.end(visit, Ending.FAILED, "store renamed")

    # For an erasure

    def whose_files(self, locked: LockedStore, lease: Lease) -> Provenance | None:
        """Of those at its places. None if its home has gone, has moved, or can't be read."""
        with suppress(OSError), self._visit(locked, lease) as visit:
            if visit.home:
                is_live, mode = visit.is_live, self._modes[lease.mode]
                return Provenance.LEASED if is_live else mode.examine(visit)
        return None

    def revoke_all(self, locked: LockedStore) -> list[str]:
        """Revoke every lease of a store, live or lapsed. Returns what that had to leave alone."""
        copies = (copy.lease for copy in self._copy_table.of(locked.name))
        found = *copies, *self._leases.lapsed_of(locked.name), *self._leases.of(locked.name)
        leases = {lease.id: lease for lease in found}.values()
        return [path for lease in leases for path in self.revoke(locked, lease)]

    def revoke(self, locked: LockedStore, lease: Lease) -> list[str]:
        """End a lease, and destroy what its home holds of the store. Nothing is saved later."""
        mode = self._modes[lease.mode]
        with self._visit(locked, lease) as visit:
            provenance = Provenance.LEASED if visit.is_live else mode.examine(visit)
            mode.discard(visit, provenance)
            if visit.home:
                self._task_files.remove(lease, visit.home)
                fs.remove_tree(visit.home, homes.being_erased(lease.id))
            outcome = Outcome(warnings=[ENDED_BY_ERASURE] if lease.access.writes else [])
            self._leases.end(visit.lease, ERASED, outcome, claims_home=True)
        if lease.home and not visit.home and (visit.is_live or self._copy_table.find(lease.id)):
            return [homes.out_of_reach(visit.lease)]
        if provenance is not Provenance.UNCERTAIN:
            return []
        return [f"files in {visit.lease.home} that may be {lease.holder}'s or a later task's"]

    # The one way out

    def end(self, visit: Visit, ending: Ending, reason: str) -> bool:
        """Returns whether the home is free of it."""
        lease, outcome, mode = visit.lease, visit.outcome, self._modes[visit.lease.mode]
        is_witnessed = visit.is_live and ending is not Ending.FOUND_LAPSED
        provenance = Provenance.LEASED if is_witnessed else mode.examine(visit)
        if visit.claims_home:
            outcome.unsaved.clear()  # What still stays is found again.
        with self._space.reserve():
            if visit.home:
                self._being_erased.clear(visit, visit.home)
            if provenance is Provenance.UNCERTAIN and not ending.is_final:
                why = "changed while the daemon was down, and waits for its lease to be released."
                outcome.leave(lease.home or "", why)
            else:
                mode.save(visit, Ending.ERASED if visit.was_erased else ending, provenance)
            if store := visit.locked.find():
                self._secrets.screen(store, lease, outcome)
                self._look_at_store(visit, store)
            if visit.home:
                self._look_at_home(visit, visit.home)
            elif visit.is_live and lease.home:
                outcome.has_left_files = True
            failed = ending is Ending.FAILED if reason == RELEASED else None
            self._leases.end(
                lease,
                reason,
                outcome,
                claims_home=not ending.is_final,
                failed=failed,
                along=partial(self._index.use, store) if store else lambda: None,
            )
            is_free = ending.is_final and mode.detach(visit)
            if lease.home:
                self._context.removed.leave(lease.home)
            if ending.is_final and store:  # Taking a copy out may have found more.
                self._secrets.screen(store, lease, outcome)
            if ending.is_final and (outcome.unsaved or not is_free):
                self._leases.end(lease, reason, outcome, claims_home=not is_free)
        if outcome.unsaved and visit.claims_home:
            self._leases.emit(Event.UNSAVED, lease, count=len(outcome.unsaved))
        return is_free

    def _look_at_home(self, visit: Visit, home: fs.Folder) -> None:
        """Take our files out, and name what the task saved where its store doesn't reach."""
        lease = visit.lease
        self._task_files.remove(lease, home)
        if visit.claims_home and lease.access.writes and not visit.was_erased:
            known = self._context.settings.every_runtime
            for each in quick_checks.stray_memory(known, lease, home):
                visit.outcome.leave(each.path, f"{each.problem}.")

    def _look_at_store(self, visit: Visit, store: Store) -> None:
        """Take the lease's last snapshot, and warn of what its task may not have meant."""
        lease, outcome = visit.lease, visit.outcome
        if lease.access.writes and (visit.claims_home or lease.access.in_place):
            outcome.warn(*self._snapshots.editors.collect(store, ending=lease))
        if lease.access.writes and visit.claims_home and not visit.was_erased:
            by = lease if outcome.migration and not visit.is_live else None
            if not (visit.merged and visit.merged.is_snapped) or store.has_displaced():
                outcome.warn(*self._snapshots.snapshot_if_changed(store, "release", by=by))
            with suppress(*FAULTS):  # The snapshot has warned of that.
                self._look_at_changes(visit, store)
        if visit.is_live:
            outcome.warn(*self._checks.warnings(lease, store, visit.home))

    def _look_at_changes(self, visit: Visit, store: Store) -> None:
        lease, outcome = visit.lease, visit.outcome
        if store.name.kind == "conversation" or not store.has_database():
            return
        with store.database() as db:
            for row in table.of_source(db, lease.id):
                is_watched = not outcome.has_shrunk and (visit.is_live or outcome.migration)
                if row.state == "live" and is_watched:
                    warnings = losses.warnings(self._context, db, lease, row)
                    outcome.warn(*warnings)
                    outcome.has_shrunk = bool(warnings)
                self._secrets.warn(db, lease, row, outcome)
