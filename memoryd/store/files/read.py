"""Reading files while an agent may be writing them, and never tearing a database."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from memoryd import fs
from memoryd.model.errors import StoreBusy
from memoryd.store.files import edit

T = TypeVar("T")

_MAGIC = b"SQLite format 3\0"
_TRIES = 20
# The bytes that an SQLite reader locks. On the database they hold off commits in rollback mode.
# On its -shm file they let commits go on, but hold off checkpoints and the reuse of the log.
_SHARED = 0x40000002, 510
_READ_MARKS = (123, 1), (127, 1)


def is_database(files: fs.Folder, path: str) -> bool:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
        return files.read(path, len(_MAGIC)) == _MAGIC
    return False


def read_file(
    files: fs.Folder, path: str, take: Callable[[fs.Entry], T]
) -> list[tuple[fs.Entry, T]]:
    """What `take` made of the file, unless it has gone. One that never rests is taken as it is."""
    taken = []
    for _ in range(3):
        try:
            taken = [(entry, take(entry)) for entry in _entries(files, [path])]
        except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
            continue
        if all(entry.is_current(files) for entry, _ in taken):
            break
    return taken


def read_database(
    files: fs.Folder, path: str, take: Callable[[fs.Entry], T]
) -> list[tuple[fs.Entry, T]]:
    """The same for a database and its log, with every committed row. Raises fs.Changed."""
    for attempt in range(_TRIES):
        time.sleep(0.002 * attempt)
        with suppress(BlockingIOError, FileNotFoundError), _as_reader(files, path):
            paths = [each for each in edit.members(files, path) if each != f"{path}-shm"]
            taken = [(entry, take(entry)) for entry in _entries(files, paths)]
            if taken and taken[0][0].is_current(files):
                return taken
    raise fs.Changed(files.join(path))


@contextmanager
def _as_reader(files: fs.Folder, path: str) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(files.sharing(path, [_SHARED]))
        if files.is_file(f"{path}-shm"):
            stack.enter_context(files.sharing(f"{path}-shm", _READ_MARKS))
        yield


def _entries(files: fs.Folder, paths: Iterable[str]) -> list[fs.Entry]:
    entries = (fs.Entry(path, found) for path in paths if (found := files.stat(path)))
    return [entry for entry in entries if entry.is_file]


def split(files: fs.Folder, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """The databases among these paths or behind their sidecars, and the other files."""
    databases: dict[str, None] = {}
    others = []
    for path in paths:
        if is_database(files, base := edit.database_of(path)):
            databases[base] = None
        else:
            others.append(path)
    return list(databases), others


def transfer(
    source: fs.Folder, paths: Iterable[str], target: fs.Folder, rename: Callable[[str], str] = str
) -> dict[str, fs.Entry]:
    """Copy files that may be in use, durably. Returns each source entry by its new path."""

    def take(entry: fs.Entry) -> None:
        target.unlink(path := rename(entry.path))
        mode, mtime_ns = entry.stat.st_mode | 0o400, entry.stat.st_mtime_ns
        target.write(path, source.chunks(entry.path), mode=mode, mtime_ns=mtime_ns, sync=False)
        target.chown(path, target.owner())

    databases, others = split(source, paths)
    taken = [each for path in others for each in read_file(source, path, take)]
    taken += [each for path in databases for each in read_database(source, path, take)]
    copied = {rename(entry.path): entry for entry, _ in taken}
    fs.sync_files(target, copied)
    edit.sync_parents(target, copied)
    return copied


def copy(files: fs.Folder, entries: Sequence[fs.Entry], target: fs.Folder) -> None:
    """The same for a whole tree, with its empty folders."""
    for folder in (folders := [entry.path for entry in entries if entry.is_folder]):
        target.mkdir(folder)
    try:
        kept = transfer(files, (entry.path for entry in entries if entry.is_file), target)
    except fs.Changed as error:
        raise StoreBusy(f"the database {error.filename} stays locked. Try again.") from None
    for entry in list(fs.walk(target)):
        if entry.is_file and entry.path not in kept:  # It went while we copied it.
            target.unlink(entry.path)
    fs.sync_paths(target, ["", *folders])


def stamp(entry: fs.Entry) -> str:
    return ":".join(map(str, entry.version))


def has_reliable_stamp(entry: fs.Entry) -> bool:
    """Whether a further write would show in its ctime, which moves only in ticks."""
    ctime = entry.stat.st_ctime_ns
    tick = 2 * 10**9 if ctime % 10**9 == 0 else 2 * 10**7
    return time.time_ns() - ctime > tick


def fingerprint(entries: Iterable[fs.Entry]) -> str:
    lines = (os.fsencode(f"{entry.path}\0{stamp(entry)}\0") for entry in entries)
    return hashlib.sha256(b"".join(lines)).hexdigest()[:32]
