"""Knowing a line again that a change only moves or brings back, so that it keeps its author."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import takewhile, tee

from memoryd.model import changes
from memoryd.model.changes import Gone
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database

BRING_BACK = "revert", "restore"


class Moves:
    """Follows the steps of one snapshot. Of alike files, the nearest name is the source."""

    def __init__(self, db: Database) -> None:
        self._db = db
        # Each is read and written once, since one change may have thousands of files.
        self._known_of = cache(partial(table.known, db))
        self._unsaved: set[int] = set()
        self._every_known = table.every_known(db)
        self._reverted = cache(partial(table.get, db))
        self._files: dict[tuple[int, int, str], Gone] = {}
        """Those that this snapshot lacks, by their change, their blob and each end of a path."""

    def note_gone(self, rows: Sequence[ChangeRow], path: str, gone: Gone, stood: Gone) -> None:
        for row in rows if gone or stood else ():
            self._known_of(row.seq).add(path, gone)
            self._known_of(row.seq).add_stood(path, stood)
            self._unsaved.add(row.seq)

    def note_removed_file(self, row: ChangeRow, path: str, old: File, gone: Gone) -> None:
        for key in ((row.seq, old.blob, end) for end in _ends(path)):
            changes.gather(self._files.setdefault(key, {}), gone)
        if gone:
            self._follow_rename(row, path, old, gone)

    def save(self) -> None:
        while self._unsaved:
            table.set_known(self._db, seq := self._unsaved.pop(), self._known_of(seq))

    def known(self, step: Step, rows: Sequence[ChangeRow], added: list[bytes]) -> Gone:
        """The authors of the lines that these changes may only be moving or bringing back."""
        if not (rows and step.after):
            return {}
        wanted = {changes.key_of(line) for line in added if line.strip()}
        alike = (self._files.get((rows[0].seq, step.after.blob, e)) for e in _ends(step.path))
        if moved := next(filter(None, alike), None):
            sources = [moved]
        else:
            own = [self._known_of(row.seq) for row in rows]
            sources = [gone for each in own for gone in (each.anywhere, each.at(step.path))]
        reverted = filter(None, map(self._reverted, rows[0].reverts))
        sources += [self._known_of(row.seq).at(step.path) for row in reverted]
        known = {key: gone[key] for gone in sources for key in wanted if key in gone}
        if rows[0].cause in BRING_BACK:
            known |= self._last_removed(step.path, wanted - known.keys())
        return known

    def _last_removed(self, path: str, wanted: set[str]) -> Gone:
        known: Gone = {}
        self._every_known, earlier = tee(self._every_known)
        for seq, each in earlier:
            if not wanted:
                break
            removed = each.at(path)
            if (found := wanted & removed.keys()) and files.has_path(self._db, seq, path):
                known |= {key: removed[key] for key in found}
                wanted -= found
        return known

    def _follow_rename(self, row: ChangeRow, name: str, old: File, gone: Gone) -> None:
        """A running copy's new name goes live before its old one goes."""
        db = self._db
        made = {step.path for step in files.steps(db, row.seq) if step.before is None}
        tracked = authors.tracked(db) if made else {}
        # A copy of another file gets its authors when that one goes.
        others = {
            (file, e) for path, file in tracked.items() if path not in made for e in _ends(path)
        }
        ours = {(old, end) for end in _ends(name)}
        for path in made & tracked.keys():
            ends = takewhile(lambda e: e not in ours, ((tracked[path], e) for e in _ends(path)))
            if not others.isdisjoint(ends):
                continue
            lines = changes.lines_of(files.text_of(db, tracked[path]) or b"")
            numbers = authors.of_lines(db, path)
            own = {
                n for n, each in authors.by_number(db, numbers).items() if row.id in each.changes
            }
            if len(lines) == len(numbers):
                moved = changes.given_back(numbers, lines, gone, own)
                authors.set_lines(db, path, tracked[path], moved)


def _ends(path: str) -> list[str]:
    """From all of it, by way of its name, down to nothing."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts) + 1)]
