"""An erasure as it is remembered, by the hub and by copies: lengths and salted digests, from which
only someone who holds the text or the path can tell what it was."""

import hashlib
import json
import os
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Self

from memoryd.model.api.admin import Erase
from memoryd.model.erasing import composed, inside, spellings
from memoryd.model.erasing.ancestry import key_of_place
from memoryd.model.erasing.content import Content, encoded
from memoryd.model.erasing.text import Text
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName

_EXACT, _CASELESS = "canonical", "caseless"
_BEGINS_CHARACTER = bytes(byte >> 6 != 2 for byte in range(256))


@dataclass(frozen=True)
class Mark:
    """The digest of one spelling, which is `length` bytes long."""

    length: int
    digest: str
    encoding: str


@dataclass(frozen=True)
class Erasure:
    """An erasure without its text or path. Its fields are stored, here and at the hub."""

    id: str
    store: str
    scope: str
    """store, path or text"""
    salt: str = ""
    marks: list[Mark] = field(default_factory=list)
    """Of the likeliest runs of bytes. Hosts on release 0.1 know only these."""
    canonical: list[Mark] = field(default_factory=list)
    """One, of the canonical form. Empty if a host on release 0.1 made the erasure."""
    former: list[str] = field(default_factory=list)
    """Of what a path's file has held under earlier names, with each name and with none, and of
    those names that are now free."""
    had: dict[str, str] = field(default_factory=dict)
    """Of each file's name, and of its content as the erasing host had it from the hub."""
    later: list[str] = field(default_factory=list)
    """Of a new name with that content, which another host had pushed unknown to the eraser."""
    time: float | None = None
    """By the clock of whoever holds this, a host or the hub. Release 0.1 gives none."""
    leeway: float = 0
    """It may have been so much earlier, since the erasing host's date was set meanwhile."""
    after: float | None = None
    """While it waits for the hub: a date of the hub's clock that had passed, which bounds that."""
    places: list[str] = field(default_factory=list)
    """While it waits for the hub: the `key_of_place` of the path, in each spelling."""
    seen: float | None = None
    """For one without a `time`: when the hub was first seen to have it."""

    @classmethod
    def of(cls, request: Erase) -> Self:
        salt, scope = os.urandom(16), "store"
        needles: dict[bytes, str] = {}
        canonical: dict[bytes, str] = {}
        if request.text is not None:
            text = Text(request.text, request.ignore_case)
            scope, needles = "text", _needles(text)
            canonical = {text.canonical.encode(): _CASELESS if text.ignore_case else _EXACT}
        elif request.path is not None:
            path = inside(request.path)
            scope, needles = "path", {encoded(path): "utf-8"}
            canonical = {encoded(composed(path)): _EXACT}

        def marks(spelled: dict[bytes, str]) -> list[Mark]:
            return [
                Mark(len(n), hashlib.sha256(salt + n).hexdigest(), e) for n, e in spelled.items()
            ]

        store = str(StoreName.parse(request.store))
        return cls(os.urandom(8).hex(), store, scope, salt.hex(), marks(needles), marks(canonical))

    def former_mark(self, path: str, content_digest: str = "") -> str:
        return self._digest(encoded(f"{path}\0{content_digest}"))[:32]

    def with_former(self, former: Iterable[tuple[str, str]]) -> Self:
        """Each is a path and a content's digest, which is empty to say that the name is free."""
        every = {(name, held) for path, held in former for name in (path, "") if name or held}
        return replace(self, former=sorted(self.former_mark(*each) for each in every))

    def with_place(self, path: str) -> Self:
        """Never an earlier name, which another file may have had too."""
        return replace(self, places=sorted(map(key_of_place, _spellings(path))))

    def shifted(self, seconds: float) -> Self:
        """For a clock that is so far ahead."""
        time, seen = (None if each is None else each + seconds for each in (self.time, self.seen))
        return replace(self, time=time, seen=seen)

    def texts(self, contents: Iterable[Content]) -> list[Text]:
        """The text, if these or their names have it in any spelling. It costs a hash a byte."""
        contents = (each for c in contents for each in (Content.of_string(c.path), c))
        if not self.canonical:
            return self._texts_by_bytes(contents)
        (mark,) = self.canonical
        ignore_case = mark.encoding == _CASELESS
        for reading in _distinct(_readings(contents, mark.length, ignore_case)):
            for found, _ in self._find(reading, [mark]):
                return [Text(found.decode(), ignore_case)]
        return []

    def spans(self, content: bytes) -> list[spellings.Span]:
        """Where its text is in plain text."""
        return [span for text in self.texts([Content.of(content)]) for span in text.spans(content)]

    def _texts_by_bytes(self, contents: Iterable[Content]) -> list[Text]:
        wanted, found = set(self.marks), set()
        longest = max(mark.length for mark in wanted)
        windows = (window.data for content in contents for window in content.windows(longest))
        for data in _distinct(windows):
            for spelled, mark in self._find(data, wanted):
                wanted.discard(mark)
                found.add(spelled.decode(mark.encoding))
            # The text as it was given leads to every other spelling.
            for text in _usable(_as_given(found)):
                if set(map(self._digest, _needles(text))) == {each.digest for each in self.marks}:
                    return [text]
        return list(_usable(found))

    def _find(self, data: bytes, marks: Iterable[Mark]) -> Iterator[tuple[bytes, Mark]]:
        salt, sha256 = bytes.fromhex(self.salt), hashlib.sha256
        wanted = {bytes.fromhex(mark.digest): mark for mark in marks}
        for length in {mark.length for mark in wanted.values()}:
            starts: Iterable[int] = range(len(data) - length + 1)
            if self.canonical:
                starts = compress(starts, data.translate(_BEGINS_CHARACTER))
            for start in starts:
                if (digest := sha256(salt + data[start : start + length]).digest()) in wanted:
                    yield data[start : start + length], wanted[digest]

    def _digest(self, data: bytes) -> str:
        return hashlib.sha256(bytes.fromhex(self.salt) + data).hexdigest()

    def takes_name(self, path: str) -> bool:
        if self.scope == "text":
            return bool(self.texts([Content.of(b"", path)]))
        top = self.path([path]) if self.scope == "path" else path
        return top is not None and f"{composed(path)}/".startswith(f"{composed(top)}/")

    def path(self, paths: Iterable[str]) -> str | None:
        """The path, if one of these is it, lies below it, or is a backup or a log of it."""
        (mark,) = self.canonical or self.marks
        for path in paths:
            for spelled in _spellings(path):
                if self._digest(start := encoded(spelled)[: mark.length]) == mark.digest:
                    return start.decode(errors="surrogateescape")
        return None


