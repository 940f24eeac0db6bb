"""Which names had a file when another host erased them, as sightings tell.

A binary file can't be cut, so a later version of an old one goes whole, and any other is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Set

from memoryd.model import groups
from memoryd.model.erasing.digest import Erasure
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.changes.sightings.keys import A_TEXT
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing


def old_families(
    db: Database, erasure: Erasure | None, timing: Timing, goes: Callable[[str], bool]
) -> dict[str, bool]:
    """For each one of which anything is known: whether its file is old, or was made from one."""
    ages, repositories = _Ages(), _Repositories()
    for seen in sightings.every(db):
        if seen.kind != "lost" and goes(seen.path):
            # What the hub sent only afterwards may be new, unless the erasing host had it.
            was_had = erasure is not None and erasure.former_mark(seen.path) in erasure.had
            is_early = not timing.may_be_late(seen.at) or (seen.kind == "sent" and was_had)
            ages.follow(seen, is_early=is_early)
            if groups.in_git(seen.path):
                repositories.follow(seen, is_early=is_early)
    old = {groups.family_of(path) for path, is_old in ages.is_old.items() if is_old}
    old = repositories.with_new_names(old)
    return {family: family in old for family in map(groups.family_of, ages.is_old)}


class _Ages:
    """Follows the files through their sightings, in the order in which those were noted.

    Only a move passes age on to another name. New files may begin alike, as databases do, and
    repositories do in all but their objects.
    """

    def __init__(self) -> None:
        self.is_old: dict[str, bool] = {}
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
            if A_TEXT in keys and not is_in_git:
                self.is_old[path] = False  # Its lines are known wherever they turn up.
            elif self.is_old.get(path) and not is_in_git:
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


class _Repositories:
    """Follows repositories by the names of their objects, which a rename keeps."""

    def __init__(self) -> None:
        self._standing: dict[str, set[str]] = defaultdict(set)
        self._ever: dict[str, set[str]] = defaultdict(set)
        self._left: list[tuple[str, set[str]]] = []
        """Each that has gone, with its last objects."""

    def follow(self, seen: Sighting, *, is_early: bool) -> None:
        name = seen.path.removeprefix(git := groups.family_of(seen.path))
        standing = self._standing[git]
        if seen.kind != "went":
            standing.add(name)
            self._ever[git].add(name)
            return
        # Of the files that go together, this one is noted before the objects and the refs.
        if name == "/HEAD" and not is_early and _has_a_commit(standing):
            self._left.append((git, {e for e in standing if groups.is_git_object(git + e)}))
        standing.discard(name)

    def with_new_names(self, old: Set[str]) -> set[str]:
        found = set(old)
        for git, objects in self._left:
            if git in found and objects:
                found.update(each for each, had in self._ever.items() if objects <= had)
        return found


def _has_a_commit(names: Set[str]) -> bool:
    """Without one, any two repositories may have the same objects."""
    return any(name.startswith(("/refs/", "/packed-refs")) for name in names)
