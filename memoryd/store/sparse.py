"""A database that has only as much of its schema as it needs.

Each table and index takes a page even when it is empty, and most stores are a few small notes. So a
table is made by the first statement that needs it, and an index that only gives speed is left out.
Once the database has grown past `_SMALL`, it gets all that it lacks.
"""

import re
import sqlite3
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from itertools import chain
from typing import Any

_SMALL = 256 * 1024
_MISSING = re.compile(r"no such (?:table|index): (?:main\.)?(\w+)")
_COMMENT = re.compile(r"--.*")
_WORD = re.compile(r"\w+")


class Schema:
    """What some migrations come to, as an empty database in memory."""

    def __init__(self, migrations: Sequence[str]) -> None:
        self._lock = threading.Lock()
        self._empty = sqlite3.connect(":memory:", check_same_thread=False)
        self._empty.row_factory = sqlite3.Row
        for script in migrations:
            self._empty.executescript(_COMMENT.sub("", script))
        listed = self.select("SELECT * FROM sqlite_master WHERE sql NOT NULL ORDER BY rowid", ())
        # SQLite makes its own tables, and those behind a virtual one.
        virtual = (f"{row['name']}_" for row in listed if row["sql"].startswith("CREATE VIRTUAL"))
        implied = "sqlite_", *virtual
        self.parts = [row for row in listed if not row["tbl_name"].startswith(implied)]
        self.views = {row["name"] for row in self.parts if row["type"] == "view"}

    def needed_for(self, name: str) -> list[sqlite3.Row]:
        """A table comes with its triggers and constraints, but without its plain indexes."""
        own = (part for part in self.parts if name in (part["name"], part["tbl_name"]))
        return [e for e in own if e["name"] == name or not e["sql"].startswith("CREATE INDEX")]

    def select(self, sql: str, arguments: Sequence[Any]) -> list[sqlite3.Row]:
        with self._lock:
            return self._empty.execute(sql, arguments).fetchall()


@cache
def schema_of(migrations: tuple[str, ...]) -> Schema:
    return Schema(migrations)


class Connection(sqlite3.Connection):
    """Behaves as if the database had the whole of `schema`. With None, it makes nothing."""

    schema: Schema | None = None
    _is_whole = False

    def execute(self, sql: str, arguments: Any = (), /) -> sqlite3.Cursor:
        while True:
            try:
                return super().execute(sql, arguments)
            except sqlite3.OperationalError as error:
                self._make_missing(error)

    def executemany(self, sql: str, rows: Iterable[Any], /) -> sqlite3.Cursor:
        rest = iter(rows)
        if (first := next(rest, None)) is None:
            return self.cursor()
        # A cached statement finds that its table was undone only once it has taken the first row.
        while True:
            try:
                return super().executemany(sql, chain([first], rest))
            except sqlite3.OperationalError as error:
                self._make_missing(error)

    def select(self, sql: str, arguments: Sequence[Any]) -> list[sqlite3.Row]:
        """Reading only from tables that are missing doesn't make them."""
        try:
            return super().execute(sql, arguments).fetchall()
        except sqlite3.OperationalError as error:
            if not (self.schema and _MISSING.fullmatch(str(error))):
                raise
        words = set(_WORD.findall(sql))
        is_query = sql.lstrip().startswith("SELECT")
        if is_query and words.isdisjoint(self.names() | self.schema.views):
            return self.schema.select(sql, arguments)
        if self.in_transaction or not is_query:
            return self.execute(sql, arguments).fetchall()
        super().execute("BEGIN")
        try:
            rows = self.execute(sql, arguments).fetchall()
            with suppress(sqlite3.OperationalError):  # A read must work on a full disk.
                self.commit()
        finally:
            self.rollback()
        return rows

    def names(self) -> set[str]:
        """Of the tables, and all else, that it really has."""
        return {name for (name,) in super().execute("SELECT name FROM sqlite_master")}

    def size(self) -> int:
        pages = super().execute("PRAGMA page_count").fetchone()[0]
        return int(pages * super().execute("PRAGMA page_size").fetchone()[0])

    def complete_if_large(self) -> None:
        if self.schema and not self._is_whole and self.size() > _SMALL:
            self.complete(self.schema)
            self._is_whole = True

    def complete(self, schema: Schema) -> None:
        present = self.names()
        self._make(part for part in schema.parts if part["name"] not in present)

    def rollback(self) -> None:
        self._is_whole = False
        super().rollback()

    def _make_missing(self, error: sqlite3.OperationalError) -> None:
        """What the error names. Any other error is raised."""
        found = _MISSING.fullmatch(str(error))
        if not (found and self.schema and (parts := self.schema.needed_for(found[1]))):
            raise error
        self._make(parts)

    def _make(self, parts: Iterable[sqlite3.Row]) -> None:
        super().execute("SAVEPOINT making")
        try:
            for part in parts:
                super().execute(" ".join(part["sql"].split()))
            super().execute("RELEASE making")
        except sqlite3.Error:
            with suppress(sqlite3.Error):  # A full disk may have ended the transaction already.
                super().execute("ROLLBACK TO making")
                super().execute("RELEASE making")
            raise
