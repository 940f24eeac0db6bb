"""Finding what a change only moved, and its revert would take out and put back nowhere.

The old file may have been deleted since, or may clash. Such lines aren't the change's to take with
it, yet they may mean something else without the lines around them, so their file is kept whole.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from memoryd.model.changes import lines_of
from memoryd.model.erasing.words import has_words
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
    _is_from_binary: Callable[[Author | None], bool]

    def paths(self) -> list[str]:
        """The files that would lose any."""
        changed = [path for path in self._steps if self._before(path) != self._after(path)]
        missing = {piece for path in self._steps for piece in self._missing_from(path)}
        missing |= self._missing_from_binaries(changed)
        return [path for path in changed if missing and self._loses_any(path, missing)]

    def _missing_from(self, path: str) -> set[Piece]:
        """What the steps took out of that file, and the revert doesn't put back."""
        taken, most = Counter[Piece](), Counter[Piece]()
        for step in self._steps[path]:
            taken.update(had := self._pieces(step.before))
            taken.subtract(self._pieces(step.after))
            most |= had
        return set(+taken) & set(most - self._pieces(self._after(path)))

    def _missing_from_binaries(self, changed: Sequence[str]) -> set[bytes]:
        """Only blame tells of these, since history may not have their old file."""
        written = (e for p in changed for e in authors.with_lines(self._db, p, self._before(p)))
        lines = {line for line, author in written if self._is_from_binary(author)}
        for path in changed:
            lines -= self._in_binary(self._after(path), lines)
        return set(map(_bare, lines))

    def _loses_any(self, path: str, missing: set[Piece]) -> bool:
        before, after = self._before(path), self._after(path)
        lines = {piece for piece in missing if isinstance(piece, bytes)}
        had, has = (
            self._pieces(file) + Counter(self._in_binary(file, lines)) for file in (before, after)
        )
        return not missing.isdisjoint(had - has)

    def _in_binary(self, file: File | None, lines: set[bytes]) -> set[bytes]:
        if lines and files.text_of(self._db, file) is None:
            return binary_sources.among(self._db, file, lines)
        return set()

    def _pieces(self, file: File | None) -> Counter[Piece]:
        text = files.text_of(self._db, file)
        if file and text is None:
            return Counter([file.blob])
        return Counter(_bare(line) for line in lines_of(text or b"") if has_words(line))


def _bare(line: bytes) -> bytes:
    return line.strip().removesuffix(b",")
