"""Removing SQLite databases that a task may have open. See `files.removed` for what they need."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.store.files import read
from memoryd.store.files.removed import Removed


def among(folder: fs.Folder, entries: Iterable[fs.Entry]) -> list[str]:
    found = []
    for entry in entries:
        with suppress(OSError):  # The removal says so, if that matters.
            if entry.is_file and read.is_database(folder, entry.path):
                found.append(entry.path)
    return found


def below(folder: fs.Folder, tops: Iterable[str]) -> list[str]:
    entries = []
    for top in tops:
        with suppress(OSError):
            entries += [fs.Entry(top, found)] if (found := folder.stat(top)) else []
            with folder.child(top) as inside:
                entries += fs.walk(inside, prefix=f"{top}/", on_error=lambda path, error: None)
    return among(folder, entries)


@contextmanager
def ending(removed: Removed, folder: fs.Folder, database: str) -> Iterator[list[fs.Entry]]:
    """Around removing a database. Yields its files as they are now, which must all go."""
    with ExitStack() as stack:
        _hold(removed, folder, database, stack)
        names = database, *groups.sidecar_names(database)
        entries = (fs.Entry(name, found) for name in names if (found := folder.stat(name)))
        yield [entry for entry in entries if entry.is_file]


def _hold(removed: Removed, folder: fs.Folder, database: str, stack: ExitStack) -> None:
    for path in database, groups.index_of(database):
        with suppress(OSError):  # It isn't there, or isn't ours to write.
            file = stack.enter_context(in_place.opened_anyway(folder, path))
            stack.enter_context(removed.removing(folder, path, file, is_index=path != database))


def remove(removed: Removed, folder: fs.Folder, database: str) -> None:
    with ending(removed, folder, database) as files:
        for entry in files:
            fs.remove_entry(folder, entry.path)


def remove_below(removed: Removed, folder: fs.Folder, tops: Iterable[str]) -> None:
    """Before removing these paths whole, which also meets whatever fails here."""
    for database in (found := below(folder, tops)):
        with suppress(OSError):
            remove(removed, folder, database)
    if found:
        removed.finish()
