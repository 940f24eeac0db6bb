"""A watch on a folder that costs no thread.

watchdog's Observer starts a thread for each. Below it, all watches share one inotify instance and
its two threads, and this is the only module that reaches that layer. We need only an event's path,
so none is queued, and a tree whose folders change is simply watched anew.
"""

import os
from collections.abc import Callable

from watchdog.observers.inotify import InotifyWatchGroup
from watchdog.observers.inotify_c import InotifyConstants as In
from watchdog.observers.inotify_c import InotifyEvent, InotifyFD, Mask

_WRITES = Mask(
    In.IN_CREATE
    | In.IN_MODIFY
    | In.IN_ATTRIB
    | In.IN_CLOSE_WRITE
    | In.IN_DELETE
    | In.IN_DELETE_SELF
    | In.IN_MOVED_FROM
    | In.IN_MOVED_TO
)


class Watch(InotifyWatchGroup):
    """Calls `mark`, in watchdog's thread, whenever something in a folder may have been written.

    It gives the path if that is a file's, and None if more than one file may have changed.
    """

    def __init__(self, path: str, mark: Callable[[str | None], None], *, recursive: bool) -> None:
        """Raises OSError or RuntimeError if the system has no watch or no thread to give."""
        self._mark = mark
        self.is_outdated = False
        """Whether the tree has a folder that isn't watched."""
        if not (shared := InotifyFD.get_instance()).is_alive():
            raise RuntimeError("inotify's thread isn't running")
        super().__init__(shared, os.fsencode(path), _WRITES, recursive)

    def on_event(self, event: InotifyEvent) -> None:
        if self.is_recursive and event.is_directory and (event.is_create or event.is_moved_to):
            self.is_outdated = True
        path = self._build_event_source_path(event)
        is_file = path and event.name and not event.is_directory
        self._mark(os.fsdecode(path) if path and is_file else None)

    def on_queue_overflow(self) -> None:
        self.is_outdated = True

    def on_events_lost(self) -> None:
        self._mark(None)


def start() -> None:
    """Take the two threads now, before workers may have taken all that the system allows."""
    InotifyFD.get_instance()
