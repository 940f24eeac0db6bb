"""Running tasks' writes: where to watch for them, and saving them as they come."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

from memoryd import fs
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.modes.base import Mode, Watched
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.names import StoreName
from memoryd.store.files import rewrites

Hints = set[str | None]
"""The whole paths of files that were written. With None among them, any may have been."""


class InUse(NamedTuple):
    """A folder that a task writes in."""

    path: str
    recursive: bool
    inode: int
    """0 while it is missing."""
    identity: str = ""
    """Tells it from an earlier folder that had the same inode."""


@dataclass
class Writes:
    """The host's half of the watcher. The daemon's half has the watches and the timers."""

    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _mounts: Mounts
    _modes: Mapping[str, Mode]

    def folders_in_use(self, name: StoreName) -> dict[InUse, list[str]]:
        """Each with the leases whose tasks write there."""
        store = self._stores.location(name)
        folders: dict[Watched, list[str]] = {}
        for lease in self._leases.of(name):
            for each in self._modes[lease.mode].watched(lease, store):
                folders.setdefault(each, []).append(lease.id)
        if store.has_displaced():  # A child may outlive its task's lease, and go on writing there.
            folders[Watched(store.displaced_path, False)] = []
        return {_in_use(each): leases for each, leases in folders.items()}

    def follow_displaced(self, notify: Callable[[str], None]) -> None:
        """Name each store that may have displaced files: at once, and whenever one is seen to."""
        self._snapshots.editors.on_displaced = notify
        for name in self._index.names():  # The lease of whoever writes there may be forgotten.
            if self._stores.location(name).has_displaced():
                notify(str(name))

    def finish_rewrites(self, names: Iterable[StoreName]) -> None:
        """Those that a fault has cut off, since until then no task can open their databases."""
        for name in names:
            with suppress(*FAULTS):  # Its next snapshot tries again, and reports that.
                if rewrites.unfinished(self._stores.location(name)):
                    with self._stores.lock(name) as locked:
                        self._snapshots.editors.collect(locked.existing())

    def refresh(self, name: StoreName, written: Mapping[str, Hints]) -> set[str]:
        """Merge what these leases' tasks have written to their copies, and snapshot what is new.

        Returns the leases for which it must be done again later, even if nothing more is written.
        """
        failure, again = None, set()
        leases = [each for each in self._leases.of(name) if each.id in written]
        for lease in leases:
            try:
                if self.catch_up(lease, _below(lease.home or "", written[lease.id])):
                    again.add(lease.id)
            except FAULTS as error:  # One copy's fault doesn't hold up the others.
                failure = error
        with self._stores.lock(name) as locked:
            # The last lease may have ended meanwhile. Then a write in progress is nobody's task's.
            if (store := locked.find()) and (self._leases.of(name) or store.has_displaced()):
                hints = {path for e in leases if e.access.in_place for path in written[e.id]}
                is_known = written and not any(None in each for each in written.values())
                only = _below(store.files_path, hints) if is_known else None
                self._snapshots.snapshot_if_changed(store, "write", only=only)
        if failure:
            raise failure
        return again

    def catch_up(self, lease: Lease, only: Collection[str] | None = None) -> bool:
        """Take in what one task has written to its copy so far. Returns whether some must wait.

        With `only`, nothing but those files of its home is known to have been written.
        """
        if lease.access.in_place or not lease.access.writes:
            return False
        with self._mounts.visiting(lease) as visit:
            if visit.is_live:
                before = deepcopy(visit.outcome)
                self._modes[lease.mode].catch_up(visit, only)
                if visit.outcome != before:
                    self._leases.keep_outcome(lease, visit.outcome)
        return visit.merged is not None and visit.merged.is_resting


def _below(top: str, hints: Hints) -> list[str] | None:
    if None in hints:
        return None
    return [path.removeprefix(top).lstrip("/") for path in hints if path]


def _in_use(watched: Watched) -> InUse:
    try:
        with fs.Folder.open(watched.path, follow=False) as folder:
            return InUse(*watched, os.fstat(folder.fd).st_ino, folder.identity())
    except OSError:
        return InUse(*watched, 0)
