"""Finding the stores in a multica state folder."""

import os
import re
from dataclasses import dataclass

from memoryd import fs
from memoryd.model.errors import InvalidName
from memoryd.model.names import StoreName

_FOLDERS = {"hermes-state": 2, "hermes-sessions": 3}
"""Its folders, and how many parts the names of the stores in each have."""
_UNFINISHED = re.compile(r"\..+\.migrating-.+")


@dataclass(frozen=True)
class Part:
    """One store's share of a source folder."""

    name: StoreName
    path: str


def parts_of(source: fs.Folder, warnings: list[str]) -> list[Part] | None:
    """The stores of a multica state folder, or None for any other folder."""
    tops = {top: depth for top, depth in _FOLDERS.items() if source.is_folder(top)}
    if depth := _FOLDERS.get(os.path.basename(source.path)):
        tops = {"": depth}
    parts = []
    for top, depth in tops.items():
        with source.child(top) as folder:
            for path in _folders_at(folder, depth, warnings):
                try:
                    parts.append(Part(StoreName.parse(path), f"{top}/{path}"))
                except InvalidName as error:
                    warnings.append(f"{folder.join(path)} is skipped: {error}")
    return parts if tops else None


def _folders_at(folder: fs.Folder, depth: int, warnings: list[str]) -> list[str]:
    found = []
    for name in folder.names():
        if not folder.is_folder(name):
            warnings.append(f"{folder.join(name)} is skipped: it isn't a folder.")
        elif _UNFINISHED.fullmatch(name):
            warnings.append(f"{folder.join(name)} is skipped: multica never finished copying it.")
        elif depth == 1:
            found.append(name)
        else:
            with folder.child(name) as inner:
                found += [f"{name}/{path}" for path in _folders_at(inner, depth - 1, warnings)]
    return found
