"""YAML and TOML. Parts are cut from them, if what is left still parses and means what it did."""

import tomllib
from collections.abc import Iterator

import yaml

from memoryd.model.erasing import spellings
from memoryd.model.erasing.spellings import Span
from memoryd.model.erasing.text import Text
from memoryd.model.formats import brackets, yaml_items
from memoryd.model.formats.base import Cut, without
from memoryd.model.formats.spans import lines_at
from memoryd.model.formats.text import Lines
from memoryd.model.merge import structure
from memoryd.model.trees import toml_tree, yaml_tree
from memoryd.model.trees.node import Node

Keys = tuple[str, ...]

_MOST_PARSED = 4_000_000


class _Checked(Lines):
    """A format in which one line can change the meaning of others."""

    has_free_lines = False

    def keys(self, text: str) -> Iterator[Keys]:
        """The keys that lead to each value. Raises ValueError if it doesn't parse."""
        raise NotImplementedError

    def _keys(self, content: bytes) -> set[Keys] | None:
        try:
            return set(self.keys(spellings.decode(content).removeprefix("\ufeff")))
        except (ValueError, RecursionError):
            return None

    def merge_text(self, base: str, ours: str, theirs: str) -> tuple[str, str | None]:
        return structure.merge(self.read, base, ours, theirs)

    def cut(self, content: bytes, text: Text) -> Cut | None:
        if len(content) > _MOST_PARSED:
            return None
        if (before := self._keys(content)) is None:
            lines = (content[start:end] for start, end in lines_at(content, text.spans(content)))
            is_crowded = any(map(brackets.has_several_values, lines))
            return None if is_crowded else Lines().cut(content, text)
        cut = super().cut(content, text)
        after = self._keys(cut.content) if cut else None
        return cut if after is not None and after <= before else None


class Toml(_Checked):
    """TOML. Without its header, a table's keys would fall to the table before it."""

    why_not_cut = "would no longer be the same TOML without those lines"

    def read(self, text: str) -> Node:
        return toml_tree.read(text)

    def keys(self, text: str) -> Iterator[Keys]:
        return _toml_keys(tomllib.loads(text), ())

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        removal = brackets.remove(content, spans, brackets.TOML)
        lines = lines_at(content, removal.outside)
        return Cut(without(content, [*removal.ranges, *lines]), removal.count + len(lines))


def _toml_keys(value: object, above: Keys) -> Iterator[Keys]:
    yield above
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _toml_keys(item, (*above, key))
    elif isinstance(value, list):
        for item in value:
            yield from _toml_keys(item, above)


class Yaml(_Checked):
    """YAML. A key goes with its value, and an item with all its lines."""

    why_not_cut = "would no longer be the same YAML without those lines"

    def read(self, text: str) -> Node:
        return yaml_tree.read(text)

    def keys(self, text: str) -> Iterator[Keys]:
        yield ()
        try:
            for document in yaml.compose_all(text, yaml.SafeLoader):
                yield from _yaml_keys(document, (), set())
        except (yaml.YAMLError, OverflowError):
            raise ValueError from None

    def remove(self, content: bytes, spans: list[Span]) -> Cut | None:
        return yaml_items.remove(content, spans)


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
