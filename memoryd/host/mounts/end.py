"""A mount from its start onwards: noticing its writes, renewing it, and ending it."""

import os
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from memoryd import fs
from memoryd.host.mounts import homes, quick_checks
from memoryd.host.mounts.copies import Copies
from memoryd.host.mounts.migration import Migrator
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import ERASED, Lease, Leases
from memoryd.host.state.locks import Locks
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import Outcome
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import host as api
from memoryd.model.errors import NoSuchLease
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.store import Store

MAX_UNRELEASED = 2000


class InUse(NamedTuple):
    """A folder that a task writes in."""

    path: str
    recursive: bool
    inode: int
    """0 while it is missing."""
    identity: str = ""
    """Tells it from an earlier folder that had the same inode."""


@dataclass
class Mounts:
    """Renews and ends leases."""

    _context: Context
    _stores: Stores
    _index: Index
    _space: Space
    _leases: Leases
    _snapshots: Snapshots
    _home_locks: Locks
    _migrator: Migrator
    _copies: Copies
    _unreleased: OrderedDict[str, dict[str, Outcome]] = field(default_factory=OrderedDict)
    _conflicts: dict[str, list[api.Conflict]] = field(default_factory=dict)

    @contextmanager
    def locked(self, lease: Lease) -> Iterator[fs.Folder | None]:
        """Hold the lease's locks, and open its home if that is still there."""
        with (
            self._home_locks.of(lease.home or lease.id),
            self._stores.lock(lease.name),
            lease.open_home() or nullcontext() as home,
        ):
            yield home

    def release(self, request: api.Release) -> api.Released:
        return self.let_go(self._leases.get(request.lease), "released", failed=request.failed)

    def let_go(self, lease: Lease, reason: str, *, failed: bool) -> api.Released:
        outcome = self._end(lease, reason, explicit=True, deletions=not failed)
        for talk in self._conversation(lease):
            ended = self._end(talk, reason, explicit=True)
            outcome.warnings += ended.warnings
            if ended.migration:
                outcome.add(ended.migration)
        erased = self._leases.was_erased(lease)
        return api.Released(lease.id, lease.store, erased, outcome.migration, outcome.warnings)

    def _conversation(self, lease: Lease) -> list[Lease]:
        with suppress(NoSuchLease):
            return [self._leases.get(lease.conversation)] if lease.conversation else []
        return []

    def renew(self, request: api.Renew) -> api.LeaseInfo:
        lease = self._leases.get(request.lease)
        for each in lease, *self._conversation(lease):
            with self._stores.lock(each.name):
                if self._leases.is_live(each):
                    self._leases.hold(each)
                elif each is lease:
                    raise NoSuchLease("that lease has ended. Mount the store again.")
        self.emit(Event.RENEWED, lease)
        return self._leases.describe(lease)

    def revoke(self, lease: Lease, *, unlink: bool) -> None:
        """End a lease for an erasure. What its home holds of the store is dropped, not merged."""
        with self.locked(lease) as home:
            if not self._leases.is_live(lease):
                return
            if lease.is_copy:
                self._copies.disown(lease.name)
            elif home:
                for place in (each for each in lease.places if homes.is_real(home, each)):
                    for path in homes.content(home, place):
                        fs.remove_tree(home, path)
                if unlink:
                    self._unlink(lease, home)
            self._leases.remove(lease, ERASED)
            self._conflicts.pop(lease.id, None)
            self.emit(Event.LEASE_ENDED, lease, reason=ERASED)

    def end_lapsed(self, store: str | None = None) -> None:
        for lease in self._leases.all() if store is None else self._leases.of(store):
            with suppress(*FAULTS):  # The daemon's own sweep retries, and logs why.
                self.end_if_lapsed(lease)

    def end_if_lapsed(self, lease: Lease) -> None:
        if self._leases.lapse(lease):
            with self.locked(lease):
                # It may have been renewed or released while we waited.
                if self._leases.is_live(lease) and (reason := self._leases.lapse(lease)):
                    self._end(lease, reason, explicit=False)

    def _end(
        self, lease: Lease, reason: str, *, explicit: bool, deletions: bool = False
    ) -> Outcome:
        """An explicit end fails rather than let its caller delete a home with unsaved memory."""
        with self.locked(lease) as home, self._space.reserve():
            live = self._leases.is_live(lease)
            earlier = self._unreleased.get(lease.home or lease.id, {}).get(lease.id)
            outcome = earlier or Outcome()
            if lease.is_copy:
                ties = self._copies.tied("id", lease.id)
                there = home and (live or any(self._copies.is_there(tie, home) for tie in ties))
                home = home if there else None
                self._copies.merge(lease, home, outcome, last=True, deletions=deletions)
            elif home:
                # Once the home has been mounted again, a real folder there may be anyone's.
                self._save(lease, home, outcome, ours=live or bool(earlier), strict=explicit)
            if store := self._stores.held(lease.name).find():
                self._last_look(lease, store, home, outcome, live=live)
            if live:
                self._leases.remove(lease, reason)
                held = round(self._context.clock.now() - lease.started, 3)
                self.emit(Event.LEASE_ENDED, lease, reason=reason, held_seconds=held)
            if conflicts := self._conflicts.pop(lease.id, None):
                outcome.add(api.Migration(conflicts=conflicts))
            if lease.is_copy and (explicit or not home):
                self._copies.remove(lease, home)
            elif explicit and home:
                self._unlink(lease, home)
            self._remember(lease, None if explicit else outcome)
        outcome.warnings = list(dict.fromkeys(outcome.warnings))
        return outcome

    def _last_look(
        self, lease: Lease, store: Store, home: fs.Folder | None, outcome: Outcome, *, live: bool
    ) -> None:
        if live:
            self._index.use(store)
        if lease.mode != "readonly":
            outcome.warnings += self._snapshots.collect(store, ending=lease)
        if lease.mode != "readonly" and (live or outcome.migration):
            by = None if live else lease
            outcome.warnings += self._snapshots.snapshot_if_changed(store, "release", by=by)
            if not outcome.has_shrunk:
                warning = self._snapshots.loss_warning(store, lease)
                outcome.warnings += warning
                outcome.has_shrunk = bool(warning)
        if live:
            outcome.warnings += self.check(lease, store, home)

    def check(self, lease: Lease, store: Store, home: fs.Folder | None) -> list[str]:
        """The cheap ones of `doctor`'s checks."""
        found = quick_checks.quick(store, lease.runtime, home)
        if found:
            self.emit(Event.SUSPECT, lease, problems=[each.problem for each in found])
        return [f"{each.path}: {each.problem}. See `memoryd doctor`." for each in found]

    def _save(
        self, lease: Lease, home: fs.Folder, outcome: Outcome, *, ours: bool, strict: bool
    ) -> None:
        try:
            for handover in self._migrator.handovers(lease.store):
                if handover.lease.home == lease.home:
                    self._migrator.finish(handover, outcome)
            for place in lease.places:
                if ours and homes.is_real(home, place):
                    self._migrator.rescue(lease, home, place, outcome)
        except FAULTS as error:
            # While the folder is still in place, only the lease ties it to its store.
            if strict or any(homes.is_real(home, place) for place in lease.places):
                raise
            self.emit(Event.MIGRATION_UNFINISHED, lease, error=str(explain(error)))

    def _unlink(self, lease: Lease, home: fs.Folder) -> None:
        others = [each for each in self._leases.in_home(home.path) if each.id != lease.id]
        shared = {place.home for each in others if each.overlaps(lease) for place in each.places}
        store = self._stores.held(lease.name).at()
        for place in lease.places:
            if place.home not in shared and home.link_target(place.home) == homes.target(
                store, place
            ):
                home.unlink(place.home)

    def _remember(self, lease: Lease, outcome: Outcome | None) -> None:
        key = lease.home or lease.id
        waiting = self._unreleased.pop(key, {})
        waiting.pop(lease.id, None)
        if waiting := waiting | ({lease.id: outcome} if outcome else {}):
            self._unreleased[key] = waiting
        if len(self._unreleased) > MAX_UNRELEASED:
            self._unreleased.popitem(last=False)

    def reuse(self, home: fs.Folder) -> None:
        """From now on, what is in the home isn't an ended lease's."""
        self._unreleased.pop(home.path, None)

    def folders_in_use(self, name: StoreName) -> set[InUse]:
        """Where tasks write this store's memory. A conversation is only looked at when it ends."""
        folders = set()
        for lease in self._leases.of(name):
            if lease.mode == "copy":
                folders |= {(f"{lease.home}/{p.folders[0]}", not p.is_file) for p in lease.places}
            elif lease.mode != "readonly" and name.kind != "conversation":
                folders.add((self._stores.files_path(name), True))
                if os.path.isdir(displaced := f"{self._stores.files_path(name)}/../displaced"):
                    folders.add((os.path.normpath(displaced), False))
        return {_in_use(path, recursive) for path, recursive in folders}

    def refresh(self, name: StoreName) -> None:
        """Notice what tasks have written to a leased store, or to their copies of it."""
        failure = None
        for lease in (each for each in self._leases.of(name) if each.mode == "copy"):
            try:
                self._merge_so_far(lease)
            except FAULTS as error:  # One copy's fault doesn't hold up the others.
                failure = error
        with self._stores.lock(name):
            if store := self._stores.held(name).find():
                self._snapshots.snapshot_if_changed(store, "write")
        if failure:
            raise failure

    def _merge_so_far(self, lease: Lease) -> None:
        with self.locked(lease) as home:
            if self._leases.is_live(lease):
                self._copies.merge(lease, home, outcome := Outcome(), last=False, deletions=False)
                if outcome.migration and outcome.migration.conflicts:
                    self._conflicts.setdefault(lease.id, []).extend(outcome.migration.conflicts)

    def emit(self, event: Event, lease: Lease, **fields: object) -> None:
        pid = lease.process and lease.process.pid
        self._context.emit(
            event, lease.store, lease=lease.id, task=lease.task, home=lease.home, pid=pid, **fields
        )


def _in_use(path: str, recursive: bool) -> InUse:
    try:
        with fs.Folder.open(path, follow=False) as folder:
            return InUse(path, recursive, os.fstat(folder.fd).st_ino, folder.identity())
    except OSError:
        return InUse(path, recursive, 0)
