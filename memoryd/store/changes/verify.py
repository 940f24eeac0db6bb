"""Finding damage in changes and authors that SQLite's own check can't see."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from typing import get_args

from memoryd.model import changes
from memoryd.model.changes import UNKNOWN
from memoryd.model.errors import MemorydError
from memoryd.store import blobs
from memoryd.store.changes import authors, files, records, table
from memoryd.store.changes.files import File
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.files import own_writes

_MALFORMED = ValueError, TypeError, KeyError, MemorydError


@dataclass(frozen=True)
class Fault:
    """What is wrong, and how to mend it if that loses no memory."""

    problem: str
    repair: Callable[[], None] | None = None


def faults(db: Database, damaged: Collection[int]) -> Iterator[Fault]:
    """`damaged` are the blobs that have just been found not to match their digests."""
    for name in db.dangling():
        yield Fault(f"its table {name} refers to rows that are missing")
    try:
        rows = table.select(db)
        own_writes.every(db)
    except _MALFORMED:
        rows = []
        yield Fault("its list of changes can't be read")
    for row in rows:
        yield from _of_change(db, row, damaged)
    for path, file in authors.tracked(db).items():
        if file and _is_sound(db, file, damaged) and not _has_authors(db, path, file):
            # The path stays out of it, since a repair's words go to the log.
            repair = partial(_forget_authors, db, path, file)
            yield Fault("the authors of one of its files don't fit the lines", repair)


def _is_sound(db: Database, file: File | None, damaged: Collection[int]) -> bool:
    return file is None or (file.blob not in damaged and bool(blobs.digest(db, file.blob)))


def _of_change(db: Database, row: ChangeRow, damaged: Collection[int]) -> Iterator[Fault]:
    try:
        records.steps(db, row.seq)
        table.known(db, row.seq)
        is_readable = row.state in get_args(changes.State)
    except _MALFORMED:
        is_readable = False
    held = files.held(db, row.seq).values() if row.state == "held" else ()
    sides = (each for step in files.steps(db, row.seq) for each in (step.before, step.after))
    if not is_readable:
        yield Fault(f"change {row.id} can't be read")
    elif not all(_is_sound(db, each, damaged) for each in held):
        yield Fault(f"held change {row.id} has a damaged file and can't be approved; reject it")
    elif any(each and each.blob in damaged for each in sides):
        # Once the version is marked, which is the repair, this is no longer news.
        problem = f"change {row.id} has a damaged file, which a revert leaves as it is"
        yield Fault(problem, partial(blobs.forget_digests, db, damaged))


def _count_lines(db: Database, file: File) -> int:
    return len(files.lines_in(db, file))


def _has_authors(db: Database, path: str, file: File) -> bool:
    try:
        numbers = authors.of_lines(db, path)
        missing = set(numbers) - {UNKNOWN} - authors.by_number(db, numbers).keys()
    except _MALFORMED:
        return False
    return not missing and len(numbers) in (0, _count_lines(db, file))


def _forget_authors(db: Database, path: str, file: File) -> None:
    authors.set_lines(db, path, file, [UNKNOWN] * _count_lines(db, file))
