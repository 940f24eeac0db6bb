"""What a store's settings hold of a user's data: the rest of an imported episodic state."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from memoryd.model import api, records
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import Text
from memoryd.model.records.layers import StoreSettings


def contents(encoded: bytes) -> Iterator[Content]:
    """`encoded` is the settings as they are stored and shared."""
    rest = (json.loads(encoded).get("episodic") or {}).get("rest")
    return map(Content.of_string, records.strings(rest))


def without(text: Text, encoded: bytes) -> bytes:
    """Every host and the hub get the same bytes from this, so they still agree afterwards."""
    if not any(map(text.is_in, contents(encoded))):
        return encoded
    settings = api.load(StoreSettings, json.loads(encoded))
    assert settings.episodic is not None
    episodic = settings.episodic | {"rest": _left(text, settings.episodic["rest"])}
    return json.dumps(vars(replace(settings, episodic=episodic))).encode()


def _left(text: Text, value: Any) -> Any:
    """As in a JSON file, the innermost item or member goes."""

    def holds(item: Any) -> bool:
        return not isinstance(item, dict | list) and any(
            map(text.is_in_string, records.strings(item))
        )

    if isinstance(value, dict):
        return {k: _left(text, v) for k, v in value.items() if not (holds(k) or holds(v))}
    if isinstance(value, list):
        return [_left(text, item) for item in value if not holds(item)]
    return value
