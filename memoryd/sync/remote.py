"""What a host does at the hub. Each function is the body of one transaction."""

import json
import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import starmap
from typing import Any, cast

from memoryd.host.state.clock import Clock
from memoryd.model import api
from memoryd.model.erasing.digest import Erasure
from memoryd.model.groups import family_of
from memoryd.model.runtimes import GENERIC, Runtime
from memoryd.store.merge.successors import NewNames
from memoryd.sync.connections import ERASURE_LOCK, Db
from memoryd.sync.erasing import erasure_at_hub, new_names
from memoryd.sync.items import FILE, RECORD, Fetched, Item, Position, Scrubbed
from memoryd.sync.spool import CHUNK, Spool

TOMBSTONES = 10_000
"""Kept for each store. A host that is further behind than that fetches the store whole."""

_COLUMNS = f"""kind, key, CASE WHEN length(content) <= {CHUNK} THEN content END,
    length(content), mode,
    CASE signed WHEN head THEN host END, CASE signed WHEN head THEN authors END,
    CASE signed WHEN head THEN since END"""
_PUT = """
    INSERT INTO memoryd.items VALUES (%s, %s, %s, %s, %s, %s, {}, %s, %s, %s, %s, %s, %s)
    ON CONFLICT (store, kind, sha256(key)) DO UPDATE SET head = excluded.head,
        place = excluded.place, content = excluded.content, mode = excluded.mode,
        expires = excluded.expires, signed = excluded.signed, host = excluded.host,
        authors = excluded.authors, since = excluded.since"""
_JOINED = "(SELECT string_agg(data, '' ORDER BY number) FROM pg_temp.parts WHERE item = %s)"


@dataclass(frozen=True)
class _Row:
    """A store's row at the hub."""

    id: int
    incarnation: str
    head: int
    floor: int
    generation: int
    runtime: str | None


