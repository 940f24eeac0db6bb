"""The lines that a change only moved, and that its revert would take out and put back nowhere.

Their old file may have been deleted since, or may clash. They aren't the change's to take with it.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import chain

from memoryd.model.changes import key_of
from memoryd.model.erasing.words import has_words
from memoryd.store.changes import authors, files
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.moved import binary_sources
from memoryd.store.changes.removed import Removed
from memoryd.store.database import Database

Files = Callable[[str], File | None]


@dataclass
class Stranded:
    """Looks at the files before a revert and after it."""

    _db: Database
    _steps: Mapping[str, Sequence[Step]]
    _removed: Callable[[int], Removed]
    _is_own: Callable[[Author | None], bool]

    def lines(self, before: Files, after: Files) -> dict[str, set[bytes]]:
        """By path. A line with no word is among them if it may have come with those."""
        taken = {path: self._taken(path, before(path), after(path)) for path in self._steps}
        if not any(taken.values()):
            return {}
        back = {_bare(e) for path in self._steps for e in files.lines_in(self._db, after(path))}
        lost = self._lost_by_others()
        lost_bare = set(map(_bare, lost))
        of_nobody = {e for pairs in taken.values() for e, a in pairs if self._is_nobodys(a)}
        of_nobody -= self._in_binaries(of_nobody, before, after)

        def stays(line: bytes, author: Author | None) -> bool:
            if self._is_nobodys(author):
                return line in of_nobody
            if has_words(line) and _bare(line) in back:
                return False
            # Blame takes a line for new if its indent or its comma changed as it moved.
            return not self._is_own(author) or (line not in lost and _bare(line) in lost_bare)

        found = {path: {e[0] for e in pairs if stays(*e)} for path, pairs in taken.items()}
        return {path: lines for path, lines in found.items() if any(map(has_words, lines))}

    def _taken(
        self, path: str, before: File | None, after: File | None
    ) -> list[tuple[bytes, Author | None]]:
        if before == after:
            return []
        left = {_bare(line) for line in files.lines_in(self._db, after) if has_words(line)}
        pairs = authors.with_lines(self._db, path, before)
        return [each for each in pairs if each[0].strip() and _bare(each[0]) not in left]

    def _is_nobodys(self, author: Author | None) -> bool:
        """Out of a file with no authors."""
        return bool(author and not author.tasks and self._is_own(author))

    def _lost_by_others(self) -> set[bytes]:
        found: list[tuple[bytes, list[int]]] = []
        for step in chain(*self._steps.values()):
            if gone := self._removed(step.change).at(step.path):
                left = set(map(_bare, files.lines_in(self._db, step.after)))
                lines = (e for e in files.lines_in(self._db, step.before) if _bare(e) not in left)
                found += ((line, gone.get(key_of(line), [])) for line in lines)
        writers = authors.by_number(self._db, chain(*(numbers for _, numbers in found)))
        return {e for e, numbers in found if not all(self._is_own(writers.get(n)) for n in numbers)}

    def _in_binaries(self, wanted: Set[bytes], before: Files, after: Files) -> set[bytes]:
        """Those that are in a binary file which the revert brings back."""
        restored = (after(path) for path in self._steps if wanted and before(path) != after(path))
        binary = (each for each in restored if files.text_of(self._db, each) is None)
        return {line for each in binary for line in binary_sources.among(self._db, each, wanted)}


def _bare(line: bytes) -> bytes:
    return line.strip().removesuffix(b",")
