"""A *life* is the unbroken run of contents that a name has had, from when a file was made there
until it went."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from memoryd.store import blobs
from memoryd.store.changes import files
from memoryd.store.changes.files import Step
from memoryd.store.database import Database
from memoryd.store.history.versions import VersionRow
from memoryd.store.merge import successors


@dataclass(eq=False)
class Life:
    """As history knows it by `rows`, or the changes by `steps`, which outlast thinning."""

    path: str
    blobs: list[int] = field(default_factory=list)
    rows: list[VersionRow] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    is_open: bool = True
    """Whether nothing shows that it has ended."""


def in_history(rows: Iterable[VersionRow]) -> list[Life]:
    by_path: dict[str, list[Life]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.since):
        lives = by_path[row.path]
        if not (lives and lives[-1].rows[-1].until == row.since):
            lives.append(Life(row.path))
        lives[-1].rows.append(row)
        lives[-1].blobs.append(row.blob)
        lives[-1].is_open = row.until is None
    return [life for lives in by_path.values() for life in lives]


def in_changes(steps: Iterable[Step]) -> list[Life]:
    by_path: dict[str, list[Life]] = defaultdict(list)
    for step in steps:
        lives = by_path[step.path]
        if not (lives and step.before):
            lives.append(Life(step.path))
        lives[-1].steps.append(step)
        lives[-1].blobs += [each.blob for each in (step.before, step.after) if each]
        lives[-1].is_open = step.after is not None
    return [life for lives in by_path.values() for life in lives]


def as_file(db: Database, blob: int) -> successors.File:
    text = partial(files.text_of, db, files.File(blob, 0))
    return successors.File(blobs.digest(db, blob) or "", text)
