"""The passages of a store's text files, which search finds beside its records.

One FTS5 table indexes both: a record under its `seq`, and a passage under minus its id.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import Runtime
from memoryd.model.search import words
from memoryd.store.files import read
from memoryd.store.records.table import Records
from memoryd.store.store import Scan

_MOST_FILE = 1_000_000


def select(table: Records, clause: str, *arguments: object) -> Iterator[Record]:
    sql = f"SELECT path, line, text, mtime FROM passages JOIN texts USING (path) WHERE {clause}"
    for raw, line, text, mtime in table.db.read(sql, *arguments):
        path = os.fsdecode(raw)
        passage = records.blank(f"{path}:{line}", "file", min(max(mtime, 0), table.now))
        yield replace(passage, text=text, source=path)


def index(table: Records, files: fs.Folder, runtime: Runtime) -> None:
    """Bring the passages up to date. Only files that have changed are read."""
    known = {
        os.fsdecode(path): stamp for path, stamp in table.db.read("SELECT path, stamp FROM texts")
    }
    entries = {
        entry.path: entry
        for entry in Scan.of(files).files
        if entry.stat.st_size <= _MOST_FILE
        and not (runtime.ignores(entry.path) or in_git(entry.path))
    }
    stale = [path for path, entry in entries.items() if known.get(path) != read.stamp(entry)]
    if not (gone := [*stale, *(known.keys() - entries.keys())]):
        return
    with table.db.write(durable=False) as sql:
        sql.executemany("DELETE FROM texts WHERE path = ?", [[os.fsencode(path)] for path in gone])
        for entry in map(entries.__getitem__, stale):
            raw, content = os.fsencode(entry.path), b""
            stamp = read.stamp(entry) if read.has_reliable_stamp(entry) else None
            with suppress(OSError):
                content = files.read(entry.path, _MOST_FILE)
            sql.execute("INSERT INTO texts VALUES (?, ?, ?)", (raw, stamp, entry.stat.st_mtime))
            for line, passage in format_of(runtime, entry.path, content).passages(content):
                values = raw, line, passage
                row = sql.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?)", values)
                indexed = -(row.lastrowid or 0), words.indexed(passage)
                sql.execute("INSERT INTO search (rowid, words) VALUES (?, ?)", indexed)
