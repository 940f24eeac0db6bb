"""JSON Lines: one record a line, with the fields of `Record`. Only `text` is needed."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidSource
from memoryd.model.records.formats.fields import Parsed, at, build, loads

_MARKS = {
    "sensitive": re.compile("(is_?)?(sensitive|confidential|private)", re.IGNORECASE),
    "expires": re.compile(
        "ttl|expir(es?|y|ation)(_?(at|date|time|in(_?seconds)?))?", re.IGNORECASE
    ),
}
"""Other spellings of these would go to `extra`, and the record be shown, or kept for ever."""


def _lines(text: str) -> list[str]:
    return text.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def looks_like_one(text: str) -> bool:
    first = next(line.strip() for line in _lines(text) if line.strip())
    return first.startswith("{") and first.endswith("}")


def each_object(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each line's object, after the words that name that line in an error."""
    for number, line in enumerate(_lines(text), 1):
        if line := line.strip().removeprefix("\ufeff"):
            with at(where := f"line {number}"):
                try:
                    values = loads(line)
                except json.JSONDecodeError as error:
                    raise InvalidSource(f"it isn't valid JSON ({error.msg}).") from None
                if not isinstance(values, dict):
                    raise InvalidSource("it isn't one record. Each line must be a JSON object.")
            for name in "tick", "target_tick":  # Data frames write 3 as 3.0 beside a gap.
                if isinstance(tick := values.get(name), float) and tick.is_integer():
                    values[name] = int(tick)
            yield where, values


def parse(text: str, now: float) -> Parsed:
    parsed = Parsed("jsonl")
    for where, values in each_object(text):
        with at(where):
            _refuse_misspelled_marks(values)
            parsed.add(values, now)
    return parsed


def _refuse_misspelled_marks(values: dict[str, Any]) -> None:
    metadata = values["metadata"] if isinstance(values.get("metadata"), dict) else {}
    inner = [(f"metadata.{name}", value) for name, value in metadata.items()]
    for ours, spellings in _MARKS.items():
        for name, value in [*values.items(), *inner]:
            if value and name != ours and spellings.fullmatch(name.rpartition(".")[2].strip()):
                raise InvalidSource(f"its field {name} would have no effect. Use {ours}.")


def parse_revisions(text: str, now: float) -> dict[str, list[Record]]:
    """By id, which several lines may share."""
    found: dict[str, list[Record]] = {}
    for where, values in each_object(text):
        with at(where):
            revision = build(values, now)
        found.setdefault(revision.id, []).append(revision)
    return found


def write(found: Iterable[Record]) -> Iterable[bytes]:
    return (f"{records.to_json(record)}\n".encode() for record in found)
