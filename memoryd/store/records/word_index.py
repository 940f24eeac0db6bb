"""The FTS5 table `search`, which has the words of records and of passages.

A record's row is its `seq`, and a passage's is minus its id. Triggers remove the row with either.

It keeps no sensitive record. A score depends on how many rows have each word and on their lengths,
so a hidden word would show in the scores of other records. A search that may find sensitive records
has them in the index only while it runs.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.search import words
from memoryd.model.search.ranking import Hit
from memoryd.store.database import Database
from memoryd.store.records import notes
from memoryd.store.records.visible import Visible, hit

_RENEWED_AT_ONCE = 500
SATURATION = 2.2
"""What BM25 multiplies a word's rarity by, at most, in a row that repeats the word."""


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


def add_passages(db: Database, indexed: dict[int, str]) -> None:
    with db.write() as sql:
        sql.executemany("INSERT INTO search (rowid, words) VALUES (?, ?)", indexed.items())


class Renewed(NamedTuple):
    """A record's words by today's rules, and the JSON that they were made from."""

    row: int
    data: str
    words: str

    @classmethod
    def of(cls, row: int, data: str) -> "Renewed":
        return cls(row, data, _words_of(records.from_json(data)))


def has_outdated(db: Database) -> bool:
    return notes.get(db, "words_due") is not None


def outdated(db: Database) -> list[tuple[int, str]] | None:
    """The rows and JSON of the newest few whose words follow earlier rules, or None when done."""
    if (last := notes.get(db, "words_due")) is None:
        return None
    sql = """SELECT seq, data FROM records CROSS JOIN search ON search.rowid = seq
             WHERE seq <= ? ORDER BY seq DESC LIMIT ?"""
    return [(row, data) for row, data in db.read(sql, int(last), _RENEWED_AT_ONCE)]


def renew(db: Database, made: Sequence[Renewed]) -> None:
    """For what `outdated` gave, but for records that were changed or erased meanwhile."""
    with db.write(durable=False) as sql:
        sql.executemany(
            """REPLACE INTO search (rowid, words)
               SELECT seq, ?3 FROM records WHERE seq = ?1 AND data = ?2 AND NOT sensitive""",
            made,
        )
        if made:
            notes.put(db, "words_due", str(made[-1].row - 1))
        else:
            notes.remove(db, "words_due")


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
        SELECT search.rowid, -bm25(search), {visible.place_columns}
        FROM search LEFT JOIN records ON seq = search.rowid
            LEFT JOIN passages ON passages.id = -search.rowid
        WHERE search MATCH ? AND {visible.of_row("search.rowid")}
        ORDER BY 2 DESC, 1 DESC LIMIT ?"""
    return [hit(*row) for row in db.read(sql, match, *visible.values, most)]


def rarity(db: Database, match: str) -> float:
    """The IDF that `hits` has in its scores. A huge weight leaves nothing else of BM25."""
    sql = "SELECT -bm25(search, 1e9) / ? FROM search WHERE search MATCH ? LIMIT 1"
    return float(db.value(sql, SATURATION, match) or 1)
