"""JSON, in which the unit is an array's item or an object's member, and JSON Lines."""

import json
import re

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats import brackets
from memoryd.model.formats.base import Cut, without
from memoryd.model.formats.spans import lines_at
from memoryd.model.formats.text import Lines, without_lines
from memoryd.model.merge import structure
from memoryd.model.trees import json_tree
from memoryd.model.trees.node import Node

_DATA = re.compile(rb"""\s*(?:\{\s*\w+\s*:|[\[{]\s*["'{])""")
_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


class UnnamedJson(Lines):
    """A file that begins as JSON does, whatever its name. If it doesn't parse, it is lines."""

    why_not_cut = "would lose other values with it, or would no longer be JSON"

    @staticmethod
    def may_be(content: bytes) -> bool:
        return bool(_OPENING.match(content))

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        if _parses(ours) and _parses(theirs):
            return structure.merge(json_tree.read, base, ours, theirs)
        return super().merge_text(base, ours, theirs)

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        try:
            json.loads(_strict(content).decode("latin-1"), strict=False, parse_int=str)
        except ValueError:
            return self._remove_unparsed(content, spans)
        except RecursionError:
            return None
        removal = brackets.remove(content, spans, brackets.JSON)
        if removal.outside:
            edges = [m.span() for m in brackets.JSON.finditer(content) if m[0] in b"[]{}"]
            if not edges:  # A lone string or number.
                return Cut(content.replace(content.strip(), b"null"), 1)
            # One that takes in the outermost brackets counts for what it has inside them.
            inner = ((max(a, edges[0][1]), min(b, edges[-1][0])) for a, b in removal.outside)
            wanted = set(spans) - set(removal.outside) | {(a, b) for a, b in inner if a < b}
            removal = brackets.remove(content, sorted(wanted), brackets.JSON)
        return Cut(without(content, removal.ranges), removal.count)

    def _remove_unparsed(self, content: bytes, spans: list[Span]) -> Cut | None:
        if self.has_free_lines and not _DATA.match(content):
            return super().remove(content, spans)
        lines = b"".join(content[start:end] for start, end in lines_at(content, spans))
        for line in lines.splitlines():
            if brackets.has_several_values(line) and not _is_record(line, content):
                return None
        return without_lines(content, spans)


class Json(UnnamedJson):
    """A file whose name says JSON, so that a merge must leave it so."""

    has_free_lines = False

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        if all(map(json_tree.has_records, (ours, theirs))):
            return structure.merge_lines(json_tree.read_lines, base, ours, theirs)
        return structure.merge(json_tree.read, base, ours, theirs)


class JsonLines(Lines):
    """One value to a line. That value is a record, so an erasure takes its line whole."""

    def read(self, text: str) -> Node:
        return json_tree.read_lines(text)

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        return without_lines(content, spans)


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _is_record(line: bytes, content: bytes) -> bool:
    """Whether it is one line of JSON Lines under another name."""
    return line.startswith(b"{") and line != content.strip() and _parses(line.decode("latin-1"))


def _strict(content: bytes) -> bytes:
    """Without comments, and without commas that no item follows."""
    tokens = [each[0] for each in brackets.JSON.finditer(content) if not each.lastgroup]
    pairs = zip(tokens, [*tokens[1:], b""], strict=False)
    return b" ".join(t for t, after in pairs if t != b"," or after not in (b"]", b"}"))
