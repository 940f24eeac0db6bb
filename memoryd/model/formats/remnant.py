"""Cutting what is left of a data file once its old lines are gone, which may no longer parse."""

from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import Text
from memoryd.model.formats.base import Cut, without

_AROUND_A_VALUE = b'"[]{},\r\n'


def cut(content: bytes, text: Text) -> Cut | None:
    """A match goes with what is beside it, up to a quote, a bracket, a comma or a line end."""
    if b"\0" in content:
        return None
    values = set()
    for start, end in text.spans(content):
        while start and content[start - 1] not in _AROUND_A_VALUE:
            start -= 1
        while end < len(content) and content[end] not in _AROUND_A_VALUE:
            end += 1
        values.add((start, end))
    left = without(content, values)
    return None if text.is_in(Content.of(left)) else Cut(left, len(values))
