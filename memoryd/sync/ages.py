"""Since when a line or a binary file has stood at its path, which travels with it.

Another host may get it only after that path was erased. That host must know whether its own edit is
of an old file or of a new one, and that an old line is no edit of one that it wrote afterwards.
What was moved also has a date for each folder, since a whole folder may be erased. Each date may
be too late, but is never too early.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

from memoryd.host.state.dates import Dates
from memoryd.model import credits
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.store.changes.sightings import first_dates, keys
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.store import Store
from memoryd.sync.items import FILE, Item


def of_binary_files(
    store: Store, items: Sequence[Item], dates: Dates, now: float
) -> dict[str, float]:
    """For a push, by today's date."""
    files = (each for each in items if each.kind == FILE and not each.authors)
    if not (binary := [os.fsdecode(e.key) for e in files if text_in(e.chunks()) is None]):
        return {}
    with store.database() as db:
        since = sightings.standing_since(db)
    return {path: dates.when(since.get(path, now)).latest for path in binary}


def with_those_of_lines(store: Store, items: Sequence[Item], dates: Dates) -> list[Item]:
    """For a push. They count from an item's `since`, and so go by whichever clock that does."""
    files = {os.fsdecode(each.key): each for each in items if each.kind == FILE and each.data}
    if not files:
        return list(items)
    with store.database() as db:
        firsts = first_dates.of_files(db, files)
    by_today = cache(lambda date: dates.when(date).latest)
    for path, item in files.items():
        known, is_binary = _keys_of(item)
        levels = list(_earlier_ones(known, [firsts[e] for e in first_dates.places_of(path)]))
        if is_binary:
            levels[0] = [None]  # Its `since` tells that.
        ages = [[date and by_today(date) - (item.since or 0) for date in each] for each in levels]
        files[path] = replace(item, authors=credits.with_ages(item.authors, ages))
    return [files.get(os.fsdecode(e.key), e) if e.kind == FILE else e for e in items]


def _keys_of(item: Item) -> tuple[list[str], bool]:
    """In order, and whether it is binary and so has only one."""
    if (text := text_in(item.chunks())) is None:
        return [keys.of_whole(item.digest())], True
    return list(map(key_of, lines_of(text))), False


def _earlier_ones(
    known: Sequence[str], firsts: Sequence[Mapping[str, float]]
) -> Iterator[list[float | None]]:
    """For each place in turn the dates of those keys, unless the place before tells as much."""
    for below, here in pairwise([{}, *firsts]):
        yield [
            here[key] if here.get(key, math.inf) < below.get(key, math.inf) else None
            for key in known
        ]


def of_pulled(item: Item, dates: Dates) -> list[dict[str, float]]:
    """By key, as this host's clock showed them: at its path, and then in each folder upwards."""
    if not (since := item.since):
        return []
    known, is_binary = _keys_of(item)
    levels = credits.ages_in(item.authors, len(known))
    if is_binary:
        levels[:1] = [[0.0]]
    as_shown = cache(dates.as_shown)
    return [
        {
            key: date
            for key, age in zip(known, ages, strict=True)
            if age is not None and (date := as_shown(since + age))
        }
        for ages in levels
    ]
