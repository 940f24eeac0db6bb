"""The modes in which a task gets a real folder of its own: copy, review and readonly."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar

from memoryd import fs
from memoryd.host.mounts import homes, provenance
from memoryd.host.mounts.copies.lifecycle import Copies, fingerprint
from memoryd.host.mounts.copies.merge import CopyMerger
from memoryd.host.mounts.copies.table import Copy, State
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.modes.base import Beginning, Visit, Watched
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.model.api.host import Migration
from memoryd.model.errors import NoSuchStore, NotFound
from memoryd.store.erase import open_databases
from memoryd.store.files import places
from memoryd.store.files.places import Found
from memoryd.store.files.removed import Removed
from memoryd.store.merge import conflicts
from memoryd.store.store import Location, Store

_ROUNDS = 4
"""How often a copy that is still being written is merged again, before it is left in its home."""


@dataclass
class CopyMode:
    """The task's changes to its copy are merged back, as it runs and when its lease ends."""

    state: ClassVar[State] = State.MERGING

    _migrator: Migrator
    _copies: Copies
    _merger: CopyMerger
    _removed: Removed

    def prepare(self, mount: Beginning) -> Store:
        if mount.is_repeat:  # What the home holds is this very copy.
            return mount.locked.revive_or_create()
        return self._migrator.take_in(mount)

    def attach(self, mount: Beginning, store: Store) -> None:
        assert mount.home is not None
        if not mount.is_repeat:
            copy, owner = Copy(mount.lease, self.state), mount.owner or mount.home.owner()
            self._copies.make(
                mount.locked, copy, mount.home, mount.request.at, owner, mount.outcome
            )

    def watched(self, lease: Lease, store: Location) -> list[Watched]:
        return [Watched(f"{lease.home}/{p.folders[0]}", not p.is_file) for p in lease.places]

    def _copy(self, visit: Visit) -> Copy | None:
        """None once it has been taken out. A lease that claims its home has one, row or no row."""
        copy = self._copies.find(visit.locked, visit.lease.id)
        if copy is None and visit.claims_home:
            state = State.ERASED if visit.was_erased else self.state
            return self._copies.save(visit.locked, Copy(visit.lease, state))
        return copy

    def catch_up(self, visit: Visit, only: Collection[str] | None) -> None:
        if visit.home and (copy := self._copy(visit)) and copy.state.merges:
            copy, so_far = self._copies.claim(copy, visit.home), Outcome()
            visit.merged = self._merger.merge(
                visit.locked, copy, visit.home, None, so_far, only=only
            )
            # Its release tells of these. The files that were merged on the way are no news by then.
            visit.outcome.warn(*so_far.warnings)
            if so_far.migration and so_far.migration.conflicts:
                visit.outcome.add(Migration(conflicts=so_far.migration.conflicts))
                _forget_closed_conflicts(visit)

    def examine(self, visit: Visit) -> Provenance:
        if not (visit.home and (copy := self._copy(visit))):
            return Provenance.TASKS
        return provenance.of_copy(copy, visit.home)

    def save(self, visit: Visit, ending: Ending, provenance: Provenance) -> None:
        if (copy := self._copy(visit)) is None:
            return
        if visit.home is None and ending.is_final and copy.state is not State.CLEARED:
            visit.outcome.has_left_files = True
        if visit.home is None or provenance is Provenance.OTHERS:
            self._save_without_files(visit, copy, ending)
            return
        if provenance is Provenance.UNCERTAIN:
            copy = self._accept_uncertain(visit, copy, visit.home)
        elif provenance is Provenance.LEASED:
            copy = self._copies.claim(copy, visit.home)
        if copy.state.merges:
            # What was made anew in a home that the next task is getting may be that task's.
            is_tasks = not (visit.successors and copy.state is State.CLEARING)
            visit.merged = self._merger.merge(
                visit.locked, copy, visit.home, ending, visit.outcome, is_tasks=is_tasks
            )
            _forget_closed_conflicts(visit)

    def _save_without_files(self, visit: Visit, copy: Copy, ending: Ending) -> None:
        if not copy.state.merges:
            return
        self._merger.merge(visit.locked, copy, None, ending, visit.outcome)
        lost = "What the task wrote in its copy after the last merge isn't kept."
        if visit.home:
            visit.outcome.warn(f"{visit.home.path} was cleared out before the release. {lost}")
        elif ending.is_final:
            homes.report_gone(visit.lease, visit.outcome, lost)

    def _accept_uncertain(self, visit: Visit, copy: Copy, home: fs.Folder) -> Copy:
        """A release is its caller's word that the files are the task's. That saves, but no more."""
        if copy.state is State.READONLY:
            homes.set_aside(home, copy.lease.places, visit.outcome, "took a readonly copy's place")
            return copy
        if copy.state.merges:
            visit.outcome.warn(
                f"Files in {home.path} were made anew after the lease had lapsed. They are taken "
                "as its task's, and nothing is deleted from the store."
            )
            self._merger.forget_replaced(visit.locked, copy, home)
            copy = self._copies.save(visit.locked, replace(copy, state=State.CLEARING))
        return self._copies.claim(copy, home)

    def detach(self, visit: Visit) -> bool:
        if (copy := self._copies.find(visit.locked, visit.lease.id)) is None:
            return True
        if visit.home is None:
            self._copies.forget(visit.locked, copy)
            return True
        if visit.merged is None:
            self._copies.remove(visit.locked, copy, visit.home, visit.outcome)
        elif self._remove_merged(visit, copy, visit.home, visit.merged):
            self._copies.leave(visit.locked, copy, visit.home, visit.outcome)
        else:
            return False
        return True

    def _remove_merged(self, visit: Visit, copy: Copy, home: fs.Folder, merged: Found) -> bool:
        """Remove only what is known to be in the store: a child of the task may still write."""
        for attempt in range(_ROUNDS):
            if merged.unreadable:
                return False
            if copy.state is not State.CLEARING:
                copy = self._copies.save(visit.locked, replace(copy, state=State.CLEARING))
            open_databases.remove_at_rest(self._removed, home, merged.files.values())
            left = places.scan(home, copy.lease.runtime)
            if not (left.files or left.unreadable) and self._copies.remove_the_rest(copy, home):
                return True
            time.sleep(0.01 * attempt)
            merged = self._merger.merge(visit.locked, copy, home, Ending.FAILED, visit.outcome)
        advice = "What it holds so far is kept; release again once it is closed."
        for entry in merged.files.values():
            visit.outcome.leave(home.join(entry.path), f"is still being written. {advice}")
        if not merged.files:
            why = "has files that keep coming or moving. Release again once that has stopped."
            visit.outcome.leave(home.path, why)
        return False

    def discard(self, visit: Visit, provenance: Provenance) -> None:
        copy = self._copy(visit)
        if copy is None or copy.state in (State.MAKING, State.CLEARED):
            if copy and visit.home:
                self._copies.remove(visit.locked, copy, visit.home, visit.outcome)
            return
        # Even if its home can't be found: that may have been moved, and be mounted again.
        copy = self._copies.save(visit.locked, replace(copy, state=State.ERASED))
        if visit.home and provenance is Provenance.LEASED:
            copy = self._copies.claim(copy, visit.home)
        if visit.home:
            self._copies.empty(copy, visit.home)


