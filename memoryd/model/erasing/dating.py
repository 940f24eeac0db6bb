"""What a host tells the hub of a file's past, in the same JSON as its `credits`."""

import json
import math
from collections.abc import Mapping, Sequence, Set
from contextlib import suppress
from itertools import compress
from typing import get_args

from memoryd.model import changes
from memoryd.model.credits import YEAR_9000, as_json, for_each
from memoryd.model.erasing.ancestry import Ancestry, Form, Stay, new_mark
from memoryd.model.erasing.sources import Marks, Source, places_left
from memoryd.model.erasing.words import RUN, Cores, words_of

Ages = Sequence[float | None]
"""For each line, so many seconds after its file's date it stood at some place, if that is known."""
WordAges = Mapping[int, Ages]
"""The same for each word of the lines that were made from others, by those lines' places."""


def with_ages(text: str | None, ages: Sequence[Ages], words: Sequence[WordAges] = ()) -> str | None:
    """At the file's path, and then in each folder upwards."""
    more: dict[str, object] = {}
    if any(age is not None for each in ages for age in each):
        more["ages"] = list(map(_in_milliseconds, ages))
    if any(words):
        more["words"] = [[[n, _in_milliseconds(e)] for n, e in each.items()] for each in words]
    return as_json(json.loads(text or "{}") | more) if more else text


def with_cores(text: str | None, cores: Sequence[Cores]) -> str | None:
    """Each line's."""
    listed = [[number, *core] for number, own in enumerate(cores) for core in sorted(own)]
    return as_json(json.loads(text or "{}") | {"cores": listed}) if listed else text


def with_undated(text: str | None, flags: Sequence[bool]) -> str | None:
    """For each line, whether it may be far older than its age, which is only when a host met it."""
    runs = changes.runs_of(map(int, flags))
    return as_json(json.loads(text or "{}") | {"undated": runs}) if any(flags) else text


def with_ancestry(text: str | None, key: str, ancestry: Ancestry) -> str:
    """Of the version with that key. Its dates are ages, like those of lines."""
    file = {
        "of": key,
        "ages": list(map(_milliseconds, ancestry.dates)),
        "forms": [[_milliseconds(age), form] for age, form in ancestry.forms],
        "whole": not ancestry.doubt,
    }
    if ancestry.stays:
        file["left"] = [
            [place, _milliseconds(since), _milliseconds(until)]
            for place, since, until in ancestry.stays
        ]
    return as_json(json.loads(text or "{}") | {"file": file})


def with_sources(text: str | None, by_line: Mapping[int, Set[Source]]) -> str | None:
    """By the lines' places. Their dates are ages."""
    stretches: dict[tuple[object, ...], list[list[int]]] = {}
    for number in sorted(by_line):
        for places, since, words, until in by_line[number]:
            alike = stretches.setdefault(
                (places, _milliseconds(since), words, _milliseconds(until)), []
            )
            if alike and alike[-1][1] >= number:
                alike[-1][1] = number + 1
            else:
                alike.append([number, number + 1])
    by_path: dict[object, list[object]] = {}
    for (path, *rest), lines in stretches.items():
        by_path.setdefault(path, []).append([lines, *rest])
    return as_json(json.loads(text or "{}") | {"sources": [*by_path.items()]}) if by_path else text


def only_with_sources_at(text: str, named: Set[str], marks: Marks) -> str:
    """Those whose paths have other keys are dropped, or have marks in place of them."""
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        fields = json.loads(text)
        every = ([places_left(e, named, marks), entries] for e, entries in fields["sources"])
        left = [each for each in every if each[0]]
        return text if left == fields["sources"] else as_json(fields | {"sources": left})
    return text


def _milliseconds(age: float | None) -> int | None:
    return None if age is None or age == math.inf else math.ceil(age * 1000)


def _in_milliseconds(ages: Ages) -> list[tuple[int | None, int]]:
    return changes.runs_of(map(_milliseconds, ages))


def ages_in(text: str | None, count: int) -> list[Ages]:
    """For that many lines. What is malformed, or is about other lines, gives none."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        return [for_each(runs, count, _seconds) for runs in json.loads(text or "")["ages"]]
    return []


def word_ages_in(text: str | None, lines: Sequence[bytes]) -> list[WordAges]:
    """And for those of their words."""
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        return [
            {n: for_each(runs, len(words_of(lines[n])), _seconds) for n, runs in each}
            for each in json.loads(text or "")["words"]
        ]
    return []


def undated_in(text: str | None, lines: Sequence[bytes]) -> set[bytes]:
    with suppress(ValueError, TypeError, KeyError):
        return set(compress(lines, for_each(json.loads(text or "")["undated"], len(lines), bool)))
    return set()


def cores_in(text: str | None, lines: Sequence[bytes]) -> dict[bytes, Cores]:
    """By line."""
    found: dict[bytes, Cores] = {}
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        for number, start, end in (map(int, each) for each in json.loads(text or "")["cores"]):
            if 0 <= start < end < start + RUN:
                found[lines[number]] = {(start, end), *found.get(lines[number], ())}
    return found


def sources_in(text: str | None, lines: Sequence[bytes]) -> dict[int, set[Source]]:
    """By the lines' places, with ages for dates."""
    found: dict[int, set[Source]] = {}
    numbers = range(len(lines))
    with suppress(ValueError, TypeError, LookupError, OverflowError):
        for (path, *folders), entries in json.loads(text or "")["sources"]:
            places = str(path), *map(str, folders)
            for stretches, since, words, until in entries:
                span = None if words is None else (int(words[0]), int(words[1]))
                source = Source(places, _age(since), span, _age(until))
                for number in (each for start, end in stretches for each in numbers[start:end]):
                    if span is None or 0 <= span[0] < span[1] <= len(lines[number]):
                        found.setdefault(number, set()).add(source)
    return found


def ancestry_in(text: str | None) -> tuple[str, Ancestry] | None:
    """With its key, and with ages for dates. None if it is missing or malformed."""
    with suppress(ValueError, TypeError, KeyError, OverflowError):
        file = json.loads(text or "")["file"]
        forms = tuple((_age(age), form) for age, form in file["forms"])
        if forms and file["ages"] and all(form in get_args(Form) for _, form in forms):
            doubt = "" if file["whole"] is True else new_mark()
            stays = (
                Stay(str(e), _age(since), _age(until)) for e, since, until in file.get("left", ())
            )
            ages = tuple(map(_age, file["ages"]))
            return str(file["of"]), Ancestry(ages, forms, doubt, tuple(stays))
    return None


def _age(milliseconds: int | None) -> float:
    seconds = _seconds(milliseconds)
    return math.inf if seconds is None else seconds


def _seconds(milliseconds: int | None) -> float | None:
    if milliseconds is None:
        return None
    if abs(seconds := int(milliseconds) / 1000) > YEAR_9000:
        raise ValueError("it isn't an age")
    return seconds
