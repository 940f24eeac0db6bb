"""Giving a line back to its first author, once those who wrote it again have been reverted."""

from collections.abc import Collection, Iterable

from memoryd.model import changes
from memoryd.model.changes import Gone
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database


def first_authors(db: Database, revert: ChangeRow, besides: Collection[str] = ()) -> None:
    """Of the lines that it or the reverted changes have removed, in all but some files."""
    if not (ids := set(revert.reverts)):
        return

    def own(numbers: Iterable[int]) -> set[int]:
        found = authors.by_number(db, numbers).items()
        return {n for n, each in found if each.changes and ids.issuperset(each.changes)}

    def of_others(gone: Gone) -> Gone:
        others = {key: [n for n in each if n not in unwanted] for key, each in gone.items()}
        return {key: each for key, each in others.items() if each}

    rows = filter(None, (table.get(db, id) for id in revert.reverts))
    removed, by_revert = [table.known(db, row.seq) for row in rows], table.known(db, revert.seq)
    unwanted = own(n for each in (*removed, by_revert) for n in each.authors())
    anywhere = of_others(changes.together(each.anywhere for each in removed))
    paths = set(authors.paths_with_lines_of(db, ids)).difference(besides)
    for path, file in authors.tracked(db, paths).items():
        # Of two lines that are alike, the revert may have taken out the other one.
        there = changes.together(each.at(path) for each in (*removed, by_revert))
        if not (earlier := anywhere | of_others(there)):
            continue
        lines = changes.lines_of(files.text_of(db, file) or b"")
        numbers = authors.of_lines(db, path)
        if len(lines) == len(numbers):
            back = changes.given_back(numbers, lines, earlier, own(numbers))
            authors.set_lines(db, path, file, back)
