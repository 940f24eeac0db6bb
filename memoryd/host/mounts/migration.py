"""Moving the memories that a home holds into a store, and leaving a link in their place.

1. Copy the folder to staging, and publish the copy. The source is untouched so far.
2. Record a handover, then swap the folder for the link in one step. The folder now has a hidden
   name, and the handover claims it for this store, whoever mounts the home next.
3. Look at it again, since a process may have written there meanwhile. Take in what changed, remove
   only what is known to be in the store, and repeat until it is empty.

A crash before 2 leaves the source whole. After 2, the next start does 3.
"""

import errno
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.fs import in_use
from memoryd.host.mounts import homes
from memoryd.host.mounts.handovers import Handover, Handovers
from memoryd.host.mounts.modes.base import Beginning
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores import intake_checks
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.host import Migration
from memoryd.model.errors import CannotMigrate, HomeBusy
from memoryd.model.events import Event
from memoryd.model.groups import family_of, sidecar_names
from memoryd.model.runtimes import GENERIC, Place
from memoryd.store.changes import secrets
from memoryd.store.erase import open_databases
from memoryd.store.merge import no_base
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Store

ROUNDS = 8
"""How often to look again at a folder that keeps changing."""


@dataclass
class Migrator:
    """Takes a home's own memories into a store, and what an agent put in a link's place."""

    _context: Context
    _index: Index
    _space: Space
    _snapshots: Snapshots
    _handovers: Handovers

    def take_in(self, mount: Beginning) -> Store:
        """Have the store in place, with whatever the home holds at the lease's places."""
        lease, locked, home = mount.lease, mount.locked, mount.home
        real = [place for place in lease.places if home and homes.look(home, place) == place.kind]
        if store := locked.revive():
            store.check_usable()
        for place in real:
            assert home is not None
            # rmdir also fails on a mount point or in a read-only home, before anything is copied.
            if place.is_file or not home.rmdir(place.home):
                if store and not mount.outcome.migration:
                    self._snapshots.snapshot_if_changed(store, "mount")
                handover = Handover.new(lease, place, set_aside=mount.request.on_existing == "keep")
                self._migrate(locked, handover, home, mount.outcome)
        store = store or locked.revive_or_create()
        if lease.runtime_name != GENERIC and lease.name.kind != "conversation":
            store.set_runtime_name(lease.runtime_name)
        return store

    def _migrate(
        self, locked: LockedStore, handover: Handover, home: fs.Folder, outcome: Outcome
    ) -> None:
        """Take in a real folder or file before a task starts, or refuse and leave it whole."""
        place = handover.place
        only = [os.path.basename(p) for p in homes.content(home, place)] if place.is_file else None
        with home.child(place.folders[0]) as source:
            taken = self._take_whole(locked, handover, source, only, outcome)
        is_piecewise = self._swap(locked, handover, home)
        try:
            with home.child(handover.hidden) as source:
                moved = self._quiet(source, home.join(place.folders[0]))
        except FAULTS:
            self._swap_back(handover, home)
            raise
        if is_piecewise:  # Moving each file changed its ctime.
            taken = {e.path: e for e in moved if e.path in taken and e.looks_like(taken[e.path])}
        self._sweep(locked, handover, home, outcome, taken)

    def rescue(
        self,
        locked: LockedStore,
        lease: Lease,
        home: fs.Folder,
        place: Place,
        outcome: Outcome,
        *,
        is_tasks: bool = True,
    ) -> None:
        """Save a real folder or file that an agent put in place of its link."""
        handover = replace(Handover.new(lease, place, set_aside=False), is_tasks=is_tasks)
        self._swap(locked, handover, home)
        self._sweep(locked, handover, home, outcome, {})

    def finish(self, locked: LockedStore, handover: Handover, outcome: Outcome) -> None:
        """Go on with a handover that was cut off, unless that has been done meanwhile."""
        if not self._handovers.is_open(handover):
            return
        with handover.lease.open_home() or nullcontext() as home:
            if home:
                self._sweep(locked, handover, home, outcome, {})
                return
        lease, why = handover.lease, "its home is gone, so it is given up"
        who = {"lease": lease.id, "task": lease.task, "home": lease.home}
        self._context.emit(Event.MIGRATION_UNFINISHED, lease.store, **who, error=why)
        self._handovers.delete(handover)

    def finish_in(
        self, locked: LockedStore, lease: Lease, home: fs.Folder, outcome: Outcome
    ) -> None:
        for handover in self._handovers.in_home(lease, home):
            self._sweep(locked, handover, home, outcome, {})

    def finish_all(self, locked: LockedStore) -> None:
        """Have nothing of this store waiting in any home."""
        for handover in self._handovers.of(locked.name):
            self.finish(locked, handover, Outcome())

    def discard_all(self, locked: LockedStore) -> None:
        """The same for an erasure, which destroys it."""
        for handover in self._handovers.of(locked.name):
            with handover.lease.open_home() or nullcontext() as home:
                if home:
                    open_databases.remove_below(self._context.removed, home, [handover.hidden])
                    fs.remove_tree(home, handover.hidden)
            self.finish(locked, handover, Outcome())

    def _take_whole(
        self,
        locked: LockedStore,
        handover: Handover,
        source: fs.Folder,
        only: list[str] | None,
        outcome: Outcome,
    ) -> dict[str, fs.Entry]:
        for _ in range(ROUNDS):
            entries = self._quiet(source, source.path, only, allow_special=False)
            self._refuse_secrets(handover, source, entries)
            if entries:
                self._space.require(intake_checks.size_on_disk(entries))
            with suppress(fs.Changed):
                self._take(locked, handover, source, entries, outcome)
                return {entry.path: entry for entry in entries}
        raise _keeps_changing(source.path)

    def _refuse_secrets(
        self, handover: Handover, source: fs.Folder, entries: list[fs.Entry]
    ) -> None:
        name = handover.lease.name
        if self._context.settings.policy_of(name).secrets == "hold" and name.kind != "conversation":
            for secret in secrets.of_files(source, entries):
                raise CannotMigrate(
                    f"in {source.path}, {secret}, and the policy of {name} keeps that from going "
                    "live. Nothing was removed; take it out and retry."
                )

    def _quiet(
        self,
        source: fs.Folder,
        shown_as: str,
        only: list[str] | None = None,
        *,
        allow_special: bool = True,
    ) -> list[fs.Entry]:
        """Its entries, once nothing has them open for writing. A brief write is waited for."""
        for attempt in range(ROUNDS):
            entries = intake_checks.survey(
                source, self._context.settings.limits, only, special=[] if allow_special else None
            )
            homes.refuse_inner_home(entries, shown_as)
            try:
                intake_checks.refuse_writers(source, entries, shown_as)
                break
            except HomeBusy:
                if attempt == ROUNDS - 1:
                    raise
                time.sleep(0.01)
        return entries

    def _take(
        self,
        locked: LockedStore,
        handover: Handover,
        source: fs.Folder,
        entries: Sequence[fs.Entry],
        outcome: Outcome,
    ) -> None:
        lease = handover.lease
        if not entries:
            return
        if store := locked.revive():
            store.check_usable()
        with locked.at().staging() as staged, locked.changing():
            prefix = handover.place.folders[1]
            files = [entry for entry in entries if entry.is_file]
            size = sum(entry.stat.st_size for entry in files)
            with (
                staged.child(f"store/files/{prefix}", create=True) as copy,
                self._context.progress.of(f"migrating into {lease.store}", size) as advance,
            ):
                fs.copy_entries(source, entries, copy, advance)
            if store is None and not handover.set_aside:
                store = locked.create(staged)
                result = Migration(added=[os.path.join(prefix, e.path) for e in files], bytes=size)
            else:
                store = store or locked.create()
                origin = Origin(lease.task, self._context.clock.now())
                moved = [fs.Entry(os.path.join(prefix, each.path), each.stat) for each in entries]
                with staged.child("store/files") as copy:
                    target = self._snapshots.editors.for_migration(
                        store, lease, is_tasks=handover.is_tasks
                    )
                    result = no_base.take(target, copy, moved, origin, set_aside=handover.set_aside)
            self._index.update(store, store.scan())
        outcome.add(result)
        who = {"lease": lease.id, "task": lease.task, "home": lease.home}
        report(self._context, Event.MIGRATED, lease.store, result, **who)

    def _swap(self, locked: LockedStore, handover: Handover, home: fs.Folder) -> bool:
        """Returns whether the files had to be moved one by one."""
        store, place = locked.revive_or_create(), handover.place
        self._handovers.save(handover)
        try:
            if place.is_file:
                _hand_over_file(home, handover)
            elif _exchange_for_link(home, handover, store):
                return False
            else:
                fs.move_tree(home, place.home, handover.hidden)
            homes.link(home, place, store)
        except OSError:
            with suppress(*FAULTS):  # An open handover is closed by the next start or prune.
                if not home.is_folder(handover.hidden):
                    self._close(handover, home)
            raise
        return True

    def _swap_back(self, handover: Handover, home: fs.Folder) -> None:
        place = handover.place
        if place.is_file:
            with home.child(handover.hidden) as aside:
                for name in aside.names():
                    aside.move(name, home, os.path.join(place.folders[0], name), replace=True)
            home.rmdir(handover.hidden)
        else:
            home.exchange(handover.hidden, place.home)
        self._close(handover, home)

    def _sweep(
        self,
        locked: LockedStore,
        handover: Handover,
        home: fs.Folder,
        outcome: Outcome,
        taken: dict[str, fs.Entry],
    ) -> None:
        limits = self._context.settings.limits
        _remove_handed_over_logs(home, handover)
        for _ in range(ROUNDS):
            if not home.is_folder(handover.hidden):
                self._close(handover, home)
                return
            special: list[str] = []
            with home.child(handover.hidden) as source, suppress(fs.Changed):
                entries = intake_checks.survey(source, limits, special=special)
                if fresh := _not_yet_taken(entries, taken):
                    self._quiet(source, source.path)
                    self._take(locked, handover, source, fresh, outcome)
                    taken = taken | {entry.path: entry for entry in fresh}
                self._remove(home, handover.hidden, source, entries)
                if special and not any(entry.is_file for entry in fs.walk(source)):
                    why = "isn't a regular file, so it stays in the home."
                    outcome.leave(source.join(special[0]), why)
                    self._handovers.delete(handover)
                    return
            home.rmdir(handover.hidden)
        raise _keeps_changing(home.join(handover.hidden))

    def _remove(
        self, home: fs.Folder, hidden: str, source: fs.Folder, entries: Sequence[fs.Entry]
    ) -> None:
        """Remove each file that is still as it was copied, and the folders that this empties."""
        for entry in [fs.Entry("", os.fstat(source.fd)), *entries]:
            if entry.is_folder and entry.stat.st_mode & 0o700 != 0o700:
                source.set_folder(entry.path, mode=0o700)
        in_home = [fs.Entry(f"{hidden}/{entry.path}", entry.stat) for entry in entries]
        open_databases.remove_at_rest(self._context.removed, home, in_home)
        for entry in (each for each in reversed(entries) if each.is_folder):
            source.rmdir(entry.path)

    def _close(self, handover: Handover, home: fs.Folder) -> None:
        for name in (handover.hidden, f"{handover.hidden}~"):
            if home.link_target(name):
                home.unlink(name)
        # Or a power cut could bring back a folder that no store claims.
        fs.sync_paths(home, {"", os.path.dirname(handover.place.home)})
        self._handovers.delete(handover)


