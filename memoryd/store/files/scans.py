"""Going through a folder in which a task may be renaming files.

A file that moves can be missed under both its names, by a scan or by the read that follows it. So
the folder is scanned again, for what is new, until one pass is known to have met every file.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager

from memoryd import fs
from memoryd.model.errors import StoreBusy
from memoryd.store.files import places
from memoryd.store.files.listing import Listings
from memoryd.store.store import Scan

_MOST = 20
_AT_ONCE = 5
_PAUSE = 0.01
"""Each later pass waits this much longer than the last, so that a burst of moves can end."""


class Scans:
    """Yields each scan, with those of its entries that haven't been seen as they are now.

    With `follows_writes` it also makes a few passes for what was written in the pass before.
    """

    def __init__(
        self,
        scan: Callable[[], Scan],
        top: fs.Folder,
        roots: Sequence[str],
        seen: Iterable[fs.Entry] = (),
        *,
        follows_writes: bool,
    ) -> None:
        self._scan = scan
        self._top = top
        self._listings = Listings(top, roots)
        self._seen = {entry.path: entry.version for entry in seen}
        self.follows_writes = follows_writes
        self._gone: set[str] = set()
        self._is_outrun = False
        self.is_whole = False
        """Afterwards: whether it has met every file that was there throughout."""
        self.has_rested = False
        """Afterwards: whether a last scan found nothing new."""

    def __iter__(self) -> Iterator[tuple[Scan, list[fs.Entry]]]:
        with closing(self._listings) as listings:
            for count in range(1, _MOST + 1):
                time.sleep(_PAUSE * max(count - _AT_ONCE, 0))
                listings.begin()
                scan, self._gone, self._is_outrun = self._scan(), set(), False
                versions = {entry.path: entry.version for entry in scan.entries}
                new = [e for e in scan.entries if self._seen.get(e.path) != e.version]
                self._seen = versions
                if self.is_whole and not new:
                    self.has_rested = True
                    return
                yield scan, new
                verdict = listings.judge(scan.entries, self._gone)
                for entry in new:
                    if any(each in verdict.moved for each in places.parents(entry.path)):
                        self.forget(entry)
                self.is_whole = (self.is_whole or verdict.is_whole) and not self._is_outrun
                if self.is_whole and (count >= _AT_ONCE or not self.follows_writes):
                    return

    def require_whole(self) -> None:
        if not self.is_whole:
            raise StoreBusy(
                f"files keep being moved or removed in {self._top.path}, so one could be left out. "
                "Try again when that has stopped."
            )

    def forget(self, entry: fs.Entry) -> None:
        """If the next scan has it, it is new there."""
        self._seen.pop(entry.path, None)

    def miss(self, entry: fs.Entry) -> None:
        """It may come back unchanged, as when its folder is renamed and renamed back."""
        self.forget(entry)
        self._gone.add(entry.path)

    @contextmanager
    def unless_gone(self, entry: fs.Entry) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
            self.miss(entry)
        except fs.Changed:  # It is saved more often than it can be changed.
            self.forget(entry)
            self._is_outrun = True
