"""The age of lines that weren't seen to come to an erased path, as authors and history tell it.

They came before the store had sightings, as under release 0.1.
"""

import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from memoryd.store.changes import authors, files, table
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing
from memoryd.store.history import snapshots, versions


@dataclass
class DatedLines:
    """Sorts the lines at the paths that go."""

    _db: Database
    _timing: Timing
    _goes: Callable[[str], bool]

    def early(self) -> Iterator[tuple[str, bytes]]:
        """With their paths, the live ones that this host wrote in time and hasn't moved since."""
        for path, line, author in self._live():
            if author.host is None and self._is_early(author) and line not in self._moved:
                yield path, line

    def late(self) -> set[bytes]:
        """Those that this host may have put there afterwards."""
        found = self._moved | self._first_in_late_snapshots()
        for _, line, author in self._live():
            # Of an hour that began before the erasure, only snapshots show the old lines.
            is_sure = self._timing.is_late(author.at) or not self._timing.may_be_late(author.at)
            if author.host is None and is_sure and not self._is_early(author):
                found.add(line)
        return found

    def returned(self) -> set[bytes]:
        """Those that this host wrote afterwards, lost, and has had from the hub again."""
        host = socket.gethostname()
        own = ((line, author) for _, line, author in self._live() if author.host == host)
        return {line for line, author in own if self._timing.is_late(author.at)}

    def _is_early(self, author: Author) -> bool:
        return not self._timing.may_be_late(author.at + authors.ONE_TIME)

    def _live(self) -> Iterator[tuple[str, bytes, Author]]:
        for path, file in (e for e in authors.tracked(self._db).items() if self._goes(e[0])):
            pairs = authors.with_lines(self._db, path, file)
            yield from ((path, line, author) for line, author in pairs if author)

    @cached_property
    def _moved(self) -> set[bytes]:
        """The lines that have left other files since. One that was moved keeps its author."""
        rows = (row for row in table.select(self._db) if row.cause != "sync")
        return {
            line
            for row in rows
            if self._timing.may_be_late(row.at)
            for step in files.steps(self._db, row.seq)
            if step.before and not self._goes(step.path)
            for line in set(files.lines_in(self._db, step.before)).difference(
                files.lines_in(self._db, step.after)
            )
        }

    def _first_in_late_snapshots(self) -> set[bytes]:
        """Unless a pull brought them, or the snapshot before is gone."""
        every = {each.seq: each for each in snapshots.every(self._db)}
        own = (each for each in every.values() if each.cause != "sync" and each.seq - 1 in every)
        late = {each.seq for each in own if self._timing.is_late(each.at)}
        rows = (row for row in versions.every(self._db) if self._goes(row.path))
        firsts: dict[bytes, int] = {}
        for row in sorted(rows, key=attrgetter("since"), reverse=True):
            firsts |= dict.fromkeys(files.lines_in(self._db, File(row.blob, 0)), row.since)
        return {line for line, seq in firsts.items() if seq in late}
