"""Knowing a line again that a change only moves or brings back, so that it keeps its author."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import tee

from memoryd.model import changes
from memoryd.model.changes import Gone, Reassigned
from memoryd.store.changes import files, table
from memoryd.store.changes.files import Step
from memoryd.store.changes.moved import binary_sources, renamed_files
from memoryd.store.changes.moved.binary_sources import Latest
from memoryd.store.changes.moved.departures import Departures
from memoryd.store.changes.moved.stock_lines import Unmoved
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database

BRING_BACK = "revert", "restore"


class Moves:
    """Follows the steps of one snapshot."""

    def __init__(self, db: Database) -> None:
        self._db = db
        # Each is read and written once, since one change may have thousands of files.
        self._known_of = cache(partial(table.known, db))
        self._unsaved: set[int] = set()
        self._every_known = table.every_known(db)
        self._reverted = cache(partial(table.get, db))
        self._departures: dict[int, Departures] = defaultdict(Departures)
        self._steps: dict[int, list[Step]] = defaultdict(list)
        """By change, those that may be part of a rename."""
        self._unmoved: dict[int, Unmoved] = defaultdict(Unmoved)
        self._latest: dict[int, Latest] = defaultdict(Latest)

    def note_gone(
        self, rows: Sequence[ChangeRow], step: Step, old: Sequence[bytes], gone: Gone
    ) -> None:
        if rows and rows[0].cause not in BRING_BACK:
            self._steps[rows[0].seq].append(step)
        if rows and gone:
            self._departures[rows[0].seq].add(step, old, gone)
            for row in rows:
                self._known_of(row.seq).add(step.path, gone)
                self._unsaved.add(row.seq)

    def note_step(
        self, rows: Sequence[ChangeRow], step: Step, old: Sequence[bytes], added: Sequence[bytes]
    ) -> None:
        is_binary = not old and binary_sources.may_be_one(self._db, step)
        for row in (each for each in rows if each.tasks):
            if is_binary:
                self._known_of(row.seq).add_binary(step.path)
                self._unsaved.add(row.seq)
            if self._known_of(row.seq).has_binary:
                self._latest[row.seq].paths.add(step.path)
                self._latest[row.seq].added.update(added)

    def note_unread(self, rows: Sequence[ChangeRow], path: str) -> None:
        for row in rows:
            self._known_of(row.seq).add_unread(path)
            self._unsaved.add(row.seq)

    def may_trim_unread(self, rows: Sequence[ChangeRow], step: Step) -> bool:
        """Whether it makes a file anew where one of these changes deleted a too large one."""
        return not step.before and any(self._known_of(e.seq).was_unread(step.path) for e in rows)

    def note_moved(self, rows: Sequence[ChangeRow], step: Step, unmoved: Sequence[int]) -> None:
        """With the authors that its file would have if none of its lines was `known`."""
        if step.after and rows[0].cause not in BRING_BACK:
            self._unmoved[rows[0].seq].add(step.path, step.after, unmoved)

    def note_reassigned(self, row: ChangeRow, path: str, lines: Reassigned) -> None:
        if lines:
            self._known_of(row.seq).add_reassigned(path, lines)
            self._unsaved.add(row.seq)

    def finish(self) -> None:
        while self._departures:
            seq, departures = self._departures.popitem()
            departures.follow(self._db, table.numbered(self._db, seq), self._unmoved[seq])
        while self._steps:
            seq, steps = self._steps.popitem()
            if (removed := self._known_of(seq)).anywhere:
                renamed_files.share_out(self._db, seq, removed, steps, self._unmoved[seq])
        while self._unmoved:
            seq, unmoved = self._unmoved.popitem()
            unmoved.give_back_stock_lines(self._db, seq)
        while self._latest:
            seq, latest = self._latest.popitem()
            row = table.numbered(self._db, seq)
            binary_sources.disown(self._db, row, self._known_of(seq), latest)
        while self._unsaved:
            table.set_known(self._db, seq := self._unsaved.pop(), self._known_of(seq))

    def known(self, step: Step, rows: Sequence[ChangeRow], added: list[bytes]) -> Gone:
        """The authors of the lines that these changes may only be moving or bringing back."""
        if not (rows and step.after):
            return {}
        wanted = {changes.key_of(line) for line in added if line.strip()}
        departures = self._departures.get(rows[0].seq)
        if moved := departures and departures.of_same_file(step.path, step.after):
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
            found = wanted & removed.keys()
            # A change has no step for lines that it both wrote and removed.
            if found and (each.tells_of(path) or files.has_path(self._db, seq, path)):
                known |= {key: removed[key] for key in found}
                wanted -= found
        return known
