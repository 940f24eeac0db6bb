"""Hermes's memory files: a set of entries joined by `§` lines, within a limit in characters."""

import re
from collections.abc import Iterator

DELIMITER = "\n§\n"
_BOM = "\ufeff"


def parse(content: bytes) -> list[str]:
    """As Hermes reads it, but for a BOM. Raises UnicodeDecodeError."""
    return list(dict.fromkeys(_pieces(_text(content))))


def join(entries: list[str]) -> bytes:
    return DELIMITER.join(entries).encode()


def _text(content: bytes) -> str:
    return content.decode().removeprefix(_BOM).replace("\r\n", "\n").replace("\r", "\n")


def _pieces(text: str) -> list[str]:
    return [entry for piece in text.split(DELIMITER) if (entry := piece.strip())]


def merge(base: bytes, ours: bytes, theirs: bytes, limit: int) -> tuple[bytes, bool]:
    """The result, and whether all of theirs is in it. What doesn't fit is left out."""
    try:
        old, kept, new = parse(base), parse(ours), parse(theirs)
    except UnicodeDecodeError:
        return ours, False
    result, clean = [entry for entry in kept if entry in new or entry not in old], True
    for entry in new:
        if entry not in old and entry not in kept:
            longer = [*result, entry]
            if len(DELIMITER.join(longer)) <= limit and parse(join(longer)) == longer:
                result = longer
            else:
                clean = False
    return (ours if result == kept else join(result)), clean


def faults(content: bytes, limit: int | None) -> Iterator[tuple[str, bool]]:
    """What Hermes will do wrong with a file, and whether `mend` puts that right.

    With no limit, the file is any runtime's text, and only its encoding is checked.
    """
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        harm = (
            "Hermes drops all of its memory from the prompt" if limit else "an agent may reject it"
        )
        yield f"line {line} has a byte that isn't UTF-8, so {harm}", b"\0" not in content
        return
    if limit is None:
        return
    text = _text(content)
    if content.startswith(_BOM.encode()):
        yield "it starts with a BOM, so Hermes blocks the first entry", True
    if b"\r\n" in content:
        yield "it has CRLF line ends, which Hermes reads as LF and rewrites at its next save", True
    if text.strip() != DELIMITER.join(_pieces(text)):
        yield "it has blank lines around a §, so Hermes refuses to replace or remove entries", True
    if (size := len(DELIMITER.join(parse(content)))) > limit:
        yield f"it has {size:,} characters of {limit:,}, so Hermes refuses to add to it", False


def mend(content: bytes, *, entries: bool) -> bytes:
    """The same words as sound UTF-8. A stray byte is read as Windows-1252, or else Latin-1."""

    def read(match: re.Match[str]) -> str:
        byte = bytes([ord(match[0]) & 0xFF])
        return byte.decode("cp1252", errors="ignore") or byte.decode("latin-1")

    sound = re.sub("[\udc80-\udcff]", read, content.decode(errors="surrogateescape")).encode()
    return join(parse(sound)) if entries else sound
