"""Rewriting an SQLite database in place, so that no crash leaves it torn.

SQLite copies the pages of a rollback journal into its database before it reads anything. Ours
holds the new pages and not the old ones. So once it lies there the database counts as the new one,
whether we finish the rewrite or the next program that opens it does.

The format is that of "The Rollback Journal" in SQLite's file format. The unused rest of its header
has our mark, and the new file's exact size and mode.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.store.files import edit

LOCKS = 0x40000000, 512
"""The bytes of a database that SQLite locks. They are in a page that it never uses."""

_HEADER = struct.Struct(">8sIIIII8sQI")
_HEADER_SIZE = 4096
_MARK = b"memoryd\0"
_ALL_THAT_FOLLOW = 0xFFFFFFFF
_NUMBER = struct.Struct(">I")
_PAGE_SIZES = [512 << step for step in range(8)]


def between(old: in_place.File, new: in_place.File, mode: int) -> Iterator[bytes]:
    """A journal with the pages that differ."""
    size, page_size = new.stat().st_size, _page_size(new)
    count = -(-size // page_size)
    fields = groups.JOURNAL_HEADER, _ALL_THAT_FOLLOW, 0, count, _HEADER_SIZE, page_size
    yield _HEADER.pack(*fields, _MARK, size, mode).ljust(_HEADER_SIZE, b"\0")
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


def play(files: fs.Folder, path: str, database: in_place.File) -> None:
    """Make the database what the journal at this path says, if that is one of ours."""
    with files.reading(path) as journal:
        header = journal.read(_HEADER_SIZE).ljust(_HEADER_SIZE, b"\0")
        *_, page_size, mark, size, mode = _HEADER.unpack_from(header)
        if mark != _MARK or page_size not in _PAGE_SIZES:
            return
        while number := journal.read(_NUMBER.size):
            page = journal.read(page_size + _NUMBER.size)[:page_size]
            database.write((int.from_bytes(number) - 1) * page_size, page)
    database.set_size(size)
    database.set_mode(mode)
    database.sync()
    files.unlink(path)
    # If it came back after a power cut, it would write over later commits.
    edit.sync_parents(files, [path])


def finish(files: fs.Folder, path: str) -> None:
    """End a rewrite that was cut off, if this is its journal. What we can't do, SQLite will."""
    if path == groups.journal_of(database := groups.owner_of(path)):
        with suppress(OSError), in_place.opened(files, database) as file:
            if file.stat().st_nlink == 1 and file.try_lock(*LOCKS):
                play(files, path, file)
