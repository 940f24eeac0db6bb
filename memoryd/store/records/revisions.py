"""The table of revisions: each fact as it was before. They are deleted with their fact."""

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.records.layers import MOST_REVISIONS
from memoryd.store.database import Database

PAGE = 500
Page = tuple[list[Record], int]
"""Some records, and the row after which the next page starts."""


def of(db: Database, id: str) -> list[Record]:
    """Newest first."""
    rows = db.read("SELECT data FROM revisions WHERE id = ? ORDER BY revision DESC", id)
    return [records.from_json(row[0]) for row in rows]


def page_after(db: Database, row: int) -> Page:
    """Of every fact's revisions. The first page comes after row 0."""
    sql = "SELECT rowid, data FROM revisions WHERE rowid > ? ORDER BY rowid LIMIT ?"
    rows = db.read(sql, row, PAGE)
    return [records.from_json(data) for _, data in rows], rows[-1][0] if rows else row


def put(db: Database, earlier: Record) -> None:
    """Keep it under its id and its number, and drop those that are too far behind it."""
    with db.write() as sql:
        values = earlier.id, earlier.revision, records.to_json(earlier)
        sql.execute("REPLACE INTO revisions VALUES (?, ?, ?)", values)
        oldest = earlier.id, earlier.revision - MOST_REVISIONS
        sql.execute("DELETE FROM revisions WHERE id = ? AND revision <= ?", oldest)


def remove(db: Database, earlier: Record) -> None:
    with db.write() as sql:
        key = earlier.id, earlier.revision
        sql.execute("DELETE FROM revisions WHERE id = ? AND revision = ?", key)
