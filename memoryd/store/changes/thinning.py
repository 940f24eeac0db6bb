"""Bounding history. Changes and snapshots share one size, and the oldest go first."""

import heapq
from collections.abc import Callable, Collection
from functools import partial

from memoryd.model.settings import HistorySettings
from memoryd.store import blobs
from memoryd.store.changes import authors, table
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.sightings import short_lines
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.history.read import History
from memoryd.store.merge.bases import Bases


def thin(history: History, live: Collection[str], policy: HistorySettings, now: float) -> None:
    """A held change stays, and so do the newest and those that a merge may yet need."""
    db = history.db
    if policy.keep_changes:
        oldest = now - policy.keep_changes
        expired = _unneeded(db, table.decided_before(db, oldest), live)
        for row in expired:
            _remove(db, row)
        if expired:
            known = {n for _, each in table.every_known(db) for n in each.authors()}
            authors.drop_unused(db, oldest, known)
    optional = history.thin(live, policy)
    if not policy.max_size or db.size() <= policy.max_size:
        return
    blobs.drop_unused(db)
    if blobs.total_size(db) <= policy.max_size:
        return
    decided = table.decided_before(db, float("inf"))
    rows = _unneeded(db, [row for row in decided if row.at < decided[-1].at], live)
    removals: list[list[tuple[float, Callable[[], None]]]] = [
        [(row.at, partial(_remove, db, row)) for row in rows],
        [(at, partial(history.drop, [seq])) for seq, at in optional],
    ]
    for _, remove in heapq.merge(*removals, key=lambda each: each[0]):
        remove()
        blobs.drop_unused(db)
        if blobs.total_size(db) <= policy.max_size:
            break


def _unneeded(db: Database, rows: list[ChangeRow], live: Collection[str]) -> list[ChangeRow]:
    """An edit of a file that has gone must not bring back the lines that were reverted."""
    ended = [row for row in rows if row.source not in live]
    needed = comeback.needed_changes(db) if ended else set()
    return [row for row in ended if row.seq not in needed]


def _remove(db: Database, row: ChangeRow) -> None:
    Bases(db, row.id).clear()
    short_lines.note_expiring(db, row)
    table.remove(db, row)
