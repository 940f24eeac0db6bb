"""Removing SQLite databases that a task may have open. See `files.removed` for what they need.

Whoever removes some calls `Removed.finish` afterwards, or `Removed.leave` for a home.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.fs import in_place, linux
from memoryd.model import groups
from memoryd.store.files import read, rewrites
from memoryd.store.files.removed import Removed


def among(folder: fs.Folder, entries: Iterable[fs.Entry]) -> list[str]:
    """With each empty file that is open, which is all that a connection makes at first."""
    found = []
    for entry in entries:
        if not entry.is_file or (entry.path.endswith(".lock") and not entry.stat.st_size):
            continue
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
def ending(
    removed: Removed, folder: fs.Folder, database: str, *, if_idle: bool = False
) -> Iterator[list[fs.Entry]]:
    """Around removing a database. Yields its files as they are now, which must all go.

    With `if_idle` it raises fs.Changed if a connection could still commit.
    """
    with ExitStack() as stack:
        file = _hold(removed, folder, database, stack)
        if if_idle and file and _could_commit(file):
            raise fs.Changed(folder.join(database))
        _hold(removed, folder, groups.index_of(database), stack, is_index=True)
        names = read.with_sidecars(folder, database)
        entries = (fs.Entry(name, found) for name in names if (found := folder.stat(name)))
        yield [entry for entry in entries if entry.is_file]


def _hold(
    removed: Removed, folder: fs.Folder, path: str, stack: ExitStack, *, is_index: bool = False
) -> in_place.File | None:
    with suppress(OSError):  # It isn't there, or isn't ours to write.
        file = stack.enter_context(in_place.opened_anyway(folder, path))
        return stack.enter_context(removed.removing(folder, path, file, is_index=is_index))
    return None


def _could_commit(file: in_place.File) -> bool:
    """With a write-ahead log, so could whoever has begun to read. Otherwise it takes our lock."""
    if groups.writes_ahead(file.read(0, groups.MODE_SIZE)):
        return not file.try_lock(*rewrites.LOCKS)
    if file.stat().st_size:
        return not file.try_lock(rewrites.LOCKS[0], 1)
    return linux.is_locked_for_writing(file.fd, rewrites.LOCKS[0], 1)


def remove(removed: Removed, folder: fs.Folder, database: str) -> None:
    with ending(removed, folder, database) as files:
        for entry in files:
            fs.remove_entry(folder, entry.path)


def remove_below(removed: Removed, folder: fs.Folder, tops: Iterable[str]) -> None:
    """Before removing these paths whole, which also meets whatever fails here."""
    for database in below(folder, tops):
        with suppress(OSError):
            remove(removed, folder, database)


def remove_at_rest(removed: Removed, home: fs.Folder, entries: Iterable[fs.Entry]) -> None:
    """Remove the files that are as they were seen. A database or `.git` goes whole, or stays."""
    seen = {entry.path: entry for entry in entries if entry.is_file}
    for paths in groups.grouped(seen, read.header_of(home)).values():
        with suppress(FileNotFoundError, fs.Changed):
            if all(seen[path].is_at_rest(home) for path in paths):
                _remove_group(removed, home, {path: seen[path] for path in paths})
        if any(seen[path].stat.st_nlink > 1 for path in paths):
            removed.leave(home.path)  # Or we would count as a writer of its next name.
    removed.leave(home.path)


def _remove_group(removed: Removed, home: fs.Folder, seen: Mapping[str, fs.Entry]) -> None:
    with ExitStack() as stack:
        indexes = []
        for database in among(home, seen.values()):
            for now in stack.enter_context(ending(removed, home, database, if_idle=True)):
                if now.path == groups.index_of(database):
                    indexes.append(now.path)
                elif not (now.path in seen and now.looks_like(seen[now.path])):
                    return
        # Without its database, an index would look like a note. And after a kill, a log or a ref
        # that is missing beside its database or `packed-refs` must have been folded into that.
        for path in *indexes, *sorted(seen):
            fs.remove_entry(home, path)
