"""The catalog's table `stores`: an index of the stores' folders."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from memoryd.host.state.context import Context
from memoryd.model.errors import InvalidName
from memoryd.model.events import Event
from memoryd.model.names import Kind, StoreName, fold
from memoryd.model.units import show_size
from memoryd.store import disk_use
from memoryd.store.disk_use import DiskUse
from memoryd.store.merge import conflicts, losing_sides
from memoryd.store.records.table import Totals
from memoryd.store.store import Location, Scan, Store

_AHEAD = 2
"""Seconds by which an mtime must pass our clock to count as in the future."""
_NOTE = """
    UPDATE stores SET records = coalesce(?1, records), used = coalesce(?4, used),
        due = iif(?3 OR due IS NULL OR due > ?2, ?2, due)
    WHERE name = ?5"""


class Indexed(NamedTuple):
    """One store's row. The catalog's schema says what each column holds."""

    name: str
    kind: Kind
    used: float
    pinned: bool
    files: int
    bytes: int
    conflicts: int
    ahead: str | None
    snapped: str | None
    changed: float
    records: int
    trashed: float | None
    trashed_boot: str | None
    trashed_uptime: float | None
    resolved: float | None
    held: int | None
    had_files: bool
    missed: bool
    disk_files: int | None
    disk_database: int | None
    disk_conflicts: int | None
    disk_other: int | None

    @property
    def disk(self) -> DiskUse:
        parts = self.disk_files, self.disk_database, self.disk_conflicts, self.disk_other
        return DiskUse(*(part or 0 for part in parts))


class Sums(NamedTuple):
    """The totals of the stores in place, or of those in the trash."""

    stores: int
    bytes: int
    conflicts: int
    records: int


_DISK = "disk_files", "disk_database", "disk_conflicts", "disk_other"
_SCANNED = "used", "ahead", "pinned", "files", "bytes", "conflicts", "resolved", *_DISK
_COLUMNS = ", ".join(Indexed._fields)


class Index:
    """Answers questions about many stores without opening any.

    The folders are the truth. A decision that destroys anything looks at the folder again.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._catalog = context.catalog
        self._clock = context.clock

    # Reading

    def _rows(self, clause: str, *arguments: object) -> list[Indexed]:
        sql = f"SELECT {_COLUMNS} FROM stores WHERE {clause}"
        return [Indexed(*row) for row in self._catalog.read(sql, *arguments)]

    def _names(self, clause: str, *arguments: object) -> list[StoreName]:
        rows = self._catalog.read(f"SELECT name FROM stores WHERE {clause}", *arguments)
        return [StoreName.parse(row[0]) for row in rows]

    def row(self, name: StoreName) -> Indexed | None:
        return next(iter(self._rows("name = ?", str(name))), None)

    def in_place(self) -> list[Indexed]:
        return self._rows("trashed IS NULL ORDER BY name")

    def in_trash(self) -> list[Indexed]:
        return self._rows("trashed NOT NULL ORDER BY name")

    def used_outside(self, kind: Kind, earliest: float, latest: float) -> list[Indexed]:
        """Those in place whose last use is before or after that span. A pin excuses the first."""
        in_place = "trashed IS NULL AND kind = ?"
        before = self._rows(f"{in_place} AND used < ? AND NOT pinned", kind, earliest)
        return before + self._rows(f"{in_place} AND used > ?", kind, latest)

    def names(self) -> Iterator[StoreName]:
        """A page at a time, since the memory for a list of them all is never given back."""
        last = ""
        while page := self._names("name > ? ORDER BY name LIMIT 1000", last):
            yield from page
            last = str(page[-1])

    def below(self, name: StoreName) -> list[StoreName]:
        """A profile's conversations."""
        return self.starting_with(str(name))

    def with_conflicts(self) -> list[StoreName]:
        return self._names("conflicts")

    def with_losing_sides(self, before: float) -> list[StoreName]:
        """Those that may keep the losing side of a conflict that was resolved before then."""
        return self._names("resolved < ?", before)

    def with_expired_records(self, moment: str) -> list[StoreName]:
        return self._names("due <= ? AND +trashed IS NULL", moment)

    def count_in_place(self) -> int:
        return int(self._catalog.value("SELECT count(*) FROM stores WHERE trashed IS NULL"))

    def count_oversized(self) -> int:
        sql = "SELECT count(*) FROM stores WHERE trashed IS NULL AND ?1 AND bytes > ?1"
        return int(self._catalog.value(sql, self._context.settings.limits.store_size))

    def sums(self, *, trashed: bool) -> Sums:
        sql = f"""SELECT count(*), total(bytes), total(conflicts), total(records) FROM stores
                  WHERE trashed {"NOT NULL" if trashed else "IS NULL"}"""
        return Sums(*map(int, self._catalog.read(sql)[0]))

    def disk_use(self, *, trashed: bool) -> DiskUse:
        totals = ", ".join(f"total({column})" for column in _DISK)
        sql = f"SELECT {totals} FROM stores WHERE trashed {'NOT NULL' if trashed else 'IS NULL'}"
        return DiskUse(*map(int, self._catalog.read(sql)[0]))

    def unmeasured(self) -> list[StoreName]:
        return self._names("disk_files IS NULL")

    def starting_with(self, parts: str) -> list[StoreName]:
        """Those that have further parts after these."""
        return self._names("name > ?1 || '/' AND name < ?1 || '0'", parts)

    def check_case(self, name: StoreName, besides: str | None = None) -> None:
        """Refuse a name if any of its parts is another spelling of one that is in use.

        The stores whose names begin with the parts `besides` don't count.
        """
        parts = str(name).split("/")
        for count in range(len(parts), 0, -1):
            prefix = "/".join(parts[:count])
            other = self._catalog.value(
                """SELECT name FROM stores
                   WHERE (folded = ?1 OR (folded > ?1 || '/' AND folded < ?1 || '0'))
                     AND (?2 IS NULL OR instr(name || '/', ?2 || '/') != 1) LIMIT 1""",
                fold(prefix),
                besides,
            )
            if other and other.split("/")[:count] != parts[:count]:
                raise InvalidName(
                    f"it differs only by case from {other}, which exists. "
                    "Use that spelling, or another name."
                )

    # Changing

    def locate(self, store: Location) -> None:
        """Record where a store is. One that we didn't know, or that came back, is just used."""
        name, kind, now = str(store.name), store.name.kind, self._clock.now()
        trashed = (now, self._clock.boot_id, self._clock.uptime()) if store.trashed else [None] * 3
        with self._catalog.write(durable=False) as db:
            moved = db.execute(
                """UPDATE stores SET used = iif(?3 IS NULL, max(used, ?2), used),
                       trashed = ?3, trashed_boot = ?4, trashed_uptime = ?5
                   WHERE name = ?1 AND (trashed IS NULL) != (?3 IS NULL)""",
                (name, now, *trashed),
            )
            if not (moved.rowcount or self.row(store.name)):
                due, held = ("", None) if store.has_database() else (None, 0)
                db.execute(
                    """INSERT INTO stores (name, folded, kind, used, pinned, due, held, missed,
                                           trashed, trashed_boot, trashed_uptime)
                       VALUES (?, ?, ?, ?, ?, ?, ?, 1, ?, ?, ?)""",
                    (name, fold(name), kind, now, store.is_pinned(), due, held, *trashed),
                )

    def remove(self, name: StoreName) -> None:
        with self._catalog.write(durable=False) as db:
            db.execute("DELETE FROM stores WHERE name = ?", (str(name),))

    def rename(self, old: StoreName, new: StoreName) -> None:
        with self._catalog.write() as db:
            sql = "UPDATE OR REPLACE stores SET name = ?, folded = ? WHERE name = ?"
            db.execute(sql, (str(new), fold(str(new)), str(old)))

    def note_database(self, name: StoreName, path: str) -> None:
        """It needs no lock. A database that has just been moved is noted where it now is."""
        if size := disk_use.of_database(path):
            with self._catalog.write(durable=False) as db:
                sql = """UPDATE stores SET disk_database = ?1
                         WHERE name = ?2 AND disk_database IS NOT ?1"""
                db.execute(sql, (size, str(name)))

    def use(self, store: Store, records: Totals | None = None) -> None:
        """Stamp it as used; and for a write, note its records in the same commit."""
        now = self._clock.now()
        with suppress(OSError):  # On a full disk, the catalog's own stamp still keeps it.
            store.stamp(now)
        values = *(records or (None, None)), False, now, str(store.name)
        with self._catalog.write(durable=self._is_sooner(store.name, records)) as db:
            if not db.execute(f"{_NOTE} AND trashed IS NULL", values).rowcount:
                self.locate(store)
                db.execute(f"{_NOTE} AND trashed IS NULL", values)

    def mark_snapped(self, store: Location, fingerprint: str | None) -> None:
        """While the files keep this fingerprint, history needn't look again. With None it must."""
        size = disk_use.of_database(store.database_path)
        with self._catalog.write(durable=False) as db:
            sql = "UPDATE stores SET snapped = ?, changed = ?, disk_database = ? WHERE name = ?"
            db.execute(sql, (fingerprint, self._clock.now(), size, str(store.name)))

    def note_had_files(self, name: StoreName, had_files: bool) -> None:
        with self._catalog.write(durable=False) as db:
            db.execute("UPDATE stores SET had_files = ? WHERE name = ?", (had_files, str(name)))

    def note_missed(self, name: StoreName, missed: bool) -> None:
        with self._catalog.write(durable=missed) as db:
            db.execute("UPDATE stores SET missed = ? WHERE name = ?", (missed, str(name)))

    def note_records(self, name: StoreName, records: Totals, *, exact: bool = False) -> None:
        """Unless it is `exact`, the due time only moves earlier, since the write may yet fail."""
        with self._catalog.write(durable=self._is_sooner(name, records)) as db:
            db.execute(_NOTE, (*records, exact, None, str(name)))

    def _is_sooner(self, name: StoreName, records: Totals | None) -> bool:
        """Then it must be durable, or a power cut could hide an expiry from the job."""
        sql = "SELECT 1 FROM stores WHERE name = ? AND (due IS NULL OR due > ?)"
        return bool(records and records.due and self._catalog.value(sql, str(name), records.due))

    def note_losing_sides(self, store: Store) -> None:
        disk = disk_use.of_store(store, Scan()).conflicts
        values = losing_sides.oldest(store), disk, str(store.name)
        with self._catalog.write(durable=False) as db:
            db.execute("UPDATE stores SET resolved = ?, disk_conflicts = ? WHERE name = ?", values)

    def size_warning(self, name: StoreName, size: int) -> list[str]:
        limit = self._context.settings.limits.store_size
        if not (limit and size > limit):
            return []
        return [
            f"{name} holds {show_size(size)}, past limits.store_size "
            f"({show_size(limit)}). Nothing is deleted."
        ]

    def update(self, store: Store, scan: Scan) -> None:
        """Cache what a scan found."""
        before = self.row(store.name)
        used, ahead = last_activity(store, scan, before, self._clock.now())
        try:
            open_conflicts, resolved = len(conflicts.ids(store)), losing_sides.oldest(store)
        except OSError as error:
            scan.fail("../conflicts", error)
            open_conflicts, resolved = 0, 0
        self._tell_if_oversized(store.name, before.bytes if before else 0, scan.bytes)
        values = used, ahead, store.is_pinned(), len(scan.files), scan.bytes, open_conflicts
        found = dict(
            zip(_SCANNED, (*values, resolved, *disk_use.of_store(store, scan)), strict=True)
        )
        with self._catalog.write(durable=False) as db:
            self.locate(store)
            row = self.row(store.name)
            # To name a column is to write its indexes too.
            if new := {key: each for key, each in found.items() if getattr(row, key) != each}:
                sql = f"UPDATE stores SET {' = ?, '.join(new)} = ? WHERE name = ?"
                db.execute(sql, (*new.values(), str(store.name)))

    def grow(self, store: Location, files: int, size: int) -> None:
        """After a look at a few files. The next scan makes the figures exact."""
        if before := self.row(store.name):
            self._tell_if_oversized(store.name, before.bytes, before.bytes + size)
        with self._catalog.write(durable=False) as db:
            sql = """UPDATE stores SET files = files + ?1, bytes = bytes + ?2, used = ?3,
                     disk_files = max(disk_files + ?2, 0) WHERE name = ?4"""
            db.execute(sql, (files, size, self._clock.now(), str(store.name)))

    def _tell_if_oversized(self, name: StoreName, before: int, now: int) -> None:
        limit = self._context.settings.limits.store_size
        if limit and before <= limit < now:
            self._context.emit(Event.OVERSIZED, name, bytes=now, limit=limit)

    # Held changes

    def note_held(self, name: StoreName, count: int) -> None:
        sql = "UPDATE stores SET held = ?1 WHERE name = ?2 AND held IS NOT ?1"
        if self._catalog.value("SELECT held FROM stores WHERE name = ?", str(name)) != count:
            with self._catalog.write(durable=count > 0) as db:
                db.execute(sql, (count, str(name)))

    def count_held(self) -> int:
        return int(self._catalog.value("SELECT total(held) FROM stores"))

    def may_have_held(self) -> list[StoreName]:
        """Also those that haven't been counted since the index was rebuilt."""
        return self._names("held IS NOT 0")

    # The queue for the hub

    def mark_unsent(self, name: StoreName) -> None:
        with self._catalog.write() as db:
            sql = "UPDATE stores SET unsent = ? WHERE name = ? AND unsent IS NULL"
            db.execute(sql, (self._clock.now(), str(name)))

    def mark_all_unsent(self) -> None:
        with self._catalog.write() as db:
            sql = """UPDATE stores SET unsent = ?
                     WHERE unsent IS NULL AND trashed IS NULL AND kind != 'conversation'"""
            db.execute(sql, [self._clock.now()])

    def mark_sent(self, name: StoreName) -> None:
        with self._catalog.write(durable=False) as db:
            sql = "UPDATE stores SET unsent = NULL WHERE name = ? AND unsent NOT NULL"
            db.execute(sql, [str(name)])

    def unsent(self) -> list[StoreName]:
        return self._names("unsent NOT NULL")

    def backlog(self) -> tuple[int, float | None]:
        """How many stores have unsent changes, and since when the first has."""
        sql = "SELECT count(*), min(unsent) FROM stores WHERE unsent NOT NULL"
        count, oldest = self._catalog.read(sql)[0]
        return count, oldest

    def with_conversations(self) -> set[StoreName]:
        """Whether or not this host has the profile's own store."""
        return {StoreName(each.parts[:-1]) for each in self._names("kind = 'conversation'")}

    def shared(self) -> list[StoreName]:
        return self._names("(trashed IS NULL OR unsent NOT NULL) AND kind != 'conversation'")


def last_activity(
    store: Store, scan: Scan, row: Indexed | None, now: float
) -> tuple[float, str | None]:
    """The newest sign of use, and a digest of the times that lie in the future.

    Such a time counts from when we first saw it, or it would keep its store for years.
    """
    times = [scan.mtime, store.last_stamp() or 0, *(each.stat.st_mtime for each in scan.entries)]
    cached, horizon = row.used if row else now, now + _AHEAD
    future = sorted(time for time in times if time > horizon)
    ahead = hashlib.sha256(repr(future).encode()).hexdigest()[:16] if future else None
    if (ahead and (row is None or row.ahead != ahead)) or cached > horizon:
        return now, ahead
    return max(time for time in (cached, *times) if time <= horizon), ahead
