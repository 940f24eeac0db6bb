"""What comes back of a text file that has gone from the store, when a source edits it.

The source began with lines that may have been reverted or deleted since, or that were rejected and
never live. Its edit brings back no more than the file last held.
"""

import os
from collections import defaultdict
from collections.abc import Collection
from operator import attrgetter

from memoryd.model import formats
from memoryd.model.changes import lines_of, without_lines
from memoryd.model.runtimes import Runtime
from memoryd.store.changes import files, table
from memoryd.store.changes.files import Step
from memoryd.store.database import Database
from memoryd.store.merge.bases import Base, Bases


def of_live(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """If it isn't known what the file last held, all of the base's text comes back."""
    if (last := _last_live(db, runtime, path)) is None:
        return text
    if not (unwanted := set(lines_of(text)) - set(lines_of(last))):
        return text
    has_others = bool(set(lines_of(last)) - set(lines_of(text)))
    is_cut = has_others and formats.format_of(runtime, path, text).has_free_lines
    return without_lines(text, unwanted) if is_cut else last


def of_held(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """A file that a task under review has made may never have been live, or only another was."""
    back = of_live(db, runtime, path, base, text)
    was_live = files.deletion(db, path) and set(lines_of(back)) <= set(lines_of(text))
    return back if was_live or not base.is_new else b""


def all_reverted(bases: Bases, gone: Collection[str]) -> set[str]:
    """Those that a revert removed with all of their bases' lines, and didn't move elsewhere."""
    db, found = bases.db, set()
    last = files.deletions(db) if gone else {}
    by_change: dict[int, list[Step]] = defaultdict(list)
    for step in (last[path] for path in gone if path in last):
        by_change[step.change].append(step)
    for change in (each for each in by_change if table.cause_of(db, each) == "revert"):
        moved = {line for step in files.steps(db, change) for line in files.added_lines(db, step)}
        for step in by_change[change]:
            lines = set(lines_of(bases.text(step.path) or b""))
            had = lines_of(files.text_of(db, step.before) or b"")
            if lines and lines.issubset(had) and lines.isdisjoint(moved):
                found.add(step.path)
    return found


def needed_changes(db: Database) -> set[int]:
    """Those that tell it, for the texts that have gone and that a source still has."""
    rows = db.read(
        """SELECT coalesce(moved_to, path) FROM bases WHERE coalesce(blob, text) IS NOT NULL
           EXCEPT SELECT path FROM blame"""
    )
    if not (gone := {os.fsdecode(path) for (path,) in rows}):
        return set()
    steps = *files.deletions(db).values(), *_not_undone(db)
    return {step.change for step in steps if step.path in gone}


def _last_live(db: Database, runtime: Runtime, path: str) -> bytes | None:
    """Less what has been reverted since the file went."""
    if (deletion := files.deletion(db, path)) is None:
        return None
    if table.cause_of(db, deletion.change) == "revert":
        return b""
    if (last := files.text_of(db, deletion.before)) is None:
        return None
    for step in (each for each in _not_undone(db) if each.path == path):
        before, after = (files.text_of(db, each) or b"" for each in (step.before, step.after))
        last, _ = formats.merge(runtime, path, after, last, before)
    return last


def _not_undone(db: Database) -> list[Step]:
    """Newest first, the reverted steps whose revert did nothing at their paths."""
    if not (reverted := table.select(db, state="reverted")):
        return []
    undone = {
        (id, step.path)
        for row in table.select(db)
        for id in row.reverts
        for step in files.steps(db, row.seq)
    }
    steps = ((row.id, step) for row in reverted for step in files.steps(db, row.seq))
    left = (step for id, step in steps if (id, step.path) not in undone)
    return sorted(left, key=attrgetter("id"), reverse=True)
