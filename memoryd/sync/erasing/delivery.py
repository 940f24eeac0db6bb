"""Bringing this host's erasures to the hub. Until then other hosts go on with what they erase."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.model.erasing.digest import Erasure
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
    """Sends a store's erasures, oldest first. One that fails holds up no other.

    Those of paths lead, since any other drops sources that they may need. The overdue ones among
    them go together, since a task may have moved one path's lines to another.
    """

    _context: Context
    _erasures: Erasures
    _foreign: ForeignErasures
    _late_at_hub: LateAtHub
    _connections: Connections
    _remote: Remote

    def send_all(self, name: StoreName, known_files: Callable[[], KnownFiles]) -> None:
        fault = None
        waiting = sorted(self._erasures.waiting(name), key=lambda each: each.scope != "path")
        for erasure in waiting:
            needs_files = erasure.scope == "path" and any(each.had for each in waiting)
            try:
                self._send(name, erasure, known_files() if needs_files else None)
            except HubUnavailable:
                raise
            except FAULTS as error:
                fault = error
        if fault:
            raise fault

    def _send(self, name: StoreName, erasure: Erasure, files: KnownFiles) -> None:
        is_stuck = False
        while True:
            erase = partial(self._erase_at_hub, erasure, files, is_stuck=is_stuck)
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

    def _erase_at_hub(self, erasure: Erasure, files: KnownFiles, db: Db, *, is_stuck: bool) -> None:
        """What stays is kept or told before the commit, since a later try finds nothing."""
        dated = partial(by_todays_date, dates=self._context.dates, lead=self._remote.lead(db))
        name, due = StoreName.parse(erasure.store), [dated(erasure)]
        if self._late_at_hub.is_overdue(due[0]):
            paths = [dated(each) for each in self._erasures.waiting(name) if each.scope == "path"]
            due = list(filter(self._late_at_hub.is_overdue, paths))
            at_hub = self._remote.at_paths(db, erasure.store, paths)
            self._late_at_hub.keep(name, due, at_hub, dated, is_stuck=is_stuck)
        for each in due:
            known = files if each.had else None
            unsure = self._remote.erase(db, each, self._context.settings.every_runtime, known)
            self._erasures.note_unsure(name, unsure)
