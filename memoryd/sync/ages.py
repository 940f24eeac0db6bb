"""Since when a line or a binary file has stood at its path, which travels with it.

Another host may get it only after that path was erased. That host must know whether its own edit is
of an old file or of a new one, and that an old line is no edit of one that it wrote afterwards.
Each date may be too late, but is never too early.
"""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from memoryd.host.state.dates import Dates
from memoryd.model import credits
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.store.changes.sightings import keys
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
    by_today = cache(lambda date: dates.when(date).latest)
    with store.database() as db:
        for path, first in sightings.lines_standing_since(db, files):
            item = files[path]
            if item.since and (lines := lines_of(text_in(item.chunks()) or b"")):
                seen = (first.get(key_of(line)) for line in lines)
                ages = [date and by_today(date) - item.since for date in seen]
                files[path] = replace(item, authors=credits.with_ages(item.authors, ages))
    return [files.get(os.fsdecode(e.key), e) if e.kind == FILE else e for e in items]


def of_pulled(item: Item, dates: Dates, now: float) -> dict[str, float]:
    """By the keys of its sightings.

    Without those that would seem earlier than they are, since this host's date was set back.
    """
    if not (since := item.since):
        return {}
    if (text := text_in(item.chunks())) is None:
        found = {keys.of_whole(item.digest()): since}
    else:
        lines = lines_of(text)
        pairs = zip(lines, credits.ages_in(item.authors, len(lines)), strict=True)
        found = {key_of(line): since + age for line, age in pairs if age is not None}
    sound = {date for date in set(found.values()) if 0 < date <= min(dates.when(date).latest, now)}
    return {key: date for key, date in found.items() if date in sound}
