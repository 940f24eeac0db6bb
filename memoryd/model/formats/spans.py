"""The lines that spans of bytes lie on, and what takes the place of words that can't just go."""

import re
from collections.abc import Iterable

from memoryd.model.erasing.spellings import Span

LINE_END = re.compile(rb"\r\n?|\n")
SEPARATORS = tuple(each.encode() for each in "\x85\u2028\u2029")
"""Unicode's other line ends. In data, such as a JSON string, they end nothing."""
STAND_INS = (b"[erased]", b"[?]", b"?")

_ENDS = (b"\n", b"\r")
ANY_LINE_END = re.compile(b"|".join([LINE_END.pattern, *SEPARATORS]))


def lines_at(content: bytes, spans: Iterable[Span], *, is_prose: bool = False) -> list[Span]:
    """The whole lines that these ordered spans touch, with their ends. No two overlap."""
    ends, pattern = ((*_ENDS, *SEPARATORS), ANY_LINE_END) if is_prose else (_ENDS, LINE_END)
    found: list[Span] = []
    position = 0
    for start, end in spans:
        if end <= position:
            continue
        for each in ends:
            if (at := content.rfind(each, position, start)) >= 0:
                position = at + len(each)
        first, line_end = position, pattern.search(content, end - 1)
        position = line_end.end() if line_end else len(content)
        found.append((first, position))
    return found


def touches(span: Span, others: Iterable[Span]) -> bool:
    return any(start < span[1] and span[0] < end for start, end in others)


def stand_in(words: bytes, quote: bytes = b"") -> bytes:
    """Never longer than the words, since a file that a task has open is cut in place.

    Words that are a stand-in themselves get the next, or nothing after the last.
    """
    forms = [quote + each + quote for each in STAND_INS]
    later = forms[forms.index(words) + 1 :] if words in forms else forms
    return next((each for each in later if len(each) <= len(words)), b"")


def without_cells(row: bytes, offset: int, cell: re.Pattern[bytes], spans: list[Span]) -> bytes:
    """A table's header, which begins at this offset, with stand-ins where the spans are."""

    def left(match: re.Match[bytes]) -> bytes:
        is_hit = touches((offset + match.start(), offset + match.end()), spans)
        return stand_in(match[0]) if is_hit else match[0]

    return cell.sub(left, row)
