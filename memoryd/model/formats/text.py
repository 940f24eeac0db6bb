"""Plain text, in which a line is the unit, and Markdown."""

import json
import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator

from memoryd.model.erasing.content import Content
from memoryd.model.erasing.spellings import Span
from memoryd.model.erasing.text import Text
from memoryd.model.formats import brackets, outline_cuts
from memoryd.model.formats.base import Cut, Format, without
from memoryd.model.formats.spans import ANY_LINE_END, STAND_INS, lines_at
from memoryd.model.merge import appends, endings, entries, lines, structure
from memoryd.model.merge.endings import Plain
from memoryd.model.trees import markdown, outline
from memoryd.model.trees.node import Node

_SETTING = re.compile(r"^(?:(\[.*\])|(?:export )?([\w.-]+)[ \t]*=)", re.MULTILINE)
_FENCED_DATA = re.compile(rb"(?m)^( *(?:```+|~~~+)[\w ]*\r?\n)( *[\[{].*(?:\n(?! *[`~]{3}).*)*)")


class Lines(Format):
    """Text whose lines end in LF, CRLF or CR."""

    has_free_lines = True
    why_not_cut = "can't lose it and keep the rest as it is"

    def read(self, text: str) -> Node:
        return outline.read(text)

    def merge(self, base: bytes | None, ours: bytes, theirs: bytes) -> tuple[bytes, str | None]:
        if base is None and not self.merges_without_base:
            return super().merge(base, ours, theirs)
        sides = [Plain.of(each) for each in (base or b"", ours, theirs)]
        old, kept, new = (side.text for side in sides)
        if kept == old:
            text, reason = new, None
        elif new in (old, kept):
            text, reason = kept, None
        else:
            text, reason = self.merge_text(old, kept, new)
        if reason and text == kept:
            return ours, reason
        return endings.restore(text, *sides), reason

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        """For three different texts, in which every line ends in LF."""
        return structure.merge_lines(self.read, base, ours, theirs)

    def cut(self, content: bytes, text: Text) -> Cut | None:
        bom = BOM_UTF8 if content.startswith(BOM_UTF8) else b""
        left, count = content.removeprefix(bom), 0
        spans = text.spans(left)
        while spans:
            cut = self.remove(left, spans)
            if cut is None or cut.content == left:
                return None
            left, count = _kept_apart(cut.content, text), count or cut.count
            spans = text.spans(left)
            if not all(left[start:end] in b" ".join(STAND_INS) for start, end in spans):
                return None
        # UTF-16 needn't have a NUL in it, and is found but never cut.
        if text.is_in(Content.of(left)) or len(bom + left) > len(content):
            return None
        return Cut(bom + left, count)

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        return outline_cuts.remove(content, spans)

    def outline(self, text: str) -> Node:
        return outline.read(text)


class Script(Lines):
    """A program. Any of its lines may depend on the next, so changes that touch are a clash."""

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        merged = lines.merge(base, ours, theirs)
        return (ours, structure.CLASH) if merged is None else (merged, None)


class Org(Lines):
    """Emacs's outlines."""

    def read(self, text: str) -> Node:
        return outline.read_org(text)

    outline = read

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        return outline_cuts.remove(content, spans, is_org=True)


class Settings(Lines):
    """Lines of `key=value`, perhaps in sections. A merge mustn't give one key two values."""

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        text, reason = super().merge_text(base, ours, theirs)
        if _settings(text) - (_settings(ours) | _settings(theirs)):
            return ours, structure.CLASH
        return text, reason


def _settings(text: str) -> Counter[tuple[str, str]]:
    """How often each key is set again in its section."""
    section, found = "", []
    for header, key in _SETTING.findall(text):
        section = header or section
        found.append((section, key))
    return Counter(found) - Counter(set(found))


class Markdown(Lines):
    """Notes that an agent loads, which must therefore be UTF-8."""

    is_diagnosed = True

    def read(self, text: str) -> Node:
        return markdown.read(text)

    outline = read

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        joined = appends.merge(base, ours, theirs)
        return (joined, None) if joined else super().merge_text(base, ours, theirs)

    def cut(self, content: bytes, text: Text) -> Cut | None:
        """JSON in a fence loses only its values."""
        count = 0

        def without_values(fence: re.Match[bytes]) -> bytes:
            nonlocal count
            cut = _cut_json(fence[2], text)
            count += cut.count
            return fence[1] + cut.content

        rest = super().cut(_FENCED_DATA.sub(without_values, content), text)
        return rest and Cut(rest.content, rest.count + count)

    def faults(self, content: bytes) -> Iterator[tuple[str, bool]]:
        return entries.faults(content, None)

    def mend(self, content: bytes) -> bytes:
        return entries.mend(content, entries=False)


def without_lines(content: bytes, spans: list[Span]) -> Cut:
    """For data, in which no line stands under another."""
    doomed = lines_at(content, spans)
    count = sum(len(content[start:end].splitlines()) for start, end in doomed)
    return Cut(without(content, doomed), count)


def _cut_json(content: bytes, text: Text) -> Cut:
    """It stays as it is unless it is JSON."""
    if not (spans := text.spans(content)):
        return Cut(content, 0)
    try:
        json.loads(content)
    except (ValueError, RecursionError):
        return Cut(content, 0)
    removal = brackets.remove(content, spans, brackets.JSON)
    return Cut(without(content, removal.ranges), removal.count)


def _kept_apart(left: bytes, text: Text) -> bytes:
    """With a blank line wherever a cut has brought lines together that would read as the text."""
    ends = (ANY_LINE_END.search(left, start, end) for start, end in text.spans(left))
    parts, position = [], 0
    for start, end in sorted({each.span() for each in ends if each}):
        parts.append(left[position:end])
        position = start
    return b"".join([*parts, left[position:]])
