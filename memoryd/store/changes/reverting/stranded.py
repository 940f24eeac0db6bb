"""Finding what a change only moved, and its revert would take out and put back nowhere.

The old file may have been deleted since, or may clash. Such lines aren't the change's to take with
it, yet they may mean something else without the lines around them, so their file is kept whole.
It is kept in doubt too, since a needless conflict loses nothing.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from memoryd.model import groups
from memoryd.model.changes import lines_of
from memoryd.store import blobs
from memoryd.store.changes import authors, files
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.moved import binary_sources
from memoryd.store.database import Database

Files = Callable[[str], File | None]
Piece = bytes | int
"""A line, less the indent and the comma that a move may change, or a binary file's blob."""


@dataclass
class Stranded:
    """Compares the files `_before` a revert with those `_after` it."""

    _db: Database
    _steps: Mapping[str, Sequence[Step]]
    _before: Files
    _after: Files
    _is_from_unread: Callable[[Author | None], bool]
    """Whether a line with that author may be from a file whose lines history can't give."""

    def paths(self) -> list[str]:
        """The files that would lose any."""
        changed = [path for path in self._steps if self._before(path) != self._after(path)]
        by_source = {path: self._missing_from(path) for path in self._steps}
        missing = set[Piece]().union(*by_source.values(), self._missing_from_unread(changed))
        if not missing:
            return []
        # Nothing shows what has gone from one binary file to another.
        is_hidden = any(self._was_binary(path, each) for path, each in by_source.items())
        return [
            path
            for path in changed
            if (is_hidden and self._is_binary(self._before(path)))
            or self._loses_any(path, missing)
            or self._may_lose_changed(path, missing)
        ]

    def _missing_from(self, path: str) -> set[Piece]:
        """What the steps took out of that file, unless it comes back or is there already."""
        taken, most = Counter[Piece](), Counter[Piece]()
        for step in self._steps[path]:
            taken.update(had := self._pieces(step.before))
            taken.subtract(self._pieces(step.after))
            most |= had
        left = self._pieces(self._after(path))
        back = left - self._pieces(self._before(path))
        return set(taken - back) & set(most - left)

    def _missing_from_unread(self, changed: Sequence[str]) -> set[bytes]:
        """Only blame tells of these."""
        written = (e for p in changed for e in authors.with_lines(self._db, p, self._before(p)))
        lines = {line for line, author in written if self._is_from_unread(author)}
        for path in changed:
            lines -= self._in_binary(self._after(path), lines)
        return set(map(_bare, lines))

    def _was_binary(self, path: str, missing: set[Piece]) -> bool:
        steps = (e for e in self._steps[path] if e.before and e.before.blob in missing)
        return any(binary_sources.may_be_one(self._db, e) or self._took_database(e) for e in steps)

    def _took_database(self, step: Step) -> bool:
        """It may have been renamed, and then added to."""
        if step.after or not step.before:
            return False
        return groups.is_database(blobs.start(self._db, step.before.blob, groups.HEADER_SIZE))

    def _loses_any(self, path: str, missing: set[Piece]) -> bool:
        lines = {piece for piece in missing if isinstance(piece, bytes)}
        had, has = (
            self._pieces(file) + Counter(self._in_binary(file, lines))
            for file in (self._before(path), self._after(path))
        )
        return not missing.isdisjoint(had - has)

    def _may_lose_changed(self, path: str, missing: set[Piece]) -> bool:
        """A merge takes a value out of a data file however later work has laid that out."""
        added = (self._pieces(e.after) - self._pieces(e.before) for e in self._steps[path])
        moved = missing & set[Piece]().union(*added)
        return not moved.issubset(self._pieces(self._before(path)))

    def _is_binary(self, file: File | None) -> bool:
        return files.text_of(self._db, file) is None

    def _in_binary(self, file: File | None, lines: set[bytes]) -> set[bytes]:
        if lines and self._is_binary(file):
            return binary_sources.among(self._db, file, lines)
        return set()

    def _pieces(self, file: File | None) -> Counter[Piece]:
        text = files.text_of(self._db, file)
        if file and text is None:
            return Counter([file.blob])
        return Counter(_bare(line) for line in lines_of(text or b"") if line.strip())


def _bare(line: bytes) -> bytes:
    return line.strip().removesuffix(b",")
