"""The vectors of a store's records and passages, under the same numbers as in the word index."""

from collections.abc import Sequence
from typing import Protocol

from memoryd.store.database import Database


class Embedder(Protocol):
    name: str

    def embed(self, text: str) -> bytes: ...

    def nearest(
        self, query: bytes, vectors: Sequence[bytes], most: int
    ) -> list[tuple[int, float]]: ...


def missing(db: Database, model: str, most: int) -> list[tuple[int, str]]:
    """The newest texts that have no vector from this model."""
    if db.value("SELECT value FROM notes WHERE key = 'model'") != model:
        with db.write(durable=False) as sql:
            sql.execute("DELETE FROM vectors")
            sql.execute("REPLACE INTO notes VALUES ('model', ?)", [model])
    rows = db.read(
        """SELECT rowid, words FROM search WHERE rowid IN (
               SELECT seq FROM records UNION ALL SELECT -id FROM passages
               EXCEPT SELECT row FROM vectors ORDER BY 1 DESC LIMIT ?)""",
        most,
    )
    return [(row[0], row[1]) for row in rows]


def keep(db: Database, made: Sequence[tuple[int, str, bytes]]) -> None:
    """Unless the text was changed or erased while its vector was being made."""
    with db.write(durable=False) as sql:
        sql.executemany(
            "REPLACE INTO vectors SELECT rowid, ?3 FROM search WHERE rowid = ?1 AND words = ?2",
            made,
        )
