"""Files that were replaced or removed while a task may have had them open.

A task's descriptor follows its file, so the file is moved to the store's `displaced/` folder and
not deleted. A row of the table `displaced` says which path it had, and how much of it is accounted
for. `swap` puts files here, and `merge.collect` makes live what is written to them afterwards.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs import in_use
from memoryd.fs.modes import add_mode
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files.read import Seen
from memoryd.store.store import Store

FOLDER = "displaced"
_BLANK = b"\n"


@dataclass(frozen=True)
class Displaced:
    """One file in `displaced/`."""

    name: str
    path: str
    """Where it was in `files/`."""
    at: float
    collected: Seen
    """The start of its content, which needs nothing more."""
    completes: list[int] | None = None
    """While the swap isn't known to have happened: the pending writes that it makes."""


def add(db: Database, row: Displaced) -> None:
    seen, completes = row.collected, None if row.completes is None else json.dumps(row.completes)
    with db.write() as sql:
        blob = _blob(db, seen)
        sql.execute(
            """INSERT INTO displaced (name, path, at, size, digest, blob, completes)
               VALUES (?, ?, ?, ?, ?, ?, ?)""",
            (row.name, os.fsencode(row.path), row.at, seen.size, seen.digest, blob, completes),
        )


def _blob(db: Database, seen: Seen) -> int | None:
    return None if seen.text is None else blobs.put(db, seen.text)


def every(db: Database) -> Iterator[Displaced]:
    """Oldest first."""
    return _rows(db, "1")


def unconfirmed(db: Database) -> Iterator[Displaced]:
    return _rows(db, "completes NOT NULL")


def names(db: Database) -> set[str]:
    return {name for (name,) in db.read("SELECT name FROM displaced")}


def _rows(db: Database, clause: str) -> Iterator[Displaced]:
    """One at a time, since each may hold a whole text."""
    sql = "SELECT name, path, at, completes, size, digest, blob, stamp FROM displaced WHERE id = ?"
    for (id,) in db.read(f"SELECT id FROM displaced WHERE {clause} ORDER BY id"):
        for name, path, at, completes, size, digest, blob, stamp in db.read(sql, id):
            ids = None if completes is None else json.loads(completes)
            seen = Seen(size, digest, blob and blobs.raw_content(db, blob), stamp)
            yield Displaced(name, os.fsdecode(path), at, seen, ids)


def confirm(db: Database, row: Displaced) -> None:
    with db.write() as sql:
        sql.execute("UPDATE displaced SET completes = NULL WHERE name = ?", (row.name,))


def set_collected(db: Database, row: Displaced, seen: Seen, *, durable: bool = True) -> None:
    """While the file has that stamp, it needn't be read."""
    with db.write(durable=durable) as sql:
        sql.execute(
            "UPDATE displaced SET size = ?, digest = ?, blob = ?, stamp = ? WHERE name = ?",
            (seen.size, seen.digest, _blob(db, seen), seen.stamp, row.name),
        )


def forget(db: Database, *names: str) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM displaced WHERE name = ?", [(name,) for name in names])


def open_folder(store: Store) -> fs.Folder:
    with store.folder() as top:
        return top.child(FOLDER, create=True)


def content(store: Store, row: Displaced) -> bytes:
    with suppress(FileNotFoundError), open_folder(store) as folder:
        return folder.read(row.name)
    return b""


def begins_with(content: bytes, collected: Seen) -> bool:
    """If not, a task has rewritten the file, and none of it is collected."""
    start = content[: collected.size]
    if hashlib.sha256(start).hexdigest() == collected.digest:
        return True
    # Blanks with another digest are those of an erasure that a crash cut off.
    return 0 < collected.size == len(start) and not start.strip(_BLANK)


def blank(store: Store, db: Database, row: Displaced) -> None:
    """Overwrite the collected part in place. What its task appends later is still collected."""
    size = row.collected.size
    with open_folder(store) as folder:
        found = folder.stat(row.name)
        if found is None or found.st_nlink > 1:  # Blanking would reach its other names too.
            discard(store, db, row)
            return
        add_mode(folder, row.name, 0o600)
        in_use.overwrite(folder, row.name, _blanks(min(size, found.st_size)))
    set_collected(db, row, Seen(size, Seen.of_chunks(_blanks(size)).digest, None))


def _blanks(size: int) -> Iterator[bytes]:
    for start in range(0, size, fs.CHUNK):
        yield _BLANK * min(fs.CHUNK, size - start)


def discard(store: Store, db: Database, *rows: Displaced) -> None:
    """Give the files up, with whatever is written to them later."""
    with open_folder(store) as folder:
        for row in rows:
            fs.remove_tree(folder, row.name)
        folder.sync()
    forget(db, *(row.name for row in rows))
