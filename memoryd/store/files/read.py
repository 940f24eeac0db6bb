"""Reading files while an agent may be writing them, and never tearing a database."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Self, TypeVar

from memoryd import fs
from memoryd.fs import linux
from memoryd.model import groups, merge
from memoryd.model.errors import StorageFailed, StoreBusy
from memoryd.store.files import edit

T = TypeVar("T")

_TRIES = 20
_UNNOTICED_TRIES = 7
_LOG_HEADER = 32
# The bytes that an SQLite reader locks. On the database they hold off commits in rollback mode.
# On its log's index they let commits go on, but hold off checkpoints and the reuse of the log.
_SHARED = 0x40000002, 510
_READ_MARKS = (123, 1), (127, 1)


@dataclass(frozen=True)
class Seen:
    """The content that was read of a file. Whatever else the file holds has yet to be kept."""

    size: int
    digest: str
    text: bytes | None
    """The content, if it can be merged."""
    stamp: str | None = None
    """The file's, from before it was read."""

    @classmethod
    def of(cls, files: fs.Folder, path: str) -> Self:
        before = stamp_at(files, path)
        return cls.of_chunks(files.chunks(path), before)

    @classmethod
    def with_content(cls, files: fs.Folder, path: str) -> tuple[Self, bytes]:
        before = stamp_at(files, path)
        content = files.read(path)
        return cls.of_chunks([content], before), content

    @classmethod
    def of_chunks(cls, chunks: Iterable[bytes], stamp: str | None = None) -> Self:
        digest, size, start = hashlib.sha256(), 0, b""
        for chunk in chunks:
            digest.update(chunk)
            size += len(chunk)
            if size <= merge.MAX_SIZE:
                start += chunk
        text = start if size == len(start) and merge.is_text(start) else None
        return cls(size, digest.hexdigest(), text, stamp)


def see(files: fs.Folder, path: str) -> Seen | None:
    """None if no regular file is there."""
    with suppress(FileNotFoundError, NotADirectoryError, fs.NotRegular):
        if files.is_file(path):
            return Seen.of(files, path)
    return None


def header_of(files: fs.Folder) -> groups.Header:
    return partial(_header, files)


def _header(files: fs.Folder, path: str) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
        return files.read(path, groups.HEADER_SIZE)
    return b""


def is_database(files: fs.Folder, path: str) -> bool:
    return groups.is_database(_header(files, path))


def members(files: fs.Folder, group: str, *others: groups.Header) -> list[str]:
    """The regular files that a folder has of a group, or would have beside these other sides."""
    if group.rpartition("/")[2] == ".git" and files.is_folder(group):
        with files.child(group) as git:
            return [entry.path for entry in fs.walk(git, prefix=f"{group}/") if entry.is_file]
    if groups.in_git(group):
        return [group] if files.is_file(group) else []
    return with_sidecars(files, group, *others)


def with_sidecars(files: fs.Folder, path: str, *others: groups.Header) -> list[str]:
    """Those that are there, also in a repository."""
    present = filter(files.is_file, (path, *groups.sidecar_names(path)))
    return [each for each in present if groups.covers(path, each, header_of(files), *others)]


def read_file(
    files: fs.Folder, path: str, take: Callable[[fs.Entry], T]
) -> list[tuple[fs.Entry, T]]:
    """What `take` made of the file, unless it has gone. One that never rests is taken as it is."""
    taken = None
    for _ in range(3):
        try:
            taken = [(entry, take(entry)) for entry in _entries(files, [path])]
        except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
            taken = None
            continue
        if all(entry.is_current(files) for entry, _ in taken):
            break
    if taken is None and files.is_file(path):
        raise fs.Changed(files.join(path))  # It keeps coming back, so it wasn't deleted.
    return taken or []


def read_database(
    files: fs.Folder, path: str, take: Callable[[fs.Entry], T]
) -> list[tuple[fs.Entry, T]]:
    """The same for a database and its log, with every committed row. Raises fs.Changed."""
    for attempt in range(_TRIES):
        time.sleep(0.002 * attempt)
        reading = _unnoticed if attempt < _UNNOTICED_TRIES else as_reader
        with suppress(BlockingIOError, FileNotFoundError), reading(files, path):
            paths = [each for each in members(files, path) if each != groups.index_of(path)]
            taken = [(entry, take(entry)) for entry in _entries(files, paths)]
            if taken and taken[0][0].is_current(files):
                return taken
    raise fs.Changed(files.join(path))


@contextmanager
def _unnoticed(files: fs.Folder, path: str) -> Iterator[None]:
    """With no lock on a database that has a write-ahead log. It must then stay unwritten.

    Beside a reader's lock, its last connection would close without folding the log in. A task that
    then moved or replaced the database alone would lose those rows.
    """
    with files.reading(path) as file:
        entry = fs.Entry(path, os.fstat(file.fileno()))
        if not groups.writes_ahead(file.read(groups.MODE_SIZE)):
            with as_reader(files, path):
                yield
            return
        if _is_fresh(entry) or linux.is_locked_for_writing(file.fileno(), *_SHARED):
            raise BlockingIOError
        with _holding_log_still(files, path):
            start = _start_of_log(files, path)
            yield
        if not (entry.is_current(files) and _start_of_log(files, path).startswith(start)):
            raise BlockingIOError


def _start_of_log(files: fs.Folder, path: str) -> bytes:
    """It changes if the log is begun anew, as a connection with an exclusive lock may do."""
    return files.read(log, _LOG_HEADER) if files.is_file(log := groups.log_of(path)) else b""


@contextmanager
def as_reader(files: fs.Folder, path: str) -> Iterator[None]:
    with files.sharing(path, [_SHARED]), _holding_log_still(files, path):
        yield


