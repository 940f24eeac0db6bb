"""Telling whether a listing of folders is whole.

A file that moves from a folder that is yet to be listed into one that has been is under neither
name, however often that is tried. Only the folders' own ctimes tell of it.
"""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.store.files import read


@dataclass(frozen=True)
class Listing:
    """Make it just before the folders are listed."""

    _top: fs.Folder
    _roots: Iterable[str] = ("",)
    _began: int = field(default_factory=time.time_ns)

    def settle(self, entries: Iterable[fs.Entry]) -> bool:
        """Whether no name came or went meanwhile. If one may have, it waits out the clock's tick,
        so that the next listing can tell."""
        wait, is_whole = 0, True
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
                wait, is_whole = max(wait, min(ctime, now) + tick - now), False
        time.sleep(wait / 10**9)
        return is_whole
