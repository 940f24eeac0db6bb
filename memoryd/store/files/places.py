"""A runtime's places in a home, seen as the paths of a store."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.model import groups
from memoryd.model.runtimes import Place, Runtime, is_below
from memoryd.store.files import read


@dataclass
class Found:
    """What a home holds at a runtime's places."""

    files: dict[str, fs.Entry] = field(default_factory=dict)
    """By path in the store. The entries' own paths are in the home."""
    standing: list[Place] = field(default_factory=list)
    """The places whose folder is still there."""
    special: list[fs.Entry] = field(default_factory=list)
    """Links, FIFOs and the like, which are never kept."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by path in the store. What lies there is unseen, and not deleted."""
    scope: set[str] | None = None
    """The paths in the store that were looked for, unless all were."""
    is_resting: bool = False
    """Whether a merge left a file that looked unfinished, to be taken if it stays as it is."""
    is_snapped: bool = False
    """Whether a merge of them ended with a snapshot that had nothing to warn of."""


def place_of(runtime: Runtime, path: str) -> Place | None:
    """The most specific place that a path in the store belongs to."""
    holding = (
        place
        for place in runtime.paths
        if (_is_file_of(place, path) if place.is_file else is_below(path, place.store))
    )
    return max(holding, key=lambda place: len(place.store), default=None)


def _is_file_of(place: Place, path: str) -> bool:
    """It owns these names whatever they hold, so what was copied out is always found again."""
    return path in (place.store, *groups.sidecar_names(place.store))


def inside(place: Place, path: str) -> str:
    """A path in the store, from the folder that holds the place's content."""
    return path.removeprefix(place.folders[1]).lstrip("/")


def is_memory(runtime: Runtime, path: str) -> bool:
    return not (runtime.ignores(path) or groups.is_git_lock(path))


def scan(home: fs.Folder, runtime: Runtime) -> Found:
    found = Found()
    for place in runtime.paths:
        failures: dict[str, OSError] = {}
        try:
            entries = _entries(home, place, found, failures)
        except PermissionError as error:
            entries, failures = [], {place.home: error}
        for path, failure in failures.items():
            if not isinstance(failure, PermissionError | fs.TooDeep):
                raise failure
            found.unreadable[in_store(runtime, place, path)] = failure.strerror or str(failure)
        for entry in entries:
            path = in_store(runtime, place, entry.path)
            if not (entry.is_file or (entry.is_folder and not place.is_file)):
                found.special.append(entry)
            elif entry.is_file and _is_wanted(home, runtime, path, entry):
                found.files[path] = entry
    return found


def look_at(home: fs.Folder, runtime: Runtime, paths: Collection[str]) -> Found | None:
    """Just these files of the home, each with its database or log. None if that won't do."""
    if any(map(groups.in_git, paths)):
        return None
    found = Found()
    found.scope = set()
    for path in groups.with_families(paths):
        if place := next((each for each in runtime.paths if _holds(each, path)), None):
            found.scope.add(stored := in_store(runtime, place, path))
            try:
                entry = (status := home.stat(path)) and fs.Entry(path, status)
            except OSError:
                return None
            if entry and not entry.is_lone_file:
                return None
            if entry and _is_wanted(home, runtime, stored, entry):
                found.files[stored] = entry
    return found


def _holds(place: Place, path: str) -> bool:
    """Whether a path in the home is of that place."""
    if place.is_file:
        return path in (place.home, *groups.sidecar_names(place.home))
    return path.startswith(f"{place.home}/")


def is_kept(home: fs.Folder, runtime: Runtime, place: Place, entry: fs.Entry) -> bool:
    """Whether a merge would take this entry of the home."""
    return entry.is_file and _is_wanted(home, runtime, in_store(runtime, place, entry.path), entry)


def _is_wanted(home: fs.Folder, runtime: Runtime, path: str, entry: fs.Entry) -> bool:
    return is_memory(runtime, path) and not groups.is_index(entry.path, read.header_of(home))


def _entries(
    home: fs.Folder, place: Place, found: Found, failures: dict[str, OSError]
) -> list[fs.Entry]:
    in_home = place.folders[0]
    if not home.is_folder(in_home):
        if stat := home.stat(in_home):
            found.special.append(fs.Entry(in_home, stat))
        return []
    if place.is_file:
        paths = (place.home, *groups.sidecar_names(place.home))
        entries = [fs.Entry(path, stat) for path in paths if (stat := home.stat(path))]
    else:
        with home.child(in_home) as folder:
            entries = list(fs.walk(folder, prefix=f"{in_home}/", on_error=failures.__setitem__))
    found.standing.append(place)
    return entries


def in_store(runtime: Runtime, place: Place, path: str) -> str:
    """A path in the home, as a path in the store."""
    in_home, top = place.folders
    stored = posixpath.join(top, path.removeprefix(in_home).lstrip("/")).rstrip("/")
    # If another place has that path, it keeps its whole name.
    return stored if place_of(runtime, stored) == place else path


def overwritten(missing: Iterable[str], written: Collection[str]) -> list[str]:
    """Missing files that were written over: by a folder, or their folder by a file."""
    files, folders = set(written), {folder for path in written for folder in parents(path)}
    return [path for path in missing if path in folders or not files.isdisjoint(parents(path))]


def parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
