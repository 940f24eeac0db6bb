"""The tables `pieces` and `piece_runs`: the content of large blobs, which they share.

New pieces get consecutive ids, so a blob is a short list of runs of ids: one for each stretch that
it shares with an earlier blob, and one for each that is new.
"""

import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from memoryd.store.database import Database


class Run(NamedTuple):
    """The pieces from one id to another, both included."""

    first: int
    last: int


def store(db: Database, contents: Iterable[bytes]) -> list[Run]:
    """Add those that are new. They last until the next `drop_unused`, unless a blob gets them."""
    return as_runs(_store(db, content) for content in contents)


def _store(db: Database, content: bytes) -> int:
    # The hash only finds candidates. Their bytes decide, so a damaged piece is never used again.
    key = int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
    with db.write() as sql:
        same = "SELECT id FROM pieces WHERE hash = ? AND size = ? AND data = ?"
        new = "INSERT INTO pieces (hash, size, data) VALUES (?, ?, ?)"
        values = key, len(content), content
        return db.value(same, *values) or sql.execute(new, values).lastrowid or 0


def as_runs(ids: Iterable[int], longest: int | None = None) -> list[Run]:
    runs: list[Run] = []
    for id in ids:
        if runs and runs[-1].last == id - 1 and id - runs[-1].first != longest:
            runs[-1] = Run(runs[-1].first, id)
        else:
            runs.append(Run(id, id))
    return runs


def runs_of(db: Database, blob: int) -> list[Run]:
    sql = "SELECT first, last FROM piece_runs WHERE blob = ? ORDER BY number"
    return [Run(*row) for row in db.read(sql, blob)]


def ids_of(db: Database, blob: int) -> list[int]:
    """In the order of its content. There are none if it is stored whole."""
    return [id for first, last in runs_of(db, blob) for id in range(first, last + 1)]


def every(db: Database) -> list[Run]:
    """Each alone, since neighbours needn't follow each other in any blob."""
    return [Run(id, id) for (id,) in db.read("SELECT id FROM pieces")]


def cut_inside_a_line(db: Database) -> set[int]:
    """The blobs in which a piece of text with no line end is followed by another."""
    unended = """SELECT id FROM pieces WHERE substr(CAST(data AS BLOB), -1) != x'0a'
                 AND NOT instr(CAST(data AS BLOB), x'00') ORDER BY id"""
    followed = """SELECT blob, first, last - (number = max(number) OVER (PARTITION BY blob))
                  FROM piece_runs"""
    ids = [id for (id,) in db.read(unended)]
    return {
        blob
        for blob, first, last in db.read(followed)
        if bisect_left(ids, first) < bisect_right(ids, last)
    }


def set_runs(db: Database, blob: int, runs: Iterable[Run]) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM piece_runs WHERE blob = ?", (blob,))
        rows = [(blob, number, *run) for number, run in enumerate(runs)]
        sql.executemany("INSERT INTO piece_runs VALUES (?, ?, ?, ?)", rows)


def read(db: Database, run: Run) -> bytes:
    sql = "SELECT CAST(data AS BLOB) FROM pieces WHERE id BETWEEN ? AND ? ORDER BY id"
    return b"".join(data or b"" for (data,) in db.read(sql, *run))


def start(db: Database, blob: int, size: int) -> bytes:
    sql = """SELECT substr(CAST(data AS BLOB), 1, ?) FROM piece_runs JOIN pieces ON id = first
             WHERE blob = ? AND number = 0"""
    return db.value(sql, size, blob) or b""


def total_size(db: Database) -> int:
    return int(db.value("SELECT total(size) FROM pieces"))


def drop_unused(db: Database) -> None:
    """Those that lie in no run."""
    with db.write() as sql:
        used_up_to = 0
        for first, last in db.read("SELECT DISTINCT first, last FROM piece_runs ORDER BY first"):
            if first > used_up_to + 1:
                sql.execute("DELETE FROM pieces WHERE id > ? AND id < ?", (used_up_to, first))
            used_up_to = max(used_up_to, last)
        sql.execute("DELETE FROM pieces WHERE id > ?", (used_up_to,))
