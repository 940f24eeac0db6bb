"""Looking at a store's files: keeping the index current, and recording what changed."""

import math
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.editors import Editors, command
from memoryd.host.stores.index import Index, Indexed
from memoryd.model import groups
from memoryd.model.changes import Actor
from memoryd.model.errors import StoreBusy
from memoryd.model.events import Event
from memoryd.store.changes import table, upgrade
from memoryd.store.changes.sightings import thinning
from memoryd.store.changes.sightings.look import Look
from memoryd.store.changes.thinning import thin
from memoryd.store.changes.tracking import Tracker, Writers
from memoryd.store.files import abandoned, places, read, rewrites
from memoryd.store.history import snapshot
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import Cause
from memoryd.store.store import Scan, Store


@dataclass
class Snapshots:
    """Takes a store's snapshots, and says which tasks each may be due to."""

    _context: Context
    _index: Index
    _leases: Leases
    editors: Editors

    @contextmanager
    def history(self, store: Store) -> Iterator[History]:
        with store.database() as db:
            if upgrade.is_due(db):
                upgrade.replay(History(db), self._troubles(store))
            yield History(db)

    def _troubles(self, store: Store) -> upgrade.Troubles:
        kinds = Event.SNAPSHOT_FAILED, Event.DATABASE_SET_ASIDE
        times_of = partial(self._context.events.times_of, str(store.name))
        has_every_event = times_of([Event.STORE_CREATED])
        since = 0 if has_every_event else min(times_of(Event), default=math.inf)
        return upgrade.Troubles(times_of(kinds), since, bool(store.damaged_databases()))

    def snapshot_if_changed(
        self,
        store: Store,
        cause: str,
        *,
        by: Lease | None = None,
        strict: bool = False,
        only: Collection[str] | None = None,
    ) -> list[str]:
        """Returns warnings. Unless `strict`, trouble with history is one: it never stops a task.

        With `only`, other files may be left for the next look.
        """
        with suppress(*FAULTS):  # The whole scan meets that too, and reports it.
            if only is not None and self._take_narrowly(store, cause, only, by):
                return []
        has_swapped = store.has_displaced()  # A linked task may have undone that since.
        warnings = self._try_to_collect(store)
        scan = abandoned.without_staged(store, store.scan())
        row = self._index.row(store.name)
        is_same = row and row.snapped == read.fingerprint(scan.entries) and not scan.unreadable
        if is_same and not has_swapped and (store.has_database() or not scan.bytes):
            not_covered = {}
        else:
            self._index.update(store, scan)
            try:
                not_covered = self.take(store, cause, scan, by=by)
            except FAULTS as error:
                self._context.emit(Event.SNAPSHOT_FAILED, store.name, error=str(explain(error)))
                # If either fails, so does the request, and its task neither comes nor goes.
                if cause != "write":
                    self._index.note_missed(store.name, True)
                if cause == "release":
                    _sync_all(store, scan)
                if strict:
                    raise
                with suppress(*FAULTS):  # A sync takes the snapshot again, until that works.
                    self._context.hub.changed(store)
                return [*warnings, f"cannot take a snapshot of {store.name}: {explain(error)}"]
        return [
            *warnings,
            *scan.warnings(store),
            *self._index.size_warning(store.name, scan.bytes),
            *(
                f"{store.files_path}/{path} isn't covered by history: {why}."
                for path, why in not_covered.items()
                if path not in scan.unreadable
            ),
        ]

    def _take_narrowly(
        self, store: Store, cause: str, paths: Collection[str], by: Lease | None
    ) -> bool:
        """False in any doubt, and if a file has gone, since it may have another name now."""
        row, scope = self._index.row(store.name), groups.with_families(paths)
        is_in_order = row and not row.missed and store.has_database() and not store.has_displaced()
        if not is_in_order or any(map(groups.in_git, paths)):
            return False
        with self.history(store) as history, store.files() as files:
            known = history.tree(head := history.head(), scope)
            entries = [fs.Entry(path, found) for path in scope if (found := files.stat(path))]
            entries = [e for e in entries if not groups.is_index(e.path, read.header_of(files))]
        has_lost = known.keys() - {each.path for each in entries}
        if not head or head.not_covered or has_lost or not all(e.is_lone_file for e in entries):
            return False
        runtime = self.editors.of(store).runtime
        scan = Scan([each for each in entries if not runtime.ignores(each.path)], scope=scope)
        stamps = {each.path: read.stamp(each) for each in scan.entries}
        if stamps != {path: version.stamp for path, version in known.items()}:
            self.take(store, cause, scan, by=by)
            growth = scan.bytes - sum(version.size for version in known.values())
            self._index.grow(store, len(stamps) - len(known), growth)
        return True

    def bring_up_to_date(self, store: Store) -> list[str]:
        """Before history is read. A store in the trash stays as it is."""
        if store.trashed:
            return []
        return self.snapshot_if_changed(store, "write" if self._leases.of(store.name) else "found")

    def _try_to_collect(self, store: Store) -> list[str]:
        try:
            return self.editors.collect(store)
        except FAULTS as error:
            self._context.emit(Event.SNAPSHOT_FAILED, store.name, error=str(explain(error)))
            return [f"some writes to {store.name} wait in {store.displaced_path}: {explain(error)}"]

    @contextmanager
    def around(self, store: Store, operation: str) -> Iterator[Actor]:
        """Around a change of our own: the state before it is kept, like that before a task."""
        self.snapshot_if_changed(store, "found")
        with store.lock.changing():
            yield command(operation)
            self._try_to_collect(store)
            scan = store.scan()
            self._index.update(store, scan)
        with suppress(*FAULTS):  # The next look takes it.
            self.take(store, operation, scan, operation=True)

    def take(
        self,
        store: Store,
        cause: str,
        scan: Scan,
        *,
        by: Lease | None = None,
        operation: bool = False,
        quiet: bool = False,
    ) -> dict[str, str]:
        """Returns what isn't covered. `by` is the lease whose migration or merge this is."""
        if rewrites.unfinished(store):
            raise StoreBusy("a database's rewrite was cut off, and can't be finished yet.")
        leases = self._leases.of(store.name)
        # A copy's task changes the store only by its own merges.
        at_work = [*(each for each in leases if each.access.in_place and each != by), by]
        tasks = list(dict.fromkeys(each.task for each in at_work if each and each.task))
        holders = [each.id for each in leases if each.access.writes]
        own = [os.urandom(8).hex()] if operation else []
        if by and by.id not in holders and cause != "migration":
            own.append(by.id)  # Its lease has just ended.
        why = Cause(cause, tasks, holders + own)
        in_order = sorted(leases, key=lambda each: each.started)
        in_place = [each.actor for each in in_order if each.access.in_place]
        is_attended = bool(in_place or operation or by)
        # A writer that has left since a snapshot failed would pass its lines to those who stayed.
        row = self._index.row(store.name)
        missed = row is not None and row.missed
        if missed:
            in_place.clear()
        nobody = Actor(table.new_id(), "migration" if cause == "migration" else "found")
        writers = Writers(in_place, nobody, is_attended=is_attended)
        try:
            taken = self._record(store, scan, why, holders, writers, by)
        except SetAside:
            taken = self._record(store, scan, why, holders, writers, by)
        if missed:
            self._index.note_missed(store.name, False)
        if not quiet:
            self._context.hub.changed(store)
        self._index.mark_snapped(
            store,
            read.fingerprint(scan.entries) if taken.is_reliable and scan.scope is None else None,
        )
        return taken.not_covered

    def _record(
        self,
        store: Store,
        scan: Scan,
        cause: Cause,
        live: Sequence[str],
        writers: Writers,
        by: Lease | None,
    ) -> snapshot.Taken:
        runtime, policy = self.editors.of(store).runtime, self._context.settings.history
        is_memory, now = partial(places.is_memory, runtime), self._context.clock.now
        entries = [entry for entry in scan.files if is_memory(entry.path)]
        if not (entries or store.has_database()):
            return snapshot.Taken(now(), {}, is_reliable=True)
        row = self._index.row(store.name)
        with self.history(store) as history, store.files() as files:
            db, last = history.db, history.head()
            with db.write():
                look = Look(history, files, scan, now, self._context.dates.older())
                wanted = replace(scan, entries=entries)
                taken = snapshot.take(history, files, wanted, cause, policy, is_memory, now)
                head, gaps = history.head(), taken.not_covered
                if last and not (last.holders and set(last.holders) <= set(live)):
                    writers = replace(writers, doubtful=last.not_covered)
                if last and (unread := snapshot.no_longer_too_large(last.not_covered, gaps)):
                    writers = replace(writers, unread=unread)
                if not (last or _began_empty(store, row, writers)):
                    writers = Writers([], None)
                tree = history.tree(head, scan.scope)
                in_place = [each.source for each in writers.in_place]
                look.follow(tree, gaps, in_place, by.id if by else None)
                Tracker(db, taken.at, scan.scope, look).advance(tree, writers, gaps)
                if head != last:
                    look.note_snapshot(store.lock.taken_at, taken.at)
                if head != last and cause.name != snapshot.BEFORE_RESTORE:  # That one is needed.
                    thin(history, live, policy, taken.at)
                    thinning.thin_if_due(store, db, look.older)
        if row and row.had_files != bool(tree):
            self._index.note_had_files(store.name, bool(tree))
        return taken


def _sync_all(store: Store, scan: Scan) -> None:
    """Make a task's writes durable, as the snapshot of its release would have."""
    with store.files() as files:
        fs.sync_files(files, [entry.path for entry in scan.files])
        fs.sync_paths(files, ["", *(entry.path for entry in scan.entries if not entry.is_file)])


def _began_empty(store: Store, row: Indexed | None, writers: Writers) -> bool:
    """Whether what its first snapshot finds is new, and not only new to its database."""
    if store.damaged_databases() or (row and row.had_files):
        return False
    # Whoever is at work began with a snapshot, unless there was nothing to record.
    return writers.is_attended or bool(row and row.snapped == read.fingerprint([]))
