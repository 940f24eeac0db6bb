"""Finding the stores in a state folder, by its folders alone."""

import os
from collections.abc import Iterator
from contextlib import suppress

from memoryd import fs
from memoryd.model.errors import InvalidName
from memoryd.model.names import DEPTHS, StoreName
from memoryd.store.store import Location

Found = Iterator[tuple[str, StoreName | None]]


def path_of(name: StoreName, *, trashed: bool) -> str:
    """From the top of the state folder."""
    return f"{'trash' if trashed else 'stores'}/{name.folder}"


def find(state_dir: str, name: StoreName) -> Location | None:
    """In place or in the trash. A store that we can't look at is an error, not absent."""
    for trashed in (False, True):
        with suppress(FileNotFoundError):
            os.lstat(path := f"{state_dir}/{path_of(name, trashed=trashed)}")
            return Location(name, path, trashed)
    return None


def survey(root: fs.Folder) -> Found:
    """Each store's path with its name, and each entry that isn't ours with None."""
    for area in filter(root.is_folder, ("stores", "trash")):
        for top in _names(root, area):
            yield from _descend(root, f"{area}/{top}", DEPTHS.get(top))


def _descend(root: fs.Folder, path: str, depth: int | None) -> Found:
    try:
        if depth is None or not root.is_folder(path):
            if root.stat(path):
                yield path, None
        elif depth == 0:
            yield path, _name_of(root, path)
        else:
            for name in _names(root, path):
                yield from _descend(root, f"{path}/{name}", depth - 1)
    except FileNotFoundError:
        pass  # It was pruned while we looked.
    except OSError:
        yield path, StoreName.of_folder(path.partition("/")[2])


def _names(root: fs.Folder, path: str) -> list[str]:
    with root.child(path) as folder:
        return folder.names()


def _name_of(root: fs.Folder, path: str) -> StoreName | None:
    folder = path.partition("/")[2]
    with suppress(FileNotFoundError, InvalidName, UnicodeError):
        name = StoreName.parse(root.read(f"{path}/name").decode())
        if name.folder == folder:
            return name
    return StoreName.of_folder(folder) if "files" in _names(root, path) else None
