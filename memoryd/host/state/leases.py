"""The table of leases: in memory for speed, and in the catalog for restarts."""

import json
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.processes import Process
from memoryd.model import api
from memoryd.model.api.host import LeaseInfo
from memoryd.model.errors import NoSuchLease
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place, Runtime
from memoryd.model.units import show_time

ERASED = "erased"
SOCKETS = "sockets"


@dataclass(frozen=True)
class Grant:
    """What a task's own socket reaches besides its store, and who may connect besides us."""

    user: str | None
    user_write: bool
    uid: int | None


@dataclass(frozen=True)
class Lease:
    id: str
    store: str
    home: str | None
    home_identity: str | None
    runtime_name: str
    runtime: Runtime
    mode: str
    task: str | None
    process: Process | None
    ttl: float | None
    started: float
    request_id: str | None
    conversation: str | None = None
    """The lease on the conversation's store, which ends and is renewed with this one."""
    copy_identity: str | None = None
    grant: Grant | None = None

    @property
    def socket(self) -> str:
        """Where its task's socket is, in the state folder."""
        return f"{SOCKETS}/{self.id}/memoryd.sock"

    def as_json(self) -> str:
        return json.dumps(self, default=vars)

    def is_in(self, home: fs.Folder) -> bool:
        return (self.home, self.home_identity) == (home.path, home.identity())

    @property
    def is_copy(self) -> bool:
        return self.mode in ("copy", "readonly")

    @property
    def places(self) -> list[Place]:
        """What it takes up in its home."""
        return [] if self.mode == "direct" else self.runtime.paths

    def overlaps(self, other: "Lease") -> bool:
        same_home = (self.home, self.home_identity) == (other.home, other.home_identity)
        return same_home and any(a.overlaps(b) for a in self.places for b in other.places)

    def repeats(self, other: "Lease") -> bool:
        """With no home, only a request id tells a repeat from a second task of the same runner."""
        same = replace(self, id=other.id, started=other.started, conversation=other.conversation)
        return bool(self.home or self.request_id) and same == other

    @property
    def name(self) -> StoreName:
        return StoreName.parse(self.store)

    @property
    def holder(self) -> str:
        """Such as `task 41 (pid 9120, hermes)`."""
        who = f"task {self.task}" if self.task else f"lease {self.id}"
        if self.process is None:
            return who
        return f"{who} (pid {self.process.pid}, {self.process.program() or 'exited'})"

    def open_home(self) -> fs.Folder | None:
        """The home, unless it is gone or another folder has taken its place."""
        if self.home is None:
            return None
        try:
            home = fs.Folder.open(self.home, follow=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if home.identity() == self.home_identity:
            return home
        os.close(home.fd)
        return None


class Leases:
    def __init__(self, context: Context) -> None:
        self.on_change: list[Callable[[Lease, bool], None]] = []
        """Called with each lease that begins or is renewed (True), and that ends (False)."""
        self._context = context
        self._guard = threading.Lock()
        self._live: dict[str, Lease] = {}
        self._groups: dict[str, dict[str, Lease]] = {}
        """By store and by home. A home starts with a slash, which no store does."""
        self._deadlines: dict[str, float] = {}
        rows = context.catalog.read("SELECT body FROM leases WHERE ended IS NULL")
        for lease in sorted((load_lease(row[0]) for row in rows), key=lambda each: each.started):
            self.hold(lease)

    def all(self) -> list[Lease]:
        with self._guard:
            return list(self._live.values())

    def of(self, store: StoreName | str) -> list[Lease]:
        with self._guard:
            return list(self._groups.get(str(store), {}).values())

    def in_home(self, home: str) -> list[Lease]:
        return self.of(home)

    def is_live(self, lease: Lease) -> bool:
        return lease.id in self._live

    def get(self, id: str) -> Lease:
        """A live lease, or one that ended lately."""
        if lease := self._live.get(id):
            return lease
        sql = "SELECT body FROM leases WHERE id = ?"
        if id.isascii() and (body := self._context.catalog.value(sql, id)):
            return load_lease(body)
        raise NoSuchLease("there is no such lease. See `memoryd leases`.")

    def add(self, lease: Lease) -> None:
        self.save(lease)
        self.hold(lease)

    def save(self, lease: Lease) -> None:
        with self._context.catalog.write() as db:
            values = lease.id, lease.store, lease.as_json()
            db.execute("INSERT INTO leases (id, store, body) VALUES (?, ?, ?)", values)

    def is_known(self, lease: Lease) -> bool:
        return bool(self._context.catalog.value("SELECT 1 FROM leases WHERE id = ?", lease.id))

    def was_erased(self, lease: Lease) -> bool:
        sql = "SELECT reason FROM leases WHERE id = ?"
        return not self.is_live(lease) and self._context.catalog.value(sql, lease.id) == ERASED

    def hold(self, lease: Lease) -> None:
        """Count a lease as live, and start its time."""
        with self._guard:
            self._live[lease.id] = lease
            for key in filter(None, (lease.store, lease.home)):
                self._groups.setdefault(key, {})[lease.id] = lease
            if lease.ttl:
                self._deadlines[lease.id] = self._context.clock.uptime() + lease.ttl
        for listener in self.on_change:
            listener(lease, True)

    def remove(self, lease: Lease, reason: str) -> None:
        # Were a power cut to undo this, the lease would end again by itself.
        with self._context.catalog.write(durable=not lease.process or reason == ERASED) as db:
            sql = "UPDATE leases SET ended = ?, reason = ? WHERE id = ?"
            db.execute(sql, (self._context.clock.now(), reason, lease.id))
        with self._guard:
            del self._live[lease.id]
            self._deadlines.pop(lease.id, None)
            for key in filter(None, (lease.store, lease.home)):
                del self._groups[key][lease.id]
                if not self._groups[key]:
                    del self._groups[key]
        for listener in self.on_change:
            listener(lease, False)

    def forget_before(self, time: float) -> None:
        with self._context.catalog.write(durable=False) as db:
            db.execute("DELETE FROM leases WHERE ended < ?", (time,))

    def time_left(self, lease: Lease) -> float | None:
        deadline = self._deadlines.get(lease.id)
        return None if deadline is None else deadline - self._context.clock.uptime()

    def lapse(self, lease: Lease) -> str | None:
        """Why a lease is over, if it is."""
        if lease.process and not lease.process.is_alive(self._context.clock.boot_id):
            return "holder exited"
        if (left := self.time_left(lease)) is not None and left <= 0:
            return "not renewed"
        if lease.process or lease.ttl:
            return None
        try:
            home = lease.open_home()
        except OSError:
            return None  # Doubt keeps.
        if home is None:
            return "home is gone"
        with home:
            return None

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


def load_lease(body: str) -> Lease:
    return api.load(Lease, json.loads(body))
