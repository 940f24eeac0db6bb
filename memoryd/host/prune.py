"""Moving idle stores to the trash: a plan, then its execution.

The index picks the candidates, and can only keep a store. Each candidate is scanned for the plan,
and judged once more under its lock, which every mount takes, just before its rename.
"""

import sqlite3
import threading
from collections.abc import Sequence
from contextlib import suppress

from memoryd.host.context import Context
from memoryd.host.faults import FAULTS, explain
from memoryd.host.leases import Leases
from memoryd.host.mounts import Mounts
from memoryd.host.stores import Stores
from memoryd.host.trash import Trash
from memoryd.model.api.host import Prune, Pruned, PruneVerdict
from memoryd.model.errors import InvalidArgument
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.retention import Activity, Verdict, judge

BATCH = 500
"""Stores that share one sync and one commit."""

REMEMBERED = 7 * 86400
"""How long ended leases and the replies to requests are kept."""


class Pruner:
    def __init__(
        self, context: Context, stores: Stores, leases: Leases, mounts: Mounts, trash: Trash
    ) -> None:
        self.stopping = threading.Event()
        self._context = context
        self._stores = stores
        self._leases = leases
        self._mounts = mounts
        self._trash = trash
        self._one_pass = threading.Lock()

    def prune(self, request: Prune) -> Pruned:
        retentions = self._retentions(request.older_than_seconds)
        catalog = self._context.catalog
        with self._one_pass, self._stores.space.reserve():
            self._mounts.end_lapsed()
            expired = self._trash.expire(dry_run=request.dry_run)
            verdicts = self._plan(retentions, every_store=request.dry_run)
            if not request.dry_run:
                self._mounts.migrator.finish_all()
                self._mounts.copies.tidy()
                verdicts = self._execute(verdicts, retentions)
                catalog.set_note("last_prune", now := self._context.clock.now())
                catalog.forget_before(now - REMEMBERED)
        pruned = [verdict for verdict in verdicts if verdict.prune]
        in_place = catalog.value("SELECT count(*) FROM stores WHERE trashed IS NULL")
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

    def _retentions(self, override: float | None) -> dict[str, float]:
        if override is not None and not override > 0:
            raise InvalidArgument("an age of 0 would mean never. Give one above 0, such as 30d.")
        settings = self._context.settings.prune
        usual = override or settings.retention
        conversation = override or (settings.retention and settings.conversation_retention)
        return {"agent": usual, "user": usual, "conversation": conversation}

    def _plan(self, retentions: dict[str, float], *, every_store: bool) -> list[PruneVerdict]:
        catalog, now = self._context.catalog, self._context.clock.now()
        in_place = "SELECT name, kind, used, pinned, bytes FROM stores WHERE trashed IS NULL"
        rows: list[sqlite3.Row] = catalog.read(in_place) if every_store else []
        for kind, retention in retentions.items():
            if retention and not every_store:
                # A use that lies ahead was stamped by a wrong clock, and a scan corrects it.
                sql = f"{in_place} AND kind = ?1 AND used < ?2 AND NOT pinned UNION ALL "
                sql += f"{in_place} AND kind = ?1 AND used > ?3"
                rows += catalog.read(sql, kind, now - retention, now + 86400)
        verdicts = []
        for row in sorted(rows, key=lambda row: row["name"]):
            if self.stopping.is_set():
                break
            name, retention = StoreName.parse(row["name"]), retentions[row["kind"]]
            cached = judge(Activity(row["used"], row["pinned"], self._holder(name)), retention, now)
            if cached.prune or row["used"] > now + 86400:
                verdicts.append(self._examine(name, retention, act=False))
            else:
                verdicts.append(PruneVerdict(row["name"], False, cached.reason, row["bytes"]))
        return verdicts

    def _execute(
        self, plan: Sequence[PruneVerdict], retentions: dict[str, float]
    ) -> list[PruneVerdict]:
        done = [verdict for verdict in plan if not verdict.prune]
        names = [StoreName.parse(verdict.store) for verdict in plan if verdict.prune]
        with self._context.progress.of("pruning", len(names)) as advance:
            for start in range(0, len(names), BATCH):
                if self.stopping.is_set():
                    break
                with self._stores.moving(batch := names[start : start + BATCH]):
                    done += [self._examine(name, retentions[name.kind], act=True) for name in batch]
                advance(len(batch))
        return sorted(done, key=lambda verdict: verdict.store)

    def _examine(self, name: StoreName, retention: float, *, act: bool) -> PruneVerdict:
        """Judge a store by a fresh scan, and with `act` carry the verdict out."""
        with self._stores.lock(name, wait=False) as held:
            if not held:
                return PruneVerdict(str(name), False, "in use", 0)
            try:
                return self._examine_locked(name, retention, act=act)
            except FAULTS as error:
                self._context.emit(Event.UNREADABLE, name, error=str(explain(error)))
                return PruneVerdict(str(name), False, str(explain(error)), 0)

    def _examine_locked(self, name: StoreName, retention: float, *, act: bool) -> PruneVerdict:
        store, index = self._stores.find(name), self._stores.index
        if store is None or store.trashed:
            self._stores.reread(name)
            return PruneVerdict(str(name), False, "no longer in place", 0)
        scan = store.scan()
        unreadable = next(
            (f"{store.files_path}/{p}: {e}" for p, e in scan.unreadable.items()), None
        )
        used, _ = index.last_activity(store, scan)
        activity = Activity(used, store.is_pinned(), self._holder(name), unreadable)
        verdict = judge(activity, retention, self._context.clock.now())
        if verdict.prune and (reason := self._context.hub.keeps(store)):
            verdict = Verdict(False, reason)
        if unreadable:
            self._context.emit(Event.UNREADABLE, name, error=unreadable)
        if not verdict.prune or not index.has_size(name, scan):
            with suppress(*FAULTS):
                index.update(store, scan)
        if verdict.prune and act:
            self._stores.retire(name)
            self._context.emit(Event.PRUNED, name, reason=verdict.reason, bytes=scan.bytes)
        return PruneVerdict(str(name), verdict.prune, verdict.reason, scan.bytes)

    def _holder(self, name: StoreName) -> str | None:
        return next((lease.holder for lease in self._leases.of(name)), None)
