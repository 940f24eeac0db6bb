"""Giving a catalog that was begun anew the copies that its stores have on record."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.table import Copy, CopyTable, State
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import MAYBE_ERASED, Leases
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.db_cache import SetAside
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Contended, Stores
from memoryd.model.errors import StorageFailed
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.store import Store

_BEGUN = "copies_known"
"""The catalog's note that it has a row for every copy that a store has recorded."""
_UNREAD = "copies_unread"
"""Its note of the stores that are exceptions to that, and whose leases may be missing too."""


@dataclass
class Refill:
    """A store that can't be read is tried again whenever its lock is taken."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _handovers: Handovers
    _copy_table: CopyTable

    def __post_init__(self) -> None:
        self._unread = set(json.loads(self._context.catalog.note(_UNREAD) or "[]"))
        self._stores.on_lock.append(self._try_if_unread)

    def begin(self) -> None:
        """If the catalog is new. It also gets the handovers that are in memory."""
        if not self._context.catalog.note(_BEGUN):
            self._handovers.save_all()
            self._set_unread([str(name) for name in self._index.names() if not self._try(name)])
            self._context.catalog.set_note(_BEGUN, True, durable=True)

    def retry(self) -> None:
        for name in sorted(self._unread):
            self._try(StoreName.parse(name))

    def is_due(self, name: StoreName) -> bool:
        """Whether the catalog may lack some of that store's copies and leases."""
        return not self._context.catalog.note(_BEGUN) or str(name) in self._unread

    def require(self, locked: LockedStore) -> None:
        """Raises if the store's copies aren't known and can't be read."""
        self._read(locked)
        owner = "/".join(locked.name.parts[:2])
        if locked.name.kind != "conversation" or owner not in self._unread:
            return
        # Its lock comes first in the order, so this mustn't wait. Whoever has it has just tried.
        with suppress(Contended), self._stores.lock(StoreName.parse(owner), patience=0):
            pass
        if owner in self._unread:
            raise StorageFailed(
                f"{owner} can't be read, and only it may know of a task that has {locked.name}. "
                "Run `memoryd check`."
            )

    def _read(self, locked: LockedStore) -> None:
        if not self.is_due(locked.name):
            return
        recorded = self._recorded(store) if (store := locked.find()) else []
        own = [copy for copy in recorded if copy.lease.name == locked.name]
        self._copy_table.recover(own)
        for copy in own:
            self._recover_lease(copy)
        if str(locked.name) in self._unread:
            with self._context.catalog.write():
                self._set_unread(self._unread - {str(locked.name)})

    def _recorded(self, store: Store) -> list[Copy]:
        """If its database is lost too, each later erasure must say that copies may be left."""
        recorded = []
        with suppress(SetAside):
            recorded = self._copy_table.recorded(store)
        if self._copy_table.may_have_lost_records(store):
            store.note_unlisted_copies()
        return recorded

    def _try_if_unread(self, locked: LockedStore) -> None:
        if str(locked.name) in self._unread:
            with suppress(*FAULTS):  # What can't do without it will ask again.
                self._read(locked)

    def _try(self, name: StoreName) -> bool:
        try:
            with self._stores.lock(name) as locked:
                self._read(locked)
        except FAULTS as error:  # Its copies are still found by their leases and markers.
            self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
            return False
        return True

    def _recover_lease(self, copy: Copy) -> None:
        """For a lease that has lost both its row and its file."""
        lease = copy.lease
        if self._leases.find(lease.id):
            return
        is_running = bool(lease.process) and not self._leases.lapse(lease)
        is_live = is_running and copy.state in (State.MERGING, State.READONLY)
        self._recover_link(lease, is_live=is_live)
        self._restore(lease, is_live=is_live)

    def _recover_link(self, lease: Lease, *, is_live: bool) -> None:
        """That of its conversation, of which no store has a record.

        An erasure that ended it took its link away, and what has come there since mustn't be saved.
        """
        if not (lease.conversation and (known := lease.conversation_store)):
            return
        link = lease.for_conversation(lease.conversation, known.name, known.mode)
        if link.access.in_place and not self._leases.find(link.id):
            if self._has_link(link, is_live=is_live):
                self._restore(link, is_live=is_live)
            else:
                self._leases.end(link, MAYBE_ERASED, Outcome(), claims_home=True)

    def _has_link(self, link: Lease, *, is_live: bool) -> bool:
        try:
            return homes.has_link(link, self._stores.location(link.name))
        except OSError:
            if is_live:  # Its task may be writing through it, so this must be tried again.
                raise
            return False

    def _restore(self, lease: Lease, *, is_live: bool) -> None:
        if is_live:
            self._leases.add(lease)
        else:
            self._leases.end(lease, "catalog lost", Outcome(), claims_home=True)

    def _set_unread(self, names: Iterable[str]) -> None:
        self._context.catalog.set_note(_UNREAD, json.dumps(unread := sorted(names)))
        self._unread = set(unread)
