"""Saving what can still be read of a damaged catalog."""

import sqlite3
from contextlib import closing, suppress

from memoryd.store.database import Database

_TABLES = {
    "leases": "body",
    "copies": "body",
    "handovers": "body",
    "replies": "body",
    "events": "details",
}
"""Those that the state folder can't wholly give back, each with its column of JSON."""


def copy_rows(damaged: str, new: Database) -> None:
    """Each table is read without its indexes, as far as its first bad page."""
    with closing(sqlite3.connect(damaged)) as old, new.write() as sql:
        for table, body in _TABLES.items():
            for row in _readable(old, table, body):
                columns, marks = ", ".join(row.keys()), ", ".join("?" * len(row))
                sql.execute(
                    f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({marks})", tuple(row)
                )


def _readable(db: sqlite3.Connection, table: str, body: str) -> list[sqlite3.Row]:
    db.row_factory, found = sqlite3.Row, []
    with suppress(sqlite3.DatabaseError):
        db.execute("PRAGMA writable_schema=ON")  # So that a bad entry in the schema is passed over.
        rows = db.execute(f"SELECT * FROM {table} NOT INDEXED WHERE json_valid({body})")
        while row := rows.fetchone():
            found.append(row)
    return found
