"""Going through a folder in which a task may be renaming files.

A file that moves can be missed under both its names, by a scan or by the read that follows it. So
the folder is scanned again until nothing is new and nothing was missed.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from memoryd import fs
from memoryd.store.files.listing import Listings
from memoryd.store.store import Scan

_MOST = 5


class Scans:
    """Yields each scan, with those of its entries that haven't been seen as they are now."""

    def __init__(
        self, scan: Callable[[], Scan], listings: Listings, seen: Iterable[fs.Entry]
    ) -> None:
        self._scan = scan
        self._listings = listings
        self._seen = {entry.path: entry.version for entry in seen}
        self.is_settled = False
        """Afterwards: whether the last scan saw every file, and none under a new name."""

    def __iter__(self) -> Iterator[tuple[Scan, list[fs.Entry]]]:
        for count in range(_MOST):
            self._listings.begin()
            scan = self._scan()
            is_whole = self._listings.is_whole(scan.entries) and not scan.has_gaps
            new = [entry for entry in scan.entries if self._seen.get(entry.path) != entry.version]
            self.is_settled = is_whole and all(map(self._is_known, new))
            if count and self.is_settled and not new:
                return
            self._seen.update((entry.path, entry.version) for entry in new)
            yield scan, new

    def _is_known(self, entry: fs.Entry) -> bool:
        """Whether it has at most been written to."""
        return entry.path in self._seen and self._seen[entry.path][0] == entry.stat.st_ino

    def forget(self, entry: fs.Entry) -> None:
        """If the next scan has it, it is new there."""
        self._seen.pop(entry.path, None)
        self.is_settled = False

    @contextmanager
    def unless_gone(self, entry: fs.Entry) -> Iterator[None]:
        """It may come back unchanged, as when its folder is renamed and renamed back."""
        try:
            yield
        except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
            self.forget(entry)
