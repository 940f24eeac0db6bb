"""Destroying what is in the trash, when its grace is over or on request."""

from collections.abc import Callable
from dataclasses import dataclass

from memoryd.host.mounts.refill import Refill
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.stores.index import Index, Indexed
from memoryd.host.stores.moves import Moves
from memoryd.host.stores.registry import BATCH, Stores
from memoryd.model.api.host import Emptied, EmptyTrash, PruneVerdict
from memoryd.model.errors import NoSuchStore
from memoryd.model.events import Event
from memoryd.model.names import StoreName


@dataclass
class Trash:
    """Empties the trash. Each store is judged again under its lock, since it may have come back."""

    _context: Context
    _stores: Stores
    _index: Index
    _moves: Moves
    _space: Space
    _refill: Refill

    def empty(self, request: EmptyTrash) -> Emptied:
        if request.store is None:
            return self._destroy(self._index.in_trash(), lambda _: True, "emptied")
        with self._stores.reading(request.store) as store:
            if not store.trashed or (row := self._index.row(store.name)) is None:
                raise NoSuchStore(f"{store.name} isn't in the trash. See `memoryd trash ls`.")
            return self._destroy([row], lambda _: True, "emptied")

    def expire(self, *, dry_run: bool) -> tuple[Emptied, list[PruneVerdict]]:
        """Also says why a store stays although its time is up."""
        if not self._context.settings.prune.retention:
            return Emptied([], 0), []  # Whoever turns pruning off wants nothing more to go.
        due, kept = [], []
        for row in filter(self._is_due, self._index.in_trash()):
            if why := self._why_kept(StoreName.parse(row.name)):
                kept.append(PruneVerdict(row.name, False, f"in the trash, as {why}", row.bytes))
            else:
                due.append(row)
        if dry_run:
            return Emptied([row.name for row in due], sum(row.bytes for row in due)), kept
        return self._destroy(due, self._is_due, "expired"), kept

    def _why_kept(self, name: StoreName) -> str | None:
        try:
            return self._context.hub.keeps_in_trash(name)
        except FAULTS as error:
            self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
            return f"it can't be read: {explain(error)}"

    def _is_due(self, row: Indexed) -> bool:
        """Within one boot the time must really have passed: a jump of the date isn't enough."""
        assert row.trashed is not None and row.trashed_uptime is not None
        clock, grace = self._context.clock, self._context.settings.prune.trash_grace
        if row.trashed_boot == clock.boot_id and clock.uptime() - row.trashed_uptime <= grace:
            return False
        return bool(grace and clock.now() - row.trashed > grace)

    def _destroy(
        self, rows: list[Indexed], still: Callable[[Indexed], bool], reason: str
    ) -> Emptied:
        """One that fails holds up no other. Only a caller that emptied the trash is told."""
        gone: list[Indexed] = []
        faults: list[Exception] = []
        names = sorted(StoreName.parse(row.name) for row in rows)
        with (
            self._space.reserve(),
            self._context.progress.of("emptying the trash", len(names)) as advance,
        ):
            for start in range(0, len(names), BATCH):
                with self._moves.of(batch := names[start : start + BATCH]):
                    for name in batch:
                        try:
                            gone += filter(None, [self._destroy_one(name, still, reason)])
                        except FAULTS as error:
                            faults.append(error)
                            self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
                advance(len(batch))
        if faults and reason == "emptied":
            raise faults[0]
        return Emptied([row.name for row in gone], sum(row.bytes for row in gone))

    def _destroy_one(
        self, name: StoreName, still: Callable[[Indexed], bool], reason: str
    ) -> Indexed | None:
        with self._stores.lock(name) as locked:
            # It may have come back since, and even have been pruned anew.
            store, row = locked.find(), self._index.row(name)
            if not (store and store.trashed and row and row.trashed and still(row)):
                return None
            self._refill.require(locked)  # Or no erasure would know of its copies.
            locked.destroy(store)
        self._context.emit(Event.TRASH_DESTROYED, name, reason=reason, bytes=row.bytes)
        return row