def _hand_over_file(home: fs.Folder, handover: Handover) -> None:
    """The logs go first and leave last, so a crash leaves no database without them."""
    with home.child(handover.hidden, create=True) as hidden:
        for path in homes.content(home, handover.place):
            name, is_log = os.path.basename(path), path != handover.place.home
            if not (is_log and home.is_file(path) and in_use.try_link(home, path, hidden, name)):
                home.move(path, hidden, name)
    _remove_handed_over_logs(home, handover)


def _remove_handed_over_logs(home: fs.Folder, handover: Handover) -> None:
    """Each from the side that doesn't have the database."""
    has_moved = home.stat(f"{handover.hidden}/{os.path.basename(handover.place.home)}")
    for path in sidecar_names(handover.place.home) if handover.place.is_file else ():
        twin = f"{handover.hidden}/{os.path.basename(path)}"
        found, other = home.stat(path), home.stat(twin)
        if found and other and os.path.samestat(found, other):
            home.unlink(path if has_moved else twin)


def _exchange_for_link(home: fs.Folder, handover: Handover, store: Store) -> bool:
    """In one step. False for a folder of an overlay's lower layer, which can't be renamed."""
    homes.link(home, replace(handover.place, home=handover.hidden), store)
    try:
        home.exchange(handover.hidden, handover.place.home)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        home.unlink(handover.hidden)
        return False
    return True


def _not_yet_taken(entries: Sequence[fs.Entry], taken: dict[str, fs.Entry]) -> list[fs.Entry]:
    """The groups in which a file is new or changed, with their folders."""
    changed = {
        family_of(entry.path)
        for entry in entries
        if entry.is_file and (entry.path not in taken or taken[entry.path].version != entry.version)
    }
    if not changed:
        return []
    return [entry for entry in entries if entry.is_folder or family_of(entry.path) in changed]


def _keeps_changing(path: str) -> HomeBusy:
    return HomeBusy(f"{path} keeps changing. Nothing was lost; stop what writes there and retry.")
