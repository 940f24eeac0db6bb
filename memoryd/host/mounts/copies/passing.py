"""Keeping a copy's passing states out of its store.

Half of a file reads as the deletion of the other half. Once that is live, other tasks' edits of
those lines clash with it, and the second half brings back what they deleted. So what looks
unfinished waits, and whatever a task made and took away again is taken out of the store too.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.host.mounts.ending import Ending
from memoryd.model import groups, unfinished
from memoryd.store import blobs
from memoryd.store.files import edit, read
from memoryd.store.merge.bases import Base, Bases, small_text

REST = 10
"""Seconds without a write, after which a file that looks unfinished is taken as it is."""


@dataclass
class Sorter:
    """Sorts a copy's staged files into those to merge and those to leave for now."""

    _bases: Bases
    _staged: fs.Folder
    _now: float
    _open: Collection[str]
    """The files that were open for writing when they were staged."""
    resting: list[str] = field(default_factory=list)
    """Those that were left, and need another look even if nothing more is written."""

    def ready(self, entries: Mapping[str, fs.Entry]) -> set[str]:
        """While the task runs. A half-written last line is taken off its staged file."""
        return {
            path for path, entry in entries.items() if not self._waits(path, entry.stat.st_ctime)
        }

    def cut_off(self, paths: Iterable[str], ending: Ending) -> set[str]:
        """When it ends: the files that lack only their end, where that may not have been meant."""
        if ending is Ending.RELEASED:
            return set()
        is_cut = (
            unfinished.is_start_of if ending is Ending.FAILED else unfinished.ends_inside_a_line
        )
        texts = ((path, *self._texts(path)) for path in paths)
        return {path for path, old, new in texts if old and new and is_cut(old, new)}

    def _texts(self, path: str) -> tuple[bytes | None, bytes | None]:
        return self._bases.text(path), small_text(self._staged, path)

    def _waits(self, path: str, written: float) -> bool:
        if groups.in_git(path) or read.database_at(self._staged, path):
            return False
        base, is_open, (old, new) = self._bases.get(path), path in self._open, self._texts(path)
        if old and new is not None and unfinished.is_start_of(old, new):
            return True  # It adds nothing, so nothing is lost by waiting for the lease's end.
        if old is not None and new is not None:
            is_short = unfinished.has_lost_its_end(old, new)
        else:
            is_short = base is not None and self._is_smaller(path, base)
        if is_short and is_open:
            return True
        if abs(self._now - written) >= REST:
            return False
        if is_short or (base is None and unfinished.is_temporary(path)):
            waits = True
        elif not is_open or new is None:
            return False
        elif not new.startswith(old or b""):
            waits = True
        elif new.endswith(b"\n"):
            return False
        else:
            waits = not self._keep_whole_lines(path, old or b"", new)
        self.resting.append(path)
        return waits

    def _is_smaller(self, path: str, base: Base) -> bool:
        db, found = self._bases.db, self._staged.stat(path)
        blob = blobs.find(db, base.digest)
        return bool(blob and found and found.st_size < blobs.size(db, blob))

    def _keep_whole_lines(self, path: str, old: bytes, new: bytes) -> bool:
        """False if none was added."""
        lines, found = new[: new.rfind(b"\n") + 1], self._staged.stat(path)
        if len(lines) <= len(old) or found is None:
            return False
        self._staged.unlink(path)
        self._staged.write(path, [lines], mode=found.st_mode)
        edit.sync_parents(self._staged, [path])
        return True


def withdrawn(
    known: Mapping[str, Base],
    deleted: Collection[str],
    present: Mapping[str, fs.Entry],
    *,
    is_last: bool,
) -> list[str]:
    """The deletions that count however the task ends: those of its own passing files.

    A teardown takes the files that the task began with too, or leaves none at all. Only at the end
    is it sure that none is under way.
    """
    own = [p for p in deleted if known[p].is_new and groups.owner_of(p) not in present]
    has_notes = any(e.stat.st_size and "/." not in f"/{path}" for path, e in present.items())
    if is_last and has_notes and all(known[path].is_new for path in deleted):
        return own
    return list(filter(unfinished.is_temporary, own))
