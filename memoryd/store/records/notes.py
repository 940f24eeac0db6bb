"""The table of notes: single values that belong to a whole store, such as its settings."""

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
    "exact_authors",
]


def get(db: Database, key: Key) -> str | None:
    value: str | None = db.value("SELECT value FROM notes WHERE key = ?", key)
    return value


def put(db: Database, key: Key, value: str) -> None:
    with db.write() as sql:
        sql.execute("REPLACE INTO notes VALUES (?, ?)", (key, value))


def remove(db: Database, key: Key) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM notes WHERE key = ?", (key,))
