"""Taking out what refused mounts have left in their homes."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd.host.mounts import provenance
from memoryd.host.mounts.copies.table import CopyTable
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.registry import Stores


@dataclass
class RefusedMounts:
    """Remembers the mounts that failed, and clears their homes later.

    What made a mount fail, such as a lack of descriptors, often stops it from clearing up too.
    """

    _stores: Stores
    _handovers: Handovers
    _migrator: Migrator
    _copy_table: CopyTable
    _mounts: Mounts
    _waiting: dict[str, Lease] = field(default_factory=dict)

    def add(self, leases: Iterable[Lease]) -> None:
        self._waiting.update({lease.id: lease for lease in leases})

    def clear(self) -> None:
        for lease in list(self._waiting.values()):
            with suppress(*FAULTS):  # It waits for the next time.
                self._finish_migration(lease)
                if self._copy_table.find(lease.id):
                    self._take_out_copy(lease)
                del self._waiting[lease.id]

    def _finish_migration(self, lease: Lease) -> None:
        for handover in self._handovers.of(lease.name):
            if handover.lease.id == lease.id:
                with self._stores.lock(lease.name) as locked:
                    self._migrator.finish(locked, handover, Outcome())

    def _take_out_copy(self, lease: Lease) -> None:
        with self._mounts.visiting(lease) as visit:
            if visit.is_live or (copy := self._copy_table.find(lease.id)) is None:
                return
            # Files that may be another agent's wait for the next mount, which asks whose they are.
            if not visit.home or provenance.of_copy(copy, visit.home) is not Provenance.UNCERTAIN:
                self._mounts.end(visit, Ending.FAILED, "mount failed")
