"""The FTS5 table `search`, which has the words of records and of passages.

A record's row is its `seq`, and a passage's is minus its id. Triggers remove the row with either.

It keeps no sensitive record. A score depends on how many rows have each word and on their lengths,
so a hidden word would show in the scores of other records. A search that may find sensitive records
has them in the index only while it runs.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.search import words
from memoryd.model.search.ranking import Hit
from memoryd.store.database import Database
from memoryd.store.records.visible import Visible, hit


def add_record(db: Database, row: int, record: Record) -> None:
    if not record.sensitive:
        _put(db, {row: record})


@contextmanager
def including(db: Database, sensitive: Mapping[int, Record]) -> Iterator[None]:
    """Have these records in the index, each under its row, until the block ends."""
    if not sensitive:
        yield
        return
    with db.trial():
        _put(db, sensitive)
        yield


def _put(db: Database, by_row: Mapping[int, Record]) -> None:
    with db.write() as sql:
        rows = ((row, _words_of(record)) for row, record in by_row.items())
        sql.executemany("REPLACE INTO search (rowid, words) VALUES (?, ?)", rows)


def _words_of(record: Record) -> str:
    text = words.indexed(" ".join(records.searchable(record)))
    day = words.date(record.at) if record.layer == "episode" else ""
    return f"{text} {day}"


def add_passages(db: Database, texts: dict[int, str]) -> None:
    with db.write() as sql:
        rows = [(row, words.indexed(text)) for row, text in texts.items()]
        sql.executemany("INSERT INTO search (rowid, words) VALUES (?, ?)", rows)


def remove(db: Database, row: int) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM search WHERE rowid = ?", [row])


def rebuild(db: Database) -> None:
    """The index keeps deleted words until this is done."""
    with db.write() as sql:
        sql.execute("INSERT INTO search (search) VALUES ('rebuild')")


def has_more_than(db: Database, match: str, count: int) -> bool:
    sql = "SELECT 1 FROM search WHERE search MATCH ? LIMIT 1 OFFSET ?"
    return bool(db.value(sql, match, count))


def hits(db: Database, match: str, visible: Visible, most: int) -> list[Hit]:
    """Best first."""
    sql = f"""
        SELECT search.rowid, -bm25(search), {visible.turn_columns}
        FROM search LEFT JOIN records ON seq = search.rowid
        WHERE search MATCH ? AND {visible.of_row("search.rowid")}
        ORDER BY 2 DESC, 1 DESC LIMIT ?"""
    return [hit(*row) for row in db.read(sql, match, *visible.values, most)]
