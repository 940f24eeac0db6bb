"""Keeping a task's connection from bringing an erased database back.

SQLite opens a log only at its first read, and by name. So a connection that has the removed file
by its descriptor would use the log of the next file of that name, and copy old pages into it. Each
database is therefore removed by itself, with its logs, and blanked if someone still has it open.
"""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.store.files import journal, read

_FIRST_READ = journal.LOCKS[0], 1
"""The byte that each connection locks for a moment as it begins to read."""


def among(folder: fs.Folder, entries: Iterable[fs.Entry]) -> list[str]:
    found = []
    for entry in entries:
        with suppress(OSError):  # The removal says so, if that matters.
            if entry.is_file and read.is_database(folder, entry.path):
                found.append(entry.path)
    return found


@contextmanager
def ending(folder: fs.Folder, database: str) -> Iterator[list[fs.Entry]]:
    """Around removing a database. Yields its files as they are now, which must all go."""
    with ExitStack() as stack:
        with suppress(OSError):  # It has gone, or isn't ours to write.
            _hold(folder, database, stack)
        names = database, *groups.sidecar_names(database)
        entries = (fs.Entry(name, found) for name in names if (found := folder.stat(name)))
        yield [entry for entry in entries if entry.is_file]


def _hold(folder: fs.Folder, database: str, stack: ExitStack) -> None:
    file = stack.enter_context(in_place.opened_anyway(folder, database))
    file.try_lock(*_FIRST_READ)
    stack.callback(_blank, file)


def _blank(file: in_place.File) -> None:
    """It keeps its length. SQLite would delete the log of an empty one, and a map would fault."""
    with suppress(OSError):  # The erasure must go on, on a full or failing disk too.
        found = file.stat()
        if found.st_nlink == 0 and not file.hold_off_openers():
            for start in range(0, found.st_size, fs.CHUNK):
                file.write(start, bytes(min(fs.CHUNK, found.st_size - start)))


def remove_below(folder: fs.Folder, tops: Iterable[str]) -> None:
    """Before removing these paths whole, which also meets whatever fails here."""
    entries = []
    for top in tops:
        with suppress(OSError):
            entries += [fs.Entry(top, found)] if (found := folder.stat(top)) else []
            with folder.child(top) as inside:
                entries += fs.walk(inside, prefix=f"{top}/", on_error=lambda path, error: None)
    for database in among(folder, entries):
        with suppress(OSError), ending(folder, database) as files:
            for entry in files:
                fs.remove_entry(folder, entry.path)
