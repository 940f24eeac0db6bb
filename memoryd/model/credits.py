"""The authors of a file's lines, as they go to another host or to a fork."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from memoryd.model import changes

T = TypeVar("T")
YEAR_9000 = 2.2e11


@dataclass(frozen=True)
class Credit:
    """Who wrote a line, where and when. With several tasks, it was one of those."""

    tasks: tuple[str, ...]
    host: str | None
    at: float


Credits = Sequence[Credit | None]
"""One for each line, with None where nothing is known."""


def encode(credits: Credits) -> str | None:
    """Each author once, and then runs of an author's number and a count of lines."""
    authors = list(dict.fromkeys(filter(None, credits)))
    if not authors:
        return None
    numbers = {each: number for number, each in enumerate([None, *authors])}
    listed = [[each.tasks, each.host, each.at] for each in authors]
    return as_json({"authors": listed, "runs": changes.runs_of(numbers[each] for each in credits)})


def as_json(fields: dict[str, Any]) -> str:
    return json.dumps(fields, separators=(",", ":"))


def decode(text: str | None, count: int) -> Credits:
    """For that many lines. What is malformed, or is about other lines, gives no authors."""
    with suppress(ValueError, TypeError, KeyError):
        parsed = json.loads(text or "")
        authors = dict(enumerate([None, *map(_credit, parsed["authors"])]))
        return for_each(parsed["runs"], count, authors.__getitem__)
    return [None] * count


def has_authors(text: str | None) -> bool:
    with suppress(ValueError, TypeError):
        return "authors" in json.loads(text or "")
    return False


def for_each(runs: Any, count: int, read: Callable[[Any], T]) -> list[T]:
    if any(n <= 0 for _, n in runs) or sum(n for _, n in runs) != count:
        raise ValueError("they are about other lines")
    return [value for each, n in runs for value in [read(each)] * n]


def _credit(fields: object) -> Credit:
    match fields:
        case [list(tasks), str(host), float(at) | int(at)] if 0 <= at < YEAR_9000:
            if all(isinstance(each, str) for each in tasks):
                return Credit(tuple(tasks), host, at)
    raise ValueError("it isn't an author")


def moved(old: Sequence[bytes], credits: Credits, new: Sequence[bytes]) -> Credits:
    """For the lines that a merge or a cut made of these.

    A text that stood on several lines with different authors gets none, since it isn't known
    which of those lines it is.
    """
    if old == new:
        return credits
    by_text: dict[bytes, Credit | None] = {}
    for line, credit in zip(old, credits, strict=True):
        first = by_text.get(line, credit)
        by_text[line] = first if _who(first) == _who(credit) else None
    return [by_text.get(line) for line in new]


def _who(credit: Credit | None) -> tuple[tuple[str, ...], str | None] | None:
    return (credit.tasks, credit.host) if credit else None
