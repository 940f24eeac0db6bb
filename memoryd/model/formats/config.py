"""YAML and TOML. Lines are cut from them, if what is left still parses and means what it did."""

import re
import tomllib
from collections.abc import Iterator

import yaml

from memoryd.model.erasing import spellings
from memoryd.model.erasing.spellings import Span
from memoryd.model.erasing.text import Text
from memoryd.model.formats.base import Cut, without
from memoryd.model.formats.text import Lines, lines_at

Keys = tuple[str, ...]

_MOST_PARSED = 4_000_000
_OPENS_BLOCK = re.compile(rb"( *(?:- +)*)[^\s#][^\r\n]*?:(?:\s|$)")
_NEXT_LINE = re.compile(rb"(?:[ \t]*(?:\r\n?|\n))*( *)[^\r\n]+(?:\r\n?|\n)?")


class _Checked(Lines):
    """A format in which one line can change the meaning of others."""

    def keys(self, text: str) -> Iterator[Keys]:
        """The keys that lead to each value. Raises ValueError if it doesn't parse."""
        raise NotImplementedError

    def _keys(self, content: bytes) -> set[Keys] | None:
        try:
            return set(self.keys(spellings.decode(content).removeprefix("\ufeff")))
        except (ValueError, RecursionError):
            return None

    def cut(self, content: bytes, text: Text) -> Cut | None:
        if len(content) > _MOST_PARSED:
            return None
        if (before := self._keys(content)) is None:
            return Lines().cut(content, text)
        cut = super().cut(content, text)
        after = self._keys(cut.content) if cut else None
        return cut if after is not None and after <= before else None


class Toml(_Checked):
    """TOML. Without its header, a table's keys would fall to the table before it."""

    why_not_cut = "would no longer be the same TOML without those lines"

    def keys(self, text: str) -> Iterator[Keys]:
        return _toml_keys(tomllib.loads(text), ())


def _toml_keys(value: object, above: Keys) -> Iterator[Keys]:
    yield above
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _toml_keys(item, (*above, key))
    elif isinstance(value, list):
        for item in value:
            yield from _toml_keys(item, above)


class Yaml(_Checked):
    """YAML. A key goes with its value, which may be the lines indented under it."""

    why_not_cut = "would no longer be the same YAML without those lines"

    def keys(self, text: str) -> Iterator[Keys]:
        yield ()
        try:
            for document in yaml.compose_all(text, yaml.SafeLoader):
                yield from _yaml_keys(document, (), set())
        except yaml.YAMLError:
            raise ValueError from None

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        doomed: list[Span] = []
        count = 0
        for start, end in lines_at(content, spans):
            if doomed and start < doomed[-1][1]:  # It has gone, or moved; the next look tells.
                continue
            count += len(content[start:end].splitlines())
            if key := _OPENS_BLOCK.match(content, start, end):
                column = len(key[1])
                while (line := _NEXT_LINE.match(content, end)) and len(line[1]) > column:
                    end, count = line.end(), count + 1
                if line and b"-" in key[1] and len(line[1]) == column:
                    # The item's next key takes over the dash, or it would join the item before.
                    start, end = start + column, line.end(1)
            doomed.append((start, end))
        return Cut(without(content, doomed), count)


def _yaml_keys(node: yaml.Node, above: Keys, seen: set[int]) -> Iterator[Keys]:
    yield above
    if id(node) in seen:  # An alias.
        return
    seen.add(id(node))
    if isinstance(node, yaml.MappingNode):
        for key, item in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else "?"
            yield from _yaml_keys(item, (*above, name), seen)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _yaml_keys(item, (*above, "-"), seen)
