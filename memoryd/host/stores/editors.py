"""Writing to the files of a store that tasks may be writing too."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd.host.state.context import Context, caller
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import report_kept
from memoryd.model import runtimes
from memoryd.model.changes import Actor
from memoryd.model.units import quoted, show_time
from memoryd.store.changes import table
from memoryd.store.erase.late import keeping
from memoryd.store.files.edit import Editor
from memoryd.store.merge import collect, conflicts
from memoryd.store.merge.pending import LATE
from memoryd.store.store import Store


def command(cause: str) -> Actor:
    """The actor of a new change that the present request makes."""
    return Actor(table.new_id(), cause, caller=caller())


@dataclass
class Editors:
    """Makes a store's `Editor`, and collects what tasks wrote to the files that one displaced."""

    _context: Context
    _index: Index
    _leases: Leases
    _held_locks: set[str] = field(default_factory=set)
    on_displaced: Callable[[str], None] | None = None
    """Told the name of a store that still has displaced files after a collection."""

    def of(self, store: Store, lease: Lease | None = None, actor: Actor | None = None) -> Editor:
        """The store with the runtime whose rules its files follow.

        What it writes is the actor's change, or else the lease's.
        """
        if lease and lease.runtime_name != runtimes.GENERIC:
            runtime = lease.runtime
        else:
            known = self._context.settings.every_runtime
            runtime = known.get(store.runtime_name() or runtimes.GENERIC, runtimes.Runtime())
        return Editor(
            store=store,
            runtime=runtime,
            leased=self._is_leased(store),
            now=self._context.clock.now(),
            clock=self._context.clock.now,
            held_locks=self._held_locks,
            linked_folders=partial(self._linked_folders, store),
            removed=self._context.removed,
            actor=actor or (lease.actor if lease else None),
            largest_kept=self._context.settings.history.max_file_size,
        )

    def for_migration(self, store: Store, lease: Lease, *, is_tasks: bool) -> Editor:
        """What a home held before its mount isn't the task's work."""
        is_before = not is_tasks or self._leases.find(lease.id) is None
        return self.of(store, lease, command("migration") if is_before else None)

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
        if ending:
            warnings += _late_writes(store, ending)
        return warnings

    def _collect(self, store: Store, ending: Lease | None) -> list[str]:
        editor = replace(self.of(store), leased=self._is_leased(store, besides=ending))
        with store.database() as db:
            done = collect.Collection(editor, db, ending is not None and ending.access.in_place)
            done.run()
        if self.on_displaced and store.has_displaced():
            self.on_displaced(str(store.name))
        if done.result.conflicts:
            self._index.update(store, store.scan())
        report_kept(self._context, store.name, done.result.conflicts)
        return done.warnings


def _late_writes(store: Store, lease: Lease) -> list[str]:
    """Warnings of the conflicts that its writes to displaced or erased files may have become."""
    reasons = (LATE, keeping.REASON) if lease.access.in_place else (keeping.REASON,)
    kept = []
    with suppress(*FAULTS):  # They are saved either way, and `check` reports the fault.
        kept = [conflicts.describe(store, id) for id in conflicts.ids(store)]
    return [
        f"a write to {each.path} isn't live, since {each.reason}. "
        f"See `memoryd conflicts show {quoted(each.store)} {each.id}`."
        for each in kept
        if each.reason.startswith(reasons) and each.created >= show_time(lease.started)
        if each.task in (None, lease.task, lease.id)
    ]
