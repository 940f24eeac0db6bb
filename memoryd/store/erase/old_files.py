"""Which names had a file when another host erased them, as sightings tell.

A binary file can't be cut, so a later version of an old one goes whole, and any other is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Set

from memoryd.model import groups
from memoryd.model.erasing.digest import Erasure
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing


def old_families(
    db: Database, erasure: Erasure | None, timing: Timing, goes: Callable[[str], bool]
) -> dict[str, bool]:
    """For each one of which anything is known: whether its file is old, or was made from one."""
    ages = _Ages()
    for seen in sightings.every(db):
        if seen.kind != "lost" and goes(seen.path):
            # What the hub sent only afterwards may be new, unless the erasing host had it.
            was_had = erasure is not None and erasure.former_mark(seen.path) in erasure.had
            is_early = not timing.may_be_late(seen.at) or (seen.kind == "sent" and was_had)
            ages.follow(seen, is_early=is_early)
    old = {groups.family_of(path) for path, is_old in ages.is_old.items() if is_old}
    old |= _moved_repositories(ages)
    return {family: family in old for family in map(groups.family_of, ages.is_old)}


class _Ages:
    """Follows the files through their sightings, in the order in which those were noted.

    Only a move passes age on to another name. New files may begin alike, as databases do, and
    repositories do in all but their objects.
    """

    def __init__(self) -> None:
        self.is_old: dict[str, bool] = {}
        self.gone: set[str] = set()
        """The paths that a file has left."""
        self._unknown: set[str] = set()
        """The paths whose files stood there before the noting began."""
        self._own: set[str] = set()
        """The families in which a new file was made here."""
        self._old_keys: dict[str, set[str]] = defaultdict(set)
        self._last_keys: dict[str, Set[str]] = {}
        self._moved: set[str] = set()
        """The keys of the old files that have since left their names."""

    def follow(self, seen: Sighting, *, is_early: bool) -> None:
        kind, path, _, keys = seen
        is_in_git = groups.in_git(path)
        if kind == "sent" and is_early and groups.family_of(path) in self._own:
            return  # It only has the same name.
        if is_early:
            self.is_old[path] = kind != "went"
        elif kind == "went":
            if self.is_old.get(path) and not is_in_git:
                self._follow_move(keys)
        elif keys & self._old_keys[path] or keys & self._moved:
            is_telling = not is_in_git or groups.is_git_object(path)
            self.is_old[path] = self.is_old.get(path, False) or is_telling
        elif kind == "stood":
            self._unknown.add(path)
        elif path not in self._unknown:
            self.is_old.setdefault(path, False)
            if kind == "came" and not self.is_old[path]:
                self._own.add(groups.family_of(path))
        if kind == "went":
            self._last_keys.pop(path, None)
            self._own.discard(path)
            self.gone.add(path)
            return
        if self.is_old.get(path):
            self._old_keys[path] |= keys
        if keys and not is_in_git:
            self._last_keys[path] = keys

    def _follow_move(self, keys: Set[str]) -> None:
        """A copy's new name comes before its old one goes."""
        self._moved |= keys
        for path, last in self._last_keys.items():
            if not keys.isdisjoint(last):
                self.is_old[path] = True


def _moved_repositories(ages: _Ages) -> set[str]:
    """Those that have all the old objects that have left another. One alone may be any file's."""
    objects: dict[str, set[str]] = defaultdict(set)
    old: dict[str, set[str]] = defaultdict(set)
    for path in filter(groups.is_git_object, ages.is_old):
        name = path.removeprefix(family := groups.family_of(path))
        objects[family].add(name)
        if ages.is_old[path]:
            old[family].add(name)
    moved = [
        e for git, e in old.items() if len(e) > 1 and all(git + name in ages.gone for name in e)
    ]
    return {family for family in objects if any(each <= objects[family] for each in moved)}
