"""By when the lines of some files first stood at their paths, and in the folders above those."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Set
from itertools import product

from memoryd.model import groups
from memoryd.model.erasing.readings import Older
from memoryd.store.changes.sightings import table
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.database import Database
from memoryd.store.files import places


def places_of(path: str) -> list[str]:
    """From the file upwards, as sightings name them."""
    return [path, *(f"{folder}/" for folder in places.parents(path))]


def of_files(db: Database, paths: Collection[str], older: Older) -> dict[str, dict[str, float]]:
    """By place and key. A folder has only the keys that were seen at more than one path."""
    seen = list(table.at_or_beside(db, paths))
    shared = at_several_paths(seen)
    found: dict[str, dict[str, float]] = {e: {} for path in paths for e in places_of(path)}
    for kind, path, at, keys in seen:
        if kind != "went":
            # A file may since have become a folder.
            for place in filter(found.__contains__, [*places_of(path), f"{path}/"]):
                first, new = found[place], keys if place == path else keys & shared
                first |= {key: older(at, first.get(key, at)) for key in new}
        elif path in found and groups.in_git(path):
            found[path].clear()  # A new repository has the same lines as an old one.
    return found


def of_keys(
    db: Database, paths: Collection[str], keys: Set[str], older: Older
) -> dict[str, dict[str, float]]:
    """The same for some keys, at every place in those files' top folders."""
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for seen in table.with_keys(db, paths, keys):
        for place, key in product(places_of(seen.path), seen.keys):
            found[place][key] = older(seen.at, found[place].get(key, seen.at))
    return found


def at_several_paths(seen: Iterable[Sighting]) -> set[str]:
    by_path: dict[str, set[str]] = defaultdict(set)
    for each in seen:
        by_path[each.path] |= each.keys
    found, anywhere = set[str](), set[str]()
    for keys in by_path.values() if len(by_path) > 1 else ():
        found |= anywhere & keys
        anywhere |= keys
    return found
