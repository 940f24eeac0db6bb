"""What comes back of a text file that has gone from the store, when a source edits it.

The source began with lines that may have been reverted or deleted since, or that were rejected and
never live. Its edit brings back no more than the file last held.
"""

import os

from memoryd.model import formats
from memoryd.model.changes import lines_of, without_lines
from memoryd.model.runtimes import Runtime
from memoryd.store.changes import files, table
from memoryd.store.changes.files import Step
from memoryd.store.database import Database
from memoryd.store.merge.bases import Base


def of_live(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """If it isn't known what the file last held, all of the base's text comes back."""
    if (last := _last_live(db, runtime, path)) is None:
        return text
    if not (unwanted := set(lines_of(text)) - set(lines_of(last))):
        return text
    has_others = bool(set(lines_of(last)) - set(lines_of(text)))
    is_cut = has_others and _has_free_lines(runtime, path, text)
    return without_lines(text, unwanted) if is_cut else last


def of_held(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """A file that a task under review has made may never have been live, or only another was."""
    back = of_live(db, runtime, path, base, text)
    was_live = _deletion(db, path) and set(lines_of(back)) <= set(lines_of(text))
    return back if was_live or not base.is_new else b""


def is_all_reverted(db: Database, runtime: Runtime, path: str) -> bool:
    """Whether a file that has gone held nothing that may come back."""
    return _last_live(db, runtime, path) == b""


def needed_changes(db: Database) -> set[int]:
    """Those that tell it, for the texts that have gone and that a source still has."""
    rows = db.read(
        """SELECT coalesce(moved_to, path) FROM bases WHERE coalesce(blob, text) IS NOT NULL
           EXCEPT SELECT path FROM blame"""
    )
    found: set[int] = set()
    for path in (os.fsdecode(path) for (path,) in rows):
        if deletion := _deletion(db, path):
            found.update(step.change for step in (deletion, *files.reverted_steps(db, path)))
    return found


def _deletion(db: Database, path: str) -> Step | None:
    step = files.last_step(db, path)
    return step if step and step.after is None else None


def _last_live(db: Database, runtime: Runtime, path: str) -> bytes | None:
    """Less what has been reverted since the file went."""
    if (deletion := _deletion(db, path)) is None:
        return None
    if table.cause_of(db, deletion.change) == "revert":
        return b""
    if (last := files.text_of(db, deletion.before)) is None:
        return None
    reverted = {line for step in files.reverted_steps(db, path) for line in _added(db, step)}
    if reverted.isdisjoint(lines_of(last)):
        return last
    return without_lines(last, reverted) if _has_free_lines(runtime, path, last) else b""


def _added(db: Database, step: Step) -> set[bytes]:
    before, after = (set(lines_of(files.text_of(db, e) or b"")) for e in (step.before, step.after))
    return {line for line in after - before if line.strip()}


def _has_free_lines(runtime: Runtime, path: str, text: bytes) -> bool:
    return formats.format_of(runtime, path, text).has_free_lines
