"""Moving the memories that a home holds into a store, and leaving a link in their place.

1. Copy the folder to staging, and publish the copy. The source is untouched so far.
2. Record a handover, then swap the folder for the link in one step. The folder now has a hidden
   name, and the handover ties it to this store, whoever mounts the home next.
3. Look at it again, since a process may have written there meanwhile. Take in what changed, remove
   only what is known to be in the store, and repeat until it is empty.

A crash before 2 leaves the source whole. After 2, the next start does 3.
"""

import json
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Lease
from memoryd.host.stores import intake_checks
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import Outcome, report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import api
from memoryd.model.api.host import Migration
from memoryd.model.errors import HomeBusy
from memoryd.model.events import Event
from memoryd.model.groups import family_of
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place
from memoryd.store.merge import no_base
from memoryd.store.merge.conflicts import Origin

ROUNDS = 8
"""How often to look again at a folder that keeps changing."""


@dataclass(frozen=True)
class Handover:
    id: str
    lease: Lease
    place: Place
    set_aside: bool

    @property
    def hidden(self) -> str:
        return homes.hidden(self.id)


@dataclass
class Migrator:
    """Moves a home's own memories into a store."""

    _context: Context
    _stores: Stores
    _index: Index
    _space: Space
    _snapshots: Snapshots

    def migrate(
        self, lease: Lease, home: fs.Folder, place: Place, outcome: Outcome, *, set_aside: bool
    ) -> None:
        """Take in a real folder or file before a task starts, or refuse and leave it whole."""
        handover = Handover(os.urandom(8).hex(), lease, place, set_aside)
        only = [os.path.basename(p) for p in homes.content(home, place)] if place.is_file else None
        with home.child(place.folders[0]) as source:
            taken = self._take_whole(handover, source, only, outcome)
        self._swap(handover, home)
        try:
            with home.child(handover.hidden) as source:
                moved = self._quiet(source, home.join(place.folders[0]))
        except FAULTS:
            self._swap_back(handover, home)
            raise
        if place.is_file:  # The move changed its ctime, so only its other marks can vouch for it.
            marks = {path: entry.version[:3] for path, entry in taken.items()}
            taken = {each.path: each for each in moved if each.version[:3] == marks.get(each.path)}
        self._sweep(handover, home, outcome, taken)

    def rescue(self, lease: Lease, home: fs.Folder, place: Place, outcome: Outcome) -> None:
        """Save a real folder or file that an agent put in place of its link."""
        handover = Handover(os.urandom(8).hex(), lease, place, False)
        self._swap(handover, home)
        self._sweep(handover, home, outcome, {})

    def handovers(self, store: str | None = None) -> list[Handover]:
        sql = "SELECT body FROM handovers WHERE ?1 IS NULL OR store = ?1"
        rows = self._context.catalog.read(sql, store)
        return [api.load(Handover, json.loads(row[0])) for row in rows]

    def finish(self, handover: Handover, outcome: Outcome) -> None:
        """Go on with a handover that was cut off."""
        if (home := handover.lease.open_home()) is None:
            self._forget(handover)
            return
        with home:
            self._sweep(handover, home, outcome, {})

    def close_handovers(self, name: StoreName, *, discard: bool) -> None:
        """Have nothing of this store waiting in any home."""
        for handover in self.handovers(str(name)):
            with handover.lease.open_home() or nullcontext() as home:
                if home and discard:
                    fs.remove_tree(home, handover.hidden)
            self.finish(handover, Outcome())

    def finish_all(self) -> None:
        for handover in self.handovers():
            with self._stores.lock(handover.lease.name):
                try:
                    if handover in self.handovers(handover.lease.store):
                        self.finish(handover, Outcome())
                except FAULTS as error:
                    self._emit(Event.MIGRATION_UNFINISHED, handover, error=str(explain(error)))

    def _take_whole(
        self, handover: Handover, source: fs.Folder, only: list[str] | None, outcome: Outcome
    ) -> dict[str, fs.Entry]:
        for _ in range(ROUNDS):
            entries = self._quiet(source, source.path, only, odd=False)
            if entries:
                self._space.require(intake_checks.size_on_disk(entries))
            with suppress(fs.Changed):
                self._take(handover, source, entries, outcome)
                return {entry.path: entry for entry in entries}
        raise _restless(source.path)

    def _quiet(
        self, source: fs.Folder, shown_as: str, only: list[str] | None = None, *, odd: bool = True
    ) -> list[fs.Entry]:
        """Its entries, once nothing has them open for writing. A brief write is waited for."""
        for attempt in range(ROUNDS):
            entries = intake_checks.survey(
                source, self._context.settings.limits, only, odd=[] if odd else None
            )
            try:
                intake_checks.refuse_writers(source, entries, shown_as)
                break
            except HomeBusy:
                if attempt == ROUNDS - 1:
                    raise
                time.sleep(0.01)
        return entries

    def _take(
        self, handover: Handover, source: fs.Folder, entries: Sequence[fs.Entry], outcome: Outcome
    ) -> None:
        lease, stores = handover.lease, self._stores
        if not entries:
            return
        if store := stores.held(lease.name).revive():
            store.check_usable()
        with stores.held(lease.name).at().staging() as staged, stores.held(lease.name).changing():
            prefix = handover.place.folders[1]
            files = [entry for entry in entries if entry.is_file]
            size = sum(entry.stat.st_size for entry in files)
            with (
                staged.child(f"store/files/{prefix}", create=True) as copy,
                self._context.progress.of(f"migrating into {lease.store}", size) as advance,
            ):
                fs.copy_entries(source, entries, copy, advance)
            if store is None and not handover.set_aside:
                store = stores.held(lease.name).create(staged)
                result = Migration(added=[os.path.join(prefix, e.path) for e in files], bytes=size)
            else:
                store = store or stores.held(lease.name).create()
                origin = Origin(lease.task, self._context.clock.now())
                moved = [fs.Entry(os.path.join(prefix, each.path), each.stat) for each in entries]
                with staged.child("store/files") as copy:
                    target = self._snapshots.editor(store, lease)
                    result = no_base.take(target, copy, moved, origin, set_aside=handover.set_aside)
            self._index.update(store, store.scan())
        outcome.add(result)
        who = {"lease": lease.id, "task": lease.task, "home": lease.home}
        report(self._context, Event.MIGRATED, lease.store, result, **who)

    def _swap(self, handover: Handover, home: fs.Folder) -> None:
        lease = handover.lease
        if self._stores.held(lease.name).revive() is None:
            self._stores.held(lease.name).create()
        with self._context.catalog.write() as db:
            body = json.dumps(handover, default=vars)
            db.execute("INSERT INTO handovers VALUES (?, ?, ?)", (handover.id, lease.store, body))
        store, place = self._stores.held(lease.name).at(), handover.place
        try:
            if place.is_file:
                # With the database last, a crash leaves no log beside a link.
                for path in homes.content(home, place):
                    home.move(path, home, f"{handover.hidden}/{os.path.basename(path)}")
                homes.link(home, place, store)
            else:
                homes.link(home, replace(place, home=handover.hidden), store)
                home.exchange(handover.hidden, place.home)
        except OSError:
            with suppress(*FAULTS):
                if not home.is_folder(handover.hidden):
                    self._close(handover, home)
            raise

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
        self, handover: Handover, home: fs.Folder, outcome: Outcome, taken: dict[str, fs.Entry]
    ) -> None:
        limits = self._context.settings.limits
        for _ in range(ROUNDS):
            if not home.is_folder(handover.hidden):
                self._close(handover, home)
                return
            odd: list[str] = []
            with home.child(handover.hidden) as source, suppress(fs.Changed):
                entries = intake_checks.survey(source, limits, odd=odd)
                if fresh := _not_yet_taken(entries, taken):
                    self._quiet(source, source.path)
                    self._take(handover, source, fresh, outcome)
                    taken = taken | {entry.path: entry for entry in fresh}
                _remove(source, entries)
                if odd and not any(entry.is_file for entry in fs.walk(source)):
                    outcome.warnings.append(
                        f"{source.join(odd[0])} isn't a regular file, so it stays in the home."
                    )
                    self._forget(handover)
                    return
            home.rmdir(handover.hidden)
        raise _restless(home.join(handover.hidden))

    def _close(self, handover: Handover, home: fs.Folder) -> None:
        for spare in (handover.hidden, f"{handover.hidden}~"):
            if home.link_target(spare):
                home.unlink(spare)
        # Or a power cut could bring back a folder that nothing ties to its store.
        fs.sync_paths(home, {"", os.path.dirname(handover.place.home)})
        self._forget(handover)

    def _forget(self, handover: Handover) -> None:
        with self._context.catalog.write(durable=False) as db:
            db.execute("DELETE FROM handovers WHERE id = ?", (handover.id,))

    def _emit(self, event: Event, handover: Handover, **fields: object) -> None:
        lease = handover.lease
        self._context.emit(
            event, lease.store, lease=lease.id, task=lease.task, home=lease.home, **fields
        )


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


def _remove(source: fs.Folder, entries: Sequence[fs.Entry]) -> None:
    """Remove each file that is still as it was copied, and the folders that this empties."""
    for entry in [fs.Entry("", os.fstat(source.fd)), *entries]:
        if entry.is_folder and entry.stat.st_mode & 0o700 != 0o700:
            source.set_folder(entry.path, mode=0o700)
    for entry in reversed(entries):
        if entry.is_folder:
            source.rmdir(entry.path)
        elif _is_as_copied(source, entry) and not source.has_writer(entry.path):
            source.unlink(entry.path)


def _is_as_copied(source: fs.Folder, entry: fs.Entry) -> bool:
    if entry.stat.st_nlink > 1 and (now := source.stat(entry.path)):
        # Removing one of its other names moved its ctime.
        return fs.Entry(entry.path, now).version[:3] == entry.version[:3]
    return entry.is_current(source)


def _restless(path: str) -> HomeBusy:
    return HomeBusy(f"{path} keeps changing. Nothing was lost; stop what writes there and retry.")
