"""Sorting a store's sightings by the time of another host's erasure."""

from collections import defaultdict
from collections.abc import Callable, Set

from memoryd.store.changes import sightings
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing


class Sighted:
    """The keys of what has stood at the erased paths, and of what has stood elsewhere."""

    def __init__(self, db: Database, timing: Timing, goes: Callable[[str], bool]) -> None:
        self.early: dict[str, set[str]] = defaultdict(set)
        """By erased path, what surely stood there in time."""
        self.late: dict[str, set[str]] = defaultdict(set)
        """What surely came there afterwards, whether or not it had been there before."""
        self._elsewhere: dict[str, set[str]] = defaultdict(set)
        self.new_elsewhere: dict[str, set[str]] = defaultdict(set)
        self._perhaps_late: set[str] = set()
        for path, at, keys in sightings.every(db):
            is_early = at == sightings.FROM_THE_HUB or not timing.may_be_late(at)
            if not goes(path):
                self._elsewhere[path] |= keys
                if not is_early:
                    self.new_elsewhere[path] |= keys
            elif is_early:
                self.early[path] |= keys
            else:
                self._perhaps_late |= keys
                if timing.is_late(at):
                    self.late[path] |= keys
        self.old = {key for keys in self.early.values() for key in keys}
        self._perhaps_late -= self.old

    def has(self, key: str) -> bool:
        """At any erased path, at any time."""
        return key in self.old or key in self._perhaps_late

    def came_in_time(self, path: str, keys: Set[str]) -> bool:
        """Whether the file that had these keys at another path was moved to an erased one in time.

        It wasn't if any of its lines got there only afterwards.
        """
        is_mostly_old = 2 * len(keys & self.old) > len(keys)
        return is_mostly_old and self._perhaps_late.isdisjoint(keys | self._elsewhere[path])

    def left_since(self, path: str, keys: Set[str]) -> bool:
        """Whether the file that has these keys seems to have been moved out afterwards."""
        return 2 * len(keys & self.old & self.new_elsewhere[path]) > len(keys)
