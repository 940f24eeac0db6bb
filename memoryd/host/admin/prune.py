"""Moving idle stores to the trash: a plan, then its execution.

The index plans, and can only keep a store. Each store that it would prune is judged again by a
fresh scan under its lock, which every mount takes, just before its rename.
"""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import get_args

from memoryd.host.admin.conflicts import Decisions
from memoryd.host.admin.trash import Trash
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.recovery import Recovery
from memoryd.host.mounts.refill import Refill
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.replies import Replies
from memoryd.host.stores.editors import Editors
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index, Indexed, last_activity
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.moves import Moves
from memoryd.host.stores.registry import BATCH, Contended, Stores
from memoryd.model.api.host import Prune, Pruned, PruneVerdict, PutTrash
from memoryd.model.errors import InvalidArgument, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import Kind, StoreName
from memoryd.model.retention import Activity, Verdict, judge
from memoryd.model.units import DAY, WEEK
from memoryd.store.store import Store

Retention = Callable[[StoreName], float]
REMEMBERED = WEEK
"""How long ended leases and the replies to requests are kept."""
_PATIENCE = 2
"""Seconds to wait for a store's lock, which a look at it may hold without that being a use."""


@dataclass
class Pruner:
    """Runs one prune pass at a time, with the tidying that goes with it."""

    _context: Context
    _stores: Stores
    _index: Index
    _moves: Moves
    _space: Space
    _leases: Leases
    _replies: Replies
    _recovery: Recovery
    _mounts: Mounts
    _trash: Trash
    _editors: Editors
    _decisions: Decisions
    _holds: Holds
    _refill: Refill
    stopping: threading.Event = field(default_factory=threading.Event)
    _one_pass: threading.Lock = field(default_factory=threading.Lock)

    def prune(self, request: Prune) -> Pruned:
        retention_of = self._retention(request.older_than_seconds)
        catalog = self._context.catalog
        with self._one_pass, self._space.reserve():
            self._mounts.end_lapsed()
            expired, unexpired = self._trash.expire(dry_run=request.dry_run)
            verdicts, candidates = self._plan(request, retention_of)
            if request.dry_run:
                verdicts += [self._examine(n, retention_of(n), act=False) for n in candidates]
            else:
                self._recovery.tidy()
                verdicts += self._execute(candidates, retention_of)
                self._decisions.drop_losing_sides()
                catalog.set_note("last_prune", now := self._context.clock.now())
                self._replies.forget_before(now - REMEMBERED)
                self._leases.forget_before(now - REMEMBERED)
        verdicts = sorted(verdicts + unexpired, key=lambda verdict: verdict.store)
        pruned = [verdict for verdict in verdicts if verdict.prune]
        in_place = self._index.count_in_place()
        result = Pruned(
            pruned=[verdict.store for verdict in pruned],
            bytes=sum(verdict.bytes for verdict in pruned),
            kept=in_place - (len(pruned) if request.dry_run else 0),
            verdicts=verdicts,
            expired=expired.destroyed,
            expired_bytes=expired.bytes,
            dry_run=request.dry_run,
        )
        if not request.dry_run:
            self._context.emit(
                Event.PRUNE_FINISHED,
                pruned=len(pruned),
                bytes=result.bytes,
                kept=result.kept,
                expired=len(result.expired),
                expired_bytes=result.expired_bytes,
            )
        return result

    def put(self, request: PutTrash) -> list[StoreName]:
        """Whatever keeps an idle store from the trash keeps this one, and its conversations."""
        name = StoreName.parse(request.store)
        names = sorted([name, *self._index.below(name)])
        for each in names:
            self._mounts.end_lapsed(str(each))
        with ExitStack() as stack, self._space.reserve():
            members = [stack.enter_context(self._stores.lock(each)) for each in names]
            members[0].existing()
            in_place = [each for each in members if (store := each.find()) and not store.trashed]
            for locked in in_place:
                self._refill.require(locked)
                self._check_retirable(locked.at())
            with self._moves.of(names):
                for locked in in_place:
                    locked.move_to_trash()
                    self._context.emit(Event.PRUNED, locked.name, reason="put there")
        return names

    def _check_retirable(self, store: Store) -> None:
        if holder := self._holder(store.name):
            raise StoreBusy(f"{store.name} is leased by {holder}. Wait for that lease to end.")
        if store.is_pinned():
            raise InvalidArgument(f"{store.name} is pinned. Unpin it first.")
        if self._holds.count(store):
            raise InvalidArgument(f"{store.name} has held changes. Approve or reject them first.")
        self._editors.collect(store)
        self._index.update(store, store.scan())
        if reason := self._context.hub.keeps(store):
            raise StoreBusy(f"{reason}. See `memoryd sync`.")

    def _retention(self, override: float | None) -> Retention:
        if override is not None and not override > 0:
            raise InvalidArgument("an age of 0 would mean never. Give one above 0, such as 30d.")
        settings = self._context.settings
        return lambda name: override or settings.policy_of(name).retention_seconds

    def _may_be_due(self, override: float | None, now: float) -> list[Indexed]:
        settings, rows = self._context.settings, []
        for kind in get_args(Kind):
            every = settings.usual_retention(kind), *(each.retention for each in settings.policy)
            if shortest := override or min(filter(None, every), default=0):
                # A use that lies ahead was stamped by a wrong clock, and a scan corrects it.
                rows += self._index.used_outside(kind, now - shortest, now + DAY)
        return rows

    def _plan(
        self, request: Prune, retention_of: Retention
    ) -> tuple[list[PruneVerdict], list[StoreName]]:
        """The stores that the index keeps, and those that need a scan."""
        now, override = self._context.clock.now(), request.older_than_seconds
        rows = self._index.in_place() if request.dry_run else self._may_be_due(override, now)
        kept, candidates = [], []
        for row in sorted(rows, key=lambda row: row.name):
            retention = retention_of(name := StoreName.parse(row.name))
            cached = judge(Activity(row.used, row.pinned, self._holder(name)), retention, now)
            if cached.prune or row.used > now + DAY:
                candidates.append(name)
            elif request.dry_run or now - row.used > retention > 0:
                kept.append(PruneVerdict(row.name, False, cached.reason, row.bytes))
        return kept, candidates

    def _execute(self, names: list[StoreName], retention_of: Retention) -> list[PruneVerdict]:
        done = []
        with self._context.progress.of("pruning", len(names)) as advance:
            for start in range(0, len(names), BATCH):
                if self.stopping.is_set():
                    break
                with self._moves.of(batch := names[start : start + BATCH]):
                    done += [self._examine(name, retention_of(name), act=True) for name in batch]
                advance(len(batch))
        return done

    def _examine(self, name: StoreName, retention: float, *, act: bool) -> PruneVerdict:
        """Judge a store by a fresh scan, and with `act` carry the verdict out."""
        try:
            with self._stores.lock(name, patience=_PATIENCE) as locked:
                return self._examine_locked(locked, retention, act=act)
        except Contended:
            return PruneVerdict(str(name), False, "in use", 0)
        except FAULTS as error:
            self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
            return PruneVerdict(str(name), False, str(explain(error)), 0)

    def _examine_locked(self, locked: LockedStore, retention: float, *, act: bool) -> PruneVerdict:
        name, store = locked.name, locked.find()
        if store is None or store.trashed:
            locked.reindex()
            return PruneVerdict(str(name), False, "no longer in place", 0)
        if act:
            self._refill.require(locked)
            self._editors.collect(store)
        scan, row, now = store.scan(), self._index.row(name), self._context.clock.now()
        causes = (f"{store.files_path}/{path}: {why}" for path, why in scan.unreadable.items())
        unreadable, (used, _) = next(causes, None), last_activity(store, scan, row, now)
        held = 0 if row and row.held == 0 else len(self._holds.count(store))
        activity = Activity(used, store.is_pinned(), self._holder(name), unreadable, held)
        verdict = judge(activity, retention, now)
        if verdict.prune and (reason := self._context.hub.keeps(store)):
            verdict = Verdict(False, reason)
        if unreadable:
            self._context.emit(Event.UNREADABLE, name, error=unreadable)
        size = scan.bytes
        if not (verdict.prune and row and (row.files, row.bytes) == (len(scan.files), size)):
            with suppress(*FAULTS):
                self._index.update(store, scan)
        if verdict.prune and act:
            locked.move_to_trash()
            self._context.emit(Event.PRUNED, name, reason=verdict.reason, bytes=size)
        return PruneVerdict(str(name), verdict.prune, verdict.reason, size)

    def _holder(self, name: StoreName) -> str | None:
        return next((lease.holder for lease in self._leases.of(name)), None)
