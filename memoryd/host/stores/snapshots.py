"""Looking at a store's files: keeping the index current, and recording what changed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Lease, Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.model import runtimes, thinning
from memoryd.model.events import Event
from memoryd.model.units import quoted, show_size
from memoryd.store.files import read
from memoryd.store.files.edit import Editor
from memoryd.store.history import snapshot
from memoryd.store.history.read import History
from memoryd.store.store import Scan, Store


@dataclass
class Snapshots:
    """Takes a store's snapshots, and says which tasks each may be due to."""

    _context: Context
    _index: Index
    _leases: Leases

    def editor(self, store: Store, lease: Lease | None = None) -> Editor:
        """The store with the runtime whose rules its files follow."""
        if lease and lease.runtime_name != runtimes.GENERIC:
            runtime = lease.runtime
        else:
            known = self._context.settings.every_runtime
            runtime = known.get(store.runtime_name() or runtimes.GENERIC, runtimes.Runtime())
        return Editor(
            store, runtime, leased=any(not e.is_copy for e in self._leases.of(store.name))
        )

    @contextmanager
    def history(self, store: Store) -> Iterator[History]:
        with store.database() as db:
            yield History(db)

    def snapshot_if_changed(
        self, store: Store, cause: str, *, by: Lease | None = None
    ) -> list[str]:
        """Returns warnings. Trouble with history is one of them: it never stops a task."""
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
                return [f"cannot take a snapshot of {store.name}: {explain(error)}"]
        return [
            *scan.warnings(store),
            *self._index.size_warning(store.name),
            *(
                f"{store.files_path}/{path} isn't covered by history: {why}."
                for path, why in not_covered.items()
                if path not in scan.unreadable
            ),
        ]

    @contextmanager
    def around(self, store: Store, operation: str) -> Iterator[None]:
        """Around a change of our own: the state before it is kept, like that before a task."""
        self.snapshot_if_changed(store, "found")
        with store.lock.changing():
            yield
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
        writers = [*(each for each in leases if not each.is_copy and each != by), by]
        tasks = list(dict.fromkeys(each.task for each in writers if each and each.task))
        holders = [each.id for each in leases if each.mode != "readonly"]
        own = [os.urandom(8).hex()] if operation else []
        if by and by.id not in holders and cause != "migration":
            own.append(by.id)  # Its lease has just ended.
        why = snapshot.Cause(cause, self._context.clock.now(), tasks, holders + own)
        try:
            not_covered, reliable = self._record(store, scan, why, holders)
        except SetAside:
            not_covered, reliable = self._record(store, scan, why, holders)
        if not quiet:
            self._context.hub.changed(store)
        self._index.mark_snapped(store.name, read.fingerprint(scan.entries) if reliable else None)
        return not_covered

    def _record(
        self, store: Store, scan: Scan, cause: snapshot.Cause, live: Sequence[str]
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
            before, after = (
                {path: each.size for path, each in history.tree(point).items() if not is_log(path)}
                for point in (start, history.head())
            )
            if lost := thinning.shrinkage(before, after):
                path, old, new = lost
                undo = f"memoryd restore {quoted(lease.store)} {start['id']}"
                fields = {"lease": lease.id, "task": lease.task, "before": old, "after": new}
                self._context.emit(Event.SHRANK, store.name, **fields, undo=undo)
                what = f"{path} in {store.name}" if path else store.name
                how = f"shrank from {show_size(old)} to {show_size(new)}" if new else "was emptied"
                return [f"{what} {how} during this task. To undo that, run: {undo}"]
        return []


def is_log(path: str) -> bool:
    """A database's log empties in normal use."""
    return path.endswith(("-wal", "-journal"))
