"""Finishing what was left undone in homes: at a start, after a repair, and at each prune."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts import provenance
from memoryd.host.mounts.copies.merge import CopyMerger
from memoryd.host.mounts.copies.table import Copy, CopyTable, State
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.model.events import Event
from memoryd.model.names import StoreName

_COPIES_KNOWN = "copies_known"
"""The catalog's note that it has a row for every copy that a store has recorded."""
_UNREAD = "copies_unread"
"""Its note of the stores that are exceptions to that, and whose leases may be missing too."""


@dataclass
class Recovery:
    """Goes through the handovers and copies. One that fails is logged, and tried again later."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _handovers: Handovers
    _copy_table: CopyTable
    _migrator: Migrator
    _merger: CopyMerger
    _mounts: Mounts

    def refill_catalog(self) -> None:
        """Give a catalog that was begun anew the handovers in memory, and the stores' copies."""
        if not self._context.catalog.note(_COPIES_KNOWN):
            self._handovers.save_all()
            self._refill(self._index.names())

    def _refill(self, names: Iterable[StoreName]) -> None:
        unread = []
        for name in names:
            try:
                with self._stores.lock(name) as locked:
                    recorded = self._copy_table.recorded(store) if (store := locked.find()) else []
                    self._copy_table.recover(recorded)
                    for copy in recorded:
                        self._recover_lease(copy)
            except FAULTS as error:  # Its copies are still found by their leases and markers.
                self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
                unread.append(str(name))
        self._context.catalog.set_note(_UNREAD, json.dumps(unread))
        self._context.catalog.set_note(_COPIES_KNOWN, True, durable=True)

    def _unread(self) -> list[StoreName]:
        return list(map(StoreName.parse, json.loads(self._context.catalog.note(_UNREAD) or "[]")))

    def _recover_lease(self, copy: Copy) -> None:
        """For a lease that has lost both its row and its file."""
        lease = copy.lease
        if self._leases.find(lease.id):
            return
        is_running = lease.process and not self._leases.lapse(lease)
        if is_running and copy.state in (State.MERGING, State.READONLY):
            self._leases.add(lease)
        else:
            self._leases.end(lease, "catalog lost", Outcome(), claims_home=True)

    def tidy(self) -> None:
        if self._context.catalog.note(_COPIES_KNOWN) and (unread := self._unread()):
            with suppress(*FAULTS):  # It is tried again next time.
                self._refill(unread)
        for handover in self._handovers.all():
            try:
                with self._stores.lock(handover.lease.name) as locked:
                    self._migrator.finish(locked, handover, Outcome())
            except FAULTS as error:
                cause = str(explain(error))
                self._leases.emit(Event.MIGRATION_UNFINISHED, handover.lease, error=cause)
        for copy in self._copy_table.all():
            try:
                self._tidy_copy(copy)
            except FAULTS as error:
                self._leases.emit(Event.UNREADABLE, copy.lease, error=str(explain(error)))

    def _tidy_copy(self, listed: Copy) -> None:
        """Finish a merge that was cut off, undo a mount that was, and forget what has gone."""
        with self._mounts.visiting(listed.lease) as visit:
            if (copy := self._copy_table.find(listed.id)) is None:
                return
            if copy.state.merges:
                self._merger.merge(visit.locked, copy, None, None, Outcome())
            if not visit.is_live and (visit.home is None or self._is_refused(copy, visit.home)):
                self._mounts.end(visit, Ending.FAILED, "mount failed")

    def _is_refused(self, copy: Copy, home: fs.Folder) -> bool:
        """Whether its mount gave no lease, and nobody has put other files in its place."""
        if copy.state is State.MAKING:
            return True
        if self._leases.find(copy.id):
            return False
        if not self._context.catalog.note(_COPIES_KNOWN) or copy.lease.name in self._unread():
            return False  # It may have a lease that hasn't come back yet.
        return provenance.of_copy(copy, home) is not Provenance.UNCERTAIN
