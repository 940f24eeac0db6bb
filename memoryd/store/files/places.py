"""A runtime's places in a home, seen as the paths of a store."""

import posixpath
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.model.groups import SIDECARS, in_git
from memoryd.model.runtimes import Place, Runtime, is_below
from memoryd.store.files import edit, read


@dataclass
class Found:
    files: dict[str, fs.Entry] = field(default_factory=dict)
    """By path in the store. The entries' own paths are in the home."""
    standing: list[Place] = field(default_factory=list)
    """The places whose folder is still there."""
    special: list[fs.Entry] = field(default_factory=list)
    """Links, FIFOs and the like, which are never kept."""


def place_of(runtime: Runtime, path: str) -> Place | None:
    """The most specific place that a path in the store belongs to."""
    holding = (
        place
        for place in runtime.paths
        if (_is_file_of(place, path) if place.is_file else is_below(path, place.store))
    )
    return max(holding, key=lambda place: len(place.store), default=None)


def _is_file_of(place: Place, path: str) -> bool:
    return path in (place.store, *(place.store + each for each in SIDECARS))


def inside(place: Place, path: str) -> str:
    """A path in the store, from the folder that holds the place's content."""
    return path.removeprefix(place.folders[1]).lstrip("/")


def is_memory(runtime: Runtime, path: str) -> bool:
    return not (runtime.ignores(path) or (in_git(path) and path.endswith(".lock")))


def scan(home: fs.Folder, runtime: Runtime) -> Found:
    """Raises if any of it can't be read, since what is unseen must not count as deleted."""
    found = Found()
    for place in runtime.paths:
        in_home, in_store = place.folders
        if not home.is_folder(in_home):
            found.special += [fs.Entry(in_home, stat)] if (stat := home.stat(in_home)) else []
            continue
        found.standing.append(place)
        if place.is_file:
            paths = (place.home, *(place.home + each for each in SIDECARS))
            entries = [fs.Entry(path, stat) for path in paths if (stat := home.stat(path))]
        else:
            with home.child(in_home) as folder:
                entries = list(fs.walk(folder, prefix=f"{in_home}/"))
        for entry in entries:
            path = posixpath.join(in_store, entry.path.removeprefix(in_home).lstrip("/"))
            if place_of(runtime, path) != place:
                path = entry.path  # Another place has that path, so it keeps its whole name.
            if not (entry.is_file or (entry.is_folder and not place.is_file)):
                found.special.append(entry)
            elif entry.is_file and is_memory(runtime, path) and not _is_index(home, entry.path):
                found.files[path] = entry
    return found


def overwritten(missing: Iterable[str], written: Collection[str]) -> list[str]:
    """Missing files that were written over: by a folder, or their folder by a file."""
    files, folders = set(written), {folder for path in written for folder in _parents(path)}
    return [path for path in missing if path in folders or not files.isdisjoint(_parents(path))]


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _is_index(folder: fs.Folder, path: str) -> bool:
    """SQLite rebuilds a database's -shm file from its log."""
    return path.endswith("-shm") and read.is_database(folder, edit.database_of(path))
