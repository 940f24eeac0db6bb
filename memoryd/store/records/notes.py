"""The table of notes: single values that belong to a whole store, such as its settings."""

from collections.abc import Iterable
from typing import Literal

from memoryd.store.database import Database

Key = Literal[
    "settings",
    "model",
    "hub",
    "hub_settings",
    "authors_due",
    "unproven_tasks",
    "words_due",
    "scratch_due",
    "settled_files",
    "sightings_size",
    "has_every_copy",
    "look_began",
]
RowKey = Literal["written", "partly_erased"]
"""Of the few rows of another table that need one more number, each under `KEY:ROW`."""


def get(db: Database, key: Key) -> str | None:
    value: str | None = db.value("SELECT value FROM notes WHERE key = ?", key)
    return value


def put(db: Database, key: Key, value: str) -> None:
    with db.write() as sql:
        sql.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))


def remove(db: Database, key: Key) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM notes WHERE key = ?", (key,))


def of_row(db: Database, key: RowKey, row: int) -> float | None:
    value: float | None = db.value("SELECT value FROM notes WHERE key = ?", f"{key}:{row}")
    return value


def put_for_rows(db: Database, key: RowKey, rows: Iterable[int], value: float) -> None:
    with db.write() as sql:
        sql.executemany("REPLACE INTO notes VALUES (?, ?)", [(f"{key}:{n}", value) for n in rows])


def remove_for_rows(db: Database, key: RowKey, rows: Iterable[int]) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM notes WHERE key = ?", [(f"{key}:{n}",) for n in rows])
