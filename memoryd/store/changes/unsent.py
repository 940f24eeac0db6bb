"""The table `unsent_paths`: the files that a task or a command changed, until the hub has that.

Only such a file's deletion is sent. Any other may be a mishap, so the file is fetched again. The
rows outlast the changes that made them, however long the hub is away.
"""

import os
from collections.abc import Collection

from memoryd.store.database import Database
from memoryd.store.records import notes


def paths(db: Database) -> set[str]:
    return {os.fsdecode(path) for (path,) in db.read("SELECT path FROM unsent_paths")}


def add(db: Database, path: str) -> None:
    """It does nothing in a store that has never met a hub."""
    if notes.get(db, "hub") is not None:
        with db.write() as sql:
            sql.execute("INSERT OR IGNORE INTO unsent_paths VALUES (?)", [os.fsencode(path)])


def remove(db: Database, gone: Collection[str]) -> None:
    if notes.get(db, "hub") is not None:
        with db.write() as sql:
            keys = [(os.fsencode(path),) for path in gone]
            sql.executemany("DELETE FROM unsent_paths WHERE path = ?", keys)
