"""Working out `word_dates` for the lines of a push that quote others of their file or folder.

What counts as a quotation is what `remainder` would blank: a whole long line, or runs of words that
are half of the new one.
"""

import math
from collections.abc import Iterator, Mapping

from memoryd.model.erasing.descent import Dates, earliest
from memoryd.model.erasing.readings import Older
from memoryd.store.changes.sightings import word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.pushes.pushed import Pushed
from memoryd.store.changes.sightings.pushes.quotable import Quotable
from memoryd.store.database import Database


def note(db: Database, files: Mapping[str, Pushed], past: Quotable, older: Older) -> None:
    found: dict[tuple[str, str], Dates] = {}
    for path, file in files.items():
        for place in places_of(path):
            for key, dates in _dates(file, past, place, older):
                found[place, key] = earliest(dates, found.get((place, key), []), older)
    word_dates.add(db, found, older, {})


def _dates(file: Pushed, past: Quotable, place: str, older: Older) -> Iterator[tuple[str, Dates]]:
    """By key, for the words that stood at that place before their line did."""
    own: Dates = []
    for key, start, end in file.lines:
        own += [past.first_date(place, key)] * (end - start)
    whole = past.of_whole_lines(file.stream, place)
    in_runs, needed = _in_runs(file, past, place, own, older)
    for key, start, end in file.lines:
        quoted = _before(whole[start:end], own[start:end], older)
        dates = earliest(quoted, in_runs[start:end], older)
        is_half = 2 * dates.count(math.inf) <= len(dates) and any(needed[start:end])
        if is_half or quoted.count(math.inf) < len(quoted):
            yield key, dates


def _in_runs(
    file: Pushed, past: Quotable, place: str, own: Dates, older: Older
) -> tuple[Dates, list[bool]]:
    """A word's date isn't needed while its source travels in the same file, as in a log."""
    dates, needed = [math.inf] * len(own), [False] * len(own)
    for start, run in file.runs:
        date, keys = past.oldest(run, place)
        for at in range(start, start + len(run)):
            if older(date, own[at]) != own[at]:
                dates[at] = older(date, dates[at])
                needed[at] = needed[at] or not keys <= file.every_key
    return dates, needed


def _before(dates: Dates, own: Dates, older: Older) -> Dates:
    pairs = zip(dates, own, strict=True)
    return [math.inf if older(date, line) == line else date for date, line in pairs]
