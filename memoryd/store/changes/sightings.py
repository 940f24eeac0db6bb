"""The table `sightings`: by when each line first stood at each path. It is kept only with a hub.

Another host's erasure of a path takes what was there in time, and may be heard of much later. By
then snapshots are thinned, a change has joined its steps, and a line that was moved still has its
first author. So this is noted as it happens, and for as long as the line is anywhere in the store.
It holds keys, and no content.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from memoryd import fs
from memoryd.model import changes
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import File
from memoryd.store.database import Database
from memoryd.store.merge import conflicts
from memoryd.store.records import notes
from memoryd.store.store import Scan, Store

FROM_THE_HUB = 0.0
"""The date of what a pull brings. It is older than any erasure that is yet to be heard of."""
_KEY_SIZE = 8
_ROW_SIZE = 20
_LEAST_THINNED = 256 * 1024


class Sighting(NamedTuple):
    """What came to a path at one time."""

    path: str
    at: float
    keys: set[str]


def keys_of_lines(lines: Iterable[bytes]) -> set[str]:
    return {changes.key_of(line) for line in lines if line.strip()}


def key_of_whole(digest: str | None) -> str:
    """A blob that is damaged has no digest."""
    return (digest or "").ljust(2 * _KEY_SIZE, "0")[: 2 * _KEY_SIZE]


def keys_of_blob(db: Database, blob: int, before: int | None = None) -> set[str]:
    """Of the lines that it has and `before` hasn't, or if it is binary of the whole."""
    if (text := changes.text_in(blobs.raw_chunks(db, blob))) is None:
        return {key_of_whole(blobs.digest(db, blob))}
    return _keys_of_text(db, text, before)


def keys_of_file(db: Database, folder: fs.Folder, path: str, before: int | None = None) -> set[str]:
    """The same for one that isn't stored."""
    if (text := changes.text_in(folder.chunks(path))) is None:
        return {key_of_whole(folder.digest(path))}
    return _keys_of_text(db, text, before)


def _keys_of_text(db: Database, text: bytes, before: int | None) -> set[str]:
    had = changes.text_in(blobs.raw_chunks(db, before)) if before else None
    return keys_of_lines(set(changes.lines_of(text)).difference(changes.lines_of(had or b"")))


def add(db: Database, sighting: Sighting) -> None:
    if not sighting.keys:
        return
    path, keys = os.fsencode(sighting.path), bytes.fromhex("".join(sighting.keys))
    with db.write(durable=False) as sql:
        upto = _size(db) + len(path) + len(keys) + _ROW_SIZE
        sql.execute("INSERT INTO sightings VALUES (?, ?, ?, ?)", (upto, path, sighting.at, keys))


def _size(db: Database) -> int:
    return int(db.value("SELECT max(upto) FROM sightings") or 0)


def paths(db: Database) -> set[str]:
    return {os.fsdecode(path) for (path,) in db.read("SELECT DISTINCT path FROM sightings")}


def every(db: Database) -> Iterator[Sighting]:
    """In the order in which they were noted."""
    rows = db.read("SELECT path, at, keys FROM sightings ORDER BY upto")
    return (
        Sighting(os.fsdecode(path), at, set(keys.hex(" ", _KEY_SIZE).split()))
        for path, at, keys in rows
    )


def thin_if_due(store: Store, db: Database) -> None:
    """It reads every live file, so it waits until the table has doubled."""
    size = _size(db)
    if size > _LEAST_THINNED and size > 2 * int(notes.get(db, "sightings_size") or 0):
        thin(store, db)


def thin(store: Store, db: Database, erased: Collection[str] = ()) -> None:
    """Keep only the first sightings of what the store still has, and none at `erased` paths."""
    if not _size(db):
        return
    found = (each for each in every(db) if each.path not in erased)
    present = {key for keys in _present(store, db) for key in keys}
    firsts: dict[str, dict[str, float]] = {}
    with db.write() as sql:
        sql.execute("DELETE FROM sightings")
        for path, at, keys in found:
            first = firsts.setdefault(path, {})
            new = {key for key in keys & present if key not in first or at < first[key]}
            first |= dict.fromkeys(new, at)
            add(db, Sighting(path, at, new))
        notes.put(db, "sightings_size", str(_size(db)))


def _present(store: Store, db: Database) -> Iterator[set[str]]:
    """The keys of each file that is live, held, rejected or in a conflict."""
    stored: set[File | None] = set(authors.tracked(db).values())
    stored.update(file for row in table.select(db) for file in files.held(db, row.seq).values())
    yield from (keys_of_blob(db, file.blob) for file in stored if file)
    with store.folder() as top:
        for _, content in conflicts.content_folders(top):
            with top.child(content) as kept:
                yield from (keys_of_file(db, kept, each.path) for each in Scan.of(kept).files)
