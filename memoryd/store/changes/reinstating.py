"""Giving a line back to its first author, once those who wrote it again have been reverted."""

from collections.abc import Collection, Iterable
from itertools import chain

from memoryd.model import changes
from memoryd.model.changes import Gone
from memoryd.store.changes import authors, files, table
from memoryd.store.database import Database


def first_authors(db: Database, reverted: Collection[str], besides: Collection[str] = ()) -> None:
    """Of the lines that those changes had removed, in the newest snapshot but for some paths."""
    ids = set(reverted)

    def own(numbers: Iterable[int]) -> set[int]:
        found = authors.by_number(db, numbers).items()
        return {n for n, each in found if each.changes and ids.issuperset(each.changes)}

    earlier: Gone = {}
    for row in filter(None, (table.get(db, id) for id in reverted)):
        known = table.known(db, row.seq)
        unwanted = own(chain(*known.values()))
        for key, numbers in known.items():
            if others := [each for each in numbers if each not in unwanted]:
                earlier[key] = others
    paths = set(authors.paths_with_lines_of(db, ids) if earlier else ())
    for path, file in authors.tracked(db, paths.difference(besides)).items():
        lines = changes.lines_of(files.text_of(db, file) or b"")
        numbers = authors.of_lines(db, path)
        if len(lines) == len(numbers):
            authors.set_lines(
                db, path, file, changes.given_back(numbers, lines, earlier, own(numbers))
            )
