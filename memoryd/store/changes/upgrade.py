"""Giving authors to the lines of a store that format 1 wrote, as far as its snapshots prove them.

Such a snapshot names every task that had the store by `link` or `direct`, and the task whose copy
was just merged. It leaves out a task that has no name, and any hand that a command had in it. What
it holds is therefore known to be its tasks' work only if the snapshot before it is still there, and
if it names as many tasks as there were leases.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass

from memoryd.model.changes import Actor
from memoryd.store.changes.tracking import Tracker, Writers
from memoryd.store.database import Database
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import SnapshotRow
from memoryd.store.records import notes

_OF_TASKS = "mount", "write", "merge", "release", "found", "before restore", "before doctor"
"""The causes of snapshots that hold no command's writes, and nothing that a home came with."""


@dataclass(frozen=True)
class Troubles:
    """What may have made a snapshot hold more than the writes of its own tasks."""

    failures: Collection[float]
    """The times at which a snapshot failed, or the database was set aside."""
    known_since: float
    """Events from before then are gone, so a failure wouldn't show."""
    has_lost_database: bool


def is_due(db: Database) -> bool:
    return notes.get(db, "authors_due") is not None


def unproven_tasks(db: Database) -> list[str]:
    """Those that may have written more than their changes show."""
    tasks: list[str] = json.loads(notes.get(db, "unproven_tasks") or "[]")
    return tasks


def replay(history: History, troubles: Troubles) -> None:
    """Go through the newest snapshots that have no gap between them, as if each was just taken."""
    db, rows = history.db, history.rows()[::-1]
    start = len(rows) - 1
    while start > 0 and rows[start - 1].seq == rows[start].seq - 1:
        start -= 1
    unproven = {task for row in rows[:start] for task in row.tasks}
    last = None
    with db.write():
        for row in rows[start:]:
            actors = _actors(row) if _follows(row, last, troubles) else []
            if not actors:
                unproven.update(row.tasks)
            writers = Writers(actors, None, last.not_covered if last else ())
            Tracker(db, row.at).replay(history.tree(row), writers)
            last = row
        notes.put(db, "unproven_tasks", json.dumps(sorted(unproven)))
        notes.remove(db, "authors_due")


def _follows(row: SnapshotRow, last: SnapshotRow | None, troubles: Troubles) -> bool:
    """Whether it is known what the store held before this snapshot's tasks wrote."""
    if last is None and (row.seq > 1 or troubles.has_lost_database):
        return False
    since = last.at if last else 0
    if since < troubles.known_since:
        return False
    # A database is set aside within a moment of the first snapshot in its successor.
    return not any(since <= time <= row.at + 1 for time in troubles.failures)


def _actors(row: SnapshotRow) -> list[Actor]:
    """Those of whom one wrote all that is new in it, or none if that isn't known."""
    if row.cause not in _OF_TASKS or len(row.tasks) != len(row.holders):
        return []
    if len(row.tasks) == 1:
        return [Actor.of_task(row.holders[0], row.tasks[0])]
    if row.cause == "merge":  # The linked tasks' changes would take in the copy's lines.
        return []
    return [Actor.of_task(lease, task) for lease, task in zip(row.holders, row.tasks, strict=True)]
