"""Since when a binary file has stood at its path, which travels with it.

It has no lines with authors, and another host may get it only after that path was erased. That host
must know whether its own edit is of an old file or of a new one.
"""

import os
from collections.abc import Iterable, Sequence

from memoryd.host.state.dates import Dates
from memoryd.model.changes import text_in
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.store import Store
from memoryd.sync.items import FILE, Item


def of_own(store: Store, items: Sequence[Item], dates: Dates, now: float) -> dict[str, float]:
    """For a push, by today's date. Each may be too late, but is never too early."""
    if not (binary := _binary(items)):
        return {}
    with store.database() as db:
        since = sightings.standing_since(db)
    return {path: dates.when(since.get(path, now)).latest for path in binary}


def of_pulled(items: Sequence[Item], dates: Dates, now: float) -> dict[str, float]:
    """Without those that would seem earlier than they are, since this host's date was set back."""
    return {
        path: each.since
        for path, each in _binary(items).items()
        if each.since and each.since <= min(dates.when(each.since).latest, now)
    }


def _binary(items: Iterable[Item]) -> dict[str, Item]:
    files = (each for each in items if each.kind == FILE and not each.authors)
    return {os.fsdecode(each.key): each for each in files if text_in(each.chunks()) is None}
