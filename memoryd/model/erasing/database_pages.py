"""Rejoining values that an SQLite file, or its log, has split between pages.

A long value runs on in an overflow page, which begins with the number of the next. Its first part
lies in a page of the tree, just before the number of the first overflow page. Deleted values count
too, so the tree isn't parsed: any four bytes that name an overflow page are taken for such a link.
"""

import re
from collections.abc import Callable, Iterable, Iterator

_DATABASE, _LOG = b"SQLite format 3\0", b"\x37\x7f\x06"
_LOG_HEADER, _FRAME_HEADER = 32, 24
_MOST_HELD = 16_000_000

Read = Callable[[], Iterable[bytes]]


def is_sqlite(start: bytes) -> bool:
    return start.startswith((_DATABASE, _LOG))


def seams(read: Read, reach: int) -> Iterator[bytes]:
    """What lies within `reach` bytes of each split, joined."""
    overflow = {number for number, page in _pages(read) if page[0] == 0}
    if not overflow:
        return
    link = re.compile(rb"\x00(?=[\x00-\x%02x](?!\x00\x00))" % min(max(overflow) >> 16, 255))
    tails: dict[int, set[bytes]] = {}
    held = 0
    for _, page in _pages(read):
        if page[0] == 0:
            links = [(0, len(page))]
        else:
            links = [(match.start(), match.start()) for match in link.finditer(page)]
        for at, end in links:
            if (number := int.from_bytes(page[at : at + 4])) in overflow:
                tails.setdefault(number, set()).add(page[max(0, end - reach) : end])
                held += reach
        if held > _MOST_HELD:
            yield from _joined(read, tails, reach)
            tails, held = {}, 0
    yield from _joined(read, tails, reach)


def _joined(read: Read, tails: dict[int, set[bytes]], reach: int) -> Iterator[bytes]:
    for number, page in _pages(read):
        for tail in tails.get(number, ()):
            yield b"\0\0" + tail + page[4 : 4 + reach]


def _pages(read: Read) -> Iterator[tuple[int, bytes]]:
    held, number, size, header = b"", 0, 0, 0
    for chunk in read():
        held += chunk
        if not size:
            if held.startswith(_LOG):
                size, header, held = int.from_bytes(held[8:12]), _FRAME_HEADER, held[_LOG_HEADER:]
            else:
                size = int.from_bytes(held[16:18])
            size = 65536 if size == 1 else size
            if not 512 <= size <= 65536:
                return
        whole = len(held) - len(held) % (header + size)
        for at in range(0, whole, header + size):
            number = int.from_bytes(held[at : at + 4]) if header else number + 1
            yield number, held[at + header : at + header + size]
        held = held[whole:]
