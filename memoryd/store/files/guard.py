"""Not replacing a file with what was made from an older version of it.

Making the new file durable takes milliseconds. If a task saves meanwhile, the swap takes its file
back until that save is collected, and a task that reads just then builds on the older version.
So a writer that can begin again looks once more, just before the exchange.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from memoryd import fs
from memoryd.store.files.read import Seen, stamp_at

TRIES = 10

Guard = Callable[[], bool]
"""Whether the swap may go ahead."""


@contextmanager
def guarding(files: fs.Folder, path: str, *, is_strict: bool) -> Iterator[Guard]:
    """Around the read and the swap. Be strict only at first, since appends may never pause.

    After that, growth is taken for appends, which are collected.
    """
    with ExitStack() as stack:
        # While it is open, no file that replaces it can get its inode number.
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
            stack.enter_context(files.reading(path))
        found = files.stat(path)
        check = _is_unchanged if is_strict else _has_only_grown
        yield partial(check, fs.Entry(path, found), files) if found else lambda: False


def as_seen(files: fs.Folder, path: str, seen: Seen) -> Guard:
    """For a swap that is given up if a task has touched the file at all."""
    return lambda: stamp_at(files, path) == seen.stamp


def _is_unchanged(entry: fs.Entry, files: fs.Folder) -> bool:
    return entry.is_current(files)


def _has_only_grown(entry: fs.Entry, files: fs.Folder) -> bool:
    now, before = files.stat(entry.path), entry.stat
    is_longer = now is not None and now.st_ino == before.st_ino and now.st_size > before.st_size
    return is_longer or entry.is_current(files)
