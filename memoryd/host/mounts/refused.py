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
from memoryd.host.mounts.modes.base import Visit
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome

_REASON = "mount failed"


@dataclass
class RefusedMounts:
    """Remembers the mounts that failed, and clears their homes later.

    What made a mount fail, such as a lack of descriptors, often stops it from clearing up too.
    """

    _handovers: Handovers
    _migrator: Migrator
    _copy_table: CopyTable
    _mounts: Mounts
    _waiting: dict[str, Lease] = field(default_factory=dict)

    def add(self, leases: Iterable[Lease]) -> None:
        self._waiting.update({lease.id: lease for lease in leases})

    def spare(self, leases: Iterable[Lease]) -> None:
        """Those that a mount has just got, perhaps by repeating one that failed."""
        for lease in leases:
            self._waiting.pop(lease.id, None)

    def clear(self) -> None:
        for lease in list(self._waiting.values()):
            with suppress(*FAULTS):  # It waits for the next time.
                with self._mounts.visiting(lease) as visit:
                    if lease.id in self._waiting:
                        self._clear(visit)
                self.spare([lease])

    def _clear(self, visit: Visit) -> None:
        """A home that is away, or whose files may be another agent's, waits for its next mount."""
        lease = visit.lease
        if visit.is_live:  # A conversation's or a shared store's, which couldn't be given up.
            self._mounts.end(visit, Ending.FAILED if visit.home else Ending.LAPSED, _REASON)
        elif visit.home:
            for handover in self._handovers.of(lease.name):
                if handover.lease.id == lease.id:
                    self._migrator.finish(visit.locked, handover, Outcome())
            copy = self._copy_table.find(lease.id)
            if copy and provenance.of_copy(copy, visit.home) is not Provenance.UNCERTAIN:
                self._mounts.end(visit, Ending.FAILED, _REASON)
