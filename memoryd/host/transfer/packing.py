"""Copying a store to staging, and from there into an archive."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.stores import intake_checks
from memoryd.host.stores.editors import Editors
from memoryd.host.transfer.copying import copy_folder
from memoryd.model.errors import InvalidArgument, StorageFailed
from memoryd.model.runtimes import is_staged
from memoryd.model.units import show_time
from memoryd.store import archive
from memoryd.store.files import displaced
from memoryd.store.merge import conflicts
from memoryd.store.store import Scan, Store


@dataclass
class Packer:
    """The steps that exports, forks and backups share: staging a store, and opening an archive."""

    _context: Context
    _space: Space
    _editors: Editors

    def copy_files(self, store: Store, staged: fs.Folder, to: str) -> list[str]:
        """Returns warnings."""
        warnings = self._editors.collect(store)
        special: dict[str, str] = {}
        self._space.require(intake_checks.size_on_disk(store.scan().entries))
        with self._editors.of(store).reading() as files:

            def listing() -> list[fs.Entry]:
                scan = Scan.of(files)
                for path, cause in scan.unreadable.items():
                    raise StorageFailed(
                        f"{files.join(path)}: {cause}. Make it readable, and retry."
                    )
                special.update({files.join(entry.path): entry.kind for entry in scan.special})
                return [e for e in scan.entries if not (e.is_file and is_staged(e.path))]

            warnings += copy_folder(files, listing, staged, to)
        return warnings + [
            f"{path} is a {kind}, and is left out." for path, kind in special.items()
        ]

    def copy_conflicts(self, store: Store, staged: fs.Folder) -> None:
        """The open ones. The sides that lost earlier conflicts count as history."""
        with store.folder() as folder:
            for path in (f"conflicts/{id}" for id in conflicts.ids(store)):
                with folder.child(path) as source, staged.child(path, create=True) as copy:
                    entries = [e for e in fs.walk(source) if e.is_file or e.is_folder]
                    fs.copy_entries(source, entries, copy)
                fs.sync_paths(staged, ["", "conflicts"])

    def copy_own(self, store: Store, staged: fs.Folder) -> None:
        """What the daemon itself keeps in the store's folder."""
        with store.folder() as folder:
            tops = [name for name in folder.names() if name != "files"]
            entries = [fs.Entry(name, found) for name in tops if (found := folder.stat(name))]
            for top in [entry.path for entry in entries if entry.is_folder]:
                if top == displaced.FOLDER:  # Its files are collected, and open only on this host.
                    continue
                with folder.child(top) as inner:
                    entries += fs.walk(inner, prefix=f"{top}/")
            fs.copy_entries(folder, [e for e in entries if e.is_file or e.is_folder], staged)

    @contextmanager
    def archive(
        self, path: str | os.PathLike[str], about: dict[str, Any]
    ) -> Iterator[archive.Writer]:
        created = show_time(self._context.clock.now())
        with (
            fs.replacing(outside(path, self._context.state_dir), mode=0o600) as file,
            archive.writing(file, about | {"created": created}) as writer,
        ):
            yield writer


def outside(path: str | os.PathLike[str], state_dir: str) -> str:
    """A path that we may write a file at."""
    real = os.path.realpath(path)
    if os.path.commonpath([real, state_dir]) == state_dir:
        raise InvalidArgument(f"{real} is inside the state folder. Write somewhere else.")
    if os.path.lexists(real) and not os.path.isfile(real):
        raise InvalidArgument(f"{os.fspath(path)} isn't a regular file. Give a file's name.")
    return real