def _spellings(path: str) -> set[str]:
    return {path, composed(path), unicodedata.normalize("NFD", path)}


def _readings(contents: Iterable[Content], size: int, ignore_case: bool) -> Iterator[bytes]:
    """For a text of `size` bytes. It has no NUL, so what lies between two is taken apart."""
    for content in contents:
        for window in content.windows(size):
            for decoded in window.decodings(size):
                for reading, _ in spellings.readings(decoded, ignore_case):
                    parts = reading.encode(errors="replace").split(b"\0")
                    yield from (part for part in parts if len(part) >= size)


def _distinct(items: Iterable[bytes]) -> Iterator[bytes]:
    """Without recent repeats. History holds much that is also live."""
    seen: set[bytes] = set()
    for item in items:
        if (key := hashlib.sha256(item).digest()) not in seen:
            if len(seen) > 100_000:
                seen.clear()
            seen.add(key)
            yield item


def _needles(text: Text) -> dict[bytes, str]:
    """The runs of bytes that release 0.1 takes for the text, and how to decode each."""
    given = text.text.strip().replace("\r\n", "\n")
    cases = {given, given.lower(), given.upper(), given.title()} if text.ignore_case else {given}
    plain = cases | {unicodedata.normalize(form, t) for t in cases for form in ("NFC", "NFD")}
    quoted = {json.dumps(t, ensure_ascii=flag)[1:-1] for t in plain for flag in (True, False)}
    spelled = plain | quoted | {each.replace("\n", "\r\n") for each in plain}
    needles = {each.encode(): "utf-8" for each in spelled}
    if len(text.text) <= 3:
        return needles
    for encoding in "cp1252", "utf-16-le", "utf-16-be":
        for each in spelled:
            with suppress(UnicodeError):
                needles.setdefault(each.encode(encoding), encoding)
    return needles


def _as_given(found: Iterable[str]) -> Iterator[str]:
    """Each as it stands, and as what it would mean inside JSON."""
    for each in found:
        yield each
        with suppress(ValueError):
            yield json.loads(f'"{each}"')


def _usable(texts: Iterable[str]) -> Iterator[Text]:
    for each in texts:
        with suppress(InvalidArgument):
            yield Text(each)
