"""A text to erase, and where it occurs."""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.erasing import spellings
from memoryd.model.erasing.content import Content, Window
from memoryd.model.erasing.spellings import Span
from memoryd.model.errors import InvalidArgument

_CONTEXT = 120
_LINE_END = re.compile(rb"[\r\n]")
_TORN_START, _TORN_END = re.compile(rb"^[\x80-\xbf]+"), re.compile(rb"[\xc0-\xff][\x80-\xbf]*$")
_WORTH_SIFTING = 200_000
_IN_ESCAPES = (
    string.ascii_letters + string.digits + string.whitespace + "\x1c\x1d\x1e\x1f\\&#;%<>_/{}'\""
)
_CODE = re.compile(r"\\u[0-9a-fA-F]{4}")


@dataclass(frozen=True)
class Text:
    """A text that matches by its characters, however they are written. See `spellings`."""

    text: str
    ignore_case: bool = False

    def __post_init__(self) -> None:
        if re.search("[\0\ud800-\udfff]", self.text) or not self.canonical:
            raise InvalidArgument("the text to erase is blank, or isn't valid text.")

    @cached_property
    def canonical(self) -> str:
        return spellings.canonical(self.text, self.ignore_case).strip()

    def is_in(self, content: Content) -> bool:
        return any(map(self._is_in_window, content.windows(len(self.canonical))))

    def is_in_string(self, value: str) -> bool:
        return self.is_in(Content.of_string(value))

    def is_in_record(self, record: Record) -> bool:
        return self._is_in_decoded(said_in(record))

    def left_of(self, record: Record) -> Record | None:
        """A record that holds it goes whole, unless it is only in the excerpt."""
        if not self.is_in_record(record):
            return record
        return None if self.is_in_record(left := replace(record, excerpt=None)) else left

    def spans(self, content: bytes) -> list[Span]:
        """Where it is in plain text, by bytes and in order. They may overlap."""
        found: set[Span] = set()
        for window in Content.of(content).windows(len(self.canonical)):
            for start, end in self._spans_in(window):
                found.add((window.offset + start, window.offset + end))
        return sorted(found)

    def lines_in(self, window: Window) -> dict[str | None, None]:
        """The lines that hold it, in order. A match in binary data has None for its line."""
        spans = [] if window.is_binary else sorted(self._spans_in(window))
        if not spans:
            return {None: None} if self._is_in_window(window) else {}
        return dict.fromkeys(_line_at(window.data, span) for span in spans)

    def _spans_in(self, window: Window) -> Iterator[Span]:
        for decoded, decoding in window.narrow(len(self.canonical)):
            for reading, steps in spellings.readings(decoded, self.ignore_case):
                if self.canonical in reading:
                    traced = spellings.Traced(window.data, [decoding, *steps])
                    yield from map(traced.source, self._matches(traced.text))

    def _matches(self, reading: str) -> Iterator[Span]:
        """The digits of an escape are no text: 2019 is also the code of an apostrophe."""
        start = reading.find(self.canonical)
        while start >= 0:
            end = start + len(self.canonical)
            code = _CODE.search(reading, max(0, start - 5), start + 4)
            is_code = code is not None and end <= code.end()
            if not is_code:
                yield start, end
            start = reading.find(self.canonical, start + 1 if is_code else end)

    def _is_in_decoded(self, decoded: str) -> bool:
        readings = spellings.readings(decoded, self.ignore_case)
        return any(any(self._matches(reading)) for reading, _ in readings)

    def _is_in_window(self, window: Window) -> bool:
        length = len(self.canonical)
        if window.is_binary and not (window.declared or window.utf32) and self._sifts(window):
            narrow, wide, high = self._sieves
            likely = [spellings.decode(narrow.sift(window.data))]
            if high.passes(window.data[::2]) or high.passes(window.data[1::2]):
                likely += Window(wide.sift(window.data)).wide(length)
            if not any(map(self._is_in_decoded, likely)):
                return False
        return any(map(self._is_in_decoded, window.decodings(length)))

    def _sifts(self, window: Window) -> bool:
        """Making the sieves takes a while, so that waits until there is enough to pay for it."""
        self._met["bytes"] += len(window.data)
        return self._met["bytes"] > _WORTH_SIFTING

    @cached_property
    def _met(self) -> Counter[str]:
        return Counter()

    @cached_property
    def _sieves(self) -> tuple["_Sieve", "_Sieve", "_Sieve"]:
        """For UTF-8 and Windows-1252, for UTF-16, and for the high bytes of UTF-16."""
        parts = _parts(self.canonical)
        variants = [
            (char, made_of) for char, made_of in _variants() if set(made_of) <= {*parts, " "}
        ]
        alphabet = "".join([_IN_ESCAPES, parts, self.canonical, *(char for char, _ in variants)])
        # One character may stand for several of the text's, as a ligature does.
        saved = sum((len(each) - 1) * parts.count(each) for each in {m for _, m in variants if m})
        least = max(len(parts) - saved, len(self.canonical) // 3, 1)
        misread = spellings.misread(f"{self.text}{self.text.swapcase()}{parts}\u2019\xa0")
        narrow = (alphabet + misread).encode() + alphabet.encode("cp1252", errors="ignore")
        wide = alphabet.encode("utf-16-be")
        return _Sieve(narrow, least), _Sieve(wide, 2 * least), _Sieve(wide[::2], least)


class _Sieve:
    """Keeps only the long runs of certain bytes. Most of a binary file can be no part of a match,
    and this finds that out many times faster than reading it would."""

    def __init__(self, allowed: bytes, least: int) -> None:
        self._marks = bytes(byte in allowed for byte in range(256))
        self._run = b"\1" * least

    def passes(self, data: bytes) -> bool:
        return self._run in data.translate(self._marks)

    def sift(self, data: bytes) -> bytes:
        marks, runs, end = data.translate(self._marks) + b"\0", [b""], 0
        while (start := marks.find(self._run, end)) >= 0:
            end = marks.find(b"\0", start)
            runs.append(data[start:end])
        return b"\0\0".join([*runs, b""])


def _line_at(data: bytes, span: Span) -> str:
    """The lines that a span touches. Where they are long, only what is near it."""
    start, end = span[0], min(span[1], span[0] + 4 * _CONTEXT)
    before = _LINE_END.split(data[max(0, start - _CONTEXT) : start])[-1]
    after = _LINE_END.split(data[end : end + _CONTEXT])[0]
    if len(before) == _CONTEXT:
        before = b"..." + _TORN_START.sub(b"", before)
    if len(after) == _CONTEXT:
        after = _TORN_END.sub(b"", after) + b"..."
    return spellings.decode(before + data[start:end] + after).removeprefix("\ufeff")


def _parts(text: str) -> str:
    return unicodedata.normalize("NFD", spellings.canonical(text, ignore_case=True))


@cache
def _variants() -> list[tuple[str, str]]:
    """Each character that stands for others, or for none, with those."""
    chars = (chr(code) for code in range(0x80, 0x30000))
    assigned = (char for char in chars if unicodedata.category(char) not in ("Cn", "Co", "Cs"))
    return [(char, made_of) for char in assigned if (made_of := _parts(char)) != char]


def said_in(record: Record) -> str:
    """All that a user gave in a record, with a character between its values that no text has."""
    return "\0".join(records.strings(records.said(record)))
