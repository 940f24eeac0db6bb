"""The folder `leases/`: a second record of each lease that is live, or may have files in a home.

A link leaves nothing in its home that names its store, so without this a lost catalog would give
whatever took the link's place to the next store. The files lie outside the stores' folders, since
a claim outlasts a store that is erased. They aren't synced: the catalog is, and each start makes
them agree with it.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.state.lease import Lease, to_json
from memoryd.model import api

FOLDER = "leases"
_NAME = re.compile(r"[0-9a-f]{16}(\.new)?")


@dataclass(frozen=True)
class LeaseFile:
    """A lease's row without what can name files. Its fields' names are the format."""

    lease: Lease
    ended: float | None = None
    reason: str | None = None
    claims_home: bool = True
    has_left_files: bool = False


@dataclass
class LeaseFiles:
    """Reads and writes the files. Its callers hold the catalog's lock."""

    _root: fs.Folder

    def names(self) -> list[str]:
        with self._root.child(FOLDER, create=True) as folder:
            return [name for name in folder.names() if _NAME.fullmatch(name)]

    def read(self, name: str) -> LeaseFile | None:
        """None if there is no such file, or its writing was cut off."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            found = api.load(LeaseFile, json.loads(self._root.read(f"{FOLDER}/{name}")))
            if found.lease.id == name:
                return found
        return None

    def write(self, file: LeaseFile) -> None:
        name, content = file.lease.id, [to_json(file).encode()]
        with self._root.child(FOLDER, create=True) as folder:
            try:
                folder.write(name, content, sync=False)
            except FileExistsError:
                folder.unlink(new := f"{name}.new")
                folder.write(new, content, sync=False)
                folder.move(new, folder, name, replace=True)

    def remove(self, name: str) -> None:
        self._root.unlink(f"{FOLDER}/{name}")
