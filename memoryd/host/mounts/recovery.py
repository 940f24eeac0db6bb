"""Finishing what was left undone in homes: at a start, and at each prune."""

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
from memoryd.host.mounts.refill import Refill
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.registry import Stores
from memoryd.model.events import Event


@dataclass
class Recovery:
    """Goes through the handovers and copies. One that fails is logged, and tried again later."""

    _stores: Stores
    _leases: Leases
    _handovers: Handovers
    _copy_table: CopyTable
    _migrator: Migrator
    _merger: CopyMerger
    _mounts: Mounts
    _refill: Refill

    def tidy(self) -> None:
        self._refill.retry()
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
        if self._leases.find(copy.id) or self._refill.is_due(copy.lease.name):
            return False
        return provenance.of_copy(copy, home) is not Provenance.UNCERTAIN
