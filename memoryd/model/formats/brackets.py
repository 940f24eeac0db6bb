"""Cutting items out of what stands between brackets, in JSON and in TOML."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import cut_items
from memoryd.model.formats.spans import LINE_END, lines_at

_STRING = rb'"(?>[^"\\]++|\\.)*+"'
JSON = re.compile(
    rb'(?P<comment>//[^\r\n]*|/\*.*?\*/)|%s|[][{},]|[^][{},"\s/]+|[/"]' % _STRING, re.DOTALL
)
TOML = re.compile(
    rb'(?P<comment>#[^\r\n]*)|(?P<lines>"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?\'{3,5})'
    rb"|%s|'[^']*'|[][{},]|[^][{},\"'#\s]+" % _STRING,
    re.DOTALL,
)
_QUOTED = re.compile(rb"%s|'[^']*'" % _STRING)
_NEXT_VALUE = re.compile(rb",\s*[^\s\]},/#]")


@dataclass
class Removal:
    """What goes for some spans."""

    ranges: list[Span] = field(default_factory=list)
    count: int = 0
    outside: list[Span] = field(default_factory=list)
    """The spans that no brackets enclose, for which nothing goes."""


def remove(content: bytes, spans: list[Span], tokens: re.Pattern[bytes]) -> Removal:
    """The innermost item or comment for each span. The content's brackets are balanced."""
    result, left, comments = Removal(), set(spans), list(_comments(content, tokens))

    def take(start: int, end: int) -> list[Span]:
        near = spans[bisect_left(spans, (start,)) : bisect_left(spans, (end,))]
        left.difference_update(inside := [s for s in near if s in left and s[1] <= end])
        return inside

    for match in (each for each in tokens.finditer(content) if each.lastgroup):
        # Of a comment or a string that has lines of its own, only those go.
        ends = [each.end() for each in LINE_END.finditer(content, *match.span())]
        result.ranges += lines_at(content, take(ends[0], ends[-1]) if ends else [])
    for span in sorted(left):  # One may be wrapped over several comments.
        first = bisect_right(comments, span[0], key=lambda each: each[1])
        over = comments[first : bisect_left(comments, (span[1],))]
        if over and over[0][0] <= span[0] and span[1] <= over[-1][1]:
            result.ranges += [_with_its_room(content, each) for each in over]
            left.remove(span)
    result.count = len(set(result.ranges))
    for (opened, closed), items in _containers(content, tokens):
        if inside := take(opened + 1, closed):
            doomed, number = cut_items(items, inside)
            if doomed and number == len(items) and b"," in content[items[-1][1] : closed]:
                doomed = [(items[0][0], closed)]  # A last comma can't stay alone.
            for each in doomed:
                result.ranges += _but_for_comments(content, each, comments, items)
            result.count += number
    result.outside = sorted(left)
    return result


def has_several_values(line: bytes) -> bool:
    """For a line of a file that doesn't parse."""
    looks_like_data = re.search(rb"""[\[{"]|^\s*'""", line)
    return bool(looks_like_data and _NEXT_VALUE.search(_QUOTED.sub(b"x", line)))


def _comments(content: bytes, tokens: re.Pattern[bytes]) -> Iterator[Span]:
    return (each.span() for each in tokens.finditer(content) if each.lastgroup == "comment")


def _with_its_room(content: bytes, comment: Span) -> Span:
    """With its line if it is alone there, or else with the spaces before it."""
    ((start, end),) = lines_at(content, [comment])
    before = content[start : comment[0]].rstrip()
    if before or content[comment[1] : end].strip():
        return start + len(before), comment[1]
    return start, end


def _but_for_comments(
    content: bytes, doomed: Span, comments: list[Span], items: list[Span]
) -> Iterator[Span]:
    """A comment between two items stays, with the end of its line."""
    start, end = doomed
    for first, last in comments[bisect_left(comments, (start,)) : bisect_left(comments, (end,))]:
        if items[bisect_right(items, (first,)) - 1][1] <= first:
            yield start, first
            line_end = LINE_END.match(content, last)
            start = line_end.end() if line_end else last
    yield start, end


def _containers(content: bytes, tokens: re.Pattern[bytes]) -> Iterator[tuple[Span, list[Span]]]:
    """For each pair of brackets, inner ones first: where they are, and where their items are."""
    stack: list[tuple[int, list[Span]]] = []
    previous = b""
    for match in tokens.finditer(content):
        if match.lastgroup == "comment":
            continue
        token, (start, end) = match[0], match.span()
        if token in (b"]", b"}"):
            opened, items = stack.pop()
            yield (opened, start), items
        if stack and token != b",":
            items = stack[-1][1]
            if previous in (b"[", b"{", b",") and token not in (b"]", b"}"):
                items.append((start, end))
            else:
                items[-1] = items[-1][0], end
        if token in (b"[", b"{"):
            stack.append((start, []))
        previous = token
