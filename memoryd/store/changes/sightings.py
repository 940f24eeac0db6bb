"""The table `sightings`: by when each line first stood at each path. It is kept only with a hub.

Another host's erasure of a path takes what was there in time, and may be heard of much later. By
then snapshots are thinned, a change has joined its steps, and a line that was moved still has its
first author. So this is noted as it happens, and for as long as the line is anywhere in the store.
It holds keys, and no content.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Literal, NamedTuple

from memoryd import fs
from memoryd.model import changes
from memoryd.store import blobs
from memoryd.store.changes import authors
from memoryd.store.database import Database
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import Bases
from memoryd.store.records import notes
from memoryd.store.store import Scan, Store

Kind = Literal["came", "sent", "stood", "went"]
"""The lines came to the path, or the hub sent them there, or they stood there when the noting began
and may be of any age. Or the file went, and there are no keys."""
_KEY_SIZE = 8
_ROW_SIZE = 24
_LEAST_THINNED = 256 * 1024


class Sighting(NamedTuple):
    """What was seen at a path, and by when."""

    kind: Kind
    path: str
    at: float
    keys: Set[str] = frozenset()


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


# Noting


def add(db: Database, sighting: Sighting) -> None:
    kind, path, at, keys = sighting
    if keys or kind == "went":
        name, packed = os.fsencode(path), bytes.fromhex("".join(keys))
        with db.write(durable=False) as sql:
            upto = _size(db) + len(name) + len(packed) + _ROW_SIZE
            values = upto, kind, name, at, packed
            sql.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", values)


def add_staged(kind: Kind, bases: Bases, staged: fs.Folder, dates: Mapping[str, float]) -> None:
    """Of a source's files as it has them, since a merge may come late, be held, or mix them."""
    with (db := bases.db).write(durable=False):
        for path, date in dates.items():
            before = blobs.find(db, base.digest) if (base := bases.get(path)) else None
            if base and not before and base.digest == staged.digest(path):
                continue  # It is no news, and an erasure may have taken its text.
            add(db, Sighting(kind, path, date, keys_of_file(db, staged, path, before)))


def resume(db: Database, last_look: float) -> None:
    """Before a snapshot is tracked. If any went unnoted, begin with what the last one had."""
    if notes.get(db, "sightings_size") is None:
        for path, file in authors.tracked(db).items():
            if file:
                add(db, Sighting("stood", path, last_look, keys_of_blob(db, file.blob)))
        _note_size(db)


def pause(db: Database) -> None:
    """Before one is tracked with no hub."""
    if notes.get(db, "sightings_size") is not None:
        notes.remove(db, "sightings_size")


def inherit(store: Store, db: Database, source: Database) -> None:
    """For a fork, whose lines are as old as its source's."""
    if notes.get(source, "sightings_size") is not None:
        _replace(db, every(source))
        thin(store, db)


def _replace(db: Database, found: Iterable[Sighting]) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM sightings")
        for each in found:
            add(db, each)


def _size(db: Database) -> int:
    return int(db.value("SELECT max(upto) FROM sightings") or 0)


def _note_size(db: Database) -> None:
    notes.put(db, "sightings_size", str(_size(db)))


# Reading


def paths(db: Database) -> set[str]:
    return {os.fsdecode(path) for (path,) in db.read("SELECT DISTINCT path FROM sightings")}


def every(db: Database) -> Iterator[Sighting]:
    """In the order in which they were noted."""
    rows = db.read("SELECT kind, path, at, keys FROM sightings ORDER BY upto")
    return (
        Sighting(kind, os.fsdecode(path), at, set(keys.hex(" ", _KEY_SIZE).split()))
        for kind, path, at, keys in rows
    )


# Thinning


def thin_if_due(store: Store, db: Database) -> None:
    """It may read all of history, so it waits until the table has doubled."""
    if (size := _size(db)) > _LEAST_THINNED:
        thinned = notes.get(db, "sightings_size")
        if thinned is not None and size > 2 * int(thinned):
            thin(store, db)


def thin(store: Store, db: Database, erased: Collection[str] = ()) -> None:
    """Keep only the first sightings of what the store still has, and none at `erased` paths."""
    if not _size(db):
        return
    missing = {key for each in every(db) for key in each.keys}
    for keys in chain(_in_live_files(db), _in_conflicts(store, db), _in_history(db)):
        missing -= keys
        if not missing:
            break
    with db.write():
        _replace(db, _firsts((each for each in every(db) if each.path not in erased), missing))
        if notes.get(db, "sightings_size") is not None:
            _note_size(db)


def _firsts(found: Iterable[Sighting], missing: Set[str]) -> Iterator[Sighting]:
    """A date may be earlier than the one before it, since each is only a bound."""
    firsts: dict[str, dict[str, float]] = {}
    standing: set[str] = set()
    for each in found:
        if each.kind == "went":
            if each.path in standing:
                standing.remove(each.path)
                yield each
            continue
        first = firsts.setdefault(each.path, {})
        new = {key for key in each.keys - missing if key not in first or each.at < first[key]}
        if new:
            first |= dict.fromkeys(new, each.at)
            standing.add(each.path)
            yield each._replace(keys=new)


def _in_live_files(db: Database) -> Iterator[set[str]]:
    return (keys_of_blob(db, file.blob) for file in authors.tracked(db).values() if file)


def _in_conflicts(store: Store, db: Database) -> Iterator[set[str]]:
    with store.folder() as top:
        for _, content in conflicts.content_folders(top):
            with top.child(content) as kept:
                yield from (keys_of_file(db, kept, each.path) for each in Scan.of(kept).files)


def _in_history(db: Database) -> Iterator[set[str]]:
    """And in held changes. What versions share is read once, so a very long line may be missed."""
    yield set(map(key_of_whole, blobs.every_digest(db)))
    for part in blobs.every_part(db):
        if b"\0" not in (content := blobs.read_part(db, part)):
            yield keys_of_lines(changes.lines_of(content))
