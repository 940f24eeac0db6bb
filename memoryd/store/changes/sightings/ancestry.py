"""By when a binary file, or one that it was made from, first stood in each folder.

An edit and a move pass age on. A copy doesn't, since new files may begin alike, as databases do.
"""

from collections import defaultdict
from collections.abc import Iterable

from memoryd.model import groups
from memoryd.store.changes.sightings import keys
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.table import Sighting

ByPlace = dict[str, float]
_ONE_MOVE = 60
"""Content that comes more seconds than this after it went is a new file."""


def of_binary_files(sightings: Iterable[Sighting]) -> dict[str, ByPlace]:
    """For each path that has a file, at each of `places_of` it."""
    files = _Files()
    for seen in sightings:
        if seen.kind == "lost" or groups.in_git(seen.path) or seen.path.endswith("/"):
            continue
        key = min(seen.keys) if len(seen.keys) == 1 else keys.A_TEXT
        if seen.kind == "went":
            files.note_gone(seen.path, seen.at, key)
        else:
            files.note_content(seen.path, seen.at, key)
    return files.standing


class _Files:
    def __init__(self) -> None:
        self.standing: dict[str, ByPlace] = {}
        self._last_key: dict[str, str] = {}
        self._holders: dict[str, set[str]] = defaultdict(set)
        self._left: dict[str, tuple[float, ByPlace]] = {}

    def note_content(self, path: str, at: float, key: str) -> None:
        self._forget_key(path)
        self._last_key[path] = key
        self._holders[key].add(path)
        dates = self.standing.setdefault(path, {})
        dates |= {place: min(at, dates.get(place, at)) for place in places_of(path)}
        if key in self._left and at <= self._left[key][0] + _ONE_MOVE:
            self._inherit(path, self._left[key][1])

    def note_gone(self, path: str, at: float, key: str) -> None:
        self._forget_key(path)
        if (dates := self.standing.pop(path, None)) and key != keys.A_TEXT:
            self._left[key] = at, dates
            # A running copy's new name comes before its old one goes.
            for heir in self._holders.pop(key, ()):
                self._inherit(heir, dates)

    def _forget_key(self, path: str) -> None:
        if key := self._last_key.pop(path, None):
            self._holders[key].discard(path)

    def _inherit(self, path: str, older: ByPlace) -> None:
        dates = self.standing[path]
        dates |= {e: min(dates[e], older[e]) for e in places_of(path)[1:] if e in older}
