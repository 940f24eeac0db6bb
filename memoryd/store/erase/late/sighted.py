"""Sorting a store's sightings by the time of another host's erasure."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Set
from types import MappingProxyType

from memoryd.store.changes.sightings import table as sightings
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing


class Sighted:
    """The keys of what has stood at the erased paths, and where else that has stood.

    What the hub sent there is old, since its writer keeps it if it isn't. But a line that this host
    put there afterwards may come back from the hub under another name, and stays this host's.
    """

    def __init__(
        self,
        db: Database,
        timing: Timing,
        goes: Callable[[str], bool],
        own: Set[str] = frozenset(),
        only: Mapping[str, Set[str]] = MappingProxyType({}),
    ) -> None:
        """`own` is what this host is known to have written afterwards, even with no sighting.

        At some of the paths that go, `only` some keys count.
        """
        self._timing = timing
        self.old: set[str] = set()
        """What stood there in time, or came from the hub."""
        self.seen_in_time: set[str] = set()
        """The part of that which is old by its date, and not only for coming from the hub."""
        self.arrivals: dict[str, set[str]] = defaultdict(set)
        """By other path, what may have come there afterwards."""
        self._came = set(own)
        self._since: list[Sighting] = []
        self._stood: set[str] = set()
        self._elsewhere: dict[str, set[str]] = defaultdict(set)
        self._anywhere_else: set[str] = set()
        self._own_elsewhere: set[str] = set()
        there = {key for each in sightings.every(db) if goes(each.path) for key in each.keys}
        for each in (each for each in sightings.every(db) if each.kind != "went"):
            if goes(each.path):
                self._add(each._replace(keys=each.keys & only.get(each.path, each.keys)))
            else:
                self._add_elsewhere(each._replace(keys=each.keys & there))
        self._came -= self.old
        self.new = self._came - self._stood
        """What this host may have put there only afterwards."""

    def _add(self, seen: Sighting) -> None:
        if not self._timing.may_be_late(seen.at):
            self.seen_in_time |= seen.keys
            self.old |= seen.keys
        elif seen.kind == "sent":
            self.old |= seen.keys - self._came - self._own_elsewhere
            self._since.append(seen)
        else:
            self._add_late(seen)

    def _add_late(self, seen: Sighting) -> None:
        if seen.kind == "stood":
            self._stood |= seen.keys - self._came
            return
        self._since.append(seen)
        self._came |= seen.keys

    def _add_elsewhere(self, seen: Sighting) -> None:
        if seen.kind == "came" and self._timing.may_be_late(seen.at):
            self.arrivals[seen.path] |= seen.keys
            self._own_elsewhere |= seen.keys - self._anywhere_else
        self._elsewhere[seen.path] |= seen.keys
        self._anywhere_else |= seen.keys

    def may_be_new(self, key: str) -> bool:
        """Whether it was seen to come there, and never in time."""
        return key in self._came

    def sent_since_losing_any(self, live: Set[str]) -> set[str]:
        """What the hub sent after this host had put a line there that is no longer `live`."""
        found, has_lost = set[str](), False
        for seen in self._since:
            if seen.kind != "sent":
                has_lost = has_lost or seen.kind == "lost" or not seen.keys - self.old <= live
            elif has_lost:
                found |= seen.keys - self.seen_in_time
        return found

    def came_in_time(self, path: str, keys: Set[str]) -> bool:
        """Whether the file that had these keys at another path was moved to an erased one in time.

        It wasn't if any of its lines got there only afterwards.
        """
        is_mostly_old = 2 * len(keys & self.old) > len(keys)
        return is_mostly_old and self._came.isdisjoint(keys | self._elsewhere[path])
