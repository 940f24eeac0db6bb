"""Keeping a task's connection from bringing an erased database back.

SQLite opens a log only at its first read, and by name. So a connection that has the removed file
by its descriptor would make a log beside the next file of that name, and copy old pages into it.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.fs import in_place, in_use
from memoryd.model import groups
from memoryd.store.files import journal, read

_FIRST_READ = journal.LOCKS[0], 1
"""The byte that each connection locks for a moment as it begins to read."""
_MOST_HELD = 64
"""Each takes two descriptors."""


@contextmanager
def ending(folder: fs.Folder, taken: Collection[fs.Entry]) -> Iterator[list[fs.Entry]]:
    """Around removing these. Yields the sidecars that have come since, which must go too."""
    paths = {entry.path for entry in taken}
    databases = [e.path for e in taken if e.is_file and _is_database(folder, e.path)]
    databases.sort(key=lambda path: not in_use.may_have_writer(folder, path))
    with ExitStack() as stack:
        held = [file for path in databases[:_MOST_HELD] if (file := _hold(folder, path, stack))]
        names = {name for path in databases for name in groups.sidecar_names(path)} - paths
        entries = (fs.Entry(name, found) for name in sorted(names) if (found := folder.stat(name)))
        try:
            yield [entry for entry in entries if entry.is_file]
        finally:
            for file in held:
                with suppress(OSError):  # The erasure must go on, on a full or failing disk too.
                    if file.stat().st_nlink == 0:
                        file.write(0, bytes(groups.HEADER_SIZE))  # SQLite now refuses it.


def ending_below(folder: fs.Folder, tops: Iterable[str]) -> AbstractContextManager[object]:
    """Around removing these paths, with all that they hold."""
    entries = []
    for top in tops:
        with suppress(OSError):
            entries += [fs.Entry(top, found)] if (found := folder.stat(top)) else []
            with folder.child(top) as inside:
                entries += fs.walk(inside, prefix=f"{top}/", on_error=lambda path, error: None)
    return ending(folder, entries)


def _is_database(folder: fs.Folder, path: str) -> bool:
    with suppress(OSError):
        return read.is_database(folder, path)
    return False


def _hold(folder: fs.Folder, path: str, stack: ExitStack) -> in_place.File | None:
    with suppress(OSError):  # It has gone, or nobody can write it.
        file = stack.enter_context(in_place.opened(folder, path))
        file.try_lock(*_FIRST_READ)
        return file
    return None
