"""JSON, in which the unit is an array's item or an object's member, and JSON Lines."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import Cut, cut_items, without
from memoryd.model.formats.text import Lines
from memoryd.model.merge import structure
from memoryd.model.trees import json_tree
from memoryd.model.trees.node import Node

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[][{},]|[^][{},"\s]+', re.DOTALL)
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


class UnnamedJson(Lines):
    """A file that begins as JSON does, whatever its name. If it doesn't parse, it is lines."""

    why_not_cut = "would no longer be JSON without it"

    @staticmethod
    def may_be(content: bytes) -> bool:
        return bool(_OPENING.match(content))

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        if _parses(ours) and _parses(theirs):
            return structure.merge(json_tree.read, base, ours, theirs)
        return super().merge_text(base, ours, theirs)

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        try:
            json.loads(content.decode("latin-1"), strict=False, parse_int=str)
        except ValueError:
            return super().remove(content, spans)
        except RecursionError:
            return None
        if not self.may_be(content):  # A lone string or number.
            return Cut(content.replace(content.strip(), b"null"), 1)
        removed, count, left = [], 0, set(spans)
        top = len(content) - len(content.lstrip())
        for (opened, closed), items in _containers(content):
            first, last = bisect_left(spans, (opened + 1,)), bisect_left(spans, (closed,))
            inside = [s for s in spans[first:last] if s in left and s[1] <= closed]
            if opened == top:  # Also those that take in the outermost brackets.
                inside = list(left)
            if inside:
                left.difference_update(inside)
                doomed, number = cut_items(items, inside)
                removed += doomed
                count += number
        return Cut(without(content, removed), count)


class Json(UnnamedJson):
    """A file whose name says JSON, so that a merge must leave it so."""

    has_free_lines = False

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        return structure.merge(json_tree.read, base, ours, theirs)


class JsonLines(Lines):
    """One value to a line. That value is a record, so an erasure takes its line whole."""

    def read(self, text: str) -> Node:
        return json_tree.read_lines(text)


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _containers(content: bytes) -> Iterator[tuple[Span, list[Span]]]:
    """For each array and object of valid JSON, inner ones first: where its two brackets are, and
    where its items or members are."""
    stack: list[tuple[int, list[Span]]] = []
    previous = b""
    for match in _TOKEN.finditer(content):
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
