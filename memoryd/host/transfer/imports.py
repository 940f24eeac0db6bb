"""Bringing memory in from outside. A source is verified whole first, and is never changed."""

import os
import tarfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import BinaryIO

from memoryd import fs
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.state.disk import Space
from memoryd.host.stores import intake_checks, staging
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.host.transfer import contents, foreign, settings
from memoryd.model import runtimes
from memoryd.model.api import admin as api
from memoryd.model.api.host import Migration
from memoryd.model.errors import InvalidArgument, InvalidName, InvalidSource
from memoryd.model.events import Event
from memoryd.model.names import StoreName, fold
from memoryd.model.records.formats.fields import Parsed
from memoryd.model.records.layers import checked_settings
from memoryd.model.units import counted
from memoryd.store import archive
from memoryd.store.files import read
from memoryd.store.merge import conflicts, no_base
from memoryd.store.records import receive
from memoryd.store.records.table import Records
from memoryd.store.store import Store

_MULTICA = {"hermes-state": 2, "hermes-sessions": 3}
"""Its folders, and how many parts the names of the stores in each have."""


@dataclass(frozen=True)
class _Part:
    """One store's share of a source folder."""

    name: StoreName
    path: str


@dataclass
class Imports:
    """Tells what kind of source it was given, and merges it into stores."""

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
                shares = foreign.rex_shares(folder, name, now, warnings)
            if shares is None:
                return self._from_folder(source, name, request.runtime)
            return api.Imported("rex", self._from_records(shares, warnings), warnings)
        with intake_checks.reading(source) as file:
            if archive.looks_like_one(file.read(512)):
                file.seek(0)
                return self._from_archive(file, name)
        with fs.Folder.open(os.path.dirname(source)) as folder:
            parsed = foreign.read(folder, os.path.basename(source), now)
        done = self._from_records([foreign.Share(_named(name), parsed)], warnings)
        return api.Imported(parsed.format, done, warnings)

    def _from_records(
        self, shares: Sequence[foreign.Share], warnings: list[str]
    ) -> list[api.ImportedStore]:
        _refuse_namesakes([share.name for share in shares])
        for share in shares:
            self._rehearse(share.name, share.parsed)
        return [self._merge(share.name, None, None, warnings, share.parsed) for share in shares]

    def _rehearse(self, name: StoreName, parsed: Parsed) -> None:
        """Refuse now, before any store is made or changed, what would pass a bound."""
        with self._stores.lock(name) as locked:
            self._index.check_case(name)
            if store := locked.with_database():
                with self._keeper.table(store) as table:
                    _fitted(table, parsed)
            else:
                receive.check_room(None, parsed)

    def _from_folder(self, path: str, name: StoreName | None, runtime: str | None) -> api.Imported:
        warnings: list[str] = []
        with fs.Folder.open(path) as source:
            parts = _multica_parts(source, warnings)
            format = "folder" if parts is None else "multica"
            if parts is None:
                parts = [_Part(_named(name), "")]
                locks = (source.stat(f"{each}.lock") for each in runtimes.HERMES.locked)
                if any(locks) or "/.hermes/" in path:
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
            _refuse_namesakes([part.name for part in parts])
            surveyed = []
            for part in parts:
                self._index.check_case(part.name)
                with source.child(part.path) as folder:
                    surveyed.append(intake_checks.survey(folder, self._context.settings.limits))
            self._space.require(sum(map(intake_checks.size_on_disk, surveyed)))
            done = []
            with self._context.progress.of("importing", len(parts)) as advance:
                for part, entries in zip(parts, surveyed, strict=True):
                    with (
                        self._stores.lock(part.name) as locked,
                        locked.at().staging() as staged,
                    ):
                        with (
                            source.child(part.path) as folder,
                            staged.child("files", create=True) as copy,
                        ):
                            read.copy(folder, entries, copy)
                        done.append(self._merge(part.name, staged, runtime, warnings))
                    advance(1)
        return api.Imported(format, done, warnings)

    def _from_archive(self, file: BinaryIO, name: StoreName | None) -> api.Imported:
        limits, count, size = self._context.settings.limits, 0, 0

        def admit(member: tarfile.TarInfo) -> None:
            nonlocal count, size
            count, size = count + 1, size + member.size
            intake_checks.check_limits("the archive", count - 1, size, limits)
            if member.name.count("/") > limits.migration_depth + 3:
                raise intake_checks.too_much(
                    "the archive", f"{limits.migration_depth} levels", "depth"
                )
            self._space.require(member.size)

        with ExitStack() as stack:
            staged = stack.enter_context(staging.scratch(self._root))
            manifest = archive.unpack(file, staged, admit)
            if manifest.get("kind") != "store":
                raise InvalidSource("it isn't one store's archive. Try `memoryd backup --restore`.")
            name = name or StoreName.parse(str(manifest.get("store")))
            runtime = manifest.get("runtime")
            parsed = contents.read_records(staged, self._context.clock.now())
            parsed.settings = checked_settings(manifest.get("settings"))
            locked = stack.enter_context(self._stores.lock(name))
            self._rehearse(name, parsed)
            warnings: list[str] = []
            if manifest.get("pinned") is True:
                self._pin(locked, warnings)
            merged = self._merge(
                name, staged, runtime if isinstance(runtime, str) else None, warnings, parsed
            )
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
    ) -> api.ImportedStore:
        """Take in records, and `files/` and `conflicts/` from staging, by the migration's rules."""
        origin = conflicts.Origin(None, self._context.clock.now())
        result, received = Migration(), receive.Received()
        with self._stores.using(str(name), create=True) as store:
            store.check_usable()
            if runtime and name.kind != "conversation" and not store.runtime_name():
                store.set_runtime_name(runtime)
            with self._snapshots.around(store, "import"):
                if staged:
                    with staged.child("files", create=True) as files:
                        target = self._snapshots.editor(store)
                        result = no_base.take(target, files, list(fs.walk(files)), origin)
                    result.conflicts.extend(contents.take_conflicts(store, staged, origin.now))
                if parsed and (parsed.records or parsed.settings):
                    received = self._receive(store, parsed, warnings)
                    for record in received.clashes:
                        result.conflicts.append(receive.keep_clash(store, record, origin))
        report(self._context, Event.IMPORTED, name, result, records=received.added)
        return api.ImportedStore(str(name), result, received.added, received.skipped)

    def _receive(self, store: Store, parsed: Parsed, warnings: list[str]) -> receive.Received:
        with self._keeper.changing(store) as table:
            # Again, since the store may have filled since the rehearsal.
            parsed, settings_left = _fitted(table, parsed)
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


