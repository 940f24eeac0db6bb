"""Identical files of several authors, which one change has renamed together.

Their lines can't tell which file became which, so their names must.
"""

from collections import defaultdict
from collections.abc import Mapping, Set

from memoryd.model import changes, pairing
from memoryd.model.changes import Gone
from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File
from memoryd.store.changes.removed import Removed
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database


def share_out(db: Database, row: ChangeRow, removed: Removed, blobs: Set[int]) -> None:
    """For the files with those contents, in whichever snapshots they went and came."""
    deleted: dict[int, dict[str, Gone]] = defaultdict(dict)
    made: dict[int, dict[str, File]] = defaultdict(dict)
    for step in files.steps(db, row.seq):
        if step.before and not step.after:
            deleted[step.before.blob][step.path] = removed.at(step.path)
        elif step.after and not step.before:
            made[step.after.blob][step.path] = step.after
    for blob in blobs & deleted.keys() & made.keys():
        first, *others = deleted[blob].values()
        if any(each != first for each in others):
            _give(db, deleted[blob], made[blob])


def _give(db: Database, deleted: Mapping[str, Gone], made: Mapping[str, File]) -> None:
    live = authors.tracked(db, made)
    heirs = [path for path, file in made.items() if live.get(path) == file]
    for path, source in pairing.by_name(deleted, heirs).items():
        lines = changes.lines_of(files.text_of(db, made[path]) or b"")
        numbers = authors.of_lines(db, path)
        if len(lines) == len(numbers):
            given = changes.given_back(numbers, lines, deleted[source], set(numbers))
            authors.set_lines(db, path, made[path], given)
