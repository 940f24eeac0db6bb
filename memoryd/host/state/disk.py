"""Free room on the disk: a warning when it runs low, and a reserve for when it has run out."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.model.errors import DiskFull
from memoryd.model.events import Event
from memoryd.model.units import show_size

RESERVE = "reserve"
_MOST_RESERVED = 8_000_000
_SHARE = 20
"""Neither the reserve nor the low mark takes more than a twentieth of a small disk."""


class Space:
    """The state folder's free space, and the reserve that lets deletions work on a full disk."""

    def __init__(self, context: Context, root: fs.Folder) -> None:
        self._context = context
        self._root = root
        self._guard = threading.Lock()
        self._borrowers = 0
        self._was_low = False

    def _measure(self) -> tuple[int, int, int]:
        """Free bytes, the low mark, and the reserve's size."""
        usage = psutil.disk_usage(self._root.path)
        share = usage.total // _SHARE
        mark = min(self._context.settings.limits.min_free, share)
        return usage.free, mark, min(_MOST_RESERVED, share)

    def check(self) -> tuple[int, bool]:
        """Free bytes, and whether that is low. Each fall below the mark is logged once."""
        free, mark, _ = self._measure()
        if free < mark and not self._was_low:
            self._context.emit(Event.DISK_LOW, free_bytes=free, min_free=mark)
        self._was_low = free < mark
        return free, free < mark

    def require(self, size: int) -> None:
        """Refuse to take in this much if it would leave the disk low."""
        self.check()
        free, mark, _ = self._measure()
        if free - size < mark:
            raise DiskFull(
                f"the disk under {self._root.path} is low on space: it has {show_size(free)} free, "
                f"this needs {show_size(size)}, and {show_size(mark)} must stay free. "
                "Nothing was changed; free some room (see `memoryd trash`) and retry."
            )

    def fill_reserve(self) -> None:
        with self._guard, suppress(OSError):
            if not self._borrowers:
                free, _, wanted = self._measure()
                held = found.st_size if (found := self._root.stat(RESERVE)) else 0
                if (size := min(wanted, held + free // 2)) > held:
                    self._root.allocate(RESERVE, size)

    @contextmanager
    def reserve(self) -> Iterator[None]:
        """Lend the reserve, if the disk is full, to work that must go on regardless."""
        free, _, wanted = self._measure()
        if free >= wanted:
            yield
            return
        with self._guard:
            self._borrowers += 1
        try:
            self._root.unlink(RESERVE)
            yield
        finally:
            with suppress(*FAULTS):
                self._context.catalog.checkpoint()  # Gives back what its log took.
            with self._guard:
                self._borrowers -= 1
            self.fill_reserve()
