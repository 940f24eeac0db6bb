"""Bringing memory in from outside. A source is verified whole first, and is never changed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

from memoryd import fs
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.stores import intake_checks, quota, secret_policy, staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.host.transfer import agent_folders, contents, foreign, multica, source_checks
from memoryd.host.transfer.copying import copy_folder
from memoryd.model.api import admin as api
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor
from memoryd.model.errors import InvalidArgument, InvalidSource
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.records.formats.fields import Parsed
from memoryd.model.records.layers import checked_settings
from memoryd.model.runtimes import Place
from memoryd.model.shipped_runtimes import HERMES
from memoryd.model.units import counted
from memoryd.store import archive
from memoryd.store.merge import conflicts, no_base
from memoryd.store.records import receive
from memoryd.store.store import Store


@dataclass
class Imports:
    """The importer, which tells what kind of source it was given and merges it into stores."""

    _context: Context
    _root: fs.Folder
    _stores: Stores
    _index: Index
    _space: Space
    _snapshots: Snapshots
    _keeper: RecordKeeper

    def import_(self, request: api.Import) -> api.Imported:
        name = None if request.store is None else StoreName.parse(request.store)
        if request.runtime is not None:
            self._context.settings.runtime(request.runtime)
        source, state = os.path.realpath(request.source), self._context.state_dir
        if os.path.commonpath([source, state]) in (source, state):
            raise InvalidArgument(f"{source} overlaps the state folder. Use `memoryd fork`.")
        now = self._context.clock.now()
        warnings: list[str] = []
        if os.path.isdir(source):
            with fs.Folder.open(source) as folder:
                if archive.is_unpacked(folder):
                    return self._from_unpacked(folder, name)
                if folder.is_file("catalog.db") and folder.is_folder("stores"):
                    raise InvalidSource(
                        "it is a state folder, with many owners' memory. Start a daemon on it, "
                        "and use `memoryd export` or `memoryd backup` there."
                    )
                shares = foreign.rex_shares(folder, name, now, warnings)
            if shares is None:
                return self._from_folder(
                    source, os.path.normpath(request.source), name, request.runtime
                )
            return api.Imported("rex", self._from_records(shares, warnings), warnings)
        with intake_checks.reading(source) as file:
            if archive.looks_like_one(file.read(512)):
                file.seek(0)
                return self._from_archive(file, name)
        with fs.Folder.open(os.path.dirname(source)) as folder:
            parsed = foreign.read(folder, os.path.basename(source), now)
        done = self._from_records(foreign.shares_of(parsed, name, warnings), warnings)
        return api.Imported(parsed.format, done, warnings)

    def _from_records(
        self, shares: Sequence[foreign.Share], warnings: list[str]
    ) -> list[api.ImportedStore]:
        source_checks.refuse_case_clashes([share.name for share in shares])
        for share in shares:
            warnings += self._context.hub.pull(share.name)
            self._check_room(share.name, share.parsed)
        return [self._merge(share.name, None, None, warnings, share.parsed) for share in shares]

    def _check_room(self, name: StoreName, parsed: Parsed) -> None:
        """Refuse now, before any store is made or changed, what would pass a bound."""
        with self._stores.lock(name) as locked:
            self._index.check_case(name)
            if store := locked.with_database():
                with self._keeper.table(store) as table:
                    source_checks.within_bounds(table, parsed)
            else:
                receive.check_room(None, parsed)

    def _from_folder(
        self, path: str, given: str, name: StoreName | None, runtime: str | None
    ) -> api.Imported:
        warnings: list[str] = []
        with fs.Folder.open(path) as source:
            parts = multica.parts_of(source, warnings)
            format = "folder" if parts is None else "multica"
            if parts is None:
                known = self._context.settings.every_runtime
                runtime = runtime or agent_folders.runtime_of(source, given, known)
                if runtime and (found := self._of_agent(source, given, name, runtime, warnings)):
                    return api.Imported(format, [found], warnings)
                parts = [multica.Part(source_checks.require_name(name), "")]
                locks = (source.stat(f"{each}.lock") for each in HERMES.locked)
                if any(locks):
                    runtime = runtime or "hermes"
            else:
                runtime = "hermes"
                parts = [
                    p for p in parts if not name or p.name.parts[: len(name.parts)] == name.parts
                ]
                if not parts:
                    raise InvalidSource(
                        f"it holds no store {name or 'at all'}. Leave the store out."
                    )
            source_checks.refuse_case_clashes([part.name for part in parts])
            surveyed = []
            for part in parts:
                self._index.check_case(part.name)
                with source.child(part.path) as folder:
                    surveyed.append(self._survey(folder))
                    source_checks.refuse_records_among_notes(folder, surveyed[-1])
            self._space.require(sum(map(intake_checks.size_on_disk, surveyed)))
            done = []
            with self._context.progress.of("importing", len(parts)) as advance:
                for part in parts:
                    warnings += self._context.hub.pull(part.name)
                    with (
                        self._stores.lock(part.name) as locked,
                        locked.at().staging() as staged,
                        source.child(part.path) as folder,
                    ):
                        listing = partial(self._survey, folder)
                        warnings += copy_folder(folder, listing, staged, "files")
                        done.append(self._merge(part.name, staged, runtime, warnings))
                    advance(1)
        return api.Imported(format, done, warnings)

    def _of_agent(
        self,
        source: fs.Folder,
        given: str,
        name: StoreName | None,
        runtime: str,
        warnings: list[str],
    ) -> api.ImportedStore | None:
        """None if it is a plain folder, whose files go to the top of the store."""
        definition = self._context.settings.runtime(runtime)
        if project := agent_folders.project_place(source, definition):
            above, last = os.path.split(source.path)
            with fs.Folder.open(above) as parent:
                return self._from_places(
                    parent,
                    [Place(last, project.store)],
                    source_checks.require_name(name),
                    runtime,
                    warnings,
                )
        places = agent_folders.places_in(source, given, runtime, definition, warnings)
        if not places:
            return None
        return self._from_places(
            source, places, source_checks.require_name(name), runtime, warnings
        )

    def _from_places(
        self,
        source: fs.Folder,
        places: Sequence[Place],
        name: StoreName,
        runtime: str,
        warnings: list[str],
    ) -> api.ImportedStore:
        self._index.check_case(name)
        warnings += self._context.hub.pull(name)
        with self._stores.lock(name) as locked, locked.at().staging() as staged:
            for place in sorted(places, key=lambda each: each.store):  # A folder, then its parts.
                only = [os.path.basename(place.home)] if place.is_file else None
                with source.child(place.folders[0]) as folder:
                    listing = partial(self._survey, folder, only)
                    source_checks.refuse_records_among_notes(folder, entries := listing())
                    self._space.require(intake_checks.size_on_disk(entries))
                    warnings += copy_folder(folder, listing, staged, "part", is_recursive=not only)
                fs.move_tree(staged, "part", f"files/{place.folders[1]}".rstrip("/"))
            return self._merge(name, staged, runtime, warnings)

    def _survey(self, folder: fs.Folder, only: list[str] | None = None) -> list[fs.Entry]:
        return intake_checks.survey(folder, self._context.settings.limits, only)

    def _from_unpacked(self, folder: fs.Folder, name: StoreName | None) -> api.Imported:
        self._space.require(intake_checks.size_on_disk(entries := self._survey(folder)))
        with staging.scratch(self._root) as staged:
            fs.copy_entries(folder, entries, staged)
            return self._from_staged(staged, archive.verify_unpacked(staged), name)

    def _from_archive(self, file: BinaryIO, name: StoreName | None) -> api.Imported:
        limits = source_checks.ArchiveLimits(self._context.settings.limits, self._space)
        with staging.scratch(self._root) as staged:
            return self._from_staged(staged, archive.unpack(file, staged, limits.admit), name)

    def _from_staged(
        self, staged: fs.Folder, manifest: dict[str, Any], name: StoreName | None
    ) -> api.Imported:
        """From an archive that is unpacked and verified."""
        if manifest.get("kind") != "store":
            raise InvalidSource("it isn't one store's archive. Try `memoryd backup --restore`.")
        if name is None and manifest.get("store"):
            name = StoreName.parse(str(manifest["store"]))
        name = source_checks.require_name(name)
        runtime = manifest.get("runtime")
        parsed = contents.read_records(staged, self._context.clock.now())
        parsed.settings = checked_settings(manifest.get("settings"))
        warnings = self._context.hub.pull(name)
        if isinstance(held := manifest.get("held_changes"), int) and held > 0:
            warnings.append(
                f"the source had {counted(held, 'held change')}, which an export leaves out."
            )
        runtime = runtime if isinstance(runtime, str) else None
        with self._stores.lock(name):
            self._check_room(name, parsed)
            is_pinned = manifest.get("pinned") is True
            merged = self._merge(name, staged, runtime, warnings, parsed, is_pinned=is_pinned)
        return api.Imported("archive", [merged], warnings)

    def _pin(self, locked: LockedStore, warnings: list[str]) -> None:
        """Make the store with its pin. One that exists stays as its owner has it."""
        if (store := locked.find()) is None:
            with locked.at().staging() as staged:
                staged.write("store/pinned", [])
                locked.create(staged)
        elif not store.is_pinned():
            warnings.append(f"the source was pinned, and {store.name} isn't. See `memoryd pin`.")

    def _merge(
        self,
        name: StoreName,
        staged: fs.Folder | None,
        runtime: str | None,
        warnings: list[str],
        parsed: Parsed | None = None,
        *,
        is_pinned: bool = False,
    ) -> api.ImportedStore:
        """Take in records, and `files/` and `conflicts/` from staging, by the migration's rules."""
        origin = conflicts.Origin(None, self._context.clock.now())
        result, received = Migration(), receive.Received()
        warnings += secret_policy.admit(
            self._context, name, source_checks.secrets_in(staged, parsed)
        )
        if is_pinned:
            with self._stores.lock(name) as locked:
                self._pin(locked, warnings)
        with self._stores.using(str(name), create=True) as store:
            store.check_usable()
            quota.require_room(self._context, self._index, store)
            if runtime and name.kind != "conversation" and not store.runtime_name():
                store.set_runtime_name(runtime)
            with self._snapshots.around(store, "import") as actor:
                if staged:
                    with staged.child("files", create=True) as files:
                        target = self._snapshots.editors.of(store, actor=actor)
                        result = no_base.take(target, files, list(fs.walk(files)), origin)
                    result.conflicts.extend(contents.take_conflicts(store, staged, origin.now))
                if parsed and (parsed.records or parsed.settings):
                    received = self._receive(store, parsed, warnings, actor)
                    for record in received.clashes:
                        result.conflicts.append(receive.keep_clash(store, record, origin))
        report(self._context, Event.IMPORTED, name, result, records=received.added)
        return api.ImportedStore(str(name), result, received.added, received.skipped)

    def _receive(
        self, store: Store, parsed: Parsed, warnings: list[str], actor: Actor
    ) -> receive.Received:
        with self._keeper.changing(store, actor=actor) as table:
            # Again, since the store may have filled since it was first checked.
            parsed, settings_left = source_checks.within_bounds(table, parsed)
            received = receive.receive(table, parsed)
        if settings_left:
            warnings.append(
                f"{store.name} keeps its own settings, which differ from the source's in: "
                f"{', '.join(settings_left)}. See `memoryd records configure`."
            )
        if left_out := received.revisions_left_out:
            warnings.append(
                f"{store.name} has another past for some facts, so the import leaves out "
                f"{counted(left_out, 'earlier revision')}. To have those, import into a new store."
            )
        return received
