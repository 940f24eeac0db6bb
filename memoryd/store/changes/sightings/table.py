"""The table `sightings`."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Literal, NamedTuple, get_args

from memoryd.model.erasing.ancestry import Ancestry, Stay, key_of_place
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.sources import Source
from memoryd.model.erasing.words import Cores
from memoryd.store.changes.sightings.keys import SIZE
from memoryd.store.database import Database
from memoryd.store.records import notes

Kind = Literal["came", "sent", "stood", "went", "lost"]
"""The lines came to the path, or the hub sent them there, or they stood there when the noting began
and may be of any age. Or the file went. Or lines came whose keys were thinned out, and which a
later pull may have edited."""
Mark = Literal["withdrawn", "undated", "deleted", "reworded"]
"""The kind of a row that is no sighting. This host has taken those keys off the hub, or they came
from it with no dates, or they are among the `short_lines.Fates` of a change that has expired."""
MARKS: tuple[Mark, ...] = get_args(Mark)
FATES: tuple[Mark, ...] = "deleted", "reworded"
_EDITED = "edited"
"""Nor is this one. It has one line's key, the dates of its words, and after a space its cores."""
_MADE = "made"
"""Nor this. It has the rest of a `Made`, as JSON."""
_PLACE = "place"
"""Nor this. It has only the name of a place that a file has left, or that is a source."""
_BORROWED = "borrowed"
"""Nor this. It has a `Source` as JSON, and after a line end the keys of its lines."""
_SEEN = f"kind IN {get_args(Kind)}"
_SELECT = "SELECT kind, path, at, keys FROM sightings"
_TOP = "substr(path, 1, coalesce(nullif(instr(path, x'2f'), 0) - 1, length(path)))"
_IN_TOPS = f"hex({_TOP}) IN (SELECT value FROM json_each(?))"
_ROW_SIZE = 24
_MOST_SOUGHT = 8
"""SQLite finds so many keys sooner than its rows can be read."""


class Sighting(NamedTuple):
    """What was seen at a path, and by when. A path that ends in a slash means somewhere in it."""

    kind: Kind
    path: str
    at: float
    keys: Set[str] = frozenset()


class EditedLine(NamedTuple):
    """By when the words of one line stood at a path, as `changes.packed` gives their dates."""

    path: str
    key: str
    dates: str
    cores: Cores = frozenset()


class Made(NamedTuple):
    """The ancestry of one version of a file or a repository. A later row overrules it."""

    path: str
    key: str | None
    """That of its `Shape`. None if the row tells how it left the path."""
    parts: frozenset[str]
    """Some of that shape's. They are all of them if it has left, and may be known by those."""
    ancestry: Ancestry
    sources: Sequence[str]
    """The leases that may have done it, or the hub if that gave the ancestry. Or neither."""


class Borrowed(NamedTuple):
    """Some lines that have stood at a path, and have one source in common."""

    path: str
    source: Source
    keys: Set[str]


def add(db: Database, seen: Sighting) -> None:
    _add(db, seen.kind, seen.path, seen.at, bytes.fromhex("".join(seen.keys)))


def add_marked(db: Database, mark: Mark, path: str, keys: Set[str]) -> None:
    if keys:
        _add(db, mark, path, 0, bytes.fromhex("".join(keys)))


def add_edited(db: Database, line: EditedLine) -> None:
    cores = f" {json.dumps(sorted(line.cores))}" if line.cores else ""
    _add(db, _EDITED, line.path, 0, bytes.fromhex(line.key) + (line.dates + cores).encode())


def add_made(db: Database, made: Made) -> None:
    past = made.ancestry
    dated = past.dates, past.forms, past.doubt
    fields = [made.key, sorted(made.parts), *dated, made.sources, *past.stays]
    _add(db, _MADE, made.path, 0, json.dumps(fields, separators=(",", ":")).encode())


def add_borrowed(db: Database, row: Borrowed) -> None:
    source = json.dumps(row.source, separators=(",", ":")).encode()
    _add(db, _BORROWED, row.path, 0, source + b"\n" + bytes.fromhex("".join(row.keys)))


def add_places(db: Database, names: Iterable[str], wanted: Set[str]) -> None:
    """Those names that have one of these keys, since a place's key is kept only with its name.

    A folder's name isn't noted by itself, so that it goes with that of its last file.
    """
    for name in sorted(names) if wanted else ():
        if not name.endswith("/") and key_of_place(name) in wanted:
            _add(db, _PLACE, name, 0, b"")


def _add(db: Database, kind: str, path: str, at: float, packed: bytes) -> None:
    name = os.fsencode(path)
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
    return _read(db, f"WHERE {_SEEN} ORDER BY upto")


def marked(db: Database, mark: Mark) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for each in _read(db, "WHERE kind = ?", mark):
        found.setdefault(each.path, set()).update(each.keys)
    return found


def of_any_age(db: Database) -> set[str]:
    """The keys of what was there before the noting began, or came from the hub with no date."""
    rows = _read(db, "WHERE kind IN ('stood', 'undated')")
    return {key for each in rows if not each.path.endswith("/") for key in each.keys}


