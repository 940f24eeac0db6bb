"""Copies of stores: export and fork."""

import os
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.admin.status import Inventory
from memoryd.host.changes.read import ChangeReader
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.host.transfer import contents
from memoryd.host.transfer.packing import Packer, outside
from memoryd.model import records
from memoryd.model.api import admin as api
from memoryd.model.api.records import Record
from memoryd.model.errors import AlreadyExists, HubUnavailable
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.records.formats import episodic, jsonl, rex
from memoryd.model.records.layers import LAYERS, StoreSettings
from memoryd.model.units import counted, quoted
from memoryd.store import schema
from memoryd.store.changes import held
from memoryd.store.changes.foreign import Crediting
from memoryd.store.changes.sightings import thinning
from memoryd.store.records import receive, revisions
from memoryd.store.records.table import Records
from memoryd.store.store import FILLED, Store


@dataclass
class Exports:
    """The exporter, which writes one store to a file or to a new store."""

    _context: Context
    _stores: Stores
    _index: Index
    _snapshots: Snapshots
    _keeper: RecordKeeper
    _packer: Packer
    _inventory: Inventory
    _changes: ChangeReader

    def export(self, request: api.Export) -> api.Archived:
        behind = self._context.hub.pull(name := StoreName.parse(request.store))
        self._changes.catch_up(name)
        with self._stores.reading(request.store) as store, self._keeper.table(store) as table:
            write = self._export_archive if request.format == "tar" else self._export_records
            result = write(request, store, table)
            warnings = result.warnings + _held_warnings(store) + store.damage_warnings() + behind
        self._context.emit(Event.EXPORTED, store.name, file=result.file, bytes=result.bytes)
        return replace(result, warnings=warnings)

    def _export_archive(self, request: api.Export, store: Store, table: Records) -> api.Archived:
        settings = vars(table.settings) if table.settings != StoreSettings() else None
        about = {
            "kind": "store",
            "store": str(store.name),
            "runtime": store.runtime_name(),
            "settings": settings,
            "pinned": store.is_pinned(),
            "held_changes": len(held.waiting(table.db)),
        }
        with store.staging() as staged, self._packer.archive(request.file, about) as writer:
            warnings = self._packer.copy_files(store, staged, "files")
            self._packer.copy_conflicts(store, staged)
            contents.write_records(table, staged)
            writer.add(staged)
        files = len(writer.digests.keys() - {contents.RECORDS, contents.REVISIONS})
        count = table.totals().records
        return api.Archived(str(request.file), 1, files, writer.bytes, warnings, count)

    def _export_records(self, request: api.Export, _: Store, table: Records) -> api.Archived:
        found, warnings = _records_for(request.format, table)
        path, state = os.fspath(request.file), self._context.state_dir
        if request.format == "rex":
            outputs = {
                f"{path}/{name}": rex.write(found, layer) for name, layer in rex.FILES.items()
            }
        elif request.format == "episodic":
            outputs = {path: episodic.write(found, table.settings)}
        else:
            outputs = {path: b"".join(jsonl.write(found))}
        for target, content in [(outside(name, state), data) for name, data in outputs.items()]:
            if request.format == "rex":
                fs.make_folders(os.path.dirname(target))
            fs.replace_file(target, content, mode=0o600)
        return api.Archived(path, 1, 0, sum(map(len, outputs.values())), warnings, len(found))

    def _copy_records(self, store: Store, staged: fs.Folder) -> None:
        staged.write("store/store.db", [schema.empty_database()])
        with (
            self._keeper.table(store) as table,
            closing(schema.open_database(staged.join("store/store.db"))) as db,
            db.write(),
        ):
            copy = Records(db, table.now)
            if table.settings != StoreSettings():
                copy.configure(table.settings)
            for record in table.each():
                digest = records.repeat_digest(record)
                copy.put(record, scope=receive.scope_of(record), digest=digest)
            for revision in revisions.each(table.db):
                revisions.put(db, revision)

    def _copy_authors(self, store: Store, forked: Store) -> None:
        if not (store.has_database() and forked.has_database()):
            return
        with self._snapshots.history(store) as history, forked.database() as db, db.write():
            source, copy = Crediting(history.db), Crediting(db)
            for path in source.tracked:
                copy.adopt(path, source.lines(path), source.of(path))
            if forked.name.kind == "conversation" and forked.name.parts[:2] == store.name.parts[:2]:
                thinning.inherit(forked, db, history.db, self._context.dates.older())

    def fork(self, request: api.Fork) -> api.Forked:
        names = source, new = StoreName.parse(request.store), StoreName.parse(request.new)
        behind, unchecked = self._context.hub.pull(source), self._context.hub.pull(new)
        self._changes.catch_up(source)
        with ExitStack() as stack:
            locked = {name: stack.enter_context(self._stores.lock(name)) for name in sorted(names)}
            if locked[new].find():
                raise AlreadyExists(f"{new} exists. Choose another name, or export and import.")
            if unchecked:
                raise HubUnavailable(
                    f"it isn't known whether another host has {new}, which would be merged with "
                    f"the fork. Retry when the hub answers. {unchecked[0]}"
                )
            store = locked[source].existing()
            self._snapshots.bring_up_to_date(store)
            with locked[new].at().staging() as staged:
                self._index.check_case(new)
                warnings = self._packer.copy_files(store, staged, "store/files")
                with staged.child("store") as folder:
                    self._packer.copy_conflicts(store, folder)
                if store.has_database():
                    self._copy_records(store, staged)
                if runtime := store.runtime_name():
                    staged.write("store/runtime", [runtime.encode()])
                if source.kind == new.kind == "conversation" and source.parts[:2] == new.parts[:2]:
                    _copy_age(store, staged)
                with locked[new].changing():
                    forked = locked[new].create(staged)
                    self._snapshots.snapshot_if_changed(forked, "fork")
            self._copy_authors(store, forked)
            with self._keeper.table(forked) as table:
                self._index.note_records(new, table.totals())
            self._context.emit(Event.FORKED, source, new=str(new))
            warnings += _held_warnings(store) + store.damage_warnings() + behind
            return api.Forked(**vars(self._inventory.describe(forked)), warnings=warnings)


