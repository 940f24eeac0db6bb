"""What a caller may say about a record, and its form on the socket."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict

from memoryd.model.errors import InvalidArgument
from memoryd.model.units import parse_duration

Sensitive = Literal["redact", "show", "omit"]


class Fields(TypedDict, total=False):
    """The optional fields of any record. `expires_in` is seconds, a timedelta, or text: "30d"."""

    category: str
    tags: Sequence[str]
    sensitive: bool
    at: datetime | str
    expires: datetime | str
    expires_in: timedelta | float | str
    excerpt: str


class FactFields(Fields, total=False):
    """`Fields`, and the key that makes a fact a preference."""

    key: str


class Moment(Fields, total=False):
    """`Fields`, and those that say where in a run an episode or a prediction belongs."""

    episode: str
    tick: int
    run: str
    source: str
    modality: str
    uncertainty: float


def as_parameters(fields: Fields) -> dict[str, Any]:
    """The fields as a request takes them."""
    values: dict[str, Any] = dict(fields)
    for name in values.keys() & {"at", "expires"}:
        if isinstance(values[name], datetime):
            values[name] = values[name].astimezone().isoformat()
    if isinstance(tags := values.get("tags"), str | tuple | set):
        values["tags"] = [tags] if isinstance(tags, str) else list(tags)
    values["expires_in_seconds"] = lifetime(values.pop("expires_in", None))
    return values


def lifetime(span: timedelta | float | str | None) -> float | None:
    """A record's lifetime in seconds, or None for one that never expires, as "0" says."""
    if isinstance(span, timedelta):
        return span.total_seconds()
    if not isinstance(span, str):
        return span
    try:
        return parse_duration(span) or None
    except ValueError as error:
        raise InvalidArgument(f"expires_in: {error}.") from None
