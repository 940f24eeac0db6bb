"""The MCP memory server's `memory.jsonl`: entities with their observations, and relations."""

from collections.abc import Iterable, Iterator
from typing import Any

from memoryd.model import records
from memoryd.model.errors import InvalidSource
from memoryd.model.records.formats.fields import Parsed, at

_FIELDS = {"entity": ("name", "entityType"), "relation": ("from", "relationType", "to")}
_TYPES = tuple(_FIELDS)


def looks_like_item(value: dict[str, Any]) -> bool:
    """By its type or by its fields, so that a fault in either is named."""
    has_fields = any(value.keys() >= set(names) for names in _FIELDS.values())
    is_like = value.get("type") in _TYPES or (has_fields and "memory" not in value)
    return is_like and not {"text", "body"} & value.keys()


def parse(items: Iterable[tuple[str, dict[str, Any]]], now: float) -> Parsed:
    """Each observation becomes a fact that names its entity, and so does each relation."""
    parsed = Parsed("mcp-memory")
    for where, item in items:
        with at(where):
            for values in _facts(item):
                parsed.add(values, now)
    return parsed


def _facts(item: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if not looks_like_item(item):
        raise InvalidSource("it is neither an entity nor a relation.")
    if item.get("type") not in _TYPES:
        given = f"its type is {item['type']!r:.40}" if "type" in item else "it has no type"
        raise InvalidSource(f"{given}. In an MCP memory file that is 'entity' or 'relation'.")
    needed = _FIELDS[item["type"]]
    if not all(isinstance(item.get(name), str) for name in needed):
        raise InvalidSource(f"it needs text in each of: {', '.join(needed)}.")
    extra = {name: value for name, value in item.items() if name not in ("type", "observations")}
    if item["type"] == "relation":
        text = f"{item['from']} {item['relationType'].replace('_', ' ')} {item['to']}"
        yield {"text": text, "category": "relation", "extra": extra}
        return
    said, kind = item.get("observations") or [], item["entityType"]
    if not isinstance(said, list) or not all(isinstance(each, str) for each in said):
        raise InvalidSource("its observations must be a list of texts.")
    category = kind[: records.MAX_LABEL] or None
    for observation in list(filter(str.strip, said)) or [kind]:
        text = ": ".join(filter(None, (item["name"], observation)))
        yield {"text": text, "category": category, "extra": extra}
