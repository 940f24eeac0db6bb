"""Whose each of a file's lines is, while a revert takes one step after another back.

A merge goes by text and place, and can't tell a reverted task's line from another's that is alike.
So they are counted, and no step takes out more than the reverted changes have there.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from memoryd.model.changes import Gone, key_of, without_copies
from memoryd.model.erasing.words import has_words
from memoryd.store.changes import authors
from memoryd.store.changes.authors import Author
from memoryd.store.database import Database

Writers = dict[bytes, list[Author | None]]
"""Lines, each with the author of every copy of it."""


class Tally:
    """Counts one file's lines, beginning with those that it last had."""

    def __init__(
        self,
        db: Database,
        lines: Iterable[tuple[bytes, Author | None]],
        is_own: Callable[[Author | None], bool],
    ) -> None:
        self._db, self._is_own = db, is_own
        self._others: Writers = defaultdict(list)
        self._own: set[bytes] = set()
        for line, author in lines:
            self._add(line, [author])

    def _add(self, line: bytes, writers: Iterable[Author | None]) -> None:
        for each in writers:
            if self._is_own(each):
                self._own.add(line)
            elif line.strip():
                self._others[line].append(each)

    def _writers(self, lines: Iterable[bytes], gone: Gone) -> Writers:
        numbers = {line: gone.get(key_of(line), []) for line in lines}
        found = authors.by_number(self._db, (n for each in numbers.values() for n in each))
        return {line: list(map(found.get, each)) for line, each in numbers.items()}

    def spared(self, taken: Counter[bytes], left: Counter[bytes], removed: Gone) -> Counter[bytes]:
        """Those of the lines that a merge has `taken` out which must stay.

        One that the step's change had only moved here goes with the move.
        """
        found: Counter[bytes] = Counter()
        shared = [line for line in taken if len(self._others.get(line, ())) > left[line]]
        for line, moved in self._writers(shared, removed).items():
            others = self._others[line]
            short = min(taken[line], len(others) - left[line])
            going = [each for each in others if _may_be_among(each, moved)]
            for each in going[:short]:
                others.remove(each)
                short -= 1
            found[line] = short
        return +found

    def others_of(self, line: bytes) -> list[Author]:
        return list(filter(None, self._others.get(line, ())))

    def count_in(self, back: Counter[bytes], removed: Gone) -> None:
        """Lines that have come back, with the authors of those that their step removed there."""
        for line, writers in self._writers(back, removed).items():
            others_first = sorted(writers, key=self._is_own)
            self._add(line, (others_first * back[line])[: back[line]])

    def count_lost(self, lines: Counter[bytes], removed: Gone, remover: str) -> None:
        """The lines of a file that a change deleted.

        If it went in steps, only who wrote any copy is known, and the remover may have added some.
        """
        for line, writers in self._writers(lines, removed).items():
            if len(writers) > lines[line]:
                writers = [e for e in writers if not (e and remover in e.changes)]
            others_first = sorted(writers, key=self._is_own) or [None]
            self._add(line, (others_first + others_first[-1:] * lines[line])[: lines[line]])

    def left(self, lines: Iterable[bytes]) -> int:
        """How many of the reverted changes' lines are among these. A bracket isn't counted."""
        counts = Counter(line for line in lines if line in self._own and has_words(line))
        return sum(max(n - len(self._others.get(line, ())), 0) for line, n in counts.items())


def as_if_never_added(after: bytes, gone: Counter[bytes], spared: Counter[bytes]) -> bytes:
    """A step's result, less the spared lines.

    Its copies of those that are `gone` already count too, since it isn't known which is which.
    """
    return without_copies(after, Counter({line: gone[line] + n for line, n in spared.items()}))


def _may_be_among(author: Author | None, others: list[Author | None]) -> bool:
    """Lines of identical files that were renamed together have all of their authors, or none."""
    if author in others:
        return True
    if author is None:
        return len(others) > 1
    tasks = set(author.tasks)
    return len(author.tasks) > 1 and any(each and set(each.tasks) < tasks for each in others)
