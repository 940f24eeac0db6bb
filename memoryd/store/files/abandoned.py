"""Removing what a killed writer of our own had staged among a store's files.

`AnthropicMemory` stages at the top of the files, and holds that folder's lock meanwhile. So whoever
gets the lock knows that a staged file there will never be renamed, and that nobody was told that it
was saved. It would otherwise be a copy of a note that no erasure of the note's path could tell.
"""

from contextlib import suppress

from memoryd.model.runtimes import is_staged
from memoryd.store.store import Scan, Store


def without_staged(store: Store, scan: Scan) -> Scan:
    """Remove them and scan again. If that can't be done now, the next scan tries."""
    staged = [each.path for each in scan.files if "/" not in each.path and is_staged(each.path)]
    if not staged:
        return scan
    with suppress(OSError), store.files() as files:
        if files.try_lock():
            for path in staged:
                files.unlink(path)
            files.sync()
    return store.scan()
