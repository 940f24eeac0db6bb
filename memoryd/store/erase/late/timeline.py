"""Which way a line went between two erased paths.

One that was new at its path stays so, though it was copied to a path that was erased later.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from typing import TypeVar

from memoryd.model.changes import key_of
from memoryd.model.erasing.words import RUN, Words, runs, words_of
from memoryd.store.changes import files
from memoryd.store.changes.files import File
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.database import Database
from memoryd.store.erase.plan import Plan, Timing
from memoryd.store.history import versions

K = TypeVar("K")


class Timeline:
    """By when each line came to each of the paths that one erasure takes."""

    def __init__(self, timing: Timing) -> None:
        self._timing, self._older = timing, timing.older()
        self._dates: dict[str, dict[str, float]] = defaultdict(dict)
        """By path and key."""
        self._texts: dict[str, bytes] = {}
        """By key, as far as history has them."""
        self._late: dict[str, list[tuple[str, float]]] = {}

    def add(self, db: Database, plan: Plan) -> None:
        """One store's."""
        for each in (each for each in sightings.every(db) if plan.takes(each.path)):
            dates = self._dates[each.path]
            dates |= {key: self._older(each.at, dates.get(key, each.at)) for key in each.keys}
        blobs = {row.blob for row in versions.every(db) if plan.takes(row.path)}
        lines = {line for blob in blobs for line in files.lines_in(db, File(blob, 0))}
        self._texts |= {key_of(line): line for line in lines}
        is_late = cache(self._timing.may_be_late)
        for path, dates in self._dates.items():
            self._late[path] = [each for each in dates.items() if is_late(each[1])]

    def passed_on(self, other: "Timeline") -> set[str]:
        """The keys of the other's lines that have words which were new here no later than there."""
        own = self._firsts(chain(*(e for p, e in self._late.items() if p not in other._dates)))
        if not own:
            return set()
        by_run = self._firsts((run, date) for key, date in own.items() for run in self._runs(key))
        sizes, found = set(map(len, by_run)), set()
        for key, date in self._firsts(chain(*(e.items() for e in other._dates.values()))).items():
            words = words_of(other._texts.get(key, b""))
            dates = (by_run.get(run, math.inf) for size in sizes for run in runs(words, size))
            if any(self._older(each, date) == each for each in {own.get(key, math.inf), *dates}):
                found.add(key)
        return found

    def _runs(self, key: str) -> Iterator[Words]:
        """A short line is one, if it has several words."""
        words = words_of(self._texts.get(key, b""))
        return runs(words, max(2, min(len(words), RUN)))

    def _firsts(self, dated: Iterable[tuple[K, float]]) -> dict[K, float]:
        found: dict[K, float] = {}
        for each, date in dated:
            found[each] = self._older(date, found.get(each, date))
        return found
