"""What a change did with the short lines that it removed, which is noted when it expires.

The words of such a line are often in a later one by chance, so only its remover's work tells.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Set
from typing import NamedTuple

from memoryd.model.changes import key_of, lines_of
from memoryd.model.erasing.words import RUN, Words, whole_in, words_of
from memoryd.store.changes import files
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.sightings import table
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.merge.bases import sources

_MOST_NOTED = 1000
"""Of the lines that one change has deleted, or a file of short ones would cost twice as much."""


class Fates(NamedTuple):
    """Some lines, each by its path and key."""

    deleted: set[tuple[str, str]]
    reworded: set[tuple[str, str]]
    """Those that may have been edited into longer ones."""


def of_change(
    db: Database, row: ChangeRow, running: Collection[str], matters: Callable[[str, bytes], bool]
) -> Fates:
    """A task that is `running` may be writing its edit just now."""
    steps, gone = files.steps(db, row.seq), dict[tuple[str, str], Words]()
    unknown = set[str]()
    for step in (each for each in steps if each.before):
        if (after := files.text_of(db, step.after)) is None:
            unknown.add(step.path)  # It has become binary.
        for line in _lines(db, step.before).difference(lines_of(after or b"")):
            if matters(step.path, line) and 0 < len(words := words_of(line)) < RUN:
                gone[step.path, key_of(line)] = words
    if not gone or row.cause == "found" or row.source in running:
        return Fates(set(), set(gone))
    left = _phrases_left(db, steps, set(gone.values()))
    reworded = {line for line, words in gone.items() if words in left or line[0] in unknown}
    return Fates(gone.keys() - reworded, reworded)


def note_expiring(db: Database, row: ChangeRow) -> None:
    if table.thinned_size(db) is None:
        return
    fates = of_change(db, row, sources(db), lambda path, line: True)
    if len(fates.deleted) > _MOST_NOTED:
        fates.deleted.clear()
    for mark, lines in zip(table.FATES, fates, strict=True):
        by_path = defaultdict(set)
        for path, key in lines:
            by_path[path].add(key)
        for path, keys in by_path.items():
            table.add_marked(db, mark, path, keys)


def of_expired(db: Database) -> Fates:
    noted = (table.marked(db, mark).items() for mark in table.FATES)
    return Fates(*({(path, key) for path, keys in each for key in keys} for each in noted))


def _phrases_left(db: Database, steps: Iterable[Step], wanted: Set[Words]) -> set[Words]:
    """Those that a line in their files has.

    An edit may also have been added first, and only the old line be deleted here.
    """
    starts, find = {words[0] for words in wanted}, whole_in(wanted)
    lines = (words_of(line) for step in steps for line in _lines(db, step.after))
    likely = (words for words in lines if not starts.isdisjoint(words))
    return {words[start:end] for words in likely for start, end in find(words)}


def _lines(db: Database, file: File | None) -> set[bytes]:
    return set(files.lines_in(db, file))
