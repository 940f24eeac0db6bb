"""An SQLite database with ordered migrations, shared by threads one at a time."""

import mmap
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from memoryd import fs
from memoryd.model import groups
from memoryd.model.errors import DiskFull, NewerFormat, StorageFailed
from memoryd.store import sparse

PAGE = 1024
"""In new files. A commit writes each page that it touches whole, and most rows are small."""
_LOG = 512 * 1024
"""Past this size, the log is moved into the database and its file is used again."""
_LARGEST_LOG = 768 * 1024
"""A file that one large transaction has made larger than this is cut to nothing."""


class Damaged(Exception):
    """The file isn't a sound database."""


class Database:
    """One open SQLite file, migrated to the current format."""

    def __init__(self, path: str, migrations: Sequence[str], *, is_sparse: bool = False) -> None:
        """Open or make it. `migrations[n]` takes format n to format n + 1. See `sparse` too."""
        self.path = path
        self.swept_size = 0
        """Its size when unused content was last looked for, since it was opened."""
        self._is_sparse = is_sparse
        self._held = _Hold(path)
        self._open(migrations)

    def _open(self, migrations: Sequence[str]) -> None:
        self._durable = True
        with self._held:
            self._db = sqlite3.connect(
                self.path, isolation_level=None, check_same_thread=False, factory=sparse.Connection
            )
            try:
                self._migrate(migrations)
            except BaseException:
                self._db.close()
                raise

    def _migrate(self, migrations: Sequence[str]) -> None:
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(migrations):
            raise NewerFormat(
                f"{self.path} has format {version}, and this memoryd knows formats up to "
                f"{len(migrations)}. Upgrade memoryd."
            )
        self._db.row_factory = sqlite3.Row
        if version == 0:
            self._db.execute(f"PRAGMA page_size={PAGE}")
        pages = _LOG // self._db.execute("PRAGMA page_size").fetchone()[0]
        self._db.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA temp_store=MEMORY;"
            f"PRAGMA wal_autocheckpoint={pages}; PRAGMA foreign_keys=ON"
        )
        if self._is_sparse and version < len(migrations):  # A migration needs the whole format.
            self._db.complete(sparse.schema_of(tuple(migrations[:version])))
        for number, script in enumerate(migrations[version:], version + 1):
            self._db.executescript(f"BEGIN; {script}; PRAGMA user_version={number}; COMMIT")
        if self._is_sparse:
            self._db.schema = sparse.schema_of(tuple(migrations))

    def close(self) -> None:
        with self._held:
            self._db.close()

    def read(self, sql: str, *arguments: Any) -> list[sqlite3.Row]:
        with self._held:
            return self._db.select(sql, arguments)

    def value(self, sql: str, *arguments: Any) -> Any:
        """The first column of the first row, or None."""
        rows = self.read(sql, *arguments)
        return rows[0][0] if rows else None

    def tables(self) -> set[str]:
        """A sparse one has no rows in any other."""
        with self._held:
            return self._db.names()

    def size(self) -> int:
        with self._held:
            return self._db.size()

    @contextmanager
    def write(self, *, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """One transaction; inside another, a part of that one.

        Without `durable` it survives a crash of ours, but a power cut may undo it.
        """
        with self._held:
            if self._db.in_transaction:
                self._db.complete_if_large()
                yield self._db
                return
            if durable != self._durable:
                self._db.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield self._db
                self._commit()
            except BaseException:
                self._db.rollback()
                raise
            self._trim_log()

    def _trim_log(self) -> None:
        """It waits for no reader, and never fails the commit. The next one tries again."""
        with suppress(OSError, sqlite3.Error):
            if os.stat(groups.log_of(self.path)).st_size > _LARGEST_LOG:
                (patience,) = self._db.execute("PRAGMA busy_timeout").fetchone()
                self._db.execute("PRAGMA busy_timeout=0")
                try:
                    self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                finally:
                    self._db.execute(f"PRAGMA busy_timeout={patience}")

    @contextmanager
    def trial(self) -> Iterator[None]:
        """A transaction that is always undone, so only the reads inside it see its writes."""
        with self._held:
            self._db.execute("BEGIN IMMEDIATE")
            try:
                yield
            finally:
                self._db.rollback()

    def _commit(self) -> None:
        self._db.commit()

    def checkpoint(self) -> None:
        """Move the log into the database, and cut it to nothing."""
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StorageFailed(f"another program is reading {self.path}. Close it and retry.")

    def compact(self) -> None:
        """Leave no trace of deleted rows. Zeroing them isn't enough: pages keep stale copies."""
        self.checkpoint()
        self.read("VACUUM")
        self.checkpoint()

    def dangling(self) -> list[str]:
        """The tables that refer to rows that aren't there."""
        return sorted({row[0] for row in self.read("PRAGMA foreign_key_check")})

    def verify(self, *, thorough: bool = False) -> None:
        self.read("PRAGMA shrink_memory")  # Or a page that is cached would hide its damage.
        verdict = self.value(f"PRAGMA {'integrity' if thorough else 'quick'}_check(1)")
        if verdict != "ok":
            raise Damaged(f"{self.path}: {verdict}")


class _Hold:
    """One thread's turn at a database. SQLite's errors leave it as ours."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._lock.release()
        if not isinstance(error, sqlite3.Error):
            return
        path, code = self._path, getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Damaged(f"{path}: {error}") from error
        if code == sqlite3.SQLITE_FULL:
            raise DiskFull(f"the disk under {path} is full. Free some room and retry.") from error
        if code == sqlite3.SQLITE_CANTOPEN:
            os.close(os.open(os.devnull, os.O_RDONLY))  # Raises if descriptors are the cause.
        if code == sqlite3.SQLITE_IOERR:
            mmap.mmap(-1, 2**20).close()  # Likewise for memory, without which no log is mapped.
        if isinstance(error, sqlite3.OperationalError):
            raise StorageFailed(
                f"{path}: {error}. Check the disk and the file's access."
            ) from error


def set_aside(path: str, now: float) -> str:
    """Rename a closed, damaged database with its log, and return its new path."""
    parent, name = os.path.split(path)
    aside = f"{name}.damaged-{int(now)}-{os.urandom(2).hex()}"
    with fs.Folder.open(parent) as folder:
        # The log goes first: it must never be left to meet a new database.
        for each in (*groups.sidecar_names(name), name):
            if folder.stat(each):
                folder.move(each, folder, aside + each.removeprefix(name))
        folder.sync()
    return f"{parent}/{aside}"
