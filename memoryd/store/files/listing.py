"""Telling whether a listing of folders is whole.

A file that moves from a folder that is yet to be listed into one that has been is under neither
name, however often that is tried. Only the folders' own ctimes tell of it.
"""

import time
from collections.abc import Iterable, Sequence

from memoryd import fs
from memoryd.store.files import read


class Listings:
    """Judges one listing after another of the same folders, which begin at `roots`."""

    def __init__(self, top: fs.Folder, roots: Sequence[str] = ("",)) -> None:
        self._top = top
        self._roots = roots
        self._began = self._wait = 0

    def begin(self) -> None:
        """Wait out the tick of the last change that was seen, since ctimes tell nothing in it."""
        time.sleep(self._wait / 10**9)
        self._began, self._wait = time.time_ns(), 0

    def is_whole(self, entries: Iterable[fs.Entry]) -> bool:
        """Whether surely no name has come or gone since `begin`."""
        is_whole = True
        for path in [*self._roots, *(entry.path for entry in entries if entry.is_folder)]:
            try:
                found = self._top.stat(path)
            except PermissionError:  # The listing has reported that.
                continue
            if found is None:  # Its parent has changed, then.
                continue
            ctime, now = found.st_ctime_ns, time.time_ns()
            tick = read.tick_of(ctime)
            if self._began - tick <= ctime <= now + tick:  # A later one is from another clock.
                self._wait = max(self._wait, ctime + tick - now)
                is_whole = False
        return is_whole
