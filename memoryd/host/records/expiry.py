"""Deleting expired records. Only the stores that the index says have some due are opened."""

from dataclasses import dataclass

from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.stores.registry import Stores
from memoryd.model import records
from memoryd.model.api.records import Expire, Expired
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.records.table import Totals


@dataclass
class Expiry:
    _context: Context
    _stores: Stores
    _keeper: RecordKeeper

    def expire(self, _: Expire) -> Expired:
        now = records.moment(self._context.clock.now())
        due = self._context.catalog.read(
            "SELECT name FROM stores WHERE due <= ? AND +trashed IS NULL", now
        )
        counts, failed = [], []
        for name in (StoreName.parse(row[0]) for row in due):
            try:
                counts.append(self._visit(name))
            except FAULTS as error:
                failed.append(str(name))
                self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
        return Expired(sum(counts), sum(map(bool, counts)), failed)

    def _visit(self, name: StoreName) -> int:
        """It doesn't count as use of the store."""
        with self._stores.lock(name):
            if not (store := self._stores.with_database(name)):
                self._stores.index.note_records(name, Totals(0, None), exact=True)
                return 0
            with self._keeper.table(store) as table:
                if count := table.delete_expired():
                    table.compact()
                    self._context.emit(Event.EXPIRED, name, count=count)
                self._stores.index.note_records(name, table.totals(), exact=True)
        return count
