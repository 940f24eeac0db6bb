"""What the formats share: reading one record's fields from JSON that nobody has checked."""

import hashlib
import json
import typing
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from memoryd.model import api, records
from memoryd.model.api.records import Author, Record
from memoryd.model.errors import InvalidArgument, InvalidSource, LimitExceeded
from memoryd.model.records.layers import LAYERS

_TIMES = "at", "created", "updated", "expires"
_NOT_STORED = "redacted", "score", "line", "heading"
_KINDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false"}


@dataclass
class Parsed:
    """The records and the settings that were read from one source."""

    format: str
    records: list[Record] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    untimed: set[str] = field(default_factory=set)
    """The ids of those whose source gives no time."""
    revisions: dict[str, list[Record]] = field(default_factory=dict)
    """The facts as they were before, by id. Only an archive has these."""
    owners: dict[str, str] = field(default_factory=dict)
    """By id, the name of the store that the source says it belongs in."""
    warnings: list[str] = field(default_factory=list)
    _seen: Counter[str] = field(default_factory=Counter)

    def add(self, values: dict[str, Any], now: float) -> None:
        """A record with no id gets one from its content, so that importing again adds nothing."""
        record = build(values, now)
        timed = any(values.get(name) is not None for name in ("at", "created"))
        if values.get("id") is None:
            essence = records.essence(record, timed=timed)
            self._seen[essence] += 1
            id = hashlib.sha256(f"{essence} {self._seen[essence]}".encode()).hexdigest()[:16]
            record = replace(record, id=id)
        elif self._seen[f"id {record.id}"]:
            raise InvalidArgument("its id is an earlier record's.")
        self._seen[f"id {record.id}"] += 1
        self.records.append(record)
        if not timed:
            self.untimed.add(record.id)


def loads(text: str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise InvalidSource("an object in it has the same key twice.")
        return found

    try:
        return json.loads(text, object_pairs_hook=unique)
    except RecursionError:
        raise LimitExceeded(f"it nests more than {records.MAX_DEPTH} levels deep.") from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise InvalidSource("a number in it has too many digits.") from None


@contextmanager
def at(where: str) -> Iterator[None]:
    try:
        yield
    except (InvalidArgument, InvalidSource) as error:
        raise InvalidSource(f"{where}: {error}") from None
    except LimitExceeded as error:
        raise LimitExceeded(f"{where}: {error}") from None


def objects(value: object, name: str) -> list[dict[str, Any]]:
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        raise InvalidSource(f"its {name} must be a list of objects.")
    return value


def build(values: dict[str, Any], now: float) -> Record:
    known = {each.name: each for each in api.fields(Record) if each.name not in _NOT_STORED}
    given = {name: value for name, value in values.items() if name in known and value is not None}
    for name, value in given.items():
        _check_type(name, known[name].type, value)
    unset = {name for name in _NOT_STORED if values.get(name) is None} | {"redacted"}
    if others := {name: value for name, value in values.items() if name not in {*known, *unset}}:
        given["extra"] = others | ({"extra": given["extra"]} if "extra" in given else {})
    if given.setdefault("layer", "fact") not in LAYERS or values.get("redacted"):
        raise InvalidArgument(f"its layer must be one of {', '.join(LAYERS)}, and not redacted.")
    for name in given.keys() & set(_TIMES):
        given[name] = records.parse_time(given[name], assume_utc=False)
    created = given.get("created") or given.get("at") or records.moment(now)
    defaults = {"id": "-", "at": created, "created": created, "updated": created}
    return records.check(api.load(Record, defaults | given))


def _check_type(name: str, kind: Any, value: Any) -> None:
    if kind is Author:
        names = {each.name for each in api.fields(Author)}
        fits = isinstance(value, dict) and value.keys() <= names
        fits = fits and all(isinstance(each, str | None) for each in value.values())
        wanted = "an author"
    elif typing.get_origin(kind) is list:
        fits = isinstance(value, list) and all(isinstance(each, str) for each in value)
        wanted = "a list of texts"
    elif kind in _KINDS:
        fits = type(value) is kind or (kind is float and type(value) is int)
        fits = fits and (type(value) is not int or abs(value) < 2**62)
        wanted = _KINDS[kind]
    else:
        return
    if not fits:
        raise InvalidArgument(f"its {name} must be {wanted}.")
