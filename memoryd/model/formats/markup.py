"""XML and HTML, in which one line may be the whole file. An erasure leaves every tag in place."""

import re
from bisect import bisect_left

from memoryd.model.erasing.spellings import Span
from memoryd.model.formats.base import Cut, without
from memoryd.model.formats.spans import lines_at, touches
from memoryd.model.formats.text import Lines

_TOKEN = re.compile(
    rb"<!--(?P<comment>.*?)-->|<!\[CDATA\[(?P<data>.*?)\]\]>"
    rb"""|<[\w/?!](?>"[^"<]*+"|'[^'<]*+'|[^<>])*+>|(?P<text>.[^<]*)""",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(rb"""\s++[^\s=<>]++\s*=\s*(?:"[^"]*"|'[^']*'|[^\s>]+)""")


class Markup(Lines):
    """The unit is an attribute, or a line of the text between two tags."""

    has_free_lines = False
    why_not_cut = "has it in the name of a tag"

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        removed: list[Span] = []
        longest = max(end - start for start, end in spans)
        for token in _TOKEN.finditer(content):
            first = bisect_left(spans, (token.start() - longest,))
            near = spans[first : bisect_left(spans, (token.end(),))]
            if not touches(token.span(), near):
                continue
            if token.lastgroup:
                start, end = token.span(token.lastgroup)
                inside = [(max(a, start) - start, min(b, end) - start) for a, b in near]
                lines = lines_at(content[start:end], [(a, b) for a, b in inside if a < b])
                removed += [(start + a, start + b) for a, b in lines]
            else:
                attributes = (each.span() for each in _ATTRIBUTE.finditer(content, *token.span()))
                removed += [each for each in attributes if touches(each, near)]
        return Cut(without(content, removed), len(removed))
