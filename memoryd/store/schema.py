"""The format of store.db."""

import sqlite3
from contextlib import closing
from functools import cache

MIGRATIONS = (
    """
    -- snapshots --(seq in since..until)--> versions --> blobs --> chunks
    --
    -- A version is one content of one path, and belongs to every snapshot from `since` up to but
    -- not including `until`. So a snapshot costs only the rows that changed.
    CREATE TABLE snapshots (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        at REAL NOT NULL,
        cause TEXT NOT NULL,
        tasks TEXT NOT NULL,                 -- JSON, like the next three
        holders TEXT NOT NULL,               -- the leases, or the operation, that made it
        precedes TEXT NOT NULL DEFAULT '[]', -- the holders that began from it
        not_covered TEXT NOT NULL,
        changed INTEGER NOT NULL
    );
    CREATE TABLE versions (
        path BLOB NOT NULL,
        since INTEGER NOT NULL,
        until INTEGER,
        blob INTEGER NOT NULL REFERENCES blobs,
        mode INTEGER NOT NULL,
        stamp TEXT,                          -- while the live file has it, it needn't be read
        PRIMARY KEY (path, since)
    ) WITHOUT ROWID;
    CREATE INDEX versions_by_blob ON versions (blob);
    CREATE TABLE blobs (id INTEGER PRIMARY KEY, digest TEXT UNIQUE, size INTEGER NOT NULL);
    CREATE TABLE chunks (
        blob INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
        number INTEGER NOT NULL,
        data BLOB NOT NULL,
        PRIMARY KEY (blob, number)
    );

    -- Copies in homes, what each held when it was last merged, and the writes that a merge owes.
    CREATE TABLE copies (id TEXT PRIMARY KEY, lease TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE bases (
        source TEXT NOT NULL,
        path BLOB NOT NULL,
        digest TEXT NOT NULL,
        mode INTEGER NOT NULL,
        stamp TEXT,
        text BLOB,                           -- the content, if it can be merged
        PRIMARY KEY (source, path)
    );
    CREATE TABLE debts (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL,
        mode INTEGER NOT NULL,
        before BLOB,
        after BLOB NOT NULL
    )
    """,
)


@cache
def empty_database() -> bytes:
    """A new store.db is published whole, so one of zero length is damaged and not new."""
    with closing(sqlite3.connect(":memory:")) as db:
        for script in "PRAGMA auto_vacuum=FULL", *MIGRATIONS:
            db.executescript(script)
        db.execute(f"PRAGMA user_version={len(MIGRATIONS)}")
        image = db.serialize()
    return image[:18] + b"\2\2" + image[20:]  # These two header bytes select WAL mode.
