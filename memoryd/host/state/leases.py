"""The catalog's table `leases`. The live ones are also in memory, for speed.

A lease that is released gives up its home. One that lapses still claims it: its link or copy stays
there, since a child of its task may go on writing, until it is released or the home is used again.

While a home may hold something of a lease, that also has a file, from which a lost row comes back.
"""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from memoryd import fs
from memoryd.host.state.context import Context, log
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.lease_files import LeaseFile, LeaseFiles
from memoryd.host.state.outcome import Outcome
from memoryd.model import api
from memoryd.model.api.host import LeaseInfo
from memoryd.model.errors import NoSuchLease
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import show_time

ERASED = "erased"
MAYBE_ERASED = "record lost"
"""Nothing tells how it ended, so it is treated as if an erasure had ended it."""
_HAS_LEFT_FILES = "json_extract(outcome, '$.has_left_files') IS 1"
_CLAIMS_HOME = "(ended IS NULL OR claim NOT NULL)"
_HAS_FILE = f"({_CLAIMS_HOME} OR {_HAS_LEFT_FILES})"


class Standing(NamedTuple):
    """Where a lease stands now."""

    lease: Lease
    is_live: bool
    claims_home: bool
    """Whether what is at its places may still be its task's."""
    was_erased: bool
    is_record_lost: bool
    outcome: Outcome


