"""Reverting a change, or all that a task did."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd.host.changes.read import ChangeReader
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context, caller
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import keep_and_report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import changes as api
from memoryd.model.changes import Actor
from memoryd.model.errors import InvalidArgument, NotFound
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import counted
from memoryd.store.changes import describe, table
from memoryd.store.changes.reverting import aside, reinstating, revert
from memoryd.store.changes.reverting.revert import Reversal
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.history import restoration
from memoryd.store.history.read import History
from memoryd.store.history.snapshot import BEFORE_RESTORE
from memoryd.store.store import Store


@dataclass
class Reverter:
    """Takes changes back. A revert that has begun is finished, even after a crash.

    Doing it again is harmless, since the lines that it removed are gone and those that it brought
    back are there. A running copy doesn't undo it, since a merge takes only what the task changes.
    """

    _context: Context
    _stores: Stores
    _index: Index
    _pending: PendingRequests
    _snapshots: Snapshots
    _keeper: RecordKeeper
    _reader: ChangeReader

    def revert(self, request: api.Revert) -> api.Reverted:
        if (request.id is None) == (request.task is None):
            raise InvalidArgument("give a change's id or a task, and not both.")
        self._reader.catch_up(StoreName.parse(request.store))
        opened = self._stores.reading if request.dry_run else self._stores.using
        with opened(request.store) as store:
            self._snapshots.bring_up_to_date(store)
            if not store.has_database():
                raise NotFound("it has no changes yet.")
            with self._snapshots.history(store) as history:
                rows = _chosen(history.db, request)
                if request.dry_run:
                    return self._try(store, history, rows, request.task)
            notes = {"own": table.new_id(), "ids": " ".join(row.id for row in rows)}
            return self._pending.run(request, lambda: self.finish(request, **notes), **notes)

    def _try(
        self, store: Store, history: History, rows: list[ChangeRow], task: str | None
    ) -> api.Reverted:
        with self._keeper.table(store) as stored, history.db.trial():
            reversal = Reversal(
                store, history, self._snapshots.editors.of(store).runtime, rows, task
            )
            steps, kept = revert.revert_records(stored, rows)
            diff = history.compare_trees(reversal.before, reversal.after)[1]
            diff += describe.record_diffs(stored, steps)
        reply = _reply(store, rows, reversal, reversal.plan(), len(steps), kept)
        warnings = [f"{each.warning}, so it would be kept as a conflict." for each in reversal.kept]
        return replace(reply, diff=diff, dry_run=True, warnings=reply.warnings + warnings)

    def finish(self, request: api.Revert, own: str, ids: str) -> api.Reverted:
        actor = Actor(own, "revert", caller=caller())
        with self._stores.using(request.store) as store, store.lock.changing():
            store.check_usable()
            editor = self._snapshots.editors.of(store, actor=actor)
            with editor.changing() as files, self._snapshots.history(store) as history:
                db = history.db
                self._snapshots.editors.collect(store)
                self._snapshots.take(store, BEFORE_RESTORE, store.scan())
                found = list(filter(None, (table.get(db, id) for id in ids.split())))
                rows = [row for row in found if row.state == "live"]
                reversal = Reversal(store, history, editor.runtime, rows, request.task)
                keep = partial(keep_and_report, self._context, store, db)
                warnings = list(map(keep, reversal.kept))
                plan = restoration.carry_out(
                    editor, files, history, reversal.after, reversal.plan()
                )
                warnings += plan.warnings
                warnings += map(keep, aside.overtaken(history, plan.overtaken))
                with self._keeper.changing(store, actor=actor) as stored:
                    steps, kept = revert.revert_records(stored, rows)
                    done = [row.id for row in rows if row.seq not in reversal.unfinished]
                    revert.mark(db, done, is_reverted=True)
                    if done:
                        table.set_reverts(db, table.find(db, own), done)
                        # For the files that were written, the snapshot that finds them does it.
                        reinstating.earlier_authors(db, table.find(db, own), besides=plan.paths)
                with suppress(*FAULTS):  # The next look takes the snapshot.
                    self._snapshots.editors.collect(store)
                    self._index.update(store, scan := store.scan())
                    self._snapshots.take(store, "revert", scan, operation=True)
        reply = _reply(store, found, reversal, plan, len(steps), kept)
        counts = {"files": len(reply.paths), "records": reply.records}
        self._context.emit(Event.CHANGE_REVERTED, store.name, change=own, reverted=ids, **counts)
        change = own if reply.paths or reply.records or not rows else None
        return replace(reply, change=change, warnings=reply.warnings + warnings)


def _chosen(db: Database, request: api.Revert) -> list[ChangeRow]:
    """Newest first."""
    if request.id is not None:
        row = table.find(db, request.id)
        if row.state != "live":
            advice = " Reject it instead." if row.state == "held" else ""
            raise InvalidArgument(f"change {row.id} is {row.state}, and not live.{advice}")
        return [row]
    # Another task's change names this one too, if the two worked in place together.
    rows = [row for row in table.select(db, task=request.task) if row.tasks[0] == request.task]
    if live := [row for row in rows if row.state == "live"]:
        return live
    but = f" It has one that is {rows[0].state}." if rows else ""
    raise NotFound(f"no live change is by task {request.task!r:.42}.{but} See `memoryd changes`.")


def _reply(
    store: Store,
    rows: list[ChangeRow],
    reversal: Reversal,
    plan: restoration.Restoration,
    records: int,
    kept: int,
) -> api.Reverted:
    warnings = list(reversal.warnings)
    if kept:
        warnings.append(f"{counted(kept, 'record')} had been changed since, and stayed.")
    paths = sorted(plan.paths)
    ids = [row.id for row in rows]
    return api.Reverted(str(store.name), None, ids, paths, records, "", warnings, dry_run=False)
