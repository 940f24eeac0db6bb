"""catalog.db: leases, events, unfinished work, and an index of the stores.

Each table has one module that reads and writes it. This one has `notes`.
"""

import os
from collections.abc import Sequence
from typing import Any

from memoryd.store.database import Damaged, Database, set_aside

MIGRATIONS = (
    """
    CREATE TABLE stores (
        name TEXT PRIMARY KEY,
        folded TEXT NOT NULL,          -- the name without case
        kind TEXT NOT NULL,
        used REAL NOT NULL,            -- the last activity that we know of
        pinned INTEGER NOT NULL DEFAULT 0,
        files INTEGER NOT NULL DEFAULT 0,
        bytes INTEGER NOT NULL DEFAULT 0,
        conflicts INTEGER NOT NULL DEFAULT 0,
        ahead TEXT,                    -- the mtimes in the future that were already counted
        snapped TEXT,                  -- a fingerprint of the files as history has them
        changed REAL NOT NULL DEFAULT 0, -- when history last looked at changed files
        records INTEGER NOT NULL DEFAULT 0,
        due TEXT,                      -- no record expires before this; '' if that isn't known
        unsent REAL,                   -- since when it has had changes for the hub
        trashed REAL,                  -- when, by the date
        trashed_boot TEXT,             -- and by a clock that can't be set
        trashed_uptime REAL
    ) WITHOUT ROWID;
    CREATE INDEX stores_by_folded ON stores (folded);
    CREATE INDEX stores_by_due ON stores (due) WHERE due NOT NULL;
    CREATE INDEX stores_unsent ON stores (unsent) WHERE unsent NOT NULL;
    CREATE INDEX stores_by_use ON stores (trashed, kind, used);

    CREATE TABLE leases (
        id TEXT PRIMARY KEY,
        store TEXT NOT NULL,
        body TEXT NOT NULL,            -- JSON
        ended REAL,                    -- kept for a while, so that it can still be released
        reason TEXT
    ) WITHOUT ROWID;
    CREATE INDEX leases_by_end ON leases (ended);

    CREATE TABLE unsettled (id INTEGER PRIMARY KEY, names TEXT NOT NULL);

    -- Folders that were set aside in a home, and the store that each belongs to.
    CREATE TABLE handovers (id TEXT PRIMARY KEY, store TEXT NOT NULL, body TEXT NOT NULL);

    -- Copies of stores that are in homes, leased or left behind.
    CREATE TABLE copies (
        id TEXT PRIMARY KEY, store TEXT NOT NULL, home BLOB NOT NULL, body TEXT NOT NULL
    );
    CREATE INDEX copies_by_home ON copies (home);

    -- Answers to requests that must not be repeated.
    CREATE TABLE replies (id TEXT PRIMARY KEY, at REAL NOT NULL, body TEXT NOT NULL);

    CREATE TABLE events (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        at REAL NOT NULL,
        event TEXT NOT NULL,
        store TEXT,
        caller TEXT,
        details TEXT NOT NULL          -- JSON
    );
    CREATE INDEX events_by_store ON events (store);

    CREATE TABLE notes (key TEXT PRIMARY KEY, value)
    """,
)


class Catalog(Database):
    """The host's one database. A damaged one is set aside, and a new one begun."""

    def __init__(self, state_dir: str, now: float) -> None:
        path = os.path.join(state_dir, "catalog.db")
        self.damaged_copy: str | None = None
        try:
            super().__init__(path, MIGRATIONS)
            self.verify()
        except Damaged:
            self.damaged_copy = self.replace(now)

    def replace(self, now: float) -> str:
        """Set the file aside and begin an empty one. Returns the old one's path."""
        with self._held:
            self.close()
            aside = set_aside(self.path, now)
            self._open(MIGRATIONS)
        return aside

    def _open(self, migrations: Sequence[str]) -> None:
        super()._open(migrations)
        # For when an erasure has no room to compact it.
        self.read("PRAGMA secure_delete=ON")

    def note(self, key: str) -> Any:
        return self.value("SELECT value FROM notes WHERE key = ?", key)

    def set_note(self, key: str, value: object, *, durable: bool = False) -> None:
        with self.write(durable=durable) as db:
            db.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))
