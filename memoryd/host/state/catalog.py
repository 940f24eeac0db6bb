"""catalog.db: leases, events, unfinished work, and an index of the stores.

Each table has one module that reads and writes it. This one has `notes`.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any

from memoryd import fs
from memoryd.host.state import salvage
from memoryd.store.database import Damaged, Database, set_aside

_FORMAT_1 = """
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
    """

_FORMAT_2 = """
    -- While a lease may have files in its home, `claim` is that folder's birth time.
    ALTER TABLE leases ADD COLUMN claim TEXT;
    ALTER TABLE leases ADD COLUMN outcome TEXT;  -- JSON: what its release is to say
    CREATE INDEX leases_by_claim ON leases (claim) WHERE claim NOT NULL;
    -- Those that are live claim their homes, and so does the last to have lapsed in each.
    WITH homes AS (
        SELECT id, ended, reason, json_extract(body, '$.home_identity') AS home,
            json_extract(body, '$.started') = max(json_extract(body, '$.started'))
                OVER (PARTITION BY json_extract(body, '$.home_identity')) AS is_last,
            json_extract(body, '$.mode') AS mode
        FROM leases
    )
    UPDATE leases SET claim = iif(home LIKE '%:0', home, substr(home, instr(home, ':') + 1))
    FROM homes WHERE homes.id = leases.id AND (
        homes.ended IS NULL OR homes.id IN (SELECT id FROM copies)
        OR (is_last AND mode = 'link' AND homes.reason IN ('holder exited', 'not renewed'))
    );

    -- When the oldest conflict was resolved whose losing side is kept; 0 if that isn't known.
    ALTER TABLE stores ADD COLUMN resolved REAL DEFAULT 0;
    CREATE INDEX stores_by_resolved ON stores (resolved) WHERE resolved NOT NULL;

    -- The changes that wait; NULL if that isn't known.
    ALTER TABLE stores ADD COLUMN held INTEGER DEFAULT 0;
    -- Whether history had any file when it last looked. It tells a lost database from a new one.
    ALTER TABLE stores ADD COLUMN had_files INTEGER NOT NULL DEFAULT 0;
    -- Whether a task may have come or gone with no snapshot. A new row can't rule that out.
    ALTER TABLE stores ADD COLUMN missed INTEGER NOT NULL DEFAULT 0;
    """

_FORMAT_3 = """
    -- What each part of the store's folder takes on the disk; NULL until it has been measured.
    ALTER TABLE stores ADD COLUMN disk_files INTEGER;
    ALTER TABLE stores ADD COLUMN disk_database INTEGER;
    ALTER TABLE stores ADD COLUMN disk_conflicts INTEGER;
    ALTER TABLE stores ADD COLUMN disk_other INTEGER;
    -- Finished tasks' scratch falls due too, so the expiry job must look at each of these once.
    UPDATE stores SET due = '' WHERE records;
    """

MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
"""`MIGRATIONS[n]` takes format n to format n + 1. One that has been released never changes."""

_NAME = "catalog.db"
_SUCCESSOR = "catalog.db.new"


class Catalog(Database):
    """The host's one database. A damaged one is set aside, and a new one begun."""

    def __init__(self, state_dir: str, now: float) -> None:
        path = os.path.join(state_dir, _NAME)
        with fs.Folder.open(state_dir) as root:
            if root.stat(_SUCCESSOR) and not root.stat(_NAME):  # A crash cut a replacement off.
                root.publish(_SUCCESSOR, root, _NAME)
        self.on_replace: list[Callable[[], None]] = []
        """Called when a new file has been begun, before any other thread can read it."""
        self.damaged_copy: str | None = None
        try:
            super().__init__(path, MIGRATIONS)
            self.verify()
        except Damaged:
            self.damaged_copy = self.replace(now)

    def replace(self, now: float) -> str:
        """Begin a new file with what can be read of this one, which is set aside. Returns where."""
        with self._held, fs.Folder.open(os.path.dirname(self.path)) as root:
            for name in root.names():
                if name.startswith(_SUCCESSOR):
                    root.unlink(name)
            with closing(Database(root.join(_SUCCESSOR), MIGRATIONS)) as new:
                salvage.copy_rows(self.path, new)
            self.close()
            try:
                aside = set_aside(self.path, now)
                root.publish(_SUCCESSOR, root, _NAME)
            finally:
                self._open(MIGRATIONS)
                for listener in self.on_replace:
                    listener()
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
