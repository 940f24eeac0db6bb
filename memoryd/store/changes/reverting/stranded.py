"""The lines that a change only moved, and that its revert would take out and put back nowhere.

Their old file may have been deleted since, or may clash. They aren't the change's to take with it.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from typing import NamedTuple

from memoryd.model.erasing.words import words_of
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File, Step
from memoryd.store.database import Database

Files = Callable[[str], File | None]


class Stranded(NamedTuple):
    """Those that were another's where they came from, and those from a file with no authors."""

    of_others: Set[bytes] = frozenset()
    of_nobody: Set[bytes] = frozenset()

    @property
    def lines(self) -> Set[bytes]:
        return self.of_others | self.of_nobody


def find(
    db: Database,
    steps: Mapping[str, Sequence[Step]],
    before: Files,
    after: Files,
    is_own: Callable[[Author | None], bool],
) -> Stranded:
    """`steps` are by path, and newest first. Lines go by their words, as a comma may have moved."""
    taken: list[tuple[bytes, Author | None]] = []
    for path in (each for each in steps if before(each) != after(each)):
        left = set(files.lines_in(db, after(path)))
        pairs = authors.with_lines(db, path, before(path))
        taken += (each for each in pairs if each[0] not in left and words_of(each[0]))
    of_others = {line for line, author in taken if not is_own(author)}
    if of_others:
        back = {words_of(line) for path in steps for line in files.lines_in(db, after(path))}
        of_others = {line for line in of_others if words_of(line) not in back}
    of_nobody = {line for line, author in taken if author and not author.tasks and is_own(author)}
    return Stranded(of_others, set() if of_nobody and _are_back(db, steps, after) else of_nobody)


def _are_back(db: Database, steps: Mapping[str, Sequence[Step]], after: Files) -> bool:
    """Whether the changes had binary files to take lines from, and those are as they were."""
    known = [table.known(db, seq) for seq in {e.change for each in steps.values() for e in each}]
    sources = [path for path in steps if any(each.was_binary(path) for each in known)]
    return bool(sources) and all(after(path) == steps[path][-1].before for path in sources)
