"""The tables `blame` and `authors`: who wrote each line of the newest snapshot."""

import json
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from memoryd.model import changes
from memoryd.store.changes.files import File, lines_in
from memoryd.store.database import Database

ELSEWHERE = ""
"""The host of a line that a pull brought, until it is known where that line was written."""

ONE_TIME = 3600
"""For this many seconds, a change's lines share one row and its time."""


@dataclass(frozen=True)
class Author:
    """Who wrote some lines, and when. With several changes and tasks, it was one of those."""

    changes: list[str]
    tasks: list[str]
    host: str | None
    at: float


def number(db: Database, author: Author) -> int:
    values = json.dumps(author.changes), json.dumps(author.tasks), author.host, author.at
    find = """SELECT id FROM authors
              WHERE changes = ? AND tasks = ? AND host IS ? AND abs(at - ?) < ?"""
    with db.write() as sql:
        if found := db.value(find, *values, ONE_TIME):
            return int(found)
        return sql.execute("INSERT INTO authors VALUES (NULL, ?, ?, ?, ?)", values).lastrowid or 0


def by_number(db: Database, numbers: Iterable[int]) -> dict[int, Author]:
    sql = "SELECT * FROM authors WHERE id IN (SELECT value FROM json_each(?))"
    rows = db.read(sql, json.dumps(list(set(numbers))))
    return {id: Author(json.loads(a), json.loads(b), host, at) for id, a, b, host, at in rows}


def any_of(db: Database, numbers: Collection[int]) -> int:
    """The author that names all of these as candidates."""
    if len(numbers) == 1:
        return min(numbers)
    found = [each for _, each in sorted(by_number(db, numbers).items())]
    if len(found) < len(numbers) or not all(each.tasks for each in found):
        return changes.UNKNOWN
    ids = list(dict.fromkeys(id for each in found for id in each.changes))
    tasks = list(dict.fromkeys(task for each in found for task in each.tasks))
    hosts = {each.host for each in found}
    host = hosts.pop() if len(hosts) == 1 else None
    return number(db, Author(ids, tasks, host, min(each.at for each in found)))


def oldest_date(db: Database) -> float | None:
    date: float | None = db.value("SELECT min(at) FROM authors")
    return date


def tracked(db: Database, among: Collection[str] | None = None) -> dict[str, File | None]:
    """The content that each path's authors are known for. None if an erasure took it."""
    sql = "SELECT path, blob, mode FROM blame"
    if among is None:
        rows = db.read(sql)
    else:
        rows = [
            row for path in among for row in db.read(f"{sql} WHERE path = ?", os.fsencode(path))
        ]
    return {os.fsdecode(path): blob and File(blob, mode) for path, blob, mode in rows}


def of_lines(db: Database, path: str) -> list[int]:
    runs = db.value("SELECT runs FROM blame WHERE path = ?", os.fsencode(path))
    return changes.unpacked(runs or "[]")


def with_lines(db: Database, path: str, file: File | None) -> list[tuple[bytes, Author | None]]:
    """Each line of the file that the path has now, with its author."""
    numbers = of_lines(db, path)
    found, lines = by_number(db, numbers), lines_in(db, file)
    return [(line, found.get(number)) for line, number in zip(lines, numbers, strict=False)]


def lines_by(db: Database, task: str, besides: Collection[str]) -> dict[str, int]:
    """For each path, how many lines are certainly that task's, and from none of these changes."""
    rows = db.read(
        """SELECT blame.path, sum(json_extract(run.value, '$[1]'))
           FROM blame, json_each(runs) AS run
           WHERE json_extract(run.value, '$[0]') IN (
               SELECT id FROM authors WHERE tasks = ?
               AND coalesce(json_extract(changes, '$[0]'), '')
                   NOT IN (SELECT value FROM json_each(?)))
           GROUP BY blame.path""",
        json.dumps([task]),
        json.dumps(list(besides)),
    )
    return {os.fsdecode(path): count for path, count in rows}


def paths_with_lines_of(db: Database, ids: Collection[str]) -> list[str]:
    """Those that have lines which one of these changes may have written."""
    rows = db.read(
        """SELECT DISTINCT blame.path FROM blame, json_each(runs) AS run
           WHERE json_extract(run.value, '$[0]') IN (
               SELECT authors.id FROM authors, json_each(changes) AS change
               WHERE change.value IN (SELECT value FROM json_each(?)))""",
        json.dumps(list(ids)),
    )
    return [os.fsdecode(path) for (path,) in rows]


def set_lines(db: Database, path: str, file: File | None, numbers: Sequence[int]) -> None:
    with db.write() as sql:
        values = os.fsencode(path), *(file or (None, 0)), changes.packed(numbers)
        sql.execute("REPLACE INTO blame VALUES (?, ?, ?, ?)", values)


def forget(db: Database, path: str) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM blame WHERE path = ?", (os.fsencode(path),))


def drop_unused(db: Database, before: float, besides: Collection[int]) -> None:
    """Those from before that time that have no line left."""
    with db.write() as sql:
        sql.execute(
            """DELETE FROM authors WHERE at < ? AND id NOT IN (SELECT value FROM json_each(?))
               AND id NOT IN (SELECT json_extract(value, '$[0]') FROM blame, json_each(runs))""",
            (before, json.dumps(list(besides))),
        )
