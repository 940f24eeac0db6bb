"""Writing every store to a backup, and filling an empty state folder from one."""

import os
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores import intake_checks, staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.layout import survey
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.host.transfer.packing import Packer, outside
from memoryd.model.api.admin import Archived, Backup, RestoreBackup
from memoryd.model.errors import (
    AlreadyExists,
    InvalidSource,
    StorageFailed,
    StoreBusy,
)
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import counted
from memoryd.store import archive
from memoryd.store.store import Store

_UNFINISHED = "restoring_backup"
"""The catalog's note of a backup that is partly restored, and so may be tried again."""


@dataclass
class _Gaps:
    """What keeps a backup from being whole: the cause, by the store's name."""

    left_out: dict[str, str] = field(default_factory=dict)
    damaged: dict[str, str] = field(default_factory=dict)
    last_set_aside: float = 0
    """When a damaged database was last set aside. That store goes on, so it is no gap."""

    def summary(self) -> str | None:
        for name, cause in self.left_out.items():
            return f"without {counted(len(self.left_out), 'store')}. {name}: {cause}"
        for name, cause in self.damaged.items():
            count = counted(len(self.damaged), "store")
            return f"with a damaged database in {count}. {name}: {cause}"
        return None


@dataclass
class Backups:
    """The maker and restorer of a whole host's backups. It takes one store at a time."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _space: Space
    _pending: PendingRequests
    _snapshots: Snapshots
    _packer: Packer

    def backup(self, request: Backup) -> Archived:
        """Each store is taken at one moment, under its lock. The others are in use meanwhile."""
        names = self._stores.every_name()
        if not names and os.path.lexists(request.file):
            raise AlreadyExists("that file exists, and there is no store. Did you mean --restore?")
        warnings = [_unknown(self._root.join(path)) for path, n in survey(self._root) if not n]
        file = outside(request.file, self._context.state_dir)
        # The earlier file may be a failing store's last copy, so only a whole backup replaces it.
        written = f"{file}.incomplete" if os.path.lexists(file) else file
        gaps = _Gaps()
        count = 0
        with (
            self._packer.archive(written, {"kind": "backup"}) as writer,
            self._context.progress.of("backing up", len(names)) as advance,
        ):
            for name in sorted(names):
                count += self._add(name, writer, warnings, gaps)
                advance(1)
            writer.about["left_out"] = list(gaps.left_out)
        summary = gaps.summary()
        if written != file and not summary:
            with fs.Folder.open(os.path.dirname(file)) as folder:
                if (made := os.lstat(file).st_mtime) <= gaps.last_set_aside:
                    os.replace(file, kept := f"{file}.before-damage-{int(made)}")
                    warnings.append(f"The backup from before the damage is kept as {kept}.")
                os.replace(written, file)
                folder.sync()
        shown = written if summary else str(request.file)
        self._context.emit(Event.BACKED_UP, file=shown, stores=count, bytes=writer.bytes)
        if summary:
            raise StorageFailed(f"{written} is written {summary}")
        return Archived(str(request.file), count, len(writer.digests), writer.bytes, warnings)

    def _add(
        self, name: StoreName, writer: archive.Writer, warnings: list[str], gaps: _Gaps
    ) -> bool:
        """Whether the store is in the archive."""
        with self._stores.lock(name) as locked, locked.at().staging() as staged:
            try:
                if (store := locked.find()) is None:
                    if self._index.row(name):  # Otherwise it was erased or emptied meanwhile.
                        warnings.append(f"{name} has no folder any more, and is left out.")
                    return False
                warnings += self._stage_whole(store, staged, gaps)
            except (PermissionError, StorageFailed, StoreBusy) as error:
                gaps.left_out[str(name)] = str(explain(error))
                return False
            writer.add(staged, f"{os.path.relpath(store.path, self._context.state_dir)}/")
        return True

    def _stage_whole(self, store: Store, staged: fs.Folder, gaps: _Gaps) -> list[str]:
        damage = _database_warnings(store)
        if not damage:  # Only here is it known who wrote the newest lines.
            self._snapshots.bring_up_to_date(store)
        warnings = self._packer.copy_files(store, staged, "files")
        with store.files() as files:
            for entry in fs.walk(staged):
                staged.chown(entry.path, files.owner())
        if damage:
            gaps.damaged[str(store.name)] = damage[0]
        warnings += store.damage_warnings()
        for name in store.damaged_databases():
            when = os.lstat(f"{store.path}/{name}").st_ctime
            gaps.last_set_aside = max(gaps.last_set_aside, when)
        store.lock.close_database()  # Closed, its files are the whole of it.
        self._packer.copy_own(store, staged)
        staged.unlink("name")  # A restore knows a store with a long name only by this.
        staged.write("name", [str(store.name).encode()], sync=False)
        staged.touch("name", min(store.named_at(), self._context.clock.now()))
        return warnings

    def restore(self, request: RestoreBackup) -> Archived:
        catalog = self._context.catalog
        is_retry = catalog.note(_UNFINISHED) == ascii(os.path.realpath(request.file))
        if next(self._index.names(), None) and not is_retry:
            raise AlreadyExists(
                "this daemon already has stores. Start one on an empty state folder, and use that."
            )
        return self._pending.run(request, lambda: self.finish(request))

    def finish(self, request: RestoreBackup) -> Archived:
        count, size = 0, 0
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
            entries = list(survey(staged))
            found = [(path, name) for path, name in entries if name]
            warnings = [_unknown(f"{path} in the backup") for path, name in entries if not name]
            warnings += [
                f"{name} couldn't be read when the backup was made, and isn't in it."
                for name in manifest.get("left_out", [])
            ]
            with self._context.progress.of("restoring", len(found)) as advance:
                for path, name in found:
                    with self._stores.lock(name) as locked:
                        if locked.find():
                            warnings.append(f"{name} was already there, so it isn't restored.")
                        else:
                            size += locked.adopt(staged, path)
                            store = locked.existing()
                            warnings += _database_warnings(store) + store.damage_warnings()
                            count += 1
                    advance(1)
        catalog.set_note(_UNFINISHED, None)
        self._context.emit(Event.BACKUP_RESTORED, file=str(request.file), stores=count)
        return Archived(str(request.file), count, len(manifest["files"]), size, warnings)


def _unknown(path: str) -> str:
    return f"{path} isn't a store whose name is known, and is left out."


def _database_warnings(store: Store) -> list[str]:
    """A damaged database is copied as it is, since some of it may yet be saved."""
    try:
        if store.has_database():
            with store.database(mend=False) as db:
                db.verify()
    except FAULTS as error:
        return [f"the records and history of {store.name} may be unusable: {explain(error)}"]
    return []
