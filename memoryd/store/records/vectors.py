"""The vectors of a store's records and passages, under the same numbers as in the word index."""

from collections.abc import Sequence
from typing import Protocol

from memoryd.model import records
from memoryd.store.database import Database


class Embedder(Protocol):
    fingerprint: str

    def embed(self, text: str) -> bytes: ...

    def nearest(
        self, query: bytes, vectors: Sequence[bytes], most: int
    ) -> list[tuple[int, float]]: ...


def are_from(db: Database, embedder: Embedder) -> bool:
    return bool(db.value("SELECT value FROM notes WHERE key = 'model'") == embedder.fingerprint)


def missing(db: Database, embedder: Embedder, most: int) -> list[tuple[int, str, str]]:
    """The newest rows that have no vector from this model, each with its words and its text."""
    if not are_from(db, embedder):
        with db.write(durable=False) as sql:
            sql.execute("DELETE FROM vectors")
            sql.execute("REPLACE INTO notes VALUES ('model', ?)", [embedder.fingerprint])
    rows = db.read(
        """SELECT search.rowid, words, data, text FROM search
           LEFT JOIN records ON seq = search.rowid LEFT JOIN passages ON passages.id = -search.rowid
           WHERE search.rowid IN (
               SELECT seq FROM records UNION ALL SELECT -id FROM passages
               EXCEPT SELECT row FROM vectors ORDER BY 1 DESC LIMIT ?)""",
        most,
    )
    return [
        (row, words, text or " ".join(records.searchable(records.from_json(data))))
        for row, words, data, text in rows
    ]


def keep(db: Database, made: Sequence[tuple[int, str, bytes]]) -> None:
    """Unless the text was changed or erased while its vector was being made."""
    with db.write(durable=False) as sql:
        sql.executemany(
            "REPLACE INTO vectors SELECT rowid, ?3 FROM search WHERE rowid = ?1 AND words = ?2",
            made,
        )
