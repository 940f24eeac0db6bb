"""Telling whether a pass over some folders has met every file.

A file that moves from a folder that is yet to be listed into one that has been is under neither
name, however often that is tried. The folders' ctimes show that nothing of the kind has happened.
Where they have moved, the kernel is asked to tell a save from a move in the passes that follow.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs.departures import Departures
from memoryd.store.files import read


@dataclass(frozen=True)
class Verdict:
    is_whole: bool
    moved: Collection[str]
    """The folders that may have been moved, so that a read below one met another file."""


class Listings:
    """Judges one pass after another over the same folders, which begin at `roots`."""

    def __init__(self, top: fs.Folder, roots: Sequence[str]) -> None:
        self._top = top
        self._roots = roots
        self._departures: Departures | None = None
        self._began = 0
        self._rests_at: int | None = None
        """When the last change that was seen is a tick old. Until then ctimes tell nothing."""

    def close(self) -> None:
        if self._departures:
            self._departures.close()
            self._departures = None

    def begin(self) -> None:
        if self._rests_at is not None:
            try:
                self._departures = self._departures or Departures(self._top, self._roots)
                self._departures.begin()
            except OSError:  # With no watch to be had, only folders that rest will do.
                self.close()
                time.sleep(max(self._rests_at - time.time_ns(), 0) / 10**9)
        self._began = time.time_ns()

    def judge(self, entries: Iterable[fs.Entry], gone: set[str]) -> Verdict:
        """For what was listed since `begin`, and those of its paths that then couldn't be read."""
        if heard := self._departures:
            heard.end()
            return Verdict(heard.is_quiet and gone <= heard.passing, heard.moved)
        folders = [*self._roots, *(entry.path for entry in entries if entry.is_folder)]
        busy = set(filter(self._is_busy, folders))
        return Verdict(not (busy or gone), busy - {""})

    def _is_busy(self, path: str) -> bool:
        """One that has gone shows in its parent, and the listing reports one that can't be read."""
        with suppress(PermissionError):
            if found := self._top.stat(path):
                ctime = found.st_ctime_ns
                tick = read.tick_of(ctime)
                # A later one is from another clock.
                if self._began - tick <= ctime <= time.time_ns() + tick:
                    self._rests_at = max(self._rests_at or 0, ctime + tick)
                    return True
        return False
