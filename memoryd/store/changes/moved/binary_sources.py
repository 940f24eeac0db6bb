"""Naming no task for the lines that a change took out of a binary file.

A stray NUL, UTF-16 or its size makes a text binary, and so leaves it no authors. Whoever mends such
a file, or moves lines out of it, hasn't written those. They stay that change's, for its revert.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache, partial

from memoryd.model import groups
from memoryd.model.changes import lines_of
from memoryd.model.erasing.content import LEAST_FOR_A_GUESS, Content, Window
from memoryd.store import blobs
from memoryd.store.changes import authors, files
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.removed import Removed
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database

_FEW = 20
"""So many lines are sought one by one sooner than a file is taken apart."""


@dataclass
class Latest:
    """What one snapshot has seen a change do, once that has changed a binary file."""

    paths: set[str] = field(default_factory=set)
    added: set[bytes] = field(default_factory=set)


def may_be_one(db: Database, step: Step) -> bool:
    """For a step whose file had no lines. What a database or a repository holds are none."""
    if step.before is None or groups.in_git(step.path):
        return False
    start = blobs.start(db, step.before.blob, groups.HEADER_SIZE)
    return bool(start) and not (groups.is_database(start) or groups.is_log(start))


def disown(db: Database, row: ChangeRow, removed: Removed, latest: Latest) -> None:
    """A line may come before it goes, so all count again when a binary file has changed."""
    steps = files.steps(db, row.seq)
    sources = _from_others(steps, removed)
    counts_all = not latest.paths.isdisjoint(step.path for step in sources)
    written = {step.path for step in steps if step.after} if counts_all else latest.paths
    live = {path: file for path, file in authors.tracked(db, written).items() if file}
    own = {path: _own_lines(db, row, path, file) for path, file in live.items()}
    wanted = {line for each in own.values() for line in each.values()}
    had, gone = _in_sources(db, sources, wanted if counts_all else wanted & latest.added)
    without_tasks = cache(lambda number: authors.number(db, _without_tasks(db, number)))
    for path, lines in own.items():
        if taken := {at for at, e in lines.items() if e in gone or (path, e) in had}:
            numbers = enumerate(authors.of_lines(db, path))
            left = [without_tasks(number) if at in taken else number for at, number in numbers]
            authors.set_lines(db, path, live[path], left)


def _without_tasks(db: Database, number: int) -> Author:
    return replace(authors.by_number(db, [number])[number], tasks=[])


def _from_others(steps: Sequence[Step], removed: Removed) -> list[Step]:
    """Not those of a file that the change made itself, such as an editor's swap file."""
    made = {(step.path, step.after) for step in steps}
    return [e for e in steps if removed.was_binary(e.path) and (e.path, e.before) not in made]


def _own_lines(db: Database, row: ChangeRow, path: str, file: File) -> dict[int, bytes]:
    """By their places in the file."""
    return {
        at: line
        for at, (line, author) in enumerate(authors.with_lines(db, path, file))
        if author and author.tasks and row.id in author.changes and line.strip()
    }


def _in_sources(
    db: Database, sources: Sequence[Step], wanted: Set[bytes]
) -> tuple[set[tuple[str, bytes]], set[bytes]]:
    """Those that each binary file had, with its path, and those that have left one."""
    had, gone = set[tuple[str, bytes]](), set[bytes]()
    for step in sources:
        if (found := among(db, step.before, wanted)) and files.text_of(db, step.before) is None:
            had.update((step.path, line) for line in found)
            gone |= found - among(db, step.after, found)
    return had, gone


def among(db: Database, file: File | None, wanted: Set[bytes]) -> set[bytes]:
    """Those of the lines that a binary file has."""
    if not (file and wanted):
        return set()
    length = max(LEAST_FOR_A_GUESS, *map(len, wanted))
    windows = Content("", partial(blobs.raw_chunks, db, file.blob)).windows(length)
    texts = (text for window in windows for text in _readings(window, wanted, length))
    return {line for text in texts for line in wanted & set(lines_of(text))}


def _readings(window: Window, wanted: Set[bytes], length: int) -> Iterator[bytes]:
    bare = window.data.replace(b"\0", b"")
    if len(wanted) > _FEW or any(form in bare for line in wanted for form in _bare_forms(line)):
        yield bare
        yield window.data.replace(b"\0", b"\n")
        yield from (text.encode() for text in window.wide(length))


def _bare_forms(line: bytes) -> set[bytes]:
    """As each reading would have it without its NULs."""
    text = line.decode(errors="ignore")
    wide = (text.encode(f"utf-{bits}-{order}") for bits in (16, 32) for order in ("le", "be"))
    return {line, *(each.replace(b"\0", b"") for each in wide)}
