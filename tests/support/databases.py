"""An agent's SQLite database, with one table `t` of one column."""

import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from tests.support.waiting import eventually

_WRITER = """
import os, sqlite3, sys
db = sqlite3.connect(sys.argv[1])
db.executescript(f"PRAGMA journal_mode = WAL; {sys.argv[2]}")
os._exit(0)
"""


def leave_in_log(path, script):
    """As a writer that ends without closing the database."""
    subprocess.run([sys.executable, "-S", "-c", _WRITER, path, script], check=True)


_HALF_FOLDED = """
import os, sqlite3, sys
writer, reader = (sqlite3.connect(sys.argv[1], isolation_level=None) for _ in range(2))
writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (x); PRAGMA wal_checkpoint")
writer.execute(f"INSERT INTO t VALUES ({sys.argv[2]})")
reader.executescript("BEGIN; SELECT * FROM t")
writer.executescript(f"INSERT INTO t VALUES ({sys.argv[3]}); PRAGMA wal_checkpoint(PASSIVE)")
os._exit(0)
"""


def leave_half_folded(path, first, second):
    """A new database with these two values, which is malformed without its log."""
    subprocess.run([sys.executable, "-S", "-c", _HALF_FOLDED, path, first, second], check=True)


def try_to_commit(path, row):
    """Returns whether SQLite acknowledged it."""
    with closing(sqlite3.connect(path, timeout=0)) as db, suppress(sqlite3.DatabaseError):
        db.executescript(f"CREATE TABLE IF NOT EXISTS t (x); INSERT INTO t VALUES ('{row}')")
        return True
    return False


def rows_of(path):
    with closing(sqlite3.connect(path)) as db:
        return [value for (value,) in db.execute("SELECT * FROM t")]


def sound_rows(path):
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        has_table = db.execute("SELECT * FROM sqlite_schema").fetchall()
    return rows_of(path) if has_table else []


class Opener:
    """A task that opens the database just now, and adds a row unless SQLite says it is locked."""

    def __init__(self, path, *, closes, journal="WAL", patience=0):
        self.committed = []
        self._patience = patience
        self._thread = ThreadPoolExecutor(1)
        self._first = self._thread.submit(self._begin, path, closes, journal)
        eventually(lambda: self._first.done() or _is_held_off(path))

    def _begin(self, path, closes, journal):
        self._db = sqlite3.connect(path, timeout=self._patience, isolation_level=None)
        self._script = f"PRAGMA journal_mode = {journal}; CREATE TABLE IF NOT EXISTS t (x)"
        self._add("at once")
        if closes:
            self._db = self._db.close()

    def _add(self, row):
        try:
            self._db.executescript(f"{self._script}; INSERT INTO t VALUES ('{row}')")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY":
                raise
        else:
            self.committed.append(row)

    def end(self):
        """Add another row if it is still open. Returns those that SQLite acknowledged."""
        with self._thread:
            self._first.result()
            if self._db:
                self._thread.submit(self._add, "later").result()
                self._thread.submit(self._db.close).result()
        return self.committed


def _is_held_off(path):
    with suppress(FileNotFoundError):
        inode = f":{os.stat(path).st_ino} "
        return any(inode in e for e in Path("/proc/locks").read_text().split("\n") if "BREAK" in e)
    return False
