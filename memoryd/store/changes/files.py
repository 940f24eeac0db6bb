"""The tables `changed_files` and `held_files`: what each change did, or would do, to files."""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from memoryd.model import groups
from memoryd.model.changes import line_counts, lines_of
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.merge.bases import has_text

_COLUMNS = "id, change, path, before, before_mode, after, after_mode"


class File(NamedTuple):
    """A file's content and mode."""

    blob: int
    mode: int


@dataclass(frozen=True)
class Step:
    """A path going from one state to another. None stands for no file."""

    path: str
    before: File | None
    after: File | None
    change: int = 0
    id: int = 0


def text_of(db: Database, file: File | None) -> bytes | None:
    """Its content if that is text, and nothing for no file."""
    if file is None:
        return b""
    return blobs.text(db, file.blob)


def lines_in(db: Database, file: File | None) -> list[bytes]:
    """A binary file has none."""
    return lines_of(text_of(db, file) or b"")


def added_lines(db: Database, step: Step) -> set[bytes]:
    """Those that it has more of afterwards, unless they are blank."""
    before, after = (line_counts(text_of(db, e) or b"") for e in (step.before, step.after))
    return {line for line in after - before if line.strip()}


def _file(blob: int | None, mode: int) -> File | None:
    return None if blob is None else File(blob, mode)


def _steps(db: Database, clause: str, *arguments: object) -> list[Step]:
    return [
        Step(os.fsdecode(path), _file(before, old_mode), _file(after, mode), change, id)
        for id, change, path, before, old_mode, after, mode in db.read(
            f"SELECT {_COLUMNS} FROM changed_files WHERE {clause} ORDER BY id", *arguments
        )
    ]


def steps(db: Database, change: int | None = None) -> list[Step]:
    """Of one change or of all, oldest first."""
    return _steps(db, "1") if change is None else _steps(db, "change = ?", change)


def steps_after(db: Database, id: int, start: str) -> list[Step]:
    """The later ones at paths that begin so, oldest first."""
    key = os.fsencode(start)
    return _steps(db, "id > ? AND substr(path, 1, ?) = ?", id, len(key), key)


def header_of(db: Database, steps: Iterable[Step]) -> groups.Header:
    """Takes a path for a database, or else for a log, if it is one in any of these steps."""
    sides: dict[str, list[File | None]] = {}
    for step in steps:
        sides.setdefault(step.path, []).extend((step.before, step.after))

    @cache
    def of(path: str) -> bytes:
        starts = [blobs.start(db, e.blob, groups.HEADER_SIZE) for e in sides.get(path, ()) if e]
        return groups.most_telling(starts)

    return of


def has_path(db: Database, change: int, path: str) -> bool:
    return bool(_steps(db, "change = ? AND path = ?", change, os.fsencode(path)))


def leading_to(db: Database, change: int, step: Step) -> Step | None:
    """The change's last step at that path, if this one goes on from it."""
    earlier = _steps(db, "change = ? AND path = ?", change, os.fsencode(step.path))
    return earlier[-1] if earlier and earlier[-1].after == step.before else None


def deletion(db: Database, path: str) -> Step | None:
    """The step in which a file has gone, unless there is a later one."""
    clause = "id = (SELECT max(id) FROM changed_files WHERE path = ?) AND after IS NULL"
    return next(iter(_steps(db, clause, os.fsencode(path))), None)


def deletions(db: Database) -> dict[str, Step]:
    """The same for every path."""
    clause = "id IN (SELECT max(id) FROM changed_files GROUP BY path) AND after IS NULL"
    return {step.path: step for step in _steps(db, clause)}


def add(db: Database, change: int, step: Step) -> None:
    """A step that follows the change's last one at that path joins it, and leaves no trace."""
    earlier, before = leading_to(db, change, step), step.before
    with db.write() as sql:
        if earlier and _may_join(db, earlier, step):
            before = earlier.before
            remove(db, earlier)
        if before != step.after:
            sql.execute(
                "INSERT INTO changed_files VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (change, os.fsencode(step.path), *_columns(before), *_columns(step.after)),
            )


def _may_join(db: Database, earlier: Step, step: Step) -> bool:
    """A text that came and went stays on record while a source that had it may bring it back."""
    if _is_built_on(db, earlier):
        return False
    return bool(earlier.before or step.after) or not has_text(db, step.path)


def _is_built_on(db: Database, step: Step) -> bool:
    """Whether another change has since touched its database or repository, at another path."""
    if not groups.in_git(step.path):
        start = header_of(db, [step])(step.path)
        if not (groups.is_database(start) or groups.is_log(start)):
            return False
    family = groups.family_of(step.path)
    later = [e for e in steps_after(db, step.id, family) if groups.family_of(e.path) == family]
    others = {(e.path, e.after) for e in later if e.change != step.change and e.path != step.path}
    # Tasks that work in place together each have the same steps.
    return bool(others and others - {(e.path, e.after) for e in steps(db, step.change)})


def _columns(file: File | None) -> tuple[int | None, int | None]:
    return file or (None, None)


def rewrite(db: Database, step: Step) -> None:
    with db.write() as sql:
        sql.execute(
            """UPDATE changed_files SET before = ?, before_mode = ?, after = ?, after_mode = ?
               WHERE id = ?""",
            (*_columns(step.before), *_columns(step.after), step.id),
        )


def remove(db: Database, step: Step) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM changed_files WHERE id = ?", (step.id,))


# Held


def held(db: Database, change: int) -> dict[str, File | None]:
    rows = db.read("SELECT path, blob, mode FROM held_files WHERE change = ?", change)
    return {os.fsdecode(path): _file(blob, mode) for path, blob, mode in rows}


def hold(db: Database, change: int, path: str, file: File | None) -> None:
    with db.write() as sql:
        values = change, os.fsencode(path), *_columns(file)
        sql.execute("REPLACE INTO held_files VALUES (?, ?, ?, ?)", values)


def drop_held(db: Database, change: int, paths: Collection[str]) -> None:
    with db.write() as sql:
        keys = [(change, os.fsencode(path)) for path in paths]
        sql.executemany("DELETE FROM held_files WHERE change = ? AND path = ?", keys)
