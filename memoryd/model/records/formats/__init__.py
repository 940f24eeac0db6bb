"""Files of records that other programs write: telling them apart, and reading them."""

import json
from typing import Any

from memoryd.model.decoding import NotText, decode
from memoryd.model.errors import InvalidSource, LimitExceeded
from memoryd.model.records.formats import episodic, jsonl, mcp_memory, mem0, rex
from memoryd.model.records.formats.fields import Parsed, loads


def parse(content: bytes, now: float) -> Parsed:
    """By its content, whatever its name. Raises InvalidSource, naming the line or the entry."""
    try:
        text = decode(content)
    except NotText as bad:
        raise InvalidSource(f"line {bad.line} isn't UTF-8, and it isn't an archive.") from None
    if not text.strip():
        raise InvalidSource("it is empty.")
    try:
        whole: Any = loads(text)
    except json.JSONDecodeError as error:
        if not jsonl.looks_like_one(text):
            raise InvalidSource(
                f"line {error.lineno} isn't valid JSON ({error.msg}), and it isn't an archive."
            ) from None
        whole = None
    except (InvalidSource, LimitExceeded):
        if not jsonl.looks_like_one(text):
            raise
        whole = None  # Read line by line, the error names its line.
    if isinstance(whole, dict) and whole.get("owner") == episodic.OWNER:
        return episodic.parse(whole, now)
    if isinstance(whole, dict) and "entries" in whole and "text" not in whole:
        return rex.parse(whole, now)
    if mem0.is_export(whole):
        return mem0.parse(whole, now)
    if isinstance(whole, list):
        if not whole:
            raise InvalidSource("it is an empty JSON array.")
        raise InvalidSource(
            "it is one JSON array, not JSON Lines. Write one record on each line, as "
            "`jq -c '.[]' FILE` does."
        )
    if whole is not None and not jsonl.looks_like_one(text):
        raise InvalidSource("it is JSON of no known format. Write one record on each line.")
    _, first = next(jsonl.each_object(text), ("", {}))
    if mcp_memory.looks_like_item(first):
        return mcp_memory.parse(jsonl.each_object(text), now)
    if mem0.is_memory(first):
        return mem0.parse([each for _, each in jsonl.each_object(text)], now)
    return jsonl.parse(text, now)
