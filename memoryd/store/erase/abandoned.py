"""The short old lines that were only deleted, so that their words in a later line are chance.

Any other short line that has gone from a file may have been edited into a longer one there.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Set

from memoryd.model.changes import lines_of
from memoryd.model.erasing.words import RUN, Words, runs, words_of
from memoryd.store.changes import files, table
from memoryd.store.changes.files import File, Step
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases, sources


def short_lines(
    db: Database, old: Mapping[str, Set[bytes]], in_place: Collection[str]
) -> set[tuple[str, bytes]]:
    """Those of each path's old lines. A running task may be writing its edit just now."""
    copies = [each for each in sources(db) if each != HUB]
    rows = {row.seq: row for row in table.select(db)}
    found, edited = set[tuple[str, bytes]](), set[tuple[str, bytes]]()
    for change, gone in _removed(db, old).items():
        row = rows[change]
        if row.cause == "found" or row.source in (*copies, *in_place):
            edited |= gone
            continue
        left = _phrases_left(db, files.steps(db, change))
        found |= gone
        edited.update((path, line) for path, line in gone if words_of(line) in left)
    for path in {path for path, _ in found}:
        bases = (Bases(db, each).raw_text(path) or b"" for each in copies)
        edited.update((path, line) for text in bases for line in lines_of(text))
    return found - edited


def _removed(db: Database, old: Mapping[str, Set[bytes]]) -> dict[int, set[tuple[str, bytes]]]:
    """By change."""
    found = defaultdict(set)
    for step in (each for each in files.steps(db) if each.before and each.path in old):
        if step.after and files.text_of(db, step.after) is None:
            continue  # What became of its lines isn't known.
        gone = (_lines(db, step.before) - _lines(db, step.after)) & old[step.path]
        for line in (each for each in gone if 0 < len(words_of(each)) < RUN):
            found[step.change].add((step.path, line))
    return found


def _phrases_left(db: Database, steps: Iterable[Step]) -> set[Words]:
    """Each run of words in their files that is as short as such a line.

    An edit may also have been added first, and only the old line be deleted here.
    """
    lines = (words_of(line) for step in steps for line in _lines(db, step.after))
    return {run for words in lines for size in range(1, RUN) for run in runs(words, size)}


def _lines(db: Database, file: File | None) -> set[bytes]:
    return set(lines_of(files.text_of(db, file) or b""))