class Leases:
    """Knows who holds which store, and what each lease that has ended still claims."""

    def __init__(self, context: Context, root: fs.Folder) -> None:
        self.on_change: list[Callable[[Lease, bool], None]] = []
        """Called with each lease that begins or is renewed (True), and that ends (False)."""
        self._context = context
        self._catalog = context.catalog
        self._files = LeaseFiles(root)
        self._guard = threading.Lock()
        self._live: dict[str, Lease] = {}
        self._by_store: dict[str, dict[str, Lease]] = {}
        self._deadlines: dict[str, float] = {}
        self._refill()
        self._catalog.on_replace.append(self._refill)
        for lease in sorted(self._select("ended IS NULL"), key=lambda each: each.started):
            self.hold(lease)

    # Asking

    def _select(self, clause: str, *arguments: object) -> list[Lease]:
        rows = self._catalog.read(f"SELECT body FROM leases WHERE {clause}", *arguments)
        return [Lease.from_json(body) for (body,) in rows]

    def all(self) -> list[Lease]:
        """The live ones."""
        with self._guard:
            return list(self._live.values())

    def of(self, store: StoreName | str) -> list[Lease]:
        with self._guard:
            return list(self._by_store.get(str(store), {}).values())

    def store_of(self, id: str) -> str | None:
        """Of a live one. It never waits."""
        return lease.store if (lease := self._live.get(id)) else None

    def is_live(self, lease: Lease) -> bool:
        return lease.id in self._live

    def find(self, id: str) -> Lease | None:
        """A live lease, or one that ended lately."""
        if lease := self._live.get(id):
            return lease
        return next(iter(self._select("id = ?", id)), None) if id.isascii() else None

    def get(self, id: str) -> Lease:
        if (lease := self.find(id)) is None:
            raise NoSuchLease("there is no such lease. See `memoryd leases`.")
        return lease

    def claiming(self, home: fs.Folder) -> list[Lease]:
        """Those that are in this home, live or lapsed. Some may know it by an earlier path."""
        found = self._select("claim = ?", _claim_on(home.identity()))
        ours = [lease for lease in found if lease.is_in(home) or lease.was_moved_to(home)]
        return sorted(ours, key=lambda lease: lease.started)

    def live_in(self, home: fs.Folder) -> list[Lease]:
        return [lease for lease in self.claiming(home) if self.is_live(lease)]

    def lapsed_of(self, store: StoreName) -> list[Lease]:
        """Those that have ended, and still claim a home."""
        return self._select("claim NOT NULL AND ended NOT NULL AND store = ?", str(store))

    def with_left_files(self, store: StoreName) -> list[Lease]:
        """Those that are remembered, and whose homes were away when they were to be cleared."""
        return self._select(f"store = ? AND {_HAS_LEFT_FILES} ORDER BY ended DESC", str(store))

    def with_lost_share_of(self, store: StoreName) -> list[Lease]:
        """Those that also had this store, under a lease that isn't remembered."""
        name = str(store)
        naming = self._select("store != ? AND instr(body, ?)", name, json.dumps(name))
        return [e for e in naming if name in e.companions and not self.find(e.companions[name])]

    def with_transcripts(self, store: StoreName) -> list[Lease]:
        """Those that are remembered, live or ended, whose programs write some in their homes."""
        clause = "store = ? AND json_array_length(body, '$.runtime.transcripts')"
        return self._select(clause, str(store))

    def has_had(self, store: StoreName, task: str) -> bool:
        """As far as ended leases are remembered."""
        clause = "store = ? AND ? IN (id, json_extract(body, '$.task')) LIMIT 1"
        return task.isprintable() and bool(self._select(clause, str(store), task))

    def standing(self, lease: Lease) -> Standing:
        sql = "SELECT body, claim, reason, outcome FROM leases WHERE id = ?"
        rows = self._catalog.read(sql, lease.id)
        body, claim, reason, saved = rows[0] if rows else (None, None, None, None)
        live = self._live.get(lease.id)
        return Standing(
            lease=live or (Lease.from_json(body) if body else lease),
            is_live=live is not None,
            claims_home=bool(live or claim),
            was_erased=reason in (ERASED, MAYBE_ERASED),
            is_record_lost=reason == MAYBE_ERASED,
            outcome=api.load(Outcome, json.loads(saved)) if saved else Outcome(),
        )

    def outcomes_of(self, store: str) -> list[tuple[str, Any]]:
        """As JSON, by lease, for those on a store or on its conversations, live or ended."""
        sql = """SELECT id, outcome FROM leases WHERE outcome NOT NULL
                 AND (store = ?1 OR (store > ?1 || '/' AND store < ?1 || '0'))"""
        return [(id, json.loads(saved)) for id, saved in self._catalog.read(sql, store)]

    def time_left(self, lease: Lease) -> float | None:
        deadline = self._deadlines.get(lease.id)
        return None if deadline is None else deadline - self._context.clock.uptime()

    def lapse(self, lease: Lease) -> str | None:
        """Why a lease is over, if it is."""
        if lease.process and not lease.process.is_alive(self._context.clock.boot_id):
            return "holder exited"
        if (left := self.time_left(lease)) is not None and left <= 0:
            return "not renewed"
        return None if lease.process or lease.ttl or _may_have_home(lease) else "home is gone"

    def describe(self, lease: Lease) -> LeaseInfo:
        left = self.time_left(lease)
        return LeaseInfo(
            lease=lease.id,
            store=lease.store,
            home=lease.home,
            runtime=lease.runtime_name,
            mode=lease.mode,
            task=lease.task,
            pid=lease.process.pid if lease.process else None,
            program=lease.process.program() if lease.process else None,
            ttl_seconds=lease.ttl,
            expires=None if left is None else show_time(self._context.clock.now() + left),
            started=show_time(lease.started),
        )

    # Changing

    def begin(self, lease: Lease, along: Callable[[], object]) -> None:
        """Make it live, or start its time again. What `along` writes shares the commit."""
        about = _about(lease) | {"runtime": lease.runtime_name, "mode": lease.mode}

        def with_event() -> None:
            along()
            self._context.keep(Event.MOUNTED, **about)

        self.add(lease, with_event)
        log(Event.MOUNTED, **about)

    def add(self, lease: Lease, along: Callable[[], object] = lambda: None) -> None:
        try:
            with self._catalog.write():
                along()
                self._save(lease)
                self._files.write(LeaseFile(lease))
        except FAULTS:
            if not self.is_live(lease):
                with suppress(OSError):  # Or the next start would make it a lease.
                    self._files.remove(lease.id)
            raise
        self.hold(lease)

    def move(self, lease: Lease) -> None:
        """Take its new home's path."""
        if self.is_live(lease):
            self.add(lease)
            return
        with self._catalog.write() as db:
            values = lease.as_json(), _claim_on(lease.home_identity), lease.id
            db.execute("UPDATE leases SET body = ?, claim = ? WHERE id = ?", values)
            self._update_file(lease.id)

    def _save(self, lease: Lease) -> None:
        with self._catalog.write() as db:
            db.execute(
                """INSERT INTO leases (id, store, body, claim) VALUES (?, ?, ?, ?)
                   ON CONFLICT (id) DO UPDATE SET body = excluded.body, claim = excluded.claim""",
                (lease.id, lease.store, lease.as_json(), _claim_on(lease.home_identity)),
            )

    def hold(self, lease: Lease) -> None:
        """Count a lease as live, and start its time."""
        with self._guard:
            self._live[lease.id] = lease
            self._by_store.setdefault(lease.store, {})[lease.id] = lease
            if lease.ttl:
                self._deadlines[lease.id] = self._context.clock.uptime() + lease.ttl
        for listener in self.on_change:
            listener(lease, True)

    def extend(self, lease: Lease) -> bool:
        """Start its time again, if it still has some. That needs no lock on its store."""
        with self._guard:
            if not (lease.ttl and (self.time_left(lease) or 0) > 0):
                return False
            self._deadlines[lease.id] = self._context.clock.uptime() + lease.ttl
        return True

    def end(
        self,
        lease: Lease,
        reason: str,
        outcome: Outcome,
        *,
        claims_home: bool,
        failed: bool | None = None,
        along: Callable[[], object] = lambda: None,
    ) -> None:
        """Also for one that has ended already, which keeps its reason unless it is erased.

        `failed` is what its release says of its task. What `along` writes shares the commit.
        """
        was_live, now = self.is_live(lease), self._context.clock.now()
        claim = _claim_on(lease.home_identity) if claims_home and lease.places else None
        row = lease.id, lease.store, lease.as_json(), now, reason
        held = round(now - lease.started, 3)
        about = _about(lease) | {"reason": reason, "failed": failed, "held_seconds": held}
        # Were a power cut to undo this, a lease with a process would end again by itself.
        with self._catalog.write(durable=not lease.process or reason == ERASED) as db:
            db.execute(
                """INSERT INTO leases (id, store, body, ended, reason, claim, outcome)
                   VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (id) DO UPDATE SET
                       ended = excluded.ended, claim = excluded.claim, outcome = excluded.outcome,
                       reason = iif(ended IS NULL OR ?5 = ?8, ?5, reason)""",
                (*row, claim, _json(outcome), ERASED),
            )
            if was_live:
                along()
                self._context.keep(Event.LEASE_ENDED, **about)
            self._update_file(lease.id)
        if not was_live:
            # A task's exit ends its lease a moment before its runner can say how it went.
            if failed is not None and self._note_ending(lease, failed):
                self.emit(Event.LEASE_RELEASED, lease, failed=failed)
            return
        with self._guard:
            del self._live[lease.id]
            self._deadlines.pop(lease.id, None)
            del self._by_store[lease.store][lease.id]
            if not self._by_store[lease.store]:
                del self._by_store[lease.store]
        for listener in self.on_change:
            listener(lease, False)
        log(Event.LEASE_ENDED, **about)

    def _note_ending(self, lease: Lease, failed: bool) -> bool:
        with suppress(*FAULTS):
            return self._context.events.add_outcome(lease.store, lease.id, failed)
        return False

    def rename(self, old: StoreName, new: StoreName) -> None:
        """For those that have ended and claim nothing, whose rows may name the store's files."""
        with self._catalog.write() as db:
            sql = """UPDATE leases SET store = ?2, body = json_set(body, '$.store', ?2)
                     WHERE store = ?1"""
            db.execute(sql, (str(old), str(new)))
            for lease in self.with_left_files(new):
                self._update_file(lease.id)

    def keep_outcome(self, lease: Lease, outcome: Outcome) -> None:
        with self._catalog.write(durable=False) as db:
            db.execute("UPDATE leases SET outcome = ? WHERE id = ?", (_json(outcome), lease.id))

    def rewrite_outcome(self, id: str, outcome: object) -> None:
        with self._catalog.write() as db:
            db.execute("UPDATE leases SET outcome = ? WHERE id = ?", (json.dumps(outcome), id))

    def forget_before(self, time: float) -> None:
        """Drop those that ended before then. One with files in a home lasts as long as the home."""
        in_homes = self._select(f"ended < ? AND {_HAS_FILE}", time)
        homeless = [[lease.id] for lease in in_homes if not _may_have_home(lease)]
        with self._catalog.write(durable=False) as db:
            db.execute(f"DELETE FROM leases WHERE ended < ? AND NOT {_HAS_FILE}", (time,))
            db.executemany("DELETE FROM leases WHERE id = ?", homeless)
            for (id,) in homeless:
                self._files.remove(id)

    # The second record

    def _wanted_file(self, id: str) -> LeaseFile | None:
        sql = f"""SELECT body, ended, reason, {_CLAIMS_HOME}, {_HAS_LEFT_FILES}
                  FROM leases WHERE id = ? AND {_HAS_FILE}"""
        for body, ended, reason, *flags in self._catalog.read(sql, id):
            return LeaseFile(Lease.from_json(body), ended, reason, *map(bool, flags))
        return None

    def _update_file(self, id: str) -> None:
        """Call it before the row's commit, so that a failure leaves the lease as it was."""
        if wanted := self._wanted_file(id):
            self._files.write(wanted)
        else:
            self._files.remove(id)

    def _refill(self) -> None:
        """Give the catalog the rows that it has lost, and make the files agree with its rows."""
        with self._catalog.write() as db:
            for lease in self.all():
                self._save(lease)
            ids = [id for (id,) in db.execute(f"SELECT id FROM leases WHERE {_HAS_FILE}")]
            for name in {*self._files.names(), *ids}:
                try:
                    if found := self._files.read(name):
                        self._restore(found)
                    if found is None or found != self._wanted_file(name):
                        self._update_file(name)
                except OSError as error:  # The next start tries again.
                    log(Event.UNREADABLE, lease=name, error=str(explain(error)))

    def _restore(self, file: LeaseFile) -> None:
        """A row that is still there is the later word."""
        lease = file.lease
        claim = _claim_on(lease.home_identity) if file.claims_home else None
        outcome = _json(Outcome(has_left_files=file.has_left_files))
        with self._catalog.write() as db:
            db.execute(
                """INSERT OR IGNORE INTO leases (id, store, body, ended, reason, claim, outcome)
                   VALUES (?, ?, ?, ?, ?, ?, ?)""",
                (lease.id, lease.store, lease.as_json(), file.ended, file.reason, claim, outcome),
            )

    # Telling

    def emit(self, event: Event, lease: Lease, **fields: object) -> None:
        self._context.emit(event, **_about(lease), **fields)


def _about(lease: Lease) -> dict[str, Any]:
    who = {"task": lease.task, "home": lease.home, "pid": lease.process and lease.process.pid}
    return {"store": lease.store, "lease": lease.id} | who


def _claim_on(home_identity: str | None) -> str | None:
    """The part of a home's identity that lasts: its birth time, where the filesystem has one."""
    birth = (home_identity or ":0").partition(":")[2]
    return home_identity if birth == "0" else birth


def _json(outcome: Outcome) -> str | None:
    return None if outcome == Outcome() else json.dumps(outcome, default=vars)


def _may_have_home(lease: Lease) -> bool:
    with suppress(OSError):  # A home that we can't look at isn't gone.
        return lease.has_home()
    return True
