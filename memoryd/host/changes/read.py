"""Listing and showing changes, and blame."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memoryd.host.mounts.watched import Writes
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import records
from memoryd.model.api import changes as api
from memoryd.model.erasing import inside
from memoryd.model.errors import LimitExceeded, NoSuchStore, NotFound
from memoryd.model.groups import in_git
from memoryd.model.names import StoreName
from memoryd.model.runtimes import is_below
from memoryd.store.changes import authors, describe, table
from memoryd.store.changes import records as changed_records
from memoryd.store.changes.table import ChangeRow
from memoryd.store.history.read import History
from memoryd.store.records.table import Records
from memoryd.store.store import Store

_MOST_BLAMED = 250_000


@dataclass
class ChangeReader:
    """Reads a store's changes, once they include all that has been written so far."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _writes: Writes
    _holds: Holds

    def catch_up(self, name: StoreName) -> None:
        """Take in what running copies hold. Call it before taking the store's lock."""
        for lease in self._leases.of(name):
            with suppress(*FAULTS):  # The watcher tries again, and logs why.
                self._writes.catch_up(lease)

    @contextmanager
    def _current(self, text: str) -> Iterator[Store]:
        self.catch_up(StoreName.parse(text))
        with self._stores.reading(text) as store:
            self._snapshots.bring_up_to_date(store)
            yield store

    @contextmanager
    def finding(self, store: Store, id: str) -> Iterator[tuple[History, ChangeRow]]:
        if not store.has_database():
            raise NotFound("it has no changes yet.")
        with self._snapshots.history(store) as history:
            yield history, table.find(history.db, id)

    def list_changes(self, request: api.List) -> api.ChangeList:
        since = records.seconds_of(request.since, "since") if request.since else 0
        if request.store is not None:
            with self._current(request.store) as store:
                found = self._listed(store, request, since)
            return api.ChangeList([each for _, each in found], store.damage_warnings())
        for name in {lease.name for lease in self._leases.all()}:
            self.catch_up(name)
        found, warnings = [], []
        for name in self._index.may_have_held() if request.state == "held" else self._index.names():
            try:
                with self._stores.reading(str(name)) as store:
                    found += self._listed(store, request, since)
            except NoSuchStore:
                continue
            except FAULTS as error:
                warnings.append(f"The changes of {name} can't be read: {explain(error)}")
        found.sort(key=lambda each: -each[0])
        return api.ChangeList([each for _, each in found], warnings)

    def _listed(
        self, store: Store, request: api.List, since: float
    ) -> list[tuple[float, api.ChangeInfo]]:
        self._holds.count(store)
        if not store.has_database():
            return []
        found = []
        with store.database() as db:
            for row in table.select(db, task=request.task, state=request.state, since=since):
                info = describe.info(db, str(store.name), row)
                if info.paths or info.records:
                    found.append((row.at, info))
                if row.state == "held" and row.listed != row.version:
                    table.note_listed(db, row)
        return found

    def show(self, request: api.Show) -> api.ChangeDetails:
        with (
            self._current(request.store) as store,
            self.finding(store, request.id) as (history, row),
        ):
            db, runtime = history.db, self._snapshots.editors.of(store).runtime
            diff = describe.file_diffs(history, runtime, [row])[1]
            stored = Records(db, self._context.clock.now())
            diff += describe.record_diffs(stored, changed_records.steps(db, row.seq))
            if row.state in ("held", "rejected"):
                table.note_shown(db, row)
            return api.ChangeDetails(describe.info(db, str(store.name), row), diff)

    def blame(self, request: api.Blame) -> api.Blamed:
        top = inside(request.path) if request.path else ""
        with self._current(request.store) as store:
            result = self._blame(store, top) if store.has_database() else api.Blamed([], [])
            with store.files() as files:
                if top and not files.stat(top):
                    raise NotFound(f"it has no file {top}. See `memoryd blame` with no path.")
        return result

    def _blame(self, store: Store, top: str) -> api.Blamed:
        result = api.Blamed([], [])
        with self._snapshots.history(store) as history:
            head, tracked = history.head(), authors.tracked(history.db)
            gaps = head.not_covered if head else {}
            for path in sorted(tracked.keys() | gaps.keys()):
                if (top and path != top and not is_below(path, top)) or in_git(path):
                    continue
                if path in gaps:
                    result.warnings.append(f"{path} isn't covered by history: {gaps[path]}.")
                elif (lines := describe.blame(history.db, path, tracked[path])) is None:
                    result.warnings.append(f"{path} isn't text of up to 4 MB, so it has no lines.")
                else:
                    result.lines.extend(lines)
                if len(result.lines) > _MOST_BLAMED and path != top:
                    raise LimitExceeded(f"that is over {_MOST_BLAMED:,} lines. Name one file.")
        return result
