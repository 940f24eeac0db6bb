"""Filling a new copy from a store's live files, which a linked task may be changing."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from memoryd import fs
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.model.groups import in_git, is_hidden, with_families
from memoryd.store.files import places, read, repositories
from memoryd.store.store import Scan

_TRIES = 10


def home_path(lease: Lease, path: str) -> str:
    """Where a path of the store is in the lease's home."""
    place = places.place_of(lease.runtime, path)
    assert place is not None
    return posixpath.join(place.folders[0], places.inside(place, path))


def is_wanted(lease: Lease, path: str) -> bool:
    return bool(places.place_of(lease.runtime, path)) and places.is_memory(lease.runtime, path)


@dataclass
class Filling:
    """One pass is enough, unless git changes a repository meanwhile."""

    _lease: Lease
    _files: fs.Folder
    _staged: fs.Folder
    _copied: set[str] = field(default_factory=set)
    _unreadable: dict[str, str] = field(default_factory=dict)

    def run(self, outcome: Outcome) -> list[str]:
        """Returns the store's paths of what it has copied."""
        scan = Scan.of(files := self._files)
        self._copy_the_rest(scan)
        for _ in range(_TRIES):
            state = repositories.state(scan)
            if not state or repositories.state(later := Scan.of(files)) == state:
                break
            self._remove_outdated(scan, later)
            self._copy_the_rest(scan := later)
        else:
            outcome.warn(repositories.restless(files))
        for path in repositories.object_folders(scan.entries):
            if is_wanted(self._lease, path) and not self._is_hidden(path):
                self._add_later_objects(path)
        for path, cause in self._unreadable.items():
            outcome.warn(f"{files.join(path)} can't be read ({cause}), so this copy lacks it.")
        return sorted(self._copied)

    def _copy_the_rest(self, scan: Scan) -> None:
        lease = self._lease
        self._unreadable |= scan.unreadable
        for entry in scan.entries:  # git needs its empty folders.
            if entry.is_folder and is_wanted(lease, entry.path) and in_git(entry.path):
                with self._staged.child(home_path(lease, entry.path), create=True):
                    pass
        paths = [e.path for e in scan.files if e.path not in self._copied]
        paths = [path for path in paths if is_wanted(lease, path) and not self._is_hidden(path)]
        transferred = read.transfer(self._files, paths, self._staged, partial(home_path, lease))
        self._unreadable |= transferred.unreadable
        self._copied.update(entry.path for entry in transferred.copied.values())

    def _remove_outdated(self, scan: Scan, later: Scan) -> None:
        before, after = read.versions(scan.files), read.versions(later.files)
        changed = {path for path, _ in before ^ after}
        changed |= self._copied - {path for path, _ in after}
        # An old log must never meet a newer database.
        changed |= with_families(path for path in changed if not in_git(path))
        for path in sorted(each for each in changed if is_wanted(self._lease, each)):
            with suppress(NotADirectoryError):
                fs.remove_tree(self._staged, home_path(self._lease, path))
        self._copied -= changed

    def _is_hidden(self, path: str) -> bool:
        return is_hidden(path, self._unreadable, read.header_of(self._files))

    def _add_later_objects(self, path: str) -> None:
        with (
            suppress(FileNotFoundError),
            self._files.child(path) as objects,
            self._staged.child(home_path(self._lease, path)) as copy,
        ):
            added = repositories.add_later_objects(objects, copy)
            self._copied.update(f"{path}/{each}" for each in added)