def _holding_log_still(files: fs.Folder, path: str) -> AbstractContextManager[None]:
    index = groups.index_of(path)
    return files.sharing(index, _READ_MARKS) if files.is_file(index) else nullcontext()


def _entries(files: fs.Folder, paths: Iterable[str]) -> list[fs.Entry]:
    entries = (fs.Entry(path, found) for path in paths if (found := files.stat(path)))
    return [entry for entry in entries if entry.is_file]


def database_at(files: fs.Folder, path: str) -> str | None:
    """The path if it is a database, or the database that is there and has it as a sidecar."""
    database = groups.database_of(path, header_of(files)) or path
    return database if is_database(files, database) else None


@dataclass
class Transferred:
    """What became of the files that were to be copied."""

    copied: dict[str, fs.Entry] = field(default_factory=dict)
    """Each source entry, by its new path."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by path in the source. Nothing of such a file's group was copied."""
    unsteady: list[str] = field(default_factory=list)
    """The paths in the source that never stopped changing, and were copied as they were."""

    def source_of(self, path: str) -> tuple[str, str | None]:
        """A copied file's path there, and its stamp unless it kept changing."""
        entry = self.copied[path]
        return entry.path, None if entry.path in self.unsteady else stamp(entry)


Sift = Callable[[str, Iterable[bytes]], AbstractContextManager[Iterable[bytes] | None]]
"""Given a file's new path and its content: what to write there, or None to leave it out."""


def as_it_is(path: str, chunks: Iterable[bytes]) -> AbstractContextManager[Iterable[bytes]]:
    return nullcontext(chunks)


def renaming(names: Mapping[str, str]) -> Callable[[str], str]:
    """For `transfer`: each path's new one, also that of a log that has appeared since."""

    def rename(path: str) -> str:
        database = groups.owner_of(path)
        return names.get(path) or names[database] + path.removeprefix(database)

    return rename


def transfer(
    source: fs.Folder,
    paths: Iterable[str],
    target: fs.Folder,
    rename: Callable[[str], str] = str,
    sift: Sift = as_it_is,
) -> Transferred:
    """Copy files that may be in use, durably. Raises fs.Changed if a database stays locked."""
    result, begun = Transferred(), set()

    def take(entry: fs.Entry) -> bool:
        begun.add(path := rename(entry.path))
        target.unlink(path)
        mode, mtime_ns = entry.stat.st_mode | 0o400, entry.stat.st_mtime_ns
        with sift(path, source.chunks(entry.path)) as chunks:
            if chunks is not None:
                target.write(path, chunks, mode=mode, mtime_ns=mtime_ns, sync=False)
                target.chown(path, target.owner())
        return chunks is not None

    readers = {}
    for path in paths:
        database = database_at(source, path)
        readers[database or path] = read_database if database else read_file
    taken: list[fs.Entry] = []
    for path, reader in readers.items():
        try:
            entries = [entry for entry, is_written in reader(source, path, take) if is_written]
            if reader is read_file and entries and not entries[0].is_current(source):
                result.unsteady.append(path)
        except PermissionError as error:
            if not str(error.filename).startswith(source.join(path.partition("/")[0])):
                raise
            result.unreadable[path] = error.strerror or str(error)
        else:
            taken += entries
    for entry in taken:
        if not groups.is_hidden(entry.path, result.unreadable, header_of(source)):
            result.copied[rename(entry.path)] = entry
    # Such as a log that went between two tries, which must never meet the newer database.
    for path in begun - result.copied.keys():
        target.unlink(path)
    fs.sync_files(target, result.copied)
    edit.sync_parents(target, result.copied)
    return result


def copy(files: fs.Folder, entries: Sequence[fs.Entry], target: fs.Folder) -> Transferred:
    """The same for a whole tree, with its empty folders. Raises unless all of it can be read."""
    for folder in (folders := [entry.path for entry in entries if entry.is_folder]):
        target.mkdir(folder)
    try:
        result = transfer(files, (entry.path for entry in entries if entry.is_file), target)
    except fs.Changed as error:
        why = "stays locked, or keeps moving"
        raise StoreBusy(f"{error.filename} {why}, and can't be copied. Try again.") from None
    for path, cause in result.unreadable.items():
        raise StorageFailed(f"{files.join(path)}: {cause}. Make it readable, and retry.")
    fs.sync_paths(target, ["", *folders])
    return result


def stamp(entry: fs.Entry) -> str:
    """Changes with every write, once `has_reliable_stamp` says so."""
    return ":".join(map(str, entry.version))


def ctime_ns_of(stamp: str) -> int:
    return int(stamp.rpartition(":")[2])


def versions(entries: Iterable[fs.Entry]) -> set[tuple[str, object]]:
    """For comparing two listings."""
    return {(entry.path, entry.version) for entry in entries}


def stamp_at(files: fs.Folder, path: str) -> str | None:
    found = files.stat(path)
    return stamp(fs.Entry(path, found)) if found else None


def has_reliable_stamp(entry: fs.Entry) -> bool:
    """Whether a further write would show in its ctime, which moves only in ticks."""
    return not _is_fresh(entry)


def _is_fresh(entry: fs.Entry) -> bool:
    ctime = entry.stat.st_ctime_ns
    return time.time_ns() - ctime <= tick_of(ctime)


def tick_of(ctime_ns: int) -> int:
    """The longest that the filesystem which gave this ctime may take to give another."""
    return 2 * 10**9 if ctime_ns % 10**9 == 0 else 2 * 10**7


def fingerprint(entries: Iterable[fs.Entry]) -> str:
    lines = (os.fsencode(f"{entry.path}\0{stamp(entry)}\0") for entry in entries)
    return hashlib.sha256(b"".join(lines)).hexdigest()[:32]
