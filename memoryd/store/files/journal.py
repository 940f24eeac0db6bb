"""Rewriting an SQLite database in place, so that no crash leaves it torn.

SQLite copies the pages of a rollback journal into its database before it reads anything. Ours
holds the new pages and not the old ones. So once it lies there the database counts as the new one,
whether we finish the rewrite or the next program that opens it does.

The format is that of "The Rollback Journal" in SQLite's file format. The unused rest of its header
has our mark, and a `_Rewrite` as JSON.
"""

import json
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.store.files import edit

LOCKS = 0x40000000, 512
"""The bytes of a database that SQLite locks. They are in a page that it never uses."""

_SQLITES = struct.Struct(">8sIIIII")
_HEADER_SIZE = 4096
_MARK = b"memoryd\0"
_ALL_THAT_FOLLOW = 0xFFFFFFFF
_NUMBER = struct.Struct(">I")
_PAGE_SIZES = [512 << step for step in range(8)]


@dataclass(frozen=True)
class _Rewrite:
    """What our journals say beyond SQLite's."""

    page_size: int
    size: int
    mode: int
    folder: str
    file: str
    """The identities of `files/` and of the database."""
    starts: list[str]
    """How the old and the new content begin."""

    def is_of(self, files: fs.Folder, path: str, database: in_place.File) -> bool:
        """A state folder that was copied elsewhere has other identities throughout."""
        is_another = files.has_identity(self.folder) and not files.has_identity(self.file, path)
        return not is_another and _start(database) in self.starts


def between(files: fs.Folder, path: str, old: in_place.File, new: in_place.File) -> Iterator[bytes]:
    """A journal with the pages that differ."""
    found, page_size = new.stat(), _page_size(new)
    count = -(-found.st_size // page_size)
    identities, starts = (files.identity(), files.identity(path)), [_start(old), _start(new)]
    ours = _Rewrite(page_size, found.st_size, found.st_mode, *identities, starts)
    header = _SQLITES.pack(
        groups.JOURNAL_HEADER, _ALL_THAT_FOLLOW, 0, count, _HEADER_SIZE, page_size
    )
    yield (header + _MARK + json.dumps(asdict(ours)).encode()).ljust(_HEADER_SIZE, b"\0")
    # SQLite takes the page with its locks for the journal's end, so that one goes last.
    for index in sorted(range(count), key=lambda each: each == LOCKS[0] // page_size):
        before, page = (
            side.read(index * page_size, page_size).ljust(page_size, b"\0") for side in (old, new)
        )
        if page != before:
            checksum = sum(page[-200:0:-200])
            yield _NUMBER.pack(index + 1) + page + _NUMBER.pack(checksum)


def _page_size(database: in_place.File) -> int:
    """Any will do for a damaged one."""
    stated = int.from_bytes(database.read(16, 2))
    return stated if stated in _PAGE_SIZES else _PAGE_SIZES[-1]


def _start(database: in_place.File) -> str:
    return database.read(0, 100).rstrip(b"\0").hex()


def _rewrite_in(files: fs.Folder, path: str) -> _Rewrite | None:
    """SQLite may have blanked its own part of a journal that it has played."""
    header = files.read(path, _HEADER_SIZE)
    ours = header[_SQLITES.size :].rstrip(b"\0")
    if header.startswith(groups.JOURNAL_HEADER) and ours.startswith(_MARK):
        with suppress(ValueError, TypeError):
            return _Rewrite(**json.loads(ours.removeprefix(_MARK)))
    return None


def play(files: fs.Folder, path: str, database: in_place.File) -> None:
    """Make the database what the journal at this path says, if that is one of ours."""
    if (rewrite := _rewrite_in(files, path)) is None:
        return
    page_size = rewrite.page_size
    with files.reading(path) as journal:
        journal.seek(_HEADER_SIZE)
        while number := journal.read(_NUMBER.size):
            page = journal.read(page_size + _NUMBER.size)[:page_size]
            database.write((int.from_bytes(number) - 1) * page_size, page)
    database.set_size(rewrite.size)
    database.set_mode(rewrite.mode)
    database.sync()
    _remove(files, path)


def _remove(files: fs.Folder, path: str) -> None:
    files.unlink(path)
    # If it came back after a power cut, it would write over later commits.
    edit.sync_parents(files, [path])


def finish(files: fs.Folder, path: str) -> None:
    """End a rewrite that was cut off, if this is its journal. What we can't do, SQLite will."""
    if path != groups.journal_of(database := groups.owner_of(path)):
        return
    with suppress(OSError), in_place.opened_anyway(files, database) as file:
        if file.try_lock(*LOCKS) and (rewrite := _rewrite_in(files, path)):
            if not rewrite.is_of(files, database, file):  # A task has saved another there.
                _remove(files, path)
            elif file.stat().st_nlink == 1:
                play(files, path, file)
