"""The hub's table `items`. Each function needs the lock on its store's row."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, cast

from memoryd.model.erasing.sources import Marks
from memoryd.model.groups import family_of
from memoryd.sync.connections import Db
from memoryd.sync.erasing import erasure_at_hub
from memoryd.sync.items import FILE, Item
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
class StoreRow:
    """A store's row at the hub."""

    id: int
    incarnation: str
    head: int
    floor: int
    generation: int
    runtime: str | None


def changes(db: Db, row: StoreRow, since: int, files_since: int, spool: Spool) -> list[Item]:
    sql = f"""
        SELECT {_COLUMNS}, head, place FROM memoryd.items
        WHERE store = %(id)s AND head > %(files)s AND (family IS NOT NULL OR head > %(since)s)
        UNION ALL
        SELECT {_COLUMNS}, head, place FROM memoryd.items
        WHERE store = %(id)s AND head <= %(files)s AND family IS NOT NULL AND sha256(family) IN
            (SELECT sha256(family) FROM memoryd.items WHERE store = %(id)s AND head > %(files)s)
        ORDER BY head, place"""
    large = {}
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
        items[place] = replace(items[place], data=spool.keep(_parts(db, row, items[place], size)))
    return items


def put(db: Db, row: StoreRow, items: Sequence[Item]) -> None:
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


def empty(db: Db, store: int) -> None:
    db.execute("DELETE FROM memoryd.items WHERE store = %s", [store])
    db.execute("DELETE FROM memoryd.pushes WHERE store = %s", [store])
    sql = """UPDATE memoryd.stores SET incarnation = gen_random_uuid(), head = 0, floor = 0
             WHERE id = %s"""
    db.execute(sql, [store])


def drop(db: Db, row: StoreRow, items: Sequence[Item]) -> None:
    """Even a tombstone would keep the name."""
    sql = """DELETE FROM memoryd.items
             WHERE store = %s AND kind = %s AND sha256(key) = sha256(%s)"""
    for item in items:
        db.execute(sql, (row.id, item.kind, item.key))


def forget_places(db: Db, row: StoreRow, marks: Marks) -> None:
    """A name that has gone could be guessed from its key in a file's ancestry or sources."""
    sql = """SELECT key, CASE WHEN authors ~ '"(left|sources)"' THEN authors END
             FROM memoryd.items WHERE store = %s AND kind = %s"""
    files = dict[bytes, str | None](db.execute(sql, (row.id, FILE)))
    sql = """UPDATE memoryd.items SET authors = %s
             WHERE store = %s AND kind = %s AND sha256(key) = sha256(%s)"""
    for key, authors in erasure_at_hub.without_lost_places(files, marks):
        db.execute(sql, (authors, row.id, FILE, key))


def _parts(db: Db, row: StoreRow, item: Item, size: int) -> Iterator[bytes]:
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
