"""Giving lines that a revert leaves back to the authors that they had before what it reverts."""

from collections.abc import Collection, Iterable

from memoryd.model import changes
from memoryd.model.changes import Authored, Gone
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database


def earlier_authors(db: Database, revert: ChangeRow, besides: Collection[str] = ()) -> None:
    """In all but some files."""
    if revert.reverts:
        _Reinstating(db, revert).in_files(besides)


class _Reinstating:
    def __init__(self, db: Database, revert: ChangeRow) -> None:
        self._db, self._revert, self._ids = db, revert, set(revert.reverts)
        rows = list(filter(None, (table.get(db, id) for id in revert.reverts)))
        self._removed = [table.known(db, row.seq) for row in rows]
        self._by_revert = table.known(db, revert.seq)
        every = (*self._removed, self._by_revert)
        self._unwanted = self._own(number for each in every for number in each.authors())
        self._anywhere = self._of_others(changes.together(each.anywhere for each in self._removed))

    def in_files(self, besides: Collection[str]) -> None:
        db = self._db
        paths = set(authors.paths_with_lines_of(db, self._ids))
        for removed in (each for each in self._removed if each.has_reassigned):
            paths.update(filter(removed.reassigned_at, authors.tracked(db)))
        for path, file in authors.tracked(db, paths.difference(besides)).items():
            lines = files.lines_in(db, file)
            if len(lines) == len(numbers := authors.of_lines(db, path)):
                live = lines, numbers
                back = changes.with_authors(lines, self._first(path, live), self._stood(path, live))
                authors.set_lines(db, path, file, back)
                self._by_revert.add_reassigned(path, changes.reassigned(live, (lines, back)))
        table.set_known(db, self._revert.seq, self._by_revert)

    def _own(self, numbers: Iterable[int]) -> set[int]:
        found = authors.by_number(self._db, numbers).items()
        return {n for n, each in found if each.changes and self._ids.issuperset(each.changes)}

    def _of_others(self, gone: Gone) -> Gone:
        others = {key: [n for n in each if n not in self._unwanted] for key, each in gone.items()}
        return {key: each for key, each in others.items() if each}

    def _first(self, path: str, live: Authored) -> list[int]:
        """For the lines that the reverted changes wrote again.

        Of two lines that are alike, the revert may also have taken out the other one.
        """
        lines, numbers = live
        there = changes.together(each.at(path) for each in (*self._removed, self._by_revert))
        earlier = self._anywhere | self._of_others(there)
        return changes.given_back(numbers, lines, earlier, self._own(numbers))

    def _stood(self, path: str, live: Authored) -> Gone:
        """For alike lines that were still as a revert had left them, and are now as many again."""
        now, by_revert = changes.by_key(*live), self._by_revert.reassigned_at(path)
        stood: Gone = {}
        for removed in self._removed:
            for key, (before, left) in removed.reassigned_at(path).items():
                found = by_revert[key][0] if key in by_revert else now.get(key)
                if found == left and len(now.get(key, ())) == len(before):
                    stood[key] = before
        return stood
