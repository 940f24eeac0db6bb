"""A file's bytes, taken apart into windows of bounded size in which to look for a text."""

import codecs
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Self

from memoryd.model.erasing import database_pages, spellings

_SIZE = 1 << 20
_OVERLAP = 1 << 14
"""Room for the white space inside a match, beyond what the text's own length needs."""
_LONGEST_CHARACTER = 12
"""A surrogate pair, escaped."""
_GIT_OBJECT = re.compile(r"(^|/)\.git/objects/[0-9a-f]{2}/")
_CONTINUATION = bytes(range(0x80, 0xC0))
_BOMS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
LEAST_FOR_A_GUESS = 3
"""A shorter text would be found by chance in an encoding that nothing declares."""


@dataclass(frozen=True)
class Window:
    """Some bytes of a content, which begin and end between characters of UTF-8."""

    data: bytes
    offset: int = 0
    declared: str | None = None
    """The kind of UTF-16 that the content's BOM names."""

    @cached_property
    def is_binary(self) -> bool:
        return b"\0" in self.data

    @cached_property
    def _is_utf8(self) -> bool:
        try:
            self.data.decode()
        except UnicodeDecodeError:
            return False
        return True

    @cached_property
    def utf32(self) -> str | None:
        """Next to nothing else is valid as that, so it needs no BOM."""
        if not self.is_binary:
            return None
        data = self.data[-self.offset % 4 :]
        for encoding in "utf-32-le", "utf-32-be":
            with suppress(UnicodeDecodeError):
                return data[: len(data) // 4 * 4].decode(encoding)
        return None

    @property
    def is_in_unknown_encoding(self) -> bool:
        return not (self.is_binary or self.declared or self._is_utf8)

    def narrow(self, length: int) -> Iterator[tuple[str, spellings.Step]]:
        """As UTF-8 and Windows-1252, for a text of this length. Each with the step that gave it."""
        if self.declared and length < LEAST_FOR_A_GUESS:
            return
        yield (text := spellings.decode(self.data)), spellings.UTF8
        if not (self.is_binary or self._is_utf8):
            by_line = spellings.WINDOWS_LINES(self.data.decode("latin-1"))
            if by_line != text:
                yield by_line, spellings.WINDOWS_LINES

    def wide(self, length: int) -> Iterator[str]:
        """As UTF-16 and UTF-32, if it may be those."""
        if self.utf32 and (self.declared or length >= LEAST_FOR_A_GUESS):
            yield self.utf32
        if self.declared:
            yield self.data[self.offset % 2 :].decode(self.declared, errors="replace")
        elif length >= LEAST_FOR_A_GUESS and (self.is_binary or not self._is_utf8):
            for encoding in _BOMS.values():
                yield self.data.decode(encoding, errors="replace")
                yield self.data[1:].decode(encoding, errors="replace")

    def decodings(self, length: int) -> Iterator[str]:
        return chain((text for text, _ in self.narrow(length)), self.wide(length))


@dataclass(frozen=True)
class Content:
    """Something that may hold a text: a file, a version of one, or a value in a table."""

    path: str
    read: Callable[[], Iterable[bytes]]

    @classmethod
    def of(cls, data: bytes, path: str = "") -> Self:
        return cls(path, lambda: (data[at : at + _SIZE] for at in range(0, len(data), _SIZE)))

    @classmethod
    def of_string(cls, value: str, path: str = "") -> Self:
        return cls.of(encoded(value), path)

    def windows(self, length: int) -> Iterator[Window]:
        """Any match of a text of this length lies wholly in one of them."""
        chunks = iter(self.read())
        first = next(chunks, b"")
        overlap = longest_match(length)
        whole: Iterator[bytes] = chain([first], chunks)
        if _GIT_OBJECT.search(self.path):
            whole = _inflated(whole)
        yield from _windows(whole, overlap)
        if database_pages.is_sqlite(first):
            seams = database_pages.seams(self.read, 64 + _LONGEST_CHARACTER * length)
            yield from _windows(seams, overlap)


def longest_match(length: int) -> int:
    """The most bytes that a match of a text of this length may span, and be sure to be found."""
    return _OVERLAP + _LONGEST_CHARACTER * length


def encoded(value: str) -> bytes:
    """Bytes that aren't UTF-8 may stand in it as `os.fsdecode` has them."""
    try:
        return value.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return value.encode(errors="replace")


def _windows(chunks: Iterable[bytes], overlap: int) -> Iterator[Window]:
    held, offset, declared = bytearray(), 0, None
    for chunk in chunks:
        held += chunk
        if offset == 0:
            declared = _BOMS.get(bytes(held[:2]))
        if len(held) >= _SIZE + 2 * overlap:
            yield Window(bytes(held[: _boundary(held, len(held))]), offset, declared)
            done = _boundary(held, len(held) - overlap - _OVERLAP // 4)
            del held[:done]
            offset += done
    yield Window(bytes(held), offset, declared)


def _boundary(data: bytearray, before: int) -> int:
    """A line's end shortly before this offset, or else a character's."""
    if (line_end := data.rfind(b"\n", before - _OVERLAP // 4, before)) >= 0:
        return line_end + 1
    return before - 5 + len(data[before - 4 : before].rstrip(_CONTINUATION))


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """What zlib makes of them. From where it fails, they are taken as they are."""
    inflater, chunk = zlib.decompressobj(), b""
    with suppress(zlib.error):
        for chunk in chunks:
            while chunk:
                yield inflater.decompress(chunk, _SIZE)
                chunk = inflater.unconsumed_tail
    yield chunk
    yield from chunks
