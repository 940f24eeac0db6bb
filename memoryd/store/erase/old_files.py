"""Which names had a file when another host erased them, as sightings tell.

A binary file can't be cut, so a later version of an old one goes whole, and any other is kept.
"""

from collections.abc import Callable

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
    from_old: set[str] = set()
    unknown: set[str] = set()
    for kind, path, at, keys in (each for each in sightings.every(db) if goes(each.path)):
        # What the hub sent only afterwards may be new, unless the erasing host had it.
        was_had = kind == "sent" and erasure and erasure.former_mark(path) in erasure.had
        if was_had or not timing.may_be_late(at):
            is_old[path] = kind != "went"
        elif not from_old.isdisjoint(keys):  # It was moved, brought back, or still in a copy.
            is_old[path] = True
        elif kind == "stood":
            unknown.add(path)
        elif path not in unknown:
            is_old.setdefault(path, False)
        if is_old.get(path):
            from_old |= keys
    families = dict.fromkeys(map(groups.family_of, is_old), False)
    return families | {groups.family_of(path): True for path in is_old if is_old[path]}
