"""Hermes's memory files: a set of entries joined by `§` lines, within a limit in characters."""

from collections.abc import Iterator

from memoryd.model.erasing import spellings
from memoryd.model.merge import structure
from memoryd.model.merge.decide import Decisions
from memoryd.model.merge.parts import Part, Parts
from memoryd.model.trees.entries import DELIMITER, read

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


def merge(base: str, ours: str, theirs: str, limit: int | None) -> tuple[str, str | None]:
    """Entry by entry, and never inside one. What of theirs doesn't fit is left out."""
    if any(text.count(DELIMITER) > structure.MOST_LINES for text in (base, ours, theirs)):
        return ours, f"both sides changed it, and it has more than {structure.MOST_LINES:,} entries"
    decisions = Decisions(Parts(read(base), read(ours), read(theirs)), structure.merge_heads)
    result = structure.checked(read, decisions)
    reason = None if decisions.is_clean else "both sides rewrote the same entry"
    if result and limit and _size(result.text()) > max(limit, _size(ours)):
        growths = {part: _growth(decisions, part) for part in decisions.parts.all[1:]}
        size = _size(result.text()) - sum(growths.values())
        for part, growth in growths.items():
            if growth and size + growth > limit:
                decisions.refuse(part)
            else:
                size += growth
        result = structure.checked(read, decisions)
        reason = reason or "some entries are past the file's limit"
        if result and _size(result.text()) > max(limit, _size(ours)):
            return ours, reason
    if result is None:
        return ours, "merged, its entries would run together"
    return result.text(), reason


def _size(text: str) -> int:
    return len(DELIMITER.join(dict.fromkeys(_pieces(text))))


def _growth(decisions: Decisions, part: Part) -> int:
    """How many characters their change to an entry adds."""
    theirs = decisions.theirs(part)
    if theirs is None or (part.base and part.base.label == theirs.label):
        return 0
    if part.ours is None:
        return len(theirs.label) + len(DELIMITER)
    return max(0, len(theirs.label) - len(part.ours.label))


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
    sound = spellings.decode(content).encode()
    return join(parse(sound)) if entries else sound
