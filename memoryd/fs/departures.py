"""Hearing from the kernel whether a file has left its name.

A file that keeps its name through a listing is in it. So a listing can miss only one that is
renamed, or linked and removed, and inotify reports both. A file that was made since the watch began
hides nothing by leaving, which is how a save by rename or a database's journal is told from a move.
A new name for an older file counts as a move, since a save may take the old name with no event.
"""

import os
import posixpath
import time
from collections.abc import Collection, Iterable
from contextlib import suppress

from memoryd.fs import inotify
from memoryd.fs.folder import Folder
from memoryd.fs.tree import walk

_TRIES = 20
_OUT_OF_REACH = FileNotFoundError, NotADirectoryError, PermissionError


class Departures:
    """A watch on the trees at `roots`. It raises OSError if the system has no watch to give."""

    def __init__(self, top: Folder, roots: Collection[str]) -> None:
        self._top = top
        self._roots = roots
        self._fd = inotify.start()
        self._since = time.time_ns()
        self._folders: dict[int, str] = {}
        self._made: set[tuple[int, str]] = set()
        self._named: set[str] = set()
        """The paths that files were given since `begin`."""
        self._arrived: set[str] = set()
        """The folders that have come, and are yet to be watched."""
        self.is_quiet = False
        """Whether every file that is older than the watch has kept its name since `begin`."""
        self.passing: set[str] = set()
        """The paths that newer files have left since then."""
        self.moved: set[str] = set()
        """The paths that folders may have left since then."""

    def close(self) -> None:
        os.close(self._fd)

    def begin(self) -> None:
        self._arrived = set(self._roots)
        for _ in range(_TRIES):
            arrived, self._arrived = self._arrived, set()
            self._watch_trees(arrived)
            self._take_events()
            if not self._arrived:
                break
        self.is_quiet, self.passing, self.moved = not self._arrived, set(), set(self._arrived)
        self._named = set()

    def end(self) -> None:
        # A rename shows before its events are sent, but a listing of its folder waits for them.
        for path in self._folders.values():
            with suppress(*_OUT_OF_REACH), self._top.child(path) as folder:
                folder.names()
        self._take_events()
        if any(map(self._is_older, self._named)):
            self.is_quiet = False
            self._made.clear()

    def _is_older(self, path: str) -> bool:
        with suppress(*_OUT_OF_REACH):
            return self._top.birth_ns(path) < self._since
        return False

    def _watch_trees(self, tops: Iterable[str]) -> None:
        for top in tops:
            with suppress(*_OUT_OF_REACH), self._top.child(top) as folder:
                self._folders[inotify.watch(self._fd, folder.fd)] = top
                for entry in walk(folder, on_error=lambda path, error: None):
                    if entry.is_folder:  # Before the walk lists it.
                        with suppress(*_OUT_OF_REACH), folder.child(entry.path) as child:
                            watch = inotify.watch(self._fd, child.fd)
                            self._folders[watch] = posixpath.join(top, entry.path)

    def _take_events(self) -> None:
        for watch, mask, name in inotify.events(self._fd):
            path = posixpath.join(self._folders.get(watch, ""), name).rstrip("/")
            if mask & inotify.OVERFLOW:
                self._made.clear()
                self._arrived.update(self._roots)
                self._note_moved(*self._folders.values())
            elif mask & inotify.MOVED_ITSELF:
                self._note_moved(path)
            elif mask & inotify.IS_FOLDER:
                if mask & inotify.MOVED_FROM:
                    self._note_moved(path)
                elif not mask & inotify.DELETED:
                    self._arrived.add(path)
            else:
                self._note_file((watch, name), mask, path)

    def _note_moved(self, *folders: str) -> None:
        self.is_quiet = False
        self.moved.update(folders)

    def _note_file(self, place: tuple[int, str], mask: int, path: str) -> None:
        was_made = place in self._made
        self._made.discard(place)
        if mask & (inotify.CREATED | inotify.MOVED_TO):
            self._named.add(path)
            if mask & inotify.CREATED:
                self._made.add(place)
        elif was_made:
            self.passing.add(path)
        else:
            self.is_quiet = False
            if mask & inotify.DELETED:  # What looked new may be a hard link to this file.
                self._made.clear()
