"""Approving and rejecting held changes."""

from dataclasses import dataclass, replace

from memoryd.host.changes.read import ChangeReader
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import changes as api
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor
from memoryd.model.errors import InvalidArgument, StaleRevision
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import quoted
from memoryd.store.changes import describe, files, held, table
from memoryd.store.changes.table import ChangeRow
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Store


@dataclass
class Review:
    """Decides held changes. An approval that has begun is finished, even after a crash."""

    _context: Context
    _stores: Stores
    _pending: PendingRequests
    _snapshots: Snapshots
    _keeper: RecordKeeper
    _holds: Holds
    _reader: ChangeReader

    def approve(self, request: api.Approve) -> api.Decided:
        self._reader.catch_up(StoreName.parse(request.store))
        with self._stores.using(request.store) as store:
            store.check_usable()
            with self._reader.finding(store, request.id) as (_, row):
                _check_undecided(row)
                _check_as_seen(store, row, request.version)
            exact = replace(request, id=row.id, version=row.version)
            return self._pending.run(exact, lambda: self.finish_approval(exact))

    def approve_screened(self, store: Store, id: str) -> api.Decided:
        """At its lease's end, which has the store's lock and has taken in all of its copy."""
        request = api.Approve(str(store.name), id)
        return self._pending.run(request, lambda: self.finish_approval(request))

    def finish_approval(self, request: api.Approve) -> api.Decided:
        with (
            self._stores.using(request.store) as store,
            self._reader.finding(store, request.id) as (history, row),
        ):
            db, result, warnings = history.db, Migration(), []
            if row.state != "live":  # Otherwise a crash came only before the reply.
                task = next(iter(row.tasks), None)
                editor = self._snapshots.editors.of(store, actor=Actor.of_task(row.id, task))
                with self._snapshots.around(store, "approval"):
                    merging = held.merge_files(editor, db, row, Origin(task, editor.now))
                    with self._keeper.changing(store) as stored:
                        held.make_live(editor, stored, row, merging)
                result, warnings = merging.result, merging.warnings
            self._holds.count(store)
            # If history is full, it may be thinned out already.
            live = table.get(db, row.id) or replace(row, state="live")
            info = describe.info(db, str(store.name), live)
        report(self._context, Event.CHANGE_APPROVED, store.name, result, **_fields(row))
        return api.Decided(info, result, warnings)

    def reject(self, request: api.Reject) -> api.Decided:
        with (
            self._stores.using(request.store) as store,
            self._reader.finding(store, request.id) as (history, row),
        ):
            _check_undecided(row)
            self._snapshots.bring_up_to_date(store)
            if files.steps(history.db, row.seq):
                raise InvalidArgument(
                    "an approval of it failed half way. Approve it again, and then revert it."
                )
            table.decide(history.db, row, "rejected", self._context.clock.now())
            self._holds.count(store)
            info = describe.info(history.db, str(store.name), table.find(history.db, row.id))
        if row.state == "held":
            self._context.emit(Event.CHANGE_REJECTED, store.name, **_fields(row))
        return api.Decided(info, Migration(), [])


def _fields(row: ChangeRow) -> dict[str, str | None]:
    return {"change": row.id, "task": next(iter(row.tasks), None)}


def _check_undecided(row: ChangeRow) -> None:
    if row.state not in ("held", "rejected"):
        advice = " To take it back, use `memoryd revert`." if row.state == "live" else ""
        raise InvalidArgument(f"change {row.id} is {row.state}, and not held.{advice}")


def _check_as_seen(store: Store, row: ChangeRow, version: int | None) -> None:
    seen = next((each for each in (version, row.shown, row.listed) if each is not None), None)
    if seen not in (None, row.version):
        raise StaleRevision(
            "its task has written since it was shown. Nothing was approved. Look again with "
            f"`memoryd changes show {quoted(str(store.name))} {row.id}`."
        )
