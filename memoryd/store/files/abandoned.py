"""Removing what a killed writer of our own had staged or locked among a store's files.

`AnthropicMemory` stages at the top of the files, and holds that folder's lock meanwhile. So whoever
gets the lock knows that a staged file there will never be renamed, and that nobody was told that it
was saved. It would otherwise be a copy of a note that no erasure of the note's path could tell.

The daemon holds git's locks only under the store's lock, so one of its own in a scan is left over.
"""

from contextlib import suppress

from memoryd.model.groups import is_git_lock
from memoryd.model.runtimes import is_staged
from memoryd.store.files import edit, repositories
from memoryd.store.store import Scan, Store


def without_staged(store: Store, scan: Scan) -> Scan:
    """Remove them and scan again. If that can't be done now, the next scan tries."""
    staged = [each.path for each in scan.files if "/" not in each.path and is_staged(each.path)]
    locks = [each.path for each in scan.files if is_git_lock(each.path)]
    if not (staged or locks):
        return scan
    with suppress(OSError), store.files() as files:
        left = [path for path in locks if repositories.is_our_lock(files, path)]
        if not (staged or left):
            return scan
        if staged and files.try_lock():
            left += staged
        for path in left:
            files.unlink(path)
        edit.sync_parents(files, left)
    return store.scan()
