"""The tables `texts` and `passages`: the store's text files, in the pieces that search finds."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.database import Database
from memoryd.store.files import read
from memoryd.store.records import word_index
from memoryd.store.store import Scan

_MOST_FILE = 1_000_000


def _select(db: Database, now: float, clause: str, *arguments: object) -> Iterator[Record]:
    sql = f"SELECT path, line, text, mtime FROM passages JOIN texts USING (path) WHERE {clause}"
    for raw, line, text, mtime in db.read(sql, *arguments):
        path = os.fsdecode(raw)
        passage = records.blank(f"{path}:{line}", "file", min(max(mtime, 0), now))
        yield replace(passage, text=text, source=path)


def each(db: Database, now: float) -> Iterator[Record]:
    """As records of the layer `file`, whose source is the path."""
    return _select(db, now, "1")


def by_row(db: Database, now: float, row: int) -> list[Record]:
    """By its number in the word index."""
    return list(_select(db, now, "id = ?", -row))


def stamps(db: Database) -> dict[str, str | None]:
    """Each file that was read, with the stamp that it had, if that could be relied on."""
    return {os.fsdecode(path): stamp for path, stamp in db.read("SELECT path, stamp FROM texts")}


def remove(db: Database, paths: Iterable[str]) -> None:
    """With their words and vectors. The next search reads those files again."""
    with db.write() as sql:
        sql.executemany("DELETE FROM texts WHERE path = ?", [[os.fsencode(path)] for path in paths])


def index(db: Database, files: fs.Folder, runtime: Runtime) -> None:
    """Bring the passages up to date. Only files that have changed are read."""
    known = stamps(db)
    entries = {
        entry.path: entry
        for entry in Scan.of(files).files
        if entry.stat.st_size <= _MOST_FILE
        and not (runtime.ignores(entry.path) or in_git(entry.path))
    }
    stale = [path for path, entry in entries.items() if known.get(path) != read.stamp(entry)]
    if not (gone := [*stale, *(known.keys() - entries.keys())]):
        return
    with db.write(durable=False) as sql:
        remove(db, gone)
        for entry in map(entries.__getitem__, stale):
            raw, content = os.fsencode(entry.path), b""
            stamp = read.stamp(entry) if read.has_reliable_stamp(entry) else None
            with suppress(OSError):
                content = files.read(entry.path, _MOST_FILE)
            sql.execute("INSERT INTO texts VALUES (?, ?, ?)", (raw, stamp, entry.stat.st_mtime))
            rows = {}
            for line, passage in format_of(runtime, entry.path, content).passages(content):
                values = raw, line, passage
                added = sql.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?)", values)
                rows[-(added.lastrowid or 0)] = passage
            word_index.add_passages(db, rows)
