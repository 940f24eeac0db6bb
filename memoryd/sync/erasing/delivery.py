"""Bringing this host's erasures to the hub. Until then other hosts go on with what they erase."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.model.erasing import sources
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.sources import Marks
from memoryd.model.errors import CannotErase, HubUnavailable
from memoryd.model.names import StoreName
from memoryd.sync.connections import Connections, Db
from memoryd.sync.erasing.erasure_at_host import Erasures
from memoryd.sync.erasing.erasure_order import by_todays_date
from memoryd.sync.erasing.foreign_erasures import ForeignErasures
from memoryd.sync.erasing.late_at_hub import LateAtHub, Unheard
from memoryd.sync.remote import Remote

KnownFiles = dict[str, str] | None
"""See `Remote.erase`."""


@dataclass
class Delivery:
    """Sends a store's erasures, oldest first. One that fails holds up no other."""

    _context: Context
    _erasures: Erasures
    _foreign: ForeignErasures
    _late_at_hub: LateAtHub
    _connections: Connections
    _remote: Remote

    def send_all(self, name: StoreName, known_files: Callable[[], KnownFiles]) -> None:
        fault = None
        waiting = self._erasures.waiting(name)
        marks = sources.marks_by_place({each.id: each.places for each in waiting})
        for erasure in waiting:
            try:
                self._send(name, erasure, known_files() if erasure.had else None, marks)
            except HubUnavailable:
                raise
            except FAULTS as error:
                fault = error
        if fault:
            raise fault

    def _send(self, name: StoreName, erasure: Erasure, files: KnownFiles, marks: Marks) -> None:
        is_stuck = False
        while True:
            erase = partial(self._erase_at_hub, name, erasure, files, marks, is_stuck=is_stuck)
            try:
                self._connections.transaction(erase)
            except Unheard as unheard:
                try:
                    self._foreign.apply(name, unheard.fetched)
                except CannotErase:  # Only a decision or a deletion would end that.
                    if is_stuck:
                        raise
                    is_stuck = True
            else:
                self._erasures.delivered(erasure)
                return

    def _erase_at_hub(
        self,
        name: StoreName,
        erasure: Erasure,
        files: KnownFiles,
        marks: Marks,
        db: Db,
        *,
        is_stuck: bool,
    ) -> None:
        """What stays is kept or told before the commit, since a later try finds nothing."""
        dated = partial(by_todays_date, dates=self._context.dates, lead=self._remote.lead(db))
        if self._late_at_hub.is_overdue(erasure := dated(erasure)):
            at_hub = self._remote.at_path(db, erasure)
            self._late_at_hub.keep(name, erasure, at_hub, dated, is_stuck=is_stuck)
        runtimes = self._context.settings.every_runtime
        self._erasures.note_unsure(name, self._remote.erase(db, erasure, runtimes, files, marks))
