"""Telling the files that were moved to a path only after another host had erased it.

Under their earlier names they were never the erased file. So their history there stays, and so do
the edits that other tasks have yet to merge into them.
"""

from collections.abc import Collection, Iterable, Sequence, Set

from memoryd.model.erasing.digest import Erasure
from memoryd.store.changes import authors, table
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database
from memoryd.store.erase.late.past import last_early
from memoryd.store.erase.late.sighted import Sighted
from memoryd.store.erase.lives import Life, as_file
from memoryd.store.erase.plan import Timing
from memoryd.store.merge import successors


class Newcomers:
    """Judges one store's lives by one erasure's time."""

    def __init__(
        self, db: Database, erasure: Erasure, timing: Timing, taken: Collection[str]
    ) -> None:
        self._db, self._erasure, self._taken = db, erasure, taken
        self._sighted = Sighted(db, timing, taken.__contains__)
        self._last = last_early(db, timing)
        self._early = {row.seq for row in table.select(db) if not timing.may_be_late(row.at)}

    def digests(self, lives: Sequence[Life], returned: Set[str]) -> set[str]:
        """Of all that has left other paths since, and was never at the taken ones before.

        The versions with the `returned` keys were, though this host may not have seen them there.
        """
        taken = self._taken
        there = [life for life in lives if life.path in taken and self._began_early(life)]
        old = {blob for life in there for blob in self._early_blobs(life)}
        latest = {(self._early_blobs(life) or life.blobs)[-1] for life in there}
        found: set[str] = set()
        for life in lives:
            if life.path in taken or life.is_open or self._ended_early(life):
                continue
            was_moved_out = not self._began_early(life) and self._is_like(life.blobs[0], latest)
            last = keys.of_whole(as_file(self._db, life.blobs[-1]).digest)
            was_moved_out |= last in returned
            if not (was_moved_out or self._came_in_time(life) or self._is_named(life)):
                found.update(as_file(self._db, blob).digest for blob in set(life.blobs) - old)
        had = set(self._erasure.had.values())
        return {each for each in found if self._erasure.former_mark("", each) not in had}

    def leavers(self) -> list[str]:
        """The live files that seem to have left the taken paths since."""
        arrivals = self._sighted.arrivals
        live = {path: file.blob for path, file in authors.tracked(self._db).items() if file}
        left = set(self._sighted.old)
        for path in live.keys() & self._taken:
            left -= self._keys(live[path])
        found = []
        for path in live.keys() & arrivals.keys():
            if moved := arrivals[path] & left:
                own = self._keys(live[path])
                if 2 * len(own & moved) > len(own):
                    found.append(path)
        return found

    def _came_in_time(self, life: Life) -> bool:
        """A long task may have moved a file there in time, and its old name have gone later."""
        return self._sighted.came_in_time(life.path, self._keys(life.blobs[-1]))

    def _keys(self, blob: int) -> set[str]:
        return keys.joined(keys.of_blob(self._db, blob))

    def _began_early(self, life: Life) -> bool:
        if life.rows:
            return life.rows[0].since <= self._last
        first = life.steps[0]
        return first.before is not None or first.change in self._early

    def _ended_early(self, life: Life) -> bool:
        if life.rows:
            return (life.rows[-1].until or 0) <= self._last
        return life.steps[-1].change in self._early

    def _early_blobs(self, life: Life) -> list[int]:
        sides = [step.before for step in life.steps[:1]]
        sides += [step.after for step in life.steps if step.change in self._early]
        in_history = [row.blob for row in life.rows if row.since <= self._last]
        return in_history + [each.blob for each in sides if each]

    def _is_like(self, blob: int, others: Iterable[int]) -> bool:
        file = as_file(self._db, blob)
        return any(e == blob or successors.are_alike(as_file(self._db, e), file) for e in others)

    def _is_named(self, life: Life) -> bool:
        """Whether the erasure itself says that the file had this name."""
        digests = (as_file(self._db, blob).digest for blob in life.blobs)
        marks = {self._erasure.former_mark(life.path, each) for each in digests}
        return not marks.isdisjoint([*self._erasure.former, *self._erasure.later])
