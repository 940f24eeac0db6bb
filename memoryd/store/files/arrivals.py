"""By when a file's present content stood at its path, as the filesystem's own times tell."""

import math
import posixpath
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.fs import linux
from memoryd.store.files import places, read


@dataclass(frozen=True)
class Arrivals:
    """Dates the files of one tree. A date may be too late, but is never too early."""

    _folder: fs.Folder
    _now: Callable[[], float]
    """It is asked last, since a task may write while its files are read."""
    _since: float = 0
    """None of the files can have come before this, so an earlier time is another clock's."""
    _standing: Mapping[str, fs.Entry] = field(default_factory=dict)
    """The folders that hadn't been moved, each with a file that shows so while it is there."""

    def of(self, path: str) -> float:
        """Ask only once the file has been read."""
        with suppress(OSError):
            if found := self._folder.stat(path):
                return self._with_folders(path, found.st_ctime_ns)
        return self._now()

    def of_any(self, path: str) -> float:
        """By when the tree had that file at all, whatever it held and wherever it was.

        One that was born too early may have been brought from elsewhere.
        """
        with suppress(OSError):
            born = _rounded_up(self._folder.birth_ns(path))
            if self._since and born >= self._since and not linux.is_networked(self._folder.fd):
                return min(born, self.of(path))
        return self.of(path)

    def as_it_was(self, path: str, stamp: str | None) -> float:
        """The same for what the file held when it had that stamp."""
        return self._with_folders(path, read.ctime_ns_of(stamp)) if stamp else self._now()

    def as_read(self, path: str, stamp: str | None) -> float:
        """For what was just read. With no stamp to vouch for that, any later write counts too."""
        return self.as_it_was(path, stamp) if stamp else self.of(path)

    def _with_folders(self, path: str, ctime_ns: int) -> float:
        date = math.inf
        with suppress(OSError):
            if not linux.is_networked(self._folder.fd):
                moves = (self._last_move(e) for e in places.parents(path) if not self._stands(e))
                date = max([_rounded_up(ctime_ns), *moves])
        now = self._now()
        return date if self._since <= date <= now else now

    def _stands(self, path: str) -> bool:
        return path in self._standing and self._standing[path].is_current(self._folder)

    def _last_move(self, path: str) -> float:
        """That shows only in the folder's own ctime, and in that of its new parent."""
        moved, parent = self._folder.stat(path), self._folder.stat(posixpath.dirname(path))
        if not (moved and parent):
            return math.inf
        return _rounded_up(min(moved.st_ctime_ns, parent.st_ctime_ns))


def above(entries: Iterable[fs.Entry]) -> dict[str, fs.Entry]:
    """The folders that these lie in, and which stand if the files have stayed."""
    return {parent: entry for entry in entries for parent in places.parents(entry.path)}


def _rounded_up(time_ns: int) -> float:
    """Some filesystems keep only whole seconds."""
    return (time_ns + (0 if time_ns % 10**9 else read.tick_of(time_ns))) / 1e9