def _fitted(table: Records, parsed: Parsed) -> tuple[Parsed, list[str]]:
    """What `settings.narrowed` returns. Raises if the records would then pass a bound."""
    if parsed.format == "episodic":  # Such a state is valid only within its own capacities.
        receive.check_room(table, parsed)
    narrowed, left = settings.narrowed(table, parsed)
    receive.check_room(table, narrowed)
    return narrowed, left


def _named(name: StoreName | None) -> StoreName:
    if name is None:
        raise InvalidArgument("this source names no store. Name the store to import it into.")
    return name


def _multica_parts(source: fs.Folder, warnings: list[str]) -> list[_Part] | None:
    """The stores of a multica state folder, or None for any other folder."""
    tops = {top: depth for top, depth in _MULTICA.items() if source.is_folder(top)}
    if depth := _MULTICA.get(os.path.basename(source.path)):
        tops = {"": depth}
    parts = []
    for top, depth in tops.items():
        with source.child(top) as folder:
            for path in _folders_at(folder, depth, warnings):
                try:
                    parts.append(_Part(StoreName.parse(path), f"{top}/{path}"))
                except InvalidName as error:
                    warnings.append(f"{folder.join(path)} is skipped: {error}")
    return parts if tops else None


def _folders_at(folder: fs.Folder, depth: int, warnings: list[str]) -> list[str]:
    found = []
    for name in folder.names():
        if not folder.is_folder(name):
            warnings.append(f"{folder.join(name)} is skipped: it isn't a folder.")
        elif depth == 1:
            found.append(name)
        else:
            with folder.child(name) as inner:
                found += [f"{name}/{path}" for path in _folders_at(inner, depth - 1, warnings)]
    return found


def _refuse_namesakes(names: Sequence[StoreName]) -> None:
    spellings: dict[str, str] = {}
    for parts in (str(name).split("/") for name in names):
        for prefix in ("/".join(parts[: count + 1]) for count in range(len(parts))):
            if (other := spellings.setdefault(fold(prefix), prefix)) != prefix:
                raise InvalidName(f"{prefix} and {other} differ only by case. Rename one.")
