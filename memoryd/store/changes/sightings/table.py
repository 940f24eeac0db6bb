"""The table `sightings`."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Set
from typing import Literal, NamedTuple

from memoryd.store.changes.sightings.keys import SIZE
from memoryd.store.database import Database
from memoryd.store.records import notes

Kind = Literal["came", "sent", "stood", "went", "lost"]
"""The lines came to the path, or the hub sent them there, or they stood there when the noting began
and may be of any age. Or the file went, with the key of all that it held. Or lines came whose keys
were thinned out, and which a later pull may have edited."""
_ROW_SIZE = 24


class Sighting(NamedTuple):
    """What was seen at a path, and by when."""

    kind: Kind
    path: str
    at: float
    keys: Set[str] = frozenset()


def add(db: Database, sighting: Sighting) -> None:
    kind, path, at, keys = sighting
    name, packed = os.fsencode(path), bytes.fromhex("".join(keys))
    with db.write(durable=False) as sql:
        upto = size(db) + len(name) + len(packed) + _ROW_SIZE
        sql.execute("INSERT INTO sightings VALUES (?, ?, ?, ?, ?)", (upto, kind, name, at, packed))


def replace_all(db: Database, found: Iterable[Sighting]) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM sightings")
        for each in found:
            add(db, each)


def paths(db: Database) -> set[str]:
    return {os.fsdecode(path) for (path,) in db.read("SELECT DISTINCT path FROM sightings")}


def every(db: Database) -> Iterator[Sighting]:
    """In the order in which they were noted. All are read before it returns."""
    rows = db.read("SELECT kind, path, at, keys FROM sightings ORDER BY upto")
    return (
        Sighting(kind, os.fsdecode(path), at, set(keys.hex(" ", SIZE).split()))
        for kind, path, at, keys in rows
    )


def times_gone(db: Database) -> Counter[str]:
    """How often a file has gone from each path."""
    rows = db.read("SELECT path FROM sightings WHERE kind = 'went'")
    return Counter(os.fsdecode(path) for (path,) in rows)


def standing_since(db: Database) -> dict[str, float]:
    """For each path, by when the file came that is there now."""
    found: dict[str, float] = {}
    for kind, name, at in db.read("SELECT kind, path, at FROM sightings ORDER BY upto"):
        path = os.fsdecode(name)
        if kind == "went":
            found.pop(path, None)
        elif kind != "lost":
            found[path] = min(at, found.get(path, at))
    return found


def size(db: Database) -> int:
    return int(db.value("SELECT max(upto) FROM sightings") or 0)


def thinned_size(db: Database) -> int | None:
    """None if some snapshot has gone unnoted."""
    noted = notes.get(db, "sightings_size")
    return None if noted is None else int(noted)


def mark_whole(db: Database) -> None:
    notes.put(db, "sightings_size", str(size(db)))


def mark_gap(db: Database) -> None:
    if thinned_size(db) is not None:
        notes.remove(db, "sightings_size")
