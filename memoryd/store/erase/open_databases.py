"""Removing SQLite databases that a task may have open. See `files.removed` for what they need."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.store.files import read
from memoryd.store.files.removed import Removed


def among(folder: fs.Folder, entries: Iterable[fs.Entry]) -> list[str]:
    """With each empty file that is open, which is all that a connection makes at first."""
    found = []
    for entry in (each for each in entries if each.is_file):
        with suppress(OSError):  # The removal says so, if that matters.
            tell = read.is_database if entry.stat.st_size else is_open
            if tell(folder, entry.path):
                found.append(entry.path)
    return found


def is_open(folder: fs.Folder, path: str) -> bool:
    """Even only to read."""
    with suppress(OSError), folder.reading(path) as file:
        return in_place.File(file.fileno()).hold_off_openers() is False
    return False


def require_closed(folder: fs.Folder, tops: Iterable[str], error: type[Exception]) -> None:
    """Before these paths are moved, since a connection would use the logs of what follows them."""
    for path in below(folder, tops):
        if is_open(folder, path):
            raise error(f"a process has {folder.join(path)} open. End it, and retry.")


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
        names = read.members(folder, database)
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


def remove_at_rest(removed: Removed, folder: fs.Folder, seen: Sequence[fs.Entry]) -> set[str]:
    """Remove each database that is still as it was seen, with all its logs.

    Returns the paths of all the databases and their sidecars, which are left to nobody else. Call
    `Removed.finish` afterwards.
    """
    by_path, met = {entry.path: entry for entry in seen}, set()
    for database in among(folder, seen):
        paths = [each for each in read.members(folder, database) if each in by_path]
        met.update(paths)
        with suppress(FileNotFoundError):
            if all(by_path[path].is_at_rest(folder) for path in paths):
                _remove_unchanged(removed, folder, database, {p: by_path[p] for p in paths})
    return met


def _remove_unchanged(
    removed: Removed, folder: fs.Folder, database: str, seen: Mapping[str, fs.Entry]
) -> None:
    with ending(removed, folder, database) as files:
        kept = [each for each in files if each.path != groups.index_of(database)]
        if all(each.path in seen and each.looks_like(seen[each.path]) for each in kept):
            # Without its database, an index of the log would look like a note.
            for entry in sorted(files, key=lambda each: each in kept):
                fs.remove_entry(folder, entry.path)
