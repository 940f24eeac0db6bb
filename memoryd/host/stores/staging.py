"""The state folder's `staging/`, where work is built before one rename publishes it."""

import os
import re
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.model.names import StoreName
from memoryd.store.store import staging

NAME = re.compile("[0-9a-f]{16}-[0-9a-f]{16}")
"""A store's key, and a random part."""
_NOBODY = "0" * 16
_LOCK_WAIT = 300


def scratch(root: fs.Folder) -> AbstractContextManager[fs.Folder]:
    """A folder for work that belongs to no one store yet."""
    return staging(root.join("staging"), _NOBODY)


def is_abandoned(root: fs.Folder, entry: str) -> bool:
    with suppress(FileNotFoundError), root.child(f"staging/{entry}") as folder:
        # An empty one may be about to be locked, or its owner may have just finished.
        return bool(folder.names() and folder.try_lock() and folder.names())
    return False


def clear(root: fs.Folder, name: StoreName) -> None:
    """Remove what is this store's, and whatever was abandoned.

    A failed fork or a later rename leaves one store's memory under another's key.
    """
    with root.child("staging") as folder:
        folder.lock(_LOCK_WAIT)  # Another store's erasure may be removing the same folder.
        for entry in filter(NAME.fullmatch, folder.names()):
            if entry.startswith(name.key) or is_abandoned(root, entry):
                fs.remove_tree(folder, entry)


def clear_all(root: fs.Folder) -> None:
    """At a start, when no work is under way."""
    with root.child("staging") as folder:
        for entry in filter(NAME.fullmatch, folder.names()):
            with suppress(OSError):  # `check` reports what stays.
                fs.remove_tree(folder, entry)


@dataclass
class Sweeper:
    """Removes abandoned folders while the daemon runs.

    Nearly all work is brief, so it looks only into those that the sweep before has seen too.
    """

    _root: fs.Folder
    _seen: set[str] = field(default_factory=set)

    def sweep(self) -> None:
        with suppress(OSError):  # The next sweep tries again.
            found = set(filter(NAME.fullmatch, os.listdir(self._root.join("staging"))))
            lasting, self._seen = found & self._seen, found
            for entry in lasting:
                with suppress(OSError):  # `check` reports what stays.
                    self._remove_if_abandoned(entry)

    def _remove_if_abandoned(self, entry: str) -> None:
        with self._root.child("staging") as folder:
            # Or an erasure could take our look at the entry for its owner's lock, and leave it.
            if folder.try_lock() and is_abandoned(self._root, entry):
                fs.remove_tree(folder, entry)
