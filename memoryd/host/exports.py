"""Copies of stores: export, fork and backup."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from memoryd import fs
from memoryd.host import sources
from memoryd.host.context import Context
from memoryd.host.faults import explain
from memoryd.host.inventory import Inventory
from memoryd.host.records import RecordKeeper
from memoryd.host.snapshots import Snapshots
from memoryd.host.stores import Stores
from memoryd.model import records
from memoryd.model.api import admin as api
from memoryd.model.api.host import StoreInfo
from memoryd.model.errors import (
    AlreadyExists,
    InvalidArgument,
    NoSuchStore,
    StorageFailed,
    StoreBusy,
)
from memoryd.model.events import Event
from memoryd.model.formats import episodic, jsonl, rex
from memoryd.model.layers import LAYERS, StoreSettings
from memoryd.model.names import StoreName
from memoryd.model.units import counted, show_time
from memoryd.store import archive, receiving, schema, steady
from memoryd.store.database import Database
from memoryd.store.records import Records
from memoryd.store.store import Scan, Store


class Exports:
    def __init__(
        self,
        context: Context,
        stores: Stores,
        snapshots: Snapshots,
        inventory: Inventory,
        keeper: RecordKeeper,
    ) -> None:
        self._keeper = keeper
        self._context = context
        self._stores = stores
        self._snapshots = snapshots
        self._inventory = inventory

    def export(self, request: api.Export) -> api.Archived:
        with self._stores.reading(request.store) as store, self._keeper.table(store) as table:
            write = self._export_archive if request.format == "tar" else self._export_records
            result = write(request, store, table)
            warnings = result.warnings + store.damage_warnings()
        self._context.emit(Event.EXPORTED, store.name, file=result.file, bytes=result.bytes)
        return replace(result, warnings=warnings)

    def _export_archive(self, request: api.Export, store: Store, table: Records) -> api.Archived:
        settings = vars(table.settings) if table.settings != StoreSettings() else None
        about = {
            "kind": "store",
            "store": str(store.name),
            "runtime": store.runtime_name(),
            "settings": settings,
        }
        with store.staging() as staged, self._archive(request.file, about) as writer:
            warnings = self._copy_files(store, staged, "files")
            self._copy_own(store, staged, only="conflicts")
            fs.remove_tree(staged, "conflicts/resolved")
            if count := table.totals().records:
                staged.write(archive.RECORDS, jsonl.write(table.each()), sync=False)
            writer.add(staged)
        files = len(writer.digests) - bool(count)
        return api.Archived(str(request.file), 1, files, writer.bytes, warnings, count)

    def _export_records(self, request: api.Export, _: Store, table: Records) -> api.Archived:
        layers = {"rex": rex.FILES.values(), "episodic": ("episode", "prediction", "working")}
        found = [r for r in table.each() if r.layer in layers.get(request.format, LAYERS)]
        # Rex's facts have an expiry and a sensitive flag. The other entries here have neither.
        marked = {"rex": ("fact",), "episodic": ()}.get(request.format, LAYERS)
        found = [r for r in found if r.layer in marked or not r.expires or r.expires > table.moment]
        warnings = []
        if lost := sum(r.layer not in marked and bool(r.sensitive or r.expires) for r in found):
            warnings.append(
                f"this format has no place for the expiry or the sensitive flag of "
                f"{counted(lost, 'record')}. To keep those, export as jsonl."
            )
        path, state = os.fspath(request.file), self._context.state_dir
        if request.format == "rex":
            contents = {
                f"{path}/{name}": rex.write(found, layer) for name, layer in rex.FILES.items()
            }
        elif request.format == "episodic":
            contents = {path: episodic.write(found, table.settings)}
        else:
            contents = {path: b"".join(jsonl.write(found))}
        for target, content in [(outside(name, state), data) for name, data in contents.items()]:
            if request.format == "rex":
                fs.make_folders(os.path.dirname(target))
            fs.replace_file(target, content, mode=0o600)
        return api.Archived(path, 1, 0, sum(map(len, contents.values())), warnings, len(found))

    def _copy_records(self, store: Store, staged: fs.Folder) -> None:
        staged.write("store/store.db", [schema.empty_database()])
        with (
            self._keeper.table(store) as table,
            closing(Database(staged.join("store/store.db"), schema.MIGRATIONS)) as db,
            db.write(),
        ):
            (copy := Records(db, table.now)).configure(table.settings)
            for record in table.each():
                digest = records.repeat_digest(record)
                copy.put(record, scope=receiving.scope_of(record), digest=digest)

    def fork(self, request: api.Fork) -> StoreInfo:
        names = source, new = StoreName.parse(request.store), StoreName.parse(request.new)
        with self._stores.lock(min(names)), self._stores.lock(max(names)):
            if self._stores.find(new):
                raise AlreadyExists(f"{new} exists. Choose another name, or export and import.")
            with (
                self._stores.reading(request.store) as store,
                self._stores.at(new).staging() as staged,
            ):
                self._stores.index.check_case(new)
                self._copy_files(store, staged, "store/files")
                if store.has_database():
                    self._copy_records(store, staged)
                if runtime := store.runtime_name():
                    staged.write("store/runtime", [runtime.encode()])
                with self._stores.moving([new]):
                    self._snapshots.look(forked := self._stores.create(new, staged), "fork")
            with self._keeper.table(forked) as table:
                self._stores.index.note_records(new, table.totals())
            self._context.emit(Event.FORKED, source, new=str(new))
            return self._inventory.describe(forked)

    def backup(self, request: api.Backup) -> api.Archived:
        """Each store is taken at one moment, under its lock. The others are in use meanwhile."""
        listed = self._context.catalog.read("SELECT name FROM stores")
        names = {StoreName.parse(row[0]) for row in listed}
        names.update(name for _, name in self._stores.survey() if name)
        if not names and os.path.lexists(request.file):
            raise AlreadyExists("that file exists, and there is no store. Did you mean --restore?")
        warnings: list[str] = []
        failures: list[str] = []
        count = 0
        with (
            self._archive(request.file, {"kind": "backup"}) as writer,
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
                        writer.add(
                            staged, f"{os.path.relpath(store.path, self._context.state_dir)}/"
                        )
                        count += 1
                advance(1)
        self._context.emit(
            Event.BACKED_UP, file=str(request.file), stores=count, bytes=writer.bytes
        )
        if failures:
            raise StorageFailed(
                f"the archive is written without {counted(len(failures), 'store')}. {failures[0]}"
            )
        return api.Archived(str(request.file), count, len(writer.digests), writer.bytes, warnings)

    def _stage_whole(self, store: Store, staged: fs.Folder) -> list[str]:
        warnings = self._copy_files(store, staged, "files")
        with store.files() as files:
            for entry in fs.walk(staged):
                staged.chown(entry.path, files.owner())
        self._stores.databases.close(store.name)  # Closed, its files are the whole of it.
        self._copy_own(store, staged)
        return warnings

    def _copy_files(self, store: Store, staged: fs.Folder, to: str) -> list[str]:
        with self._snapshots.live(store).changing() as files, staged.child(to, create=True) as copy:
            scan = Scan.of(files)
            for path, cause in scan.unreadable.items():
                raise StorageFailed(f"{files.join(path)}: {cause}. Make it readable, and retry.")
            self._stores.space.require(sources.size_on_disk(scan.entries))
            steady.copy(files, scan.entries, copy)
        return [
            f"{files.join(entry.path)} is a {entry.kind}, and is left out." for entry in scan.odd
        ]

    def _copy_own(self, store: Store, staged: fs.Folder, only: str | None = None) -> None:
        """What the daemon itself keeps in the store's folder."""
        with store.folder() as folder:
            tops = [name for name in folder.names() if name != "files" and only in (None, name)]
            entries = [fs.Entry(name, found) for name in tops if (found := folder.stat(name))]
            for top in [entry.path for entry in entries if entry.is_folder]:
                with folder.child(top) as inner:
                    entries += fs.walk(inner, prefix=f"{top}/")
            fs.copy_entries(folder, [e for e in entries if e.is_file or e.is_folder], staged)

    @contextmanager
    def _archive(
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
