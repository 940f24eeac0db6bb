"""The Rex assistant's working_memory.json and long_term_memory.json."""

import json
from collections.abc import Iterable
from typing import Any

from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidSource
from memoryd.model.records.formats.fields import Parsed, at, objects

FILES = {"long_term_memory.json": "fact", "working_memory.json": "working"}
DEFAULT_USER = "@default"
_NAMES = {
    "fact": {
        "entry_id": "id",
        "category": "category",
        "created_at": "at",
        "expires_at": "expires",
        "sensitive": "sensitive",
    },
    "working": {"timestamp": "at"},
}


def parse(whole: dict[str, Any], now: float) -> Parsed:
    parsed = Parsed("rex")
    for number, entry in enumerate(objects(whole["entries"], "entries"), 1):
        with at(f"entry {number}"):
            if entry.get("content") is None:
                raise InvalidSource("it has no content.")
            layer = "fact" if entry.keys() & _NAMES["fact"].keys() else "working"
            is_text = isinstance(entry["content"], str) and entry["content"].strip()
            names = _NAMES[layer] | {"content": "text" if is_text else "body"}
            extra = {name: value for name, value in entry.items() if name not in names}
            values = {names[name]: value for name, value in entry.items() if name in names}
            parsed.add(values | {"layer": layer, "extra": extra or None}, now)
    return parsed


def write(found: Iterable[Record], layer: str) -> bytes:
    entries = [_entry(record) for record in found if record.layer == layer]
    return json.dumps({"entries": entries}, indent=2).encode()


def _entry(record: Record) -> dict[str, Any]:
    extra = record.extra if isinstance(record.extra, dict) else {}
    if record.layer == "working":
        body = record.body if isinstance(record.body, str) else json.dumps(record.body)
        timestamp = record.at.replace("Z", "+00:00")
        return extra | {"content": record.text or body, "timestamp": timestamp}
    parts = {"key": record.key, "text": record.text, "value": record.body}
    plain = isinstance(record.body, dict) and not (record.text or record.key)
    return extra | {
        "entry_id": record.id,
        "category": record.category or "facts",
        "content": record.body if plain else {k: v for k, v in parts.items() if v is not None},
        "created_at": record.at,
        "expires_at": record.expires,
        "sensitive": record.sensitive,
    }
