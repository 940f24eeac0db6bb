"""What a task may do through its own socket. Anything that isn't listed here is refused."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from memoryd.host.records.write import RecordKeeper, steps_of
from memoryd.host.state import asker
from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.registry import Stores
from memoryd.model import records
from memoryd.model.api import records as api
from memoryd.model.errors import NoSuchLease, PermissionDenied
from memoryd.model.names import StoreName

READS = api.Get, api.List, api.Search, api.Stats
WRITES = api.Add, api.Update, api.Forget, api.Clear, api.Batch
_OWN_SCRATCH = "a task sees only its own scratch."


@dataclass
class Grants:
    """The access check of a task's socket, which narrows each request to what its lease allows."""

    _context: Context
    _stores: Stores
    _leases: Leases
    _keeper: RecordKeeper

    def answer(self, lease: Lease, handler: Callable[..., Any], request: Any) -> Any:
        assert lease.grant is not None
        name = StoreName.parse(request.store)
        if str(name) not in (lease.store, lease.grant.user, *lease.shared):
            others = "its user's store and its shared ones" if lease.shared else "its user's store"
            raise PermissionDenied(f"this socket reaches only {lease.store} and {others}.")
        if isinstance(request, api.Caller):
            request = replace(request, agent=None, team=None, task=None, lease=lease.id)
        if isinstance(request, api.View):
            request = replace(request, sensitive="omit", expired=False)
        if isinstance(request, api.Stats | api.Add | api.Batch):
            handler = partial(handler, omit_sensitive=True)
        lists = isinstance(request, api.List | api.Search)
        if lists and request.layer == "scratch" and not getattr(request, "own", False):
            raise PermissionDenied(_OWN_SCRATCH)
        if isinstance(request, api.Search):
            # Not under the store's lock, since it may run the model. It changes no record.
            self._check_not_ended(lease, name)
            found = handler(request)
            self._check_not_ended(lease, name)
            return found
        behind = self._context.hub.pull(name)  # Now, since none can be done under the lock.
        with self._stores.lock(name) as locked:
            self._check_not_ended(lease, name)
            if isinstance(request, api.Caller):
                self._check_scratch(locked, request)
            if isinstance(request, WRITES):
                self._check_write(lease, locked, request)
                if request.request_id is not None:
                    request = replace(request, request_id=f"{lease.id} {request.request_id}")
            reply = handler(request)
        if behind and isinstance(reply, api.RecordList | api.Found) and not reply.note:
            return replace(reply, note=behind[0])
        return reply

    def _check_not_ended(self, lease: Lease, name: StoreName) -> None:
        own = self._keeper.lease_on(name, lease) or lease
        if not (self._still_grants(lease, name) and self._still_grants(own, name)):
            raise NoSuchLease("this socket's lease has ended.")

    def _still_grants(self, lease: Lease, name: StoreName) -> bool:
        """The socket closes as its lease ends, so a one-way call that we have was sent in time."""
        if self._leases.is_live(lease):
            return True
        if not asker.is_one_way() or self._leases.standing(lease).was_erased:
            return False
        is_renamed = self._context.events.has_changed_hands(str(name), lease.started)
        return self._stores.exists(lease.name) and not is_renamed

    def _check_scratch(self, locked: LockedStore, request: Any) -> None:
        """By its key a value is always the caller's own, but an id could be anyone's."""
        ids = [id for step in steps_of(request) if (id := getattr(step, "id", None))]
        if ids and (store := locked.with_database()):
            own = records.scratch_scope(self._keeper.author(request))
            with self._keeper.table(store) as table:
                if any(table.is_others_scratch(id, own) for id in ids):
                    raise PermissionDenied(_OWN_SCRATCH)

    def _check_write(self, lease: Lease, locked: LockedStore, request: Any) -> None:
        assert lease.grant is not None
        name = locked.name
        own = self._keeper.lease_on(name, lease) or lease
        if not own.access.writes or (str(name) != own.store and not lease.grant.user_write):
            raise PermissionDenied(f"this task may only read {name}.")
        if not (store := locked.with_database()):
            return
        # It could otherwise unmark a sensitive record and read it, or destroy it unseen.
        with self._keeper.table(store) as table:
            for step in steps_of(request):
                id, layer, key = (getattr(step, each, None) for each in ("id", "layer", "key"))
                hidden = table.is_sensitive(id, layer, key)
                if isinstance(step, api.Clear) or (
                    isinstance(step, api.Step) and step.op == "clear"
                ):
                    hidden = hidden or table.has_sensitive(step.layer, step.category, step.episode)
                if hidden:
                    raise PermissionDenied("a task can't change a sensitive record.")
