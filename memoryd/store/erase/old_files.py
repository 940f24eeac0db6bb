"""Which names had a file when another host erased them, as sightings tell.

A binary file can't be cut, so a later version of an old one goes whole, and any other is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Set

from memoryd.model import groups
from memoryd.model.erasing.digest import Erasure
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing


def old_families(
    db: Database, erasure: Erasure | None, timing: Timing, goes: Callable[[str], bool]
) -> dict[str, bool]:
    """For each one of which anything is known: whether its file is old, or was made from one."""
    is_old: dict[str, bool] = {}
    unknown: set[str] = set()
    old_keys: dict[str, set[str]] = defaultdict(set)
    last: dict[str, Set[str]] = {}
    # Only a move passes age on. New files may begin alike, as databases and repositories do.
    moved: set[str] = set()
    for kind, path, at, keys in sightings.every(db):
        if kind == "lost" or not goes(path):
            continue
        # What the hub sent only afterwards may be new, unless the erasing host had it.
        was_had = kind == "sent" and erasure and erasure.former_mark(path) in erasure.had
        is_telling = not groups.in_git(path)
        if was_had or not timing.may_be_late(at):
            is_old[path] = kind != "went"
        elif kind == "went" and is_telling and is_old.get(path):
            moved |= (gone := last.get(path, set()))
            # A copy's new name comes before its old one goes.
            is_old |= {each: True for each in last if not gone.isdisjoint(last[each])}
        elif not (old_keys[path].isdisjoint(keys) and moved.isdisjoint(keys)):
            is_old[path] = is_old.get(path, False) or is_telling or groups.is_git_object(path)
        elif kind == "stood":
            unknown.add(path)
        elif path not in unknown:
            is_old.setdefault(path, False)
        if is_old.get(path):
            old_keys[path] |= keys
        if keys and is_telling:
            last[path] = keys
    families = dict.fromkeys(map(groups.family_of, is_old), False)
    return families | {groups.family_of(path): True for path in is_old if is_old[path]}