def _copy_age(store: Store, staged: fs.Folder) -> None:
    """So that another host's erasure can tell it even once the source has gone."""
    with store.folder() as folder:
        if folder.is_file(FILLED):
            staged.write(f"store/{FILLED}", [folder.read(FILLED)])


def _held_warnings(store: Store) -> list[str]:
    """A held change is decided where it is, so no copy of the store takes it along."""
    if not store.has_database():
        return []
    with store.database() as db:
        count = len(held.waiting(db))
    if not count:
        return []
    return [
        f"this leaves out {counted(count, 'held change')}, which {store.name} still has. "
        f"See `memoryd changes {quoted(str(store.name))} --held`."
    ]


def _records_for(format: str, table: Records) -> tuple[list[Record], list[str]]:
    """The records that a format holds, and warnings of all that it has no place for."""
    # Rex's facts have an expiry and a sensitive flag. The other foreign entries have neither.
    marked = {"rex": ("fact",), "episodic": ()}.get(format, LAYERS)
    every = found = [
        r for r in table.each() if r.layer in marked or not r.expires or r.expires > table.moment
    ]
    if format == "rex":
        found = [each for each in every if each.layer in rex.FILES.values()]
    elif format == "episodic":
        found = episodic.held(every, table.settings)
    warnings = []
    if unmarked := sum(r.layer not in marked and bool(r.sensitive or r.expires) for r in found):
        warnings.append(
            f"this format has no place for the expiry or the sensitive flag of "
            f"{counted(unmarked, 'record')}. To keep those, export as jsonl."
        )
    if left_out := len(every) - len(found):
        warnings.append(
            f"this format has no place for {counted(left_out, 'record')} of other layers. "
            "To keep those, export as jsonl."
        )
    if earlier := revisions.count(table.db):
        warnings.append(
            f"this format has no place for {counted(earlier, 'earlier revision')}. "
            "To keep those, export as tar."
        )
    return found, warnings
