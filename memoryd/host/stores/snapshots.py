"""Looking at a store's files: keeping the index current, and recording what changed."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.model import groups, runtimes, thinning
from memoryd.model.events import Event
from memoryd.model.units import quoted, show_size, show_time
from memoryd.store.files import read
from memoryd.store.files.edit import Editor
from memoryd.store.history import snapshot
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import Cause, SnapshotRow
from memoryd.store.merge import conflicts
from memoryd.store.merge.collect import Collection
from memoryd.store.merge.pending import LATE
from memoryd.store.store import Scan, Store


@dataclass
class Snapshots:
    """Takes a store's snapshots, and says which tasks each may be due to.

    It knows which tasks may be writing a store, so it also makes the store's `Editor`.
    """

    _context: Context
    _index: Index
    _leases: Leases
    _held_locks: set[str] = field(default_factory=set)
    on_displaced: Callable[[str], None] | None = None
    """Told the name of a store that still has displaced files after a collection."""

    def editor(self, store: Store, lease: Lease | None = None) -> Editor:
        """The store with the runtime whose rules its files follow."""
        if lease and lease.runtime_name != runtimes.GENERIC:
            runtime = lease.runtime
        else:
            known = self._context.settings.every_runtime
            runtime = known.get(store.runtime_name() or runtimes.GENERIC, runtimes.Runtime())
        now = self._context.clock.now()
        linked = partial(self._linked_folders, store)
        return Editor(store, runtime, self._is_leased(store), now, self._held_locks, linked)

    def _linked_folders(self, store: Store) -> set[str]:
        leases = *self._leases.of(store.name), *self._leases.lapsed_of(store.name)
        places = (place for each in leases if each.access.in_place for place in each.places)
        return {place.folders[1] for place in places} - {""}

    def _is_leased(self, store: Store, besides: Lease | None = None) -> bool:
        others = (e for e in self._leases.of(store.name) if not (besides and e.id == besides.id))
        return any(each.access.in_place for each in others)

    def collect(self, store: Store, ending: Lease | None = None) -> list[str]:
        """Make live what tasks wrote to files after we replaced them. Raises if that fails.

        Returns warnings. For a lease that is `ending`, even a half-written line is taken.
        """
        try:
            warnings = self._collect(store, ending) if store.has_displaced() else []
        except SetAside:
            warnings = self._collect(store, ending)
        if ending and ending.access.in_place:
            warnings += _late_writes(store, ending)
        return warnings

    def _collect(self, store: Store, ending: Lease | None) -> list[str]:
        editor = replace(self.editor(store), leased=self._is_leased(store, besides=ending))
        with store.database() as db:
            done = Collection(editor, db, ending is not None and ending.access.in_place)
            done.run()
        if self.on_displaced and store.has_displaced():
            self.on_displaced(str(store.name))
        if done.result.conflicts:
            self._index.update(store, store.scan())
        for each in done.result.conflicts:
            self._context.emit(
                Event.CONFLICT_KEPT, store.name, conflict=each.id, reason=each.reason
            )
        return done.warnings

    @contextmanager
    def history(self, store: Store) -> Iterator[History]:
        with store.database() as db:
            yield History(db)

    def snapshot_if_changed(
        self, store: Store, cause: str, *, by: Lease | None = None, strict: bool = False
    ) -> list[str]:
        """Returns warnings. Unless `strict`, trouble with history is one: it never stops a task."""
        warnings = self._try_to_collect(store)
        scan = store.scan()
        row = self._index.row(store.name)
        if row and row.snapped == read.fingerprint(scan.entries) and not scan.unreadable:
            not_covered = {}
        else:
            self._index.update(store, scan)
            try:
                not_covered = self.take(store, cause, scan, by=by)
            except FAULTS as error:
                self._context.emit(Event.SNAPSHOT_FAILED, store.name, error=str(explain(error)))
                if strict:
                    raise
                with suppress(*FAULTS):  # A sync takes the snapshot again, until that works.
                    self._context.hub.changed(store)
                return [*warnings, f"cannot take a snapshot of {store.name}: {explain(error)}"]
        return [
            *warnings,
            *scan.warnings(store),
            *self._index.size_warning(store.name),
            *(
                f"{store.files_path}/{path} isn't covered by history: {why}."
                for path, why in not_covered.items()
                if path not in scan.unreadable
            ),
        ]

    def _try_to_collect(self, store: Store) -> list[str]:
        try:
            return self.collect(store)
        except FAULTS as error:
            self._context.emit(Event.SNAPSHOT_FAILED, store.name, error=str(explain(error)))
            return [f"some writes to {store.name} wait in {store.displaced_path}: {explain(error)}"]

    @contextmanager
    def around(self, store: Store, operation: str) -> Iterator[None]:
        """Around a change of our own: the state before it is kept, like that before a task."""
        self.snapshot_if_changed(store, "found")
        with store.lock.changing():
            yield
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
        leases = self._leases.of(store.name)
        # A copy's task changes the store only by its own merges.
        writers = [*(each for each in leases if each.access.in_place and each != by), by]
        tasks = list(dict.fromkeys(each.task for each in writers if each and each.task))
        holders = [each.id for each in leases if each.access.writes]
        own = [os.urandom(8).hex()] if operation else []
        if by and by.id not in holders and cause != "migration":
            own.append(by.id)  # Its lease has just ended.
        why = Cause(cause, self._context.clock.now(), tasks, holders + own)
        try:
            not_covered, reliable = self._record(store, scan, why, holders)
        except SetAside:
            not_covered, reliable = self._record(store, scan, why, holders)
        if not quiet:
            self._context.hub.changed(store)
        self._index.mark_snapped(store.name, read.fingerprint(scan.entries) if reliable else None)
        return not_covered

    def _record(
        self, store: Store, scan: Scan, cause: Cause, live: Sequence[str]
    ) -> tuple[dict[str, str], bool]:
        runtime, policy = self.editor(store).runtime, self._context.settings.history
        entries = [entry for entry in scan.files if not runtime.ignores(entry.path)]
        if not (entries or store.has_database()):
            return {}, True
        with self.history(store) as history, store.files() as files:
            return snapshot.take(history, files, entries, scan.unreadable, cause, policy, live)

    def loss_warning(self, store: Store, lease: Lease) -> list[str]:
        """Say so if the store has shrunk sharply since the lease began."""
        row = self._index.row(store.name)
        if (
            store.name.kind == "conversation"
            or not row
            or row.changed < lease.started
            or not store.has_database()
        ):
            return []
        with suppress(*FAULTS), self.history(store) as history:
            if (start := history.start_of(lease.id)) is None:
                return []
            before, after = _sizes(history, start), _sizes(history, history.head())
            if lost := thinning.shrinkage(before, after):
                path, old, new = lost
                undo = f"memoryd restore {quoted(lease.store)} {start.id}"
                fields = {"lease": lease.id, "task": lease.task, "before": old, "after": new}
                self._context.emit(Event.SHRANK, store.name, **fields, undo=undo)
                what = f"{path} in {store.name}" if path else store.name
                how = f"shrank from {show_size(old)} to {show_size(new)}" if new else "was emptied"
                return [f"{what} {how} during this task. To undo that, run: {undo}"]
        return []


def _sizes(history: History, snapshot: SnapshotRow | None) -> dict[str, int]:
    """Without the databases' logs, which empty in normal use."""
    tree = history.tree(snapshot)
    header = history.header_of(tree)
    return {path: each.size for path, each in tree.items() if not groups.database_of(path, header)}


def _late_writes(store: Store, lease: Lease) -> list[str]:
    """Warnings of the conflicts that this task's writes to displaced files may have become."""
    kept = []
    with suppress(*FAULTS):  # They are saved either way, and `check` reports the fault.
        kept = [conflicts.describe(store, id) for id in conflicts.ids(store)]
    return [
        f"a write to {each.path} isn't live, since {each.reason}. "
        f"See `memoryd conflicts show {quoted(each.store)} {each.id}`."
        for each in kept
        if each.reason.startswith(LATE) and each.created >= show_time(lease.started)
    ]