@dataclass
class ReviewMode(CopyMode):
    """The task's changes to its copy are held. The home's own memories wait aside, as nobody has
    looked at those either."""

    def prepare(self, mount: Beginning) -> Store:
        store = mount.locked.revive_or_create()
        store.check_usable()
        home = mount.home
        if home and not mount.is_repeat and provenance.has_files(mount.lease, home):
            mount.outcome.warn(
                f"The memories that {home.path} holds aren't taken in under review. They are put "
                "back at the release, and `memoryd import` can keep them."
            )
        return store


@dataclass
class ReadonlyMode(CopyMode):
    """The task's changes to its copy are dropped, and the home's own memories wait aside."""

    state: ClassVar[State] = State.READONLY

    def prepare(self, mount: Beginning) -> Store:
        if (store := mount.locked.revive()) is None:
            raise NoSuchStore("there is no such store, and readonly makes none.")
        store.check_usable()
        if mount.request.at is not None and not store.has_database():
            raise NotFound("it has no snapshots yet.")
        return store

    def watched(self, lease: Lease, store: Location) -> list[Watched]:
        return []

    def save(self, visit: Visit, ending: Ending, provenance: Provenance) -> None:
        copy, lease, home = self._copy(visit), visit.lease, visit.home
        is_asked = copy and copy.fingerprint and copy.state is State.READONLY
        if copy and home and is_asked and fingerprint(lease, home) != copy.fingerprint:
            visit.outcome.warn(
                f"{lease.store} was read-only for this task, so what it changed in "
                f"{home.join(lease.runtime.memory)} isn't kept. Use --with-write or --with-review."
            )
        super().save(visit, ending, provenance)


def _forget_closed_conflicts(visit: Visit) -> None:
    if (merged := visit.outcome.migration) and merged.conflicts and (store := visit.locked.find()):
        visit.outcome.keep_conflicts(conflicts.ids(store))
