"""Bringing this host's erasures to the hub. Until then other hosts go on with what they erase."""

from collections.abc import Callable, Sequence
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
_Choice = Callable[[Sequence[Erasure]], list[Erasure]]
"""Of those that are to go, once they are by today's date."""


@dataclass
class Delivery:
    """Sends a store's erasures, oldest first. One that fails holds up no other.

    Up to the last overdue one of a path they go together, if they can. A task may have moved one
    path's lines to another, and each erasure drops some of what tells that.
    """

    _context: Context
    _erasures: Erasures
    _foreign: ForeignErasures
    _late_at_hub: LateAtHub
    _connections: Connections
    _remote: Remote

    def send_all(self, name: StoreName, known_files: Callable[[], KnownFiles]) -> None:
        fault = None
        if len(waiting := self._erasures.waiting(name)) > 1:
            try:
                self._send(name, waiting, self._up_to_last_overdue, known_files)
            except HubUnavailable:
                raise
            except FAULTS:  # Each meets that again, unless it can do without the others.
                pass
        for erasure in self._erasures.waiting(name):
            try:
                self._send(name, [erasure], list, known_files)
            except HubUnavailable:
                raise
            except FAULTS as error:
                fault = error
        if fault:
            raise fault

    def _up_to_last_overdue(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        ends = (n for n, each in enumerate(erasures, 1) if self._late_at_hub.is_overdue(each))
        return list(erasures[: max(ends, default=0)])

    def _send(
        self,
        name: StoreName,
        erasures: Sequence[Erasure],
        choose: _Choice,
        known_files: Callable[[], KnownFiles],
    ) -> None:
        is_stuck, files = False, known_files() if any(each.had for each in erasures) else None
        while True:
            erase = partial(self._erase_at_hub, name, erasures, choose, files, is_stuck=is_stuck)
            try:
                sent = self._connections.transaction(erase)
            except Unheard as unheard:
                try:
                    self._foreign.apply(name, unheard.fetched)
                except CannotErase:  # Only a decision or a deletion would end that.
                    if is_stuck:
                        raise
                    is_stuck = True
            else:
                for erasure in sent:
                    self._erasures.delivered(erasure)
                return

    def _erase_at_hub(
        self,
        name: StoreName,
        erasures: Sequence[Erasure],
        choose: _Choice,
        files: KnownFiles,
        db: Db,
        *,
        is_stuck: bool,
    ) -> list[Erasure]:
        """What stays is kept or told before the commit, since a later try finds nothing."""
        dated = partial(by_todays_date, dates=self._context.dates, lead=self._remote.lead(db))
        due = choose(list(map(dated, erasures)))
        if overdue := list(filter(self._late_at_hub.is_overdue, due)):
            paths = [each for each in self._erasures.waiting(name) if each.scope == "path"]
            at_hub = self._remote.at_paths(db, str(name), paths)
            self._late_at_hub.keep(name, overdue, at_hub, dated, is_stuck=is_stuck)
        runtimes = self._context.settings.every_runtime
        for each in due:
            unsure = self._remote.erase(db, each, runtimes, files if each.had else None)
            self._erasures.note_unsure(name, unsure)
        return due
