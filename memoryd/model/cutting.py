"""Cutting content into pieces, so that two versions of a file have most of theirs in common.

A database changes in place, so it is cut between pages. Anything else may have bytes inserted, so
the content chooses each cut: it falls after the line with the highest checksum within reach. A few
pieces past a change, the cuts therefore fall where they did before.

Where the cuts fall is no part of the format. Other cuts would only share less with stored pieces.
"""

import zlib
from collections.abc import Iterable, Iterator

from memoryd.model import groups

SMALLEST = 8 * 1024
"""Only the last piece may be smaller."""
LARGEST = 24 * 1024
_PAGES = 16 * 1024
_SEPARATORS = b"\n", b",", b" "
"""The others stand in for line ends where there are none, as in compact JSON."""


def cut(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """The same pieces however the content is chunked. Up to `LARGEST` bytes are a single one."""
    held, is_paged = b"", None
    for chunk in chunks:
        held, start = held + chunk, 0
        while len(held) - start > LARGEST:
            if is_paged is None:
                header = held[: groups.HEADER_SIZE]
                is_paged = groups.is_database(header) or groups.is_log(header)
            end = start + _PAGES if is_paged else _end(held, start)
            yield held[start:end]
            start = end
        held = held[start:]
    yield held


def _end(content: bytes, start: int) -> int:
    reach = content[start + SMALLEST : start + LARGEST]
    for separator in _SEPARATORS:
        if whole_lines := reach.split(separator)[1:-1]:
            chosen = separator + max(whole_lines, key=zlib.crc32) + separator
            return start + SMALLEST + reach.index(chosen) + len(chosen)
    return start + LARGEST
