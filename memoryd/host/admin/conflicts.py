"""Listing, showing and resolving conflicts, and dropping the sides that lost."""

from contextlib import suppress
from dataclasses import dataclass, replace

from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Contended, Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import records
from memoryd.model.api import host as api
from memoryd.model.errors import InvalidArgument
from memoryd.model.events import Event
from memoryd.model.merge import diffs
from memoryd.store.merge import conflicts, losing_sides, resolving
from memoryd.store.merge.losing_sides import Moment
from memoryd.store.records import receive

_PATIENCE = 2
"""Seconds that a prune waits for a store's lock."""


@dataclass
class Decisions:
    """Shows conflicts, of files and of records, and carries out a person's decision."""

    _context: Context
    _stores: Stores
    _index: Index
    _snapshots: Snapshots
    _keeper: RecordKeeper

    def list_conflicts(self, request: api.ListConflicts) -> api.ConflictList:
        if request.store is not None:
            return api.ConflictList(self._of(request.store))
        found = []
        for name in self._index.with_conflicts():
            with suppress(*FAULTS):  # One store's fault doesn't hide the others' conflicts.
                found += self._of(str(name))
        return api.ConflictList(found)

    def _of(self, name: str) -> list[api.Conflict]:
        with self._stores.reading(name) as store:
            found = [conflicts.describe(store, id) for id in conflicts.ids(store)]
        return sorted(found, key=lambda conflict: (conflict.created, conflict.path))

    def show(self, request: api.ShowConflict) -> api.ConflictDetails:
        with self._stores.reading(request.store) as store:
            details = conflicts.compare(store, conflicts.find(store, request.id))
            if record := receive.clashing(store, details.conflict):
                with self._keeper.table(store) as table:
                    shown = [
                        each and f"{records.to_json(records.redacted(each))}\n".encode()
                        for each in (receive.rival(table, record), record)
                    ]
                diff = diffs.unified(
                    record.id, shown[0] or None, shown[1] or None, "store", "conflict"
                )
                return replace(details, diff=diff)
            if request.marked and not details.conflict.path.startswith(receive.CLASHES):
                sides = conflicts.sides(self._snapshots.editors.of(store), details.conflict)
                if sides and (marked := sides.marked()) is not None:
                    return replace(details, marked=marked, revision=sides.revision)
            return details

    def resolve(self, request: api.ResolveConflict) -> api.Resolved:
        now, content, revision = self._now(), request.content, request.revision
        if content is not None and request.keep != "merge":
            raise InvalidArgument("content goes only with keep=merge.")
        if revision is not None and content is None:
            raise InvalidArgument("revision goes only with content.")
        with (
            self._stores.using(request.store) as store,
            self._snapshots.around(store, "conflict") as actor,
        ):
            id = conflicts.find(store, request.id)
            editor = self._snapshots.editors.of(store, actor=actor)
            keep, conflict = request.keep, conflicts.describe(store, id)
            if conflict.path.startswith(receive.CLASHES):
                if keep == "merge":
                    raise InvalidArgument("records and settings can't be merged. Keep one side.")
                if keep != "store":
                    with self._keeper.changing(store, actor=actor) as table:
                        receive.accept(store, table, conflict, both=keep == "both")
                keep = "store"  # No file is to be written.
            if keep == "merge":
                resolved = resolving.resolve_by_merging(editor, id, content, revision, now)
            else:
                resolved = resolving.resolve(editor, id, keep, now)
        self._context.emit(Event.CONFLICT_RESOLVED, store.name, conflict=id, keep=request.keep)
        return resolved

    def drop_losing_sides(self) -> None:
        """Those whose grace is over. It opens only the stores that the index says may have some."""
        settings, now = self._context.settings.prune, self._now()
        if not (settings.retention and settings.trash_grace):
            return  # Whoever turns pruning off wants nothing more to go.
        for name in self._index.with_losing_sides(before=now.date - settings.trash_grace):
            try:
                with self._stores.lock(name, patience=_PATIENCE) as locked:
                    if store := locked.find():
                        losing_sides.drop_expired(store, now, settings.trash_grace)
                        self._index.note_losing_sides(store)
            except Contended:
                continue  # The next prune has it.
            except FAULTS as error:
                self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))

    def _now(self) -> Moment:
        clock = self._context.clock
        return Moment(clock.now(), clock.boot_id, clock.uptime())
