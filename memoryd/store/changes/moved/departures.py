"""Giving moved lines their authors, where they came to their new file before they left the old.

So it is when a running copy renames a file, and when a snapshot meets the new file first.
"""

from collections import defaultdict
from collections.abc import Sequence, Set
from functools import cache

from memoryd.model import changes
from memoryd.model.changes import Gone, key_of
from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.moved.stock_lines import Unmoved
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database

_Name = tuple[int, str]
"""A file's blob, and one of the ends of its path."""


class Departures:
    """What a change has removed in one snapshot. Of alike files, the nearest name counts."""

    def __init__(self) -> None:
        self._anywhere: Gone = {}
        self._paths: dict[bytes, set[str]] = defaultdict(set)
        self._files: dict[_Name, Gone] = defaultdict(dict)

    def add(self, step: Step, old: Sequence[bytes], gone: Gone) -> None:
        changes.gather(self._anywhere, gone)
        for line in (each for each in set(old) if key_of(each) in gone):
            self._paths[line].add(step.path)
        if step.before and not step.after:
            for name in _names(step.path, step.before):
                changes.gather(self._files[name], gone)

    def of_same_file(self, path: str, file: File) -> Gone | None:
        """The authors in a deleted one that had just its content."""
        return next((self._files[e] for e in _names(path, file) if e in self._files), None)

    def follow(self, db: Database, row: ChangeRow, unmoved: Unmoved) -> None:
        written = {step.path for step in files.steps(db, row.seq) if step.after}

        @cache
        def others() -> set[_Name]:
            rest = (each for each in authors.tracked(db).items() if each[0] not in written)
            return {name for path, file in rest if file for name in _names(path, file)}

        sources = set[str]().union(*self._paths.values())
        for path, file in authors.tracked(db, written).items():
            if file is None or sources == {path}:
                continue
            numbers = authors.of_lines(db, path)
            own = {n for n, e in authors.by_number(db, numbers).items() if row.id in e.changes}
            lines = files.lines_in(db, file) if own else []
            moved = [e for e in self._paths.keys() & lines if self._paths[e] != {path}]
            if moved and len(lines) == len(numbers):
                unmoved.add(path, file, numbers)
                gone = self._source(path, file, moved, others())
                authors.set_lines(db, path, file, changes.given_back(numbers, lines, gone, own))

    def _source(self, path: str, file: File, moved: list[bytes], others: Set[_Name]) -> Gone:
        for name in _names(path, file):
            if name in self._files:
                return self._files[name]
            if name in others:
                return {}  # A copy of another file gets its authors when that one goes.
        return {key: self._anywhere[key] for key in map(key_of, moved)}


def _names(path: str, file: File) -> list[_Name]:
    return [(file.blob, end) for end in ends_of(path)]


def ends_of(path: str) -> list[str]:
    """From all of the path, by way of its last part, down to nothing."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) + 1)]
