"""Writing every store to a backup, and filling an empty state folder from one."""

import os
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import explain
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores import intake_checks, staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.layout import survey
from memoryd.host.stores.registry import Stores
from memoryd.host.transfer.packing import Packer
from memoryd.model.api.admin import Archived, Backup, RestoreBackup
from memoryd.model.errors import (
    AlreadyExists,
    InvalidSource,
    NoSuchStore,
    StorageFailed,
    StoreBusy,
)
from memoryd.model.events import Event
from memoryd.model.units import counted
from memoryd.store import archive
from memoryd.store.store import Store

_UNFINISHED = "restoring_backup"
"""The catalog's note of a backup that is partly restored, and so may be tried again."""


@dataclass
class Backups:
    """Backs up and restores a whole host, one store at a time."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _space: Space
    _pending: PendingRequests
    _packer: Packer

    def backup(self, request: Backup) -> Archived:
        """Each store is taken at one moment, under its lock. The others are in use meanwhile."""
        names = self._stores.every_name()
        if not names and os.path.lexists(request.file):
            raise AlreadyExists("that file exists, and there is no store. Did you mean --restore?")
        warnings: list[str] = []
        failures: list[str] = []
        count = 0
        with (
            self._packer.archive(request.file, {"kind": "backup"}) as writer,
            self._context.progress.of("backing up", len(names)) as advance,
        ):
            for name in sorted(names):
                with (
                    suppress(NoSuchStore),
                    self._stores.reading(str(name)) as store,
                    store.staging() as staged,
                ):
                    try:
                        warnings += self._stage_whole(store, staged)
                    except (PermissionError, StorageFailed, StoreBusy) as error:
                        failures.append(f"{name}: {explain(error)}")
                    else:
                        place = os.path.relpath(store.path, self._context.state_dir)
                        writer.add(staged, f"{place}/")
                        count += 1
                advance(1)
        self._context.emit(
            Event.BACKED_UP, file=str(request.file), stores=count, bytes=writer.bytes
        )
        if failures:
            raise StorageFailed(
                f"the archive is written without {counted(len(failures), 'store')}. {failures[0]}"
            )
        return Archived(str(request.file), count, len(writer.digests), writer.bytes, warnings)

    def _stage_whole(self, store: Store, staged: fs.Folder) -> list[str]:
        warnings = self._packer.copy_files(store, staged, "files")
        with store.files() as files:
            for entry in fs.walk(staged):
                staged.chown(entry.path, files.owner())
        store.lock.close_database()  # Closed, its files are the whole of it.
        self._packer.copy_own(store, staged)
        return warnings

    def restore(self, request: RestoreBackup) -> Archived:
        catalog = self._context.catalog
        is_retry = catalog.note(_UNFINISHED) == ascii(os.path.realpath(request.file))
        if self._index.names() and not is_retry:
            raise AlreadyExists(
                "this daemon already has stores. Start one on an empty state folder, and use that."
            )
        return self._pending.run(request, lambda: self.finish(request))

    def finish(self, request: RestoreBackup) -> Archived:
        warnings, count, size = [], 0, 0
        catalog = self._context.catalog
        with (
            intake_checks.reading(os.path.realpath(request.file)) as file,
            staging.scratch(self._root) as staged,
        ):
            manifest = archive.unpack(
                file, staged, lambda member: self._space.require(member.size), keep_owners=True
            )
            if manifest.get("kind") != "backup":
                raise InvalidSource("it isn't a backup. Try `memoryd import`.")
            catalog.set_note(_UNFINISHED, ascii(os.path.realpath(request.file)), durable=True)
            found = [(path, name) for path, name in survey(staged) if name]
            with self._context.progress.of("restoring", len(found)) as advance:
                for path, name in found:
                    with self._stores.lock(name) as locked:
                        if locked.find():
                            warnings.append(f"{name} was already there, and is as it was.")
                        else:
                            size += locked.adopt(staged, path)
                            count += 1
                    advance(1)
        catalog.set_note(_UNFINISHED, None)
        self._context.emit(Event.BACKUP_RESTORED, file=str(request.file), stores=count)
        return Archived(str(request.file), count, len(manifest["files"]), size, warnings)
