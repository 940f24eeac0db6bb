"""What an erasure matches, and what is left of a file after it."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidArgument
from memoryd.model.groups import SIDECARS

_ENTRY_BREAK = re.compile(rb"(\r?\n\xc2\xa7\r?\n)")


def inside(path: str) -> str:
    """A path as the user gave it, checked to lie below a store's files."""
    clean = posixpath.normpath(path)
    try:
        unusable = b"\0" in clean.encode(errors="surrogateescape")
    except UnicodeError:
        unusable = True
    if unusable or clean.partition("/")[0] in ("", ".", ".."):
        raise InvalidArgument("a path must lie inside the store, such as topics/go.md.")
    return clean


def is_within(path: str, top: str) -> bool:
    """Whether it is that path, lies below it, or is its database's sidecar."""
    # Beside `work`, a `work-journal` is more likely notes than a database's journal.
    sidecars = SIDECARS if posixpath.splitext(top)[1] else ("-wal", "-shm")
    return path.startswith(f"{top}/") or path in (top, *(top + each for each in sidecars))


def goes_with(path: str, erased: str) -> bool:
    """Whether erasing that path takes this one: as part of it, or as its backup."""
    return is_within(path, erased) or f"{path}.".startswith(f"{erased}.bak.")


@dataclass(frozen=True)
class Text:
    """A text to erase. Case counts; the way in which it is encoded doesn't."""

    text: str

    def __post_init__(self) -> None:
        if not self.text.strip() or re.search("[\0\ud800-\udfff]", self.text):
            raise InvalidArgument("the text to erase is blank, or isn't valid text.")

    @cached_property
    def spellings(self) -> set[str]:
        text = self.text.strip().replace("\r\n", "\n")
        plain = {text, unicodedata.normalize("NFC", text), unicodedata.normalize("NFD", text)}
        quoted = {json.dumps(t, ensure_ascii=flag)[1:-1] for t in plain for flag in (True, False)}
        return plain | quoted | {each.replace("\n", "\r\n") for each in plain}

    @cached_property
    def encodings(self) -> dict[bytes, str]:
        """Each run of bytes that counts as the text, and how to decode it."""
        needles = {each.encode(): "utf-8" for each in self.spellings}
        # Short ones in other encodings would match parts of unrelated characters.
        for encoding in ("cp1252", "utf-16-le", "utf-16-be") if len(self.text) > 3 else ():
            for each in self.spellings:
                with suppress(UnicodeError):
                    needles.setdefault(each.encode(encoding), encoding)
        return needles

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        return re.compile(b"|".join(map(re.escape, sorted(self.encodings))))

    def is_in(self, chunks: Iterable[bytes]) -> bool:
        overlap, window = max(map(len, self.encodings)), b""
        for chunk in chunks:
            window = window[-overlap:] + chunk
            if any(needle in window for needle in self.encodings):
                return True
        return False

    def is_split_in(self, database: bytes) -> bool:
        """Whether it seems to run from one page of an SQLite file, or of its log, on to another."""
        if database.startswith(b"SQLite format 3\0"):
            size = int.from_bytes(database[16:18])
            first = step = 65536 if size == 1 else size
        else:
            first, step = 32 + 24, int.from_bytes(database[8:12]) + 24
        # An overflow page begins with the number of the next one.
        starts = range(first + 4, len(database), max(step, 512))
        return any(
            needle[:cut] in database
            for needle in self.encodings
            for cut in range(1, len(needle))
            if any(database.startswith(needle[cut:], start) for start in starts)
        )

    def is_in_name(self, path: str) -> bool:
        return any(each in path for each in self.spellings)

    def is_in_record(self, record: Record) -> bool:
        return any(map(self.is_in_name, records.strings(records.said(record))))

    def remove(self, content: bytes, *, entries: bool) -> tuple[bytes, int] | None:
        """The content without the lines or entries that hold the text, and how many those were.

        None if it is binary, and so can't be cut.
        """
        if b"\0" in content:
            return None
        removed = 0
        if entries or _ENTRY_BREAK.search(content):
            pieces = [b"", *_ENTRY_BREAK.split(content)]
            pairs = list(zip(pieces[::2], pieces[1::2], strict=True))
            kept = [pair for pair in pairs if not self._pattern.search(pair[1])]
            removed = len(pairs) - len(kept)
            content = b"".join([piece for pair in kept for piece in pair][1:])
        # Cutting lines out can bring together a text that spans several, so look again.
        while matches := list(self._pattern.finditer(content)):
            parts, position = [], 0
            for match in matches:
                start = max(position, content.rfind(b"\n", 0, match.start()) + 1)
                parts.append(content[position:start])
                position = content.find(b"\n", match.end() - 1) + 1 or len(content)
                removed += len(content[start:position].splitlines())
            content = b"".join([*parts, content[position:]])
        return content, removed
