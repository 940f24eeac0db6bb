"""The format of store.db. From format 2 on, it is `sparse`."""

import sqlite3
from contextlib import closing
from functools import cache

from memoryd.store.database import PAGE, Database

_FORMAT_1 = """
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
    );

    -- `data` is the whole record as JSON. The other columns repeat what queries need of it.
    CREATE TABLE records (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        layer TEXT NOT NULL,
        scope TEXT NOT NULL,                 -- whose scratch it is; '' in other layers
        turn INTEGER,                        -- an episode record's place in its episode
        digest TEXT,                         -- tells an exact repeat of an episode record
        key TEXT, category TEXT, episode TEXT, tick INTEGER, run TEXT, modality TEXT,
        at TEXT NOT NULL, expires TEXT, sensitive INTEGER NOT NULL,
        data TEXT NOT NULL
    );
    CREATE INDEX records_in_order ON records (layer, scope);
    CREATE INDEX records_by_key ON records (layer, scope, key) WHERE key NOT NULL;
    CREATE INDEX records_by_turn ON records (episode, turn) WHERE turn NOT NULL;
    CREATE INDEX records_by_tick ON records (layer, run, tick) WHERE tick NOT NULL;
    CREATE INDEX records_by_digest ON records (digest) WHERE digest NOT NULL;
    CREATE INDEX records_by_expiry ON records (expires) WHERE expires NOT NULL;
    CREATE TABLE revisions (
        id TEXT NOT NULL REFERENCES records (id) ON DELETE CASCADE,
        revision INTEGER NOT NULL,
        data TEXT NOT NULL,
        PRIMARY KEY (id, revision)
    );
    CREATE TABLE counts (layer TEXT PRIMARY KEY, count INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE requests (id TEXT PRIMARY KEY, at REAL NOT NULL, reply TEXT NOT NULL);
    CREATE INDEX requests_by_time ON requests (at);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value) WITHOUT ROWID;

    -- The word index, of records and of the passages of text files.
    CREATE VIRTUAL TABLE search
    USING fts5 (words, tokenize = 'porter unicode61 remove_diacritics 2');
    CREATE TABLE texts (path BLOB PRIMARY KEY, stamp TEXT, mtime REAL NOT NULL) WITHOUT ROWID;
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL REFERENCES texts ON DELETE CASCADE,
        line INTEGER NOT NULL,
        text TEXT NOT NULL
    );
    CREATE INDEX passages_by_path ON passages (path);

    CREATE TRIGGER record_added AFTER INSERT ON records BEGIN
        INSERT INTO counts VALUES (new.layer, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    END;
    CREATE TRIGGER record_moved AFTER UPDATE OF layer ON records WHEN old.layer != new.layer BEGIN
        UPDATE counts SET count = count - 1 WHERE layer = old.layer;
        INSERT INTO counts VALUES (new.layer, 1) ON CONFLICT DO UPDATE SET count = count + 1;
    END;
    CREATE TRIGGER record_deleted AFTER DELETE ON records BEGIN
        UPDATE counts SET count = count - 1 WHERE layer = old.layer;
        DELETE FROM search WHERE rowid = old.seq;
        DELETE FROM vectors WHERE row = old.seq;
    END;
    CREATE TABLE vectors (row INTEGER PRIMARY KEY, vector BLOB NOT NULL);

    -- For a hub: each record as the hub has it, those changed since, and a push under way.
    CREATE TABLE shared (id TEXT PRIMARY KEY, digest TEXT NOT NULL, expires TEXT) WITHOUT ROWID;
    CREATE TABLE outbox (id TEXT PRIMARY KEY) WITHOUT ROWID;
    CREATE TABLE outgoing (kind TEXT, key BLOB, digest TEXT, mode INTEGER, expires TEXT, text BLOB);
    CREATE VIEW has_hub AS SELECT 1 FROM notes WHERE key = 'hub';
    CREATE TRIGGER share_added AFTER INSERT ON records WHEN new.layer != 'scratch' BEGIN
        INSERT OR IGNORE INTO outbox SELECT new.id FROM has_hub;
    END;
    CREATE TRIGGER share_changed AFTER UPDATE ON records WHEN new.layer != 'scratch' BEGIN
        INSERT OR IGNORE INTO outbox SELECT new.id FROM has_hub;
    END;
    CREATE TRIGGER share_deleted AFTER DELETE ON records WHEN old.layer != 'scratch' BEGIN
        INSERT OR IGNORE INTO outbox SELECT old.id FROM has_hub;
    END;

    CREATE TRIGGER passage_deleted AFTER DELETE ON passages BEGIN
        DELETE FROM search WHERE rowid = -old.id;
        DELETE FROM vectors WHERE row = -old.id;
    END
    """

