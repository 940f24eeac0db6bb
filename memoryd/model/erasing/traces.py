"""What a copy remembers of the files at an erased path: salted digests of each, and of its lines.

A task may write at that path again. These tell a file that is new, which is kept, from one that it
had read before the erasure and has saved again.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from memoryd.model.erasing import spellings
from memoryd.model.erasing.content import Content, encoded
from memoryd.model.erasing.spellings import Span

MOST_BYTES = 8_000_000
"""A larger file is known only as a whole."""
_MOST_PARTS = 20_000
_LINE = re.compile(rb"[^\r\n]+")
_WORD = re.compile(r"[^\W_]")
_STRING = rb'"(?>[^"\\\r\n]++|\\.)*+"'
_JSON_VALUE = re.compile(rb"(?:(%s)\s*:\s*)?(%s(?!\s*:)|[\w.+-]+)|%s" % ((_STRING,) * 3))
_JSON_OPENING = re.compile(rb'\s*(?:\{\s*"|\[\s*[\[{"])')


@dataclass(frozen=True)
class Traces:
    """The digests for one erasure. Its fields are stored, until the copy goes."""

    salt: str
    files: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)
    """Of lines, and of the values in JSON, where one line may be the whole file."""
    is_complete: bool = False
    """False if the copy may have held more than this knows of."""

    @classmethod
    def of(cls, salt: str, erased: Iterable[Content], *, is_complete: bool) -> Self:
        blank, files, parts = cls(salt), set(), set[str]()
        for content in erased:
            digest, data = blank._read(content)
            if data != b"":
                files.add(digest)
            if b"\0" in data:
                continue
            said = [line for _, line in lines(data)]
            found = parts | {blank._digest(part) for part in (*said, *_values(data))}
            if len(data) > MOST_BYTES or len(found) > _MOST_PARTS:
                is_complete = False
            else:
                parts = found
        return cls(salt, sorted(files), sorted(parts), is_complete)

    def has_file(self, content: Content) -> bool:
        return self._read(content)[0] in self.files

    def old_lines(self, data: bytes) -> list[Span]:
        known = set(self.parts)
        return [span for span, line in lines(data) if self._digest(line) in known]

    def has_a_value_of(self, data: bytes) -> bool:
        return not set(self.parts).isdisjoint(map(self._digest, _values(data)))

    def _digest(self, part: str) -> str:
        return hashlib.sha256(bytes.fromhex(self.salt) + encoded(part)).hexdigest()[:16]

    def _read(self, content: Content) -> tuple[str, bytes]:
        """Its digest, and its bytes until they are too many."""
        digest, data = hashlib.sha256(bytes.fromhex(self.salt)), bytearray()
        for chunk in content.read():
            digest.update(chunk)
            if len(data) <= MOST_BYTES:
                data += chunk
        return digest.hexdigest(), bytes(data)


def lines(data: bytes) -> Iterator[tuple[Span, str]]:
    """Those that say something, in canonical form. A rule or a bracket belongs to no one file."""
    for match in _LINE.finditer(data):
        line = spellings.canonical(spellings.decode(match[0]), ignore_case=False).strip()
        if _WORD.search(line):
            yield match.span(), line


def _values(data: bytes) -> Iterator[str]:
    """Each plain value with its key, if the data begins as JSON does."""
    if not _JSON_OPENING.match(data):
        return
    for match in _JSON_VALUE.finditer(data):
        if match[2] and _WORD.search(value := spellings.decode(match[2])):
            yield f"{spellings.decode(match[1] or b'')}\0{value}"
