"""The table of revisions: each fact as it was before. They are deleted with their fact."""

from collections.abc import Iterator, Sequence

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


def each(db: Database) -> Iterator[Record]:
    """Every fact's revisions, read a page at a time."""
    found, last = page_after(db, 0)
    while found:
        yield from found
        found, last = page_after(db, last)


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM revisions"))


def adopt(db: Database, ours: Record, theirs: Record, earlier: Sequence[Record]) -> int:
    """Add the revisions that came with `theirs` to `ours`. Returns how many are left out.

    They are added only if `theirs` is that very fact, now or at an earlier revision. A fact that
    merely has the same id or key has a past of its own, and the two are never mixed.
    """
    known = of(db, ours.id)
    if theirs in (ours, *known):
        numbers = {revision.revision for revision in known}
        for revision in earlier:
            if revision.revision not in numbers:
                put(db, revision)
        _drop_old(db, ours.id, ours.revision - 1)
        known = of(db, ours.id)
    held = {records.essence(revision) for revision in (ours, *known)}
    return sum(records.essence(revision) not in held for revision in earlier)


def put(db: Database, earlier: Record) -> None:
    """Keep it under its id and its number, and drop those that are too far behind it."""
    with db.write() as sql:
        values = earlier.id, earlier.revision, records.to_json(earlier)
        sql.execute("REPLACE INTO revisions VALUES (?, ?, ?)", values)
        _drop_old(db, earlier.id, earlier.revision)


def _drop_old(db: Database, id: str, newest: int) -> None:
    with db.write() as sql:
        oldest = id, newest - MOST_REVISIONS
        sql.execute("DELETE FROM revisions WHERE id = ? AND revision <= ?", oldest)


def remove(db: Database, earlier: Record) -> None:
    with db.write() as sql:
        key = earlier.id, earlier.revision
        sql.execute("DELETE FROM revisions WHERE id = ? AND revision = ?", key)