class Remote:
    """One namespace of the hub's tables, and the transactions on it."""

    def __init__(self, namespace: str, spool_folder: str, clock: Clock) -> None:
        self._namespace = namespace
        self._spool_folder = spool_folder
        self._clock = clock
        self.last_date: float | None = None
        """What the hub's clock showed when it was last read."""

    def lead(self, db: Db) -> float:
        """The least by which the hub's clock differs from this host's. It is negative if behind."""
        before = self._clock.now()
        ((at_hub,),) = db.execute("SELECT extract(epoch FROM clock_timestamp())::float8")
        self.last_date = at_hub
        return float(at_hub - min(max(at_hub, before), self._clock.now()))

    def _row(self, db: Db, name: str, lock: str) -> _Row | None:
        """Every reader and writer of a store's items holds this lock, so each sees whole pushes."""
        sql = f"""SELECT id, incarnation::text, head, floor, generation, runtime FROM memoryd.stores
                  WHERE namespace = %s AND name = %s FOR {lock}"""
        found = db.execute(sql.encode(), (self._namespace, name)).fetchone()
        return _Row(*found) if found else None

    def _made(self, db: Db, name: str) -> _Row:
        sql = "INSERT INTO memoryd.stores (namespace, name) VALUES (%s, %s) ON CONFLICT DO NOTHING"
        while (row := self._row(db, name, "UPDATE")) is None:
            db.execute(sql, (self._namespace, name))
        return row

    def fetch(
        self, db: Db, name: str, position: Position, scrubbed: Scrubbed, *, make: bool
    ) -> Fetched | None:
        """A copy that has erasures to apply gets those, and nothing else until it has."""
        row = self._row(db, name, "SHARE") or (self._made(db, name) if make else None)
        if row is None:
            return None
        found = self._with_erasures(db, row, besides=scrubbed.ids)
        if found.erasures or row.generation != scrubbed.generation:
            return found
        related = row.incarnation == position.incarnation and position.head <= row.head
        whole = not related or position.start < max(row.floor, 1)
        sql = "SELECT 1 FROM memoryd.pushes WHERE store = %s AND replica = %s AND push = %s"
        asked = row.id, position.replica, position.push
        landed = bool(related and position.push and db.execute(sql, asked).fetchone())
        since, files_since = (0, 0) if whole else (position.head, position.start)
        items = self._changes(db, row, since, files_since) if files_since < row.head else []
        if items and (lead := self.lead(db)):
            items = [each.shifted(-lead) for each in items]
        return replace(found, related=related, landed=landed, whole=whole, items=items)

    def _with_erasures(self, db: Db, row: _Row, besides: list[str]) -> Fetched:
        sql = "SELECT body FROM memoryd.erasures WHERE store = %s AND id != ALL(%s) ORDER BY number"
        bodies = db.execute(sql, (row.id, besides)) if row.generation else ()
        if erasures := [api.load(Erasure, json.loads(body)) for (body,) in bodies]:
            lead = self.lead(db)
            erasures = [each.shifted(-lead) for each in erasures]
        return Fetched(row.incarnation, row.head, row.generation, row.runtime, erasures)

    def _changes(self, db: Db, row: _Row, since: int, files_since: int) -> list[Item]:
        sql = f"""
            SELECT {_COLUMNS}, head, place FROM memoryd.items
            WHERE store = %(id)s AND head > %(files)s AND (family IS NOT NULL OR head > %(since)s)
            UNION ALL
            SELECT {_COLUMNS}, head, place FROM memoryd.items
            WHERE store = %(id)s AND head <= %(files)s AND family IS NOT NULL AND sha256(family) IN
                (SELECT sha256(family) FROM memoryd.items WHERE store = %(id)s AND head > %(files)s)
            ORDER BY head, place"""
        spool, large = Spool(self._spool_folder), {}
        items: list[Item] = []
        with db.cursor(binary=True) as cursor:
            rows = cursor.stream(sql.encode(), {"id": row.id, "since": since, "files": files_since})
            # Or after a failure here it would keep the connection's lock.
            with closing(cast("Generator[Any, None, None]", rows)):
                for kind, key, content, size, mode, host, authors, written, *_ in rows:
                    if size and content is None:
                        large[len(items)] = size
                    data = None if content is None else spool.keep([content])
                    items.append(Item(kind, key, data, mode, None, host, authors, written))
        for place, size in large.items():
            items[place] = replace(
                items[place], data=spool.keep(_parts(db, row, items[place], size))
            )
        return items

    def names(self, db: Db) -> list[str]:
        sql = "SELECT name FROM memoryd.stores WHERE namespace = %s"
        return [name for (name,) in db.execute(sql, [self._namespace])]

    def touch(self, db: Db, name: str) -> None:
        sql = "UPDATE memoryd.stores SET used = now() WHERE namespace = %s AND name = %s"
        db.execute(sql, (self._namespace, name))

    def push(
        self,
        db: Db,
        name: str,
        at: Position,
        generation: int,
        runtime: str | None,
        items: Sequence[Item],
    ) -> bool:
        """Whether it landed. It doesn't if the hub has moved on from the head or the generation."""
        row = self._row(db, name, "UPDATE")
        expected = at.incarnation, at.head, generation
        if not row or (row.incarnation, row.head, row.generation) != expected:
            return False
        lead = self.lead(db)
        self._put(db, row, [each.shifted(lead) for each in items])
        db.execute(
            "UPDATE memoryd.stores SET used = now(), runtime = coalesce(%s, runtime) WHERE id = %s",
            (runtime, row.id),
        )
        db.execute(
            """INSERT INTO memoryd.pushes VALUES (%s, %s, %s)
               ON CONFLICT (store, replica) DO UPDATE SET push = excluded.push""",
            (row.id, at.replica, at.push),
        )
        return True

    def _put(self, db: Db, row: _Row, items: Sequence[Item]) -> None:
        def values(order: int, item: Item, content: object) -> tuple[Any, ...]:
            family = os.fsencode(family_of(os.fsdecode(item.key))) if item.kind == FILE else None
            where = row.id, item.kind, item.key, family, row.head + 1, order
            signature = row.head + 1, item.host, item.authors, item.since
            return *where, content, item.mode, item.expires, *signature

        with db.cursor() as cursor:
            batch, room = [], CHUNK
            for order, item in enumerate(items):
                if item.size > CHUNK:
                    _send_parts(db, order, item)
                    cursor.execute(_PUT.format(_JOINED).encode(), values(order, item, order))
                    continue
                batch.append(values(order, item, item.content))
                if (room := room - item.size) < 0:
                    cursor.executemany(_PUT.format("%s").encode(), batch)
                    batch, room = [], CHUNK
            cursor.executemany(_PUT.format("%s").encode(), batch)
        floor = row.floor
        if any(item.data is None for item in items):
            dead = "FROM memoryd.items WHERE store = %s AND content IS NULL"
            sql = f"SELECT head {dead} ORDER BY head DESC OFFSET {TOMBSTONES} LIMIT 1"
            if oldest := db.execute(sql.encode(), [row.id]).fetchone():
                db.execute(f"DELETE {dead} AND head <= %s".encode(), (row.id, floor := oldest[0]))
        db.execute(
            "UPDATE memoryd.stores SET head = head + 1, floor = %s WHERE id = %s", (floor, row.id)
        )

    def erase(
        self,
        db: Db,
        erasure: Erasure,
        known: Mapping[str, Runtime],
        files: Mapping[str, str] | None,
    ) -> tuple[list[str], Fetched | None]:
        """Begin a new generation, and remove every match from the hub's own rows.

        With the `files` that this host knows of, an erased file also goes under a new name if it is
        unchanged. Returns the files that may be it with a change. If files went with a path, it
        also returns those, beside the erasures that the hub had before.
        """
        row, found = self._made(db, erasure.store), NewNames()
        if db.execute("SELECT 1 FROM memoryd.erasures WHERE id = %s", [erasure.id]).fetchone():
            return [], None
        taken, lead = list[Item](), self.lead(db)
        if erasure.scope == "store":
            self._empty(db, row.id)
        else:
            items = self._changes(db, row, 0, 0)
            if files is not None:
                found = new_names.among(erasure, items, files)
            if erasure.scope == "path":
                self._drop(db, row, taken := erasure_at_hub.at_path(erasure, items))
            else:
                self._cut(db, row, erasure, items, known.get(row.runtime or GENERIC, Runtime()))
            self._drop(db, row, [Item(FILE, os.fsencode(path), None) for path in found.same])
            self._forget_places(db, row)
        before = None
        if taken := [each.shifted(-lead) for each in taken]:
            before = replace(self._with_erasures(db, row, besides=[]), items=taken)
        later = sorted(starmap(erasure.former_mark, found.same.items()))
        body = json.dumps(replace(erasure.shifted(lead), later=later), default=vars)
        # One at a time from here, so that they commit in the order of their numbers.
        db.execute("SELECT pg_advisory_xact_lock(%s)", [ERASURE_LOCK])
        db.execute(
            "INSERT INTO memoryd.erasures (id, store, generation, body) VALUES (%s, %s, %s, %s)",
            (erasure.id, row.id, row.generation + 1, body),
        )
        db.execute("UPDATE memoryd.stores SET generation = generation + 1 WHERE id = %s", [row.id])
        return found.unsure, before

    def _empty(self, db: Db, store: int) -> None:
        db.execute("DELETE FROM memoryd.items WHERE store = %s", [store])
        db.execute("DELETE FROM memoryd.pushes WHERE store = %s", [store])
        sql = """UPDATE memoryd.stores SET incarnation = gen_random_uuid(), head = 0, floor = 0
                 WHERE id = %s"""
        db.execute(sql, [store])

    def _cut(
        self, db: Db, row: _Row, erasure: Erasure, items: Sequence[Item], runtime: Runtime
    ) -> None:
        named, changed = erasure_at_hub.with_text(erasure, items, runtime)
        self._drop(db, row, named)
        self._put(db, row, changed)

    def _drop(self, db: Db, row: _Row, items: Sequence[Item]) -> None:
        """Even a tombstone would keep the name."""
        sql = """DELETE FROM memoryd.items
                 WHERE store = %s AND kind = %s AND sha256(key) = sha256(%s)"""
        for item in items:
            db.execute(sql, (row.id, item.kind, item.key))

    def _forget_places(self, db: Db, row: _Row) -> None:
        """A name that has gone could be guessed from its key in a moved file's ancestry."""
        sql = """SELECT key, CASE WHEN strpos(authors, '"left"') > 0 THEN authors END
                 FROM memoryd.items WHERE store = %s AND kind = %s"""
        files = dict[bytes, str | None](db.execute(sql, (row.id, FILE)))
        sql = """UPDATE memoryd.items SET authors = %s
                 WHERE store = %s AND kind = %s AND sha256(key) = sha256(%s)"""
        for key, authors in erasure_at_hub.without_lost_places(files):
            db.execute(sql, (authors, row.id, FILE, key))

    def erased_since(self, db: Db, id: str | None) -> list[tuple[str, str]]:
        """Each one's id and store. If the hub was restored and lacks that one, all of them."""
        sql = """SELECT e.id, name FROM memoryd.erasures e JOIN memoryd.stores s ON s.id = store
                 WHERE number > coalesce((SELECT number FROM memoryd.erasures WHERE id = %s), 0)
                 AND namespace = %s ORDER BY number"""
        return db.execute(sql, (id, self._namespace)).fetchall()

    def date_erasures(self, db: Db, ids: Sequence[str]) -> None:
        """Release 0.1 gives them no time. A store that is made from now on is surely newer."""
        sql = """UPDATE memoryd.erasures SET body = body::jsonb
                     || jsonb_build_object('seen', extract(epoch FROM clock_timestamp()))
                 WHERE id IN (SELECT id FROM memoryd.erasures WHERE id = ANY(%s)
                     AND coalesce(body::jsonb ->> 'time', body::jsonb ->> 'seen') IS NULL
                     FOR UPDATE SKIP LOCKED)"""
        db.execute(sql, [list(ids)])

    def tidy(self, db: Db, retention: float) -> int:
        """By the hub's own clock, drop expired records and idle stores. Counts those stores."""
        stores = """SELECT id, name FROM memoryd.stores WHERE namespace = %s AND {}
                    LIMIT 100 FOR UPDATE SKIP LOCKED"""
        due = "id IN (SELECT store FROM memoryd.items WHERE expires < now())"
        for id, name in db.execute(stores.format(due).encode(), [self._namespace]).fetchall():
            sql = "SELECT key FROM memoryd.items WHERE store = %s AND expires < now()"
            tombstones = [Item(RECORD, key, None) for (key,) in db.execute(sql, [id])]
            self._put(db, self._made(db, name), tombstones)
        if not retention:
            return 0
        idle = "head > 0 AND used < now() - make_interval(secs => %s)"
        found = db.execute(stores.format(idle).encode(), (self._namespace, retention)).fetchall()
        for id, _ in found:  # Its row stays, with the erasures that an offline host still needs.
            self._empty(db, id)
        return len(found)


def _parts(db: Db, row: _Row, item: Item, size: int) -> Iterator[bytes]:
    """A large item's content. Its store's row is locked, so it can't change between two parts."""
    sql = """SELECT substring(content FROM %s::int FOR %s::int) FROM memoryd.items
             WHERE store = %s AND kind = %s AND sha256(key) = sha256(%s)"""
    for start in range(1, size + 1, 4 * CHUNK):
        found = db.execute(sql, (start, 4 * CHUNK, row.id, item.kind, item.key), binary=True)
        yield from (part for (part,) in found)


def _send_parts(db: Db, number: int, item: Item) -> None:
    """Into a table that ends with the transaction, so that a pooler may pass the connection on."""
    db.execute(
        """CREATE TEMPORARY TABLE IF NOT EXISTS parts (item integer, number integer, data bytea)
           ON COMMIT DROP"""
    )
    for place, chunk in enumerate(item.chunks()):
        db.execute("INSERT INTO pg_temp.parts VALUES (%s, %s, %s)", (number, place, chunk))
