"""The hub's tables."""

MIGRATIONS = (
    """
    CREATE TABLE memoryd.stores (
        id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        namespace text NOT NULL,
        name text NOT NULL,
        incarnation uuid NOT NULL DEFAULT gen_random_uuid(),
        head bigint NOT NULL DEFAULT 0,
        floor bigint NOT NULL DEFAULT 0,        -- tombstones up to this head have been dropped
        generation integer NOT NULL DEFAULT 0,  -- how many erasures there have been
        runtime text,
        used timestamptz NOT NULL DEFAULT now(),
        UNIQUE (namespace, name)
    );
    -- The latest version of each file ('f'), each record ('r') and the store's settings ('s').
    CREATE TABLE memoryd.items (
        store bigint NOT NULL REFERENCES memoryd.stores ON DELETE CASCADE,
        kind text NOT NULL,
        key bytea NOT NULL,
        family bytea,                           -- files of one database or .git travel together
        head bigint NOT NULL,                   -- the push that last changed it
        place integer NOT NULL,                 -- and its place in that push
        content bytea,                          -- NULL is a tombstone
        mode integer NOT NULL,
        expires timestamptz
    );
    CREATE UNIQUE INDEX ON memoryd.items (store, kind, sha256(key));
    CREATE INDEX ON memoryd.items (store, head);
    CREATE INDEX ON memoryd.items (store, sha256(family)) WHERE family IS NOT NULL;
    CREATE INDEX ON memoryd.items (store, head) WHERE content IS NULL;
    CREATE INDEX ON memoryd.items (expires) WHERE expires IS NOT NULL;
    -- Each copy's last push, so that a host that crashed can ask whether it landed.
    CREATE TABLE memoryd.pushes (
        store bigint NOT NULL REFERENCES memoryd.stores ON DELETE CASCADE,
        replica text NOT NULL,
        push text NOT NULL,
        PRIMARY KEY (store, replica)
    );
    CREATE TABLE memoryd.erasures (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id text NOT NULL UNIQUE,
        store bigint NOT NULL REFERENCES memoryd.stores,
        generation integer NOT NULL,
        body text NOT NULL,                     -- JSON: lengths and salted digests
        UNIQUE (store, generation)
    )
    """,
    """
    -- A host that knows only format 1 goes on working, so `version` stays 1.
    ALTER TABLE memoryd.version ADD applied integer;
    -- Such a host leaves these as they were, so they count only while `signed` equals `head`.
    ALTER TABLE memoryd.items
        ADD signed bigint,
        ADD host text,                          -- the one that pushed it
        ADD authors text                        -- JSON: tasks, hosts and times, by runs of lines
    """,
    """
    -- By the hub's clock, when its oldest part was written. It too counts only while signed.
    ALTER TABLE memoryd.items ADD since float8
    """,
)
"""`MIGRATIONS[n]` takes format n to format n + 1. One that has been released never changes."""

OLDEST_READER = 1
"""The format that a host must know in order to use these tables."""
