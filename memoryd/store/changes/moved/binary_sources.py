"""Giving no author to the lines that a change took out of a binary file.

A stray NUL, UTF-16 or its size makes a text binary, and so leaves it no authors. Whoever mends such
a file, or moves lines out of it, hasn't written those.
"""

from collections.abc import Iterator, Sequence, Set
from functools import partial

from memoryd.model import groups
from memoryd.model.changes import UNKNOWN, lines_of
from memoryd.model.erasing.content import LEAST_FOR_A_GUESS, Content
from memoryd.store import blobs
from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.removed import Removed
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database


def may_be_one(db: Database, step: Step) -> bool:
    """For a step whose file had no lines. What a database or a repository holds are none."""
    if step.before is None or groups.in_git(step.path):
        return False
    start = blobs.start(db, step.before.blob, groups.HEADER_SIZE)
    return bool(start) and not (groups.is_database(start) or groups.is_log(start))


def disown(db: Database, row: ChangeRow, removed: Removed, latest: Set[str]) -> None:
    """After a snapshot that saw it change the `latest` paths. A line may come before it goes."""
    steps = files.steps(db, row.seq)
    sources = _from_others(steps, removed)
    written = {step.path for step in steps if step.after}
    if latest.isdisjoint(step.path for step in sources):
        written &= latest
    live = {path: file for path, file in authors.tracked(db, written).items() if file}
    own = {path: _own_lines(db, row, path, file) for path, file in live.items()}
    if not (wanted := {line for each in own.values() for line in each.values()}):
        return
    gone = set[bytes]()
    had: dict[str, set[bytes]] = {}
    for step in (each for each in sources if files.text_of(db, each.before) is None):
        found = _among(db, step.before, wanted)
        had.setdefault(step.path, set()).update(found)
        gone |= found - _among(db, step.after, found)
    for path, lines in own.items():
        if taken := {at for at, e in lines.items() if e in gone or e in had.get(path, ())}:
            numbers = enumerate(authors.of_lines(db, path))
            left = [UNKNOWN if at in taken else number for at, number in numbers]
            authors.set_lines(db, path, live[path], left)


def _from_others(steps: Sequence[Step], removed: Removed) -> list[Step]:
    """Not those of a file that the change made itself, such as an editor's swap file."""
    made = {(step.path, step.after) for step in steps}
    return [e for e in steps if removed.was_binary(e.path) and (e.path, e.before) not in made]


def _own_lines(db: Database, row: ChangeRow, path: str, file: File) -> dict[int, bytes]:
    """By their places in the file."""
    pairs = enumerate(authors.with_lines(db, path, file))
    return {at: line for at, (line, author) in pairs if author and row.id in author.changes}


def _among(db: Database, file: File | None, wanted: Set[bytes]) -> set[bytes]:
    if not (file and wanted):
        return set()
    length = max(LEAST_FOR_A_GUESS, *map(len, wanted))
    content = Content("", partial(blobs.raw_chunks, db, file.blob))
    return {line for text in _readings(content, length) for line in wanted & set(lines_of(text))}


def _readings(content: Content, length: int) -> Iterator[bytes]:
    for window in content.windows(length):
        yield window.data.replace(b"\0", b"")
        yield from (text.encode() for text in window.wide(length))