_FORMAT_2 = """
    -- Files that were replaced while a task may have had them open. Each lies in `displaced/`.
    CREATE TABLE displaced (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL,
        path BLOB NOT NULL,
        at REAL NOT NULL,
        completes TEXT,                      -- JSON: the pending writes it makes; NULL once done
        size INTEGER NOT NULL,               -- of the part that is collected, like digest and blob
        digest TEXT NOT NULL,
        stamp TEXT,                          -- while the file has it, it needn't be read
        blob INTEGER REFERENCES blobs        -- if it can be merged
    );
    CREATE INDEX displaced_by_blob ON displaced (blob);
    ALTER TABLE debts ADD COLUMN appends INTEGER NOT NULL DEFAULT 0;

    -- For following renames: whether a copy's task made the file, and the store's name for it.
    ALTER TABLE bases ADD COLUMN is_new INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE bases ADD COLUMN moved_to BLOB;
    CREATE INDEX bases_by_name ON bases (coalesce(moved_to, path));

    -- blobs --> piece_runs --(id in first..last)--> pieces
    --
    -- A large blob has these in place of chunks, and shares its pieces with other blobs.
    CREATE TABLE pieces (
        id INTEGER PRIMARY KEY,
        hash INTEGER NOT NULL,               -- the first 8 bytes of its SHA-256
        size INTEGER NOT NULL,
        data BLOB NOT NULL
    );
    CREATE INDEX pieces_by_hash ON pieces (hash, size);
    CREATE TABLE piece_runs (
        blob INTEGER NOT NULL REFERENCES blobs ON DELETE CASCADE,
        number INTEGER NOT NULL,
        first INTEGER NOT NULL,
        last INTEGER NOT NULL,
        PRIMARY KEY (blob, number)
    ) WITHOUT ROWID;

    -- These take the place of `text`, `before` and `after`, which rows of format 1 still use.
    ALTER TABLE bases ADD COLUMN blob INTEGER REFERENCES blobs;
    CREATE INDEX bases_by_blob ON bases (blob);
    ALTER TABLE debts ADD COLUMN before_blob INTEGER REFERENCES blobs;
    ALTER TABLE debts ADD COLUMN after_blob INTEGER REFERENCES blobs;

    -- The word index holds no sensitive record, since its words would sway the others' scores.
    CREATE INDEX records_sensitive ON records (seq) WHERE sensitive;
    DELETE FROM search WHERE rowid IN (SELECT seq FROM records WHERE sensitive);

    -- changes <-- changed_files, held_files, changed_records        blame --(runs)--> authors
    CREATE TABLE changes (
        seq INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        source TEXT NOT NULL,                -- the lease, or for a command the id again
        cause TEXT NOT NULL,
        state TEXT NOT NULL,
        at REAL NOT NULL,
        caller TEXT,
        host TEXT,
        version INTEGER NOT NULL DEFAULT 0,
        listed INTEGER,                      -- the version that was last listed, and last shown
        shown INTEGER,
        tasks TEXT NOT NULL,                 -- JSON, like the next two
        reverts TEXT NOT NULL DEFAULT '[]',  -- the changes that it took back
        known TEXT                           -- authors by a line's key, for lines that may return
    );
    CREATE INDEX changes_by_source ON changes (source);
    CREATE INDEX changes_by_time ON changes (at);
    CREATE INDEX changes_held ON changes (seq) WHERE state = 'held';
    -- A path has another row each time that someone else wrote it in between.
    CREATE TABLE changed_files (
        id INTEGER PRIMARY KEY,
        change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
        path BLOB NOT NULL,
        before INTEGER REFERENCES blobs,     -- NULL where there is no file
        before_mode INTEGER,
        after INTEGER REFERENCES blobs,
        after_mode INTEGER
    );
    CREATE INDEX changed_files_by_change ON changed_files (change, path);
    CREATE INDEX changed_files_by_before ON changed_files (before);
    CREATE INDEX changed_files_by_after ON changed_files (after);
    -- What they began as is in `bases`, under the change's id.
    CREATE TABLE held_files (
        change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
        path BLOB NOT NULL,
        blob INTEGER REFERENCES blobs,       -- NULL for a deletion
        mode INTEGER,
        PRIMARY KEY (change, path)
    ) WITHOUT ROWID;
    CREATE TABLE changed_records (
        change INTEGER NOT NULL REFERENCES changes ON DELETE CASCADE,
        id TEXT NOT NULL,
        before TEXT,
        after TEXT,
        UNIQUE (id, change)
    );
    CREATE INDEX changed_records_by_change ON changed_records (change);

    -- Inside a transaction, the change that its records belong to. Otherwise it is empty.
    CREATE TABLE recording (change INTEGER PRIMARY KEY);
    CREATE TRIGGER note_added AFTER INSERT ON records WHEN new.layer != 'scratch' BEGIN
        INSERT INTO changed_records SELECT change, new.id, NULL, new.data FROM recording WHERE 1
        ON CONFLICT (id, change) DO UPDATE SET after = new.data;
    END;
    CREATE TRIGGER note_changed AFTER UPDATE ON records WHEN new.layer != 'scratch' BEGIN
        INSERT INTO changed_records SELECT change, new.id, old.data, new.data FROM recording WHERE 1
        ON CONFLICT (id, change) DO UPDATE SET after = new.data;
    END;
    -- A record that has an expiry, or that no task deleted, leaves nothing in any live change.
    CREATE TRIGGER note_deleted AFTER DELETE ON records WHEN old.layer != 'scratch' BEGIN
        INSERT INTO changed_records SELECT change, old.id, old.data, NULL FROM recording WHERE 1
        ON CONFLICT (id, change) DO UPDATE SET after = NULL;
        DELETE FROM changed_records WHERE id = old.id AND (
            coalesce(before, after) IS NULL
            OR (old.expires NOT NULL OR NOT EXISTS (SELECT 1 FROM recording))
                AND (SELECT state FROM changes WHERE seq = change) != 'held'
        );
    END;

    -- The daemon's own writes since the last snapshot, so that none is taken for a linked task's.
    CREATE TABLE own_writes (
        id INTEGER PRIMARY KEY,
        path BLOB NOT NULL,
        actor TEXT NOT NULL,                 -- JSON
        before INTEGER REFERENCES blobs,
        after INTEGER REFERENCES blobs,
        mode INTEGER
    );
    ALTER TABLE debts ADD COLUMN actor TEXT;

    -- Each file of the newest snapshot, and the authors of its lines. They outlive their changes.
    CREATE TABLE blame (
        path BLOB PRIMARY KEY,
        blob INTEGER REFERENCES blobs,       -- NULL once an erasure has taken it
        mode INTEGER NOT NULL,
        runs TEXT NOT NULL                   -- JSON: [author, number of lines] for each run
    );
    CREATE INDEX blame_by_blob ON blame (blob);
    CREATE TABLE authors (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        changes TEXT NOT NULL,               -- JSON, like tasks: one for each candidate
        tasks TEXT NOT NULL,
        host TEXT,
        at REAL NOT NULL
    );
    CREATE INDEX authors_by_changes ON authors (changes);
    INSERT INTO notes SELECT 'authors_due', '' WHERE EXISTS (SELECT 1 FROM snapshots);

    -- For a hub: the files that a task or a command has changed since they were last sent.
    CREATE TABLE unsent_paths (path BLOB PRIMARY KEY) WITHOUT ROWID;
    INSERT INTO unsent_paths SELECT path
        FROM (SELECT path, coalesce(until, since) AS seq, max(since) FROM versions GROUP BY path)
        JOIN snapshots USING (seq) JOIN has_hub WHERE holders != '[]';

    -- A section is a row too, just before its passages. All of these are made again from the files.
    ALTER TABLE passages ADD COLUMN section INTEGER;
    ALTER TABLE passages ADD COLUMN heading TEXT;
    ALTER TABLE passages ADD COLUMN day TEXT;
    ALTER TABLE passages ADD COLUMN form TEXT;
    ALTER TABLE passages ADD COLUMN file_category TEXT; -- as in `texts`, to spare a join
    ALTER TABLE texts ADD COLUMN version TEXT;
    ALTER TABLE texts ADD COLUMN category TEXT;
    ALTER TABLE texts ADD COLUMN fault TEXT; -- why some or all of the file isn't searched
    -- The words of the records up to this one were indexed by earlier rules.
    INSERT INTO notes SELECT 'words_due', seq FROM records ORDER BY seq DESC LIMIT 1;
    """

_FORMAT_3 = """
    -- For other hosts' erasures: what came to a path, and by when.
    CREATE TABLE sightings (
        upto INTEGER PRIMARY KEY,            -- the size of this row and all before it
        kind TEXT NOT NULL,
        path BLOB NOT NULL,
        at REAL NOT NULL,
        keys BLOB NOT NULL                   -- 8 bytes for each line, or for a whole binary file
    );
    DELETE FROM notes WHERE key = 'exact_authors' OR key GLOB 'made:*'
    """

MIGRATIONS = (_FORMAT_1, _FORMAT_2, _FORMAT_3)
"""`MIGRATIONS[n]` takes format n to format n + 1. One that has been released never changes."""


@cache
def empty_database() -> bytes:
    """A new store.db is published whole, so one of zero length is damaged and not new."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"PRAGMA page_size={PAGE}; PRAGMA auto_vacuum=FULL")
        db.execute(f"PRAGMA user_version={len(MIGRATIONS)}")
        image = db.serialize()
    return image[:18] + b"\2\2" + image[20:]  # These two header bytes select WAL mode.


def open_database(path: str) -> Database:
    return Database(path, MIGRATIONS, is_sparse=True)