def edited(db: Database, keys: Iterable[str] | None = None) -> list[EditedLine]:
    """The lines with those keys, or all."""
    sql = f"""SELECT path, keys FROM sightings WHERE kind = ?1 AND
              (?2 IS NULL OR lower(hex(substr(keys, 1, {SIZE}))) IN
                  (SELECT value FROM json_each(?2)))"""
    rows = db.read(sql, _EDITED, None if keys is None else json.dumps(list(keys)))
    return [_edited(os.fsdecode(path), packed) for path, packed in rows]


def _edited(path: str, packed: bytes) -> EditedLine:
    dates, _, cores = packed[SIZE:].decode().partition(" ")
    return EditedLine(path, packed[:SIZE].hex(), dates, set(map(tuple, json.loads(cores or "[]"))))


def made(db: Database) -> Iterator[Made]:
    """In order. All are read before it returns."""
    rows = db.read("SELECT path, keys FROM sightings WHERE kind = ? ORDER BY upto", _MADE)
    return (_made(os.fsdecode(path), fields) for path, fields in rows)


def _made(path: str, fields: bytes) -> Made:
    key, parts, dates, forms, doubt, sources, *stays = json.loads(fields)
    ancestry = Ancestry(
        tuple(dates), tuple(map(tuple, forms)), doubt, tuple(map(Stay._make, stays))
    )
    return Made(path, key, frozenset(parts), ancestry, sources)


def borrowed(db: Database) -> list[Borrowed]:
    rows = db.read("SELECT path, keys FROM sightings WHERE kind = ?", _BORROWED)
    return [_borrowed(os.fsdecode(path), packed) for path, packed in rows]


def _borrowed(path: str, packed: bytes) -> Borrowed:
    fields, _, keys = packed.partition(b"\n")
    places, since, words, until = json.loads(fields)
    source = Source(tuple(places), since, words and tuple(words), until)
    return Borrowed(path, source, set(keys.hex(" ", SIZE).split()))


def has_made_with(db: Database, start: str) -> bool:
    """Whether any has a part that begins so."""
    sql = "SELECT 1 FROM sightings WHERE kind = ? AND instr(keys, ?)"
    return bool(db.value(sql, _MADE, f'["{start}'.encode()))


def paths_with_ancestry(db: Database) -> set[str]:
    rows = db.read("SELECT DISTINCT path FROM sightings WHERE kind = ?", _MADE)
    return {os.fsdecode(path) for (path,) in rows}


def _read(db: Database, clause: str, *arguments: object) -> Iterator[Sighting]:
    rows = db.read(f"{_SELECT} {clause}", *arguments)
    return (
        Sighting(kind, os.fsdecode(path), at, set(keys.hex(" ", SIZE).split()))
        for kind, path, at, keys in rows
    )


def times_gone(db: Database) -> Counter[str]:
    """How often a file has gone from each path."""
    rows = db.read("SELECT path FROM sightings WHERE kind = 'went'")
    return Counter(os.fsdecode(path) for (path,) in rows)


def last_standing(db: Database, older: Older) -> dict[str, Sighting]:
    """For each path, how and by when its file came, or its last one. They have no keys."""
    found: dict[str, Sighting] = {}
    standing: set[str] = set()
    for kind, name, at in db.read(
        f"SELECT kind, path, at FROM sightings WHERE {_SEEN} ORDER BY upto"
    ):
        path = os.fsdecode(name)
        if kind == "went":
            standing.discard(path)
        elif kind != "lost" and (
            path not in standing or older(found[path].at, at) != found[path].at
        ):
            found[path] = Sighting(kind, path, at)
            standing.add(path)
    return found


def at_or_beside(db: Database, among: Iterable[str]) -> Iterator[Sighting]:
    """In order, those at these paths and anywhere in their top folders."""
    return _read(db, f"WHERE {_SEEN} AND {_IN_TOPS} ORDER BY upto", _tops(among))


def with_keys(db: Database, among: Iterable[str] | None, keys: Set[str]) -> Iterator[Sighting]:
    """The same, or those anywhere, if they have any of the keys. They have only these."""
    sought = [bytes.fromhex(key) for key in keys]
    few = sought if len(sought) <= _MOST_SOUGHT else []
    has_any = " OR ".join(["instr(keys, ?)"] * len(few)) or "1"
    where, tops = ("1", []) if among is None else (_IN_TOPS, [_tops(among)])
    clause = f"WHERE ({has_any}) AND {_SEEN} AND {where} ORDER BY upto"
    by_number = dict(zip(_numbers(b"".join(sought)), keys, strict=True))
    for kind, path, at, packed in db.read(f"{_SELECT} {clause}", *few, *tops):
        if found := by_number.keys() & _numbers(packed):
            yield Sighting(kind, os.fsdecode(path), at, {by_number[each] for each in found})


def _numbers(packed: bytes) -> memoryview:
    """Keys are compared far faster in this form."""
    return memoryview(packed).cast("Q")


def _tops(paths: Iterable[str]) -> str:
    return json.dumps(list({os.fsencode(e).partition(b"/")[0].hex().upper() for e in paths}))


def size(db: Database) -> int:
    return int(db.value("SELECT max(upto) FROM sightings") or 0)


def thinned_size(db: Database) -> int | None:
    """None until the noting has begun."""
    noted = notes.get(db, "sightings_size")
    return None if noted is None else int(noted)


def mark_whole(db: Database) -> None:
    notes.put(db, "sightings_size", str(size(db)))
