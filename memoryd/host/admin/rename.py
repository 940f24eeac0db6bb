"""Giving a store, or a whole agent, another name.

Nothing in a store's folder names it but the file `name`, so each store moves by one rename. The
request is written down first, with the stores that it moves, and a start finishes it.
"""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from memoryd.host.admin.erase import Eraser
from memoryd.host.mounts.copies.table import CopyTable
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.handovers import Handovers
from memoryd.host.mounts.refill import Refill
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import PendingRequests
from memoryd.host.state.replies import Replies
from memoryd.host.stores.editors import Editors
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.moves import Moves
from memoryd.host.stores.registry import Stores
from memoryd.model.api.admin import Rename, Renamed
from memoryd.model.errors import AlreadyExists, InvalidArgument, NoSuchStore, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName, fold
from memoryd.store.erase import open_databases

Pairs = dict[StoreName, StoreName]
_AT_THE_HUB = (
    "the hub and other hosts know a store by its name, and their erasures would no longer reach "
    "it. Use `memoryd fork`, and then erase the old one."
)


@dataclass
class Renamer:
    """Moves stores that no task holds, with all that the catalog says of them."""

    _context: Context
    _stores: Stores
    _index: Index
    _moves: Moves
    _leases: Leases
    _replies: Replies
    _pending: PendingRequests
    _editors: Editors
    _mounts: Mounts
    _copy_table: CopyTable
    _handovers: Handovers
    _eraser: Eraser
    _refill: Refill

    def rename(self, request: Rename) -> Renamed:
        if self._context.hub.status():
            raise InvalidArgument(_AT_THE_HUB)
        old, new = _prefixes(request)
        for name in self._under(old):
            self._mounts.end_lapsed(str(name))
        if not any(map(self._leases.of, self._under(old))):
            for name in self._under(old):
                self._mounts.clear_lapsed(name)
        with self._eraser.every_store, self._locked(old, new) as (pairs, locks):
            self._check(pairs, locks, old, new)
            listed = json.dumps({str(a): str(b) for a, b in pairs.items()})
            return self._pending.run(request, lambda: self._move_or_undo(pairs), pairs=listed)

    def finish(self, request: Rename, pairs: str) -> Renamed:
        parsed = {StoreName.parse(a): StoreName.parse(b) for a, b in json.loads(pairs).items()}
        return self._move_or_undo(parsed)

    def _under(self, prefix: str) -> list[StoreName]:
        """The store of that whole name, and those whose names go on from it."""
        name = StoreName.parse(prefix)
        own = [name] if str(name) == prefix and self._stores.exists(name) else []
        return own + self._index.starting_with(prefix)

    @contextmanager
    def _locked(self, old: str, new: str) -> Iterator[tuple[Pairs, dict[StoreName, LockedStore]]]:
        """In order. If a store has come while we waited, we let go and begin again."""
        while True:
            names = self._under(old)
            pairs = {name: StoreName.parse(new + str(name).removeprefix(old)) for name in names}
            with ExitStack() as stack:
                every = sorted({*pairs, *pairs.values()})
                locks = {name: stack.enter_context(self._stores.lock(name)) for name in every}
                if self._under(old) == names:
                    yield pairs, locks
                    return

    def _check(self, pairs: Pairs, locks: dict[StoreName, LockedStore], old: str, new: str) -> None:
        if not pairs:
            raise NoSuchStore("there is no such store. See `memoryd ls`.")
        if taken := [*self._under(new), *filter(self._stores.exists, pairs.values())]:
            raise AlreadyExists(
                f"{taken[0]} exists, in place or in the trash. Choose another name."
            )
        for name, renamed in pairs.items():
            self._index.check_case(renamed, besides=old if fold(old) == fold(new) else None)
            for each in name, renamed:
                self._refill.require(locks[each])
                self._require_free(each)
            store = locks[name].existing()
            self._editors.collect(store)
            with store.folder() as folder:
                if folder.stat("hub"):
                    raise InvalidArgument(f"{name} has been shared: {_AT_THE_HUB}")
                open_databases.require_closed(folder, ["files"], StoreBusy)

    def _require_free(self, name: StoreName) -> None:
        if holders := self._leases.of(name):
            raise StoreBusy(f"{name} is leased by {holders[0].holder}. Wait for that lease to end.")
        for lease in self._leases.all():
            if lease.grant and lease.grant.user == str(name):
                raise StoreBusy(
                    f"{lease.holder} reaches {name} by its socket. Wait for that lease to end."
                )
        left = self._leases.lapsed_of(name)
        left += [each.lease for each in self._copy_table.of(name)]
        left += [each.lease for each in self._handovers.of(name)]
        if left:
            lease = left[0]
            raise StoreBusy(
                f"{lease.home} may still hold memory of {name}. "
                f"Run `memoryd release {lease.id}`, and retry."
            )

    def _move_or_undo(self, pairs: Pairs) -> Renamed:
        try:
            self._move(pairs)
        except FAULTS:
            with suppress(*FAULTS):  # Each store is whole either way, under one of its names.
                self._move({new: old for old, new in pairs.items()})
            raise
        for old, new in pairs.items():
            self._context.emit(Event.RENAMED, new, was=str(old))
        names = {str(old): str(new) for old, new in pairs.items()}
        return Renamed(names, list(self._other_policies(pairs)))

    def _other_policies(self, pairs: Pairs) -> Iterator[str]:
        policy_of = self._context.settings.policy_of
        for old, new in pairs.items():
            was, now = vars(policy_of(old)), vars(policy_of(new))
            keys = [key.partition("_")[0] for key in now if now[key] != was[key]]
            if keys and new.kind != "conversation":
                yield (
                    f"Policies go by name, so {new} now has another {' and '.join(keys)} setting. "
                    "See `memoryd show`."
                )

    def _move(self, pairs: Pairs) -> None:
        """It can be repeated from any point."""
        with self._moves.of([*pairs, *pairs.values()]):
            for old, new in pairs.items():
                with self._stores.lock(old) as source, self._stores.lock(new) as target:
                    target.take_over(source)
                    with self._context.catalog.write():
                        self._index.rename(old, new)
                        self._leases.rename(old, new)
                        self._replies.rename(str(old), str(new))
                        self._context.events.rename(str(old), str(new))


def _prefixes(request: Rename) -> tuple[str, str]:
    """Two names with no profile stand for whole agents."""
    old, new = StoreName.parse(request.store), StoreName.parse(request.new)
    if old.kind != new.kind:
        raise InvalidArgument(f"{old} and {new} are stores of different kinds. Use `memoryd fork`.")
    if old.kind == "agent" and "/" not in request.store + request.new:
        return old.parts[0], new.parts[0]
    return str(old), str(new)
