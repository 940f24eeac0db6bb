"""Merging a copy back into its store."""

import hashlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.host.mounts import provenance
from memoryd.host.mounts.copies import passing
from memoryd.host.mounts.copies.erased import ErasureFilter, Sieve
from memoryd.host.mounts.copies.table import Copy, CopyTable, State
from memoryd.host.mounts.copies.unkept import report_places, report_unreadable
from memoryd.host.mounts.ending import Ending
from memoryd.host.state.context import Context
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.editors import command
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.merge_report import report
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor, lines_of, shared_lines
from memoryd.model.events import Event
from memoryd.model.formats import format_of
from memoryd.model.groups import family_of, in_git, is_hidden, without_suffix
from memoryd.model.runtimes import Runtime
from memoryd.model.units import counted
from memoryd.store.changes.held import Hold
from memoryd.store.changes.renames import credible_renames
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.sightings import noting
from memoryd.store.files import edit, pending_writes, places, read, repositories
from memoryd.store.files.arrivals import Arrivals, above
from memoryd.store.merge.bases import Bases, Changed, small_text
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.three_way import Merge, MergeOptions


@dataclass
class _Applied:
    merging: Merge | Hold
    sieve: Sieve
    cut_off: set[str]
    is_resting: bool
    is_snapped: bool


@dataclass
class CopyMerger:
    """Finds what a task has changed in its copy since the last merge, and merges just that."""

    _context: Context
    _index: Index
    _snapshots: Snapshots
    _table: CopyTable
    _filter: ErasureFilter
    _holds: Holds

    def merge(
        self,
        locked: LockedStore,
        copy: Copy,
        home: fs.Folder | None,
        ending: Ending | None,
        outcome: Outcome,
        *,
        is_tasks: bool = True,
        only: Collection[str] | None = None,
    ) -> places.Found:
        """Returns the files as they were seen. With no home, it finishes a merge that was cut off.

        `ending` is None while the task runs. Unless the files are its task's, they get no author.
        `only` are the files of the home that were written, if that is known.
        """
        lease = copy.lease
        found, shown = places.Found(), partial(self._filter.shown, copy)
        if home:
            found = _narrowly(locked, copy, home, only) or places.scan(home, lease.runtime)
        if home and ending:
            report_places(copy, home, found, outcome, shown)
        if not (found.files or locked.find()):
            return found
        store = locked.find() or locked.create()
        with store.database() as db:
            bases = Bases(db, copy.id)
            changed = bases.changed(home, found.files) if home else Changed()
            known = bases.among(found.scope)
            is_cut_off = pending_writes.exist(db)
        found.unreadable |= changed.unreadable
        missing = known.keys() - found.files.keys()
        deleted = _deleted(copy, home, found, missing) if home and missing else []
        deletions = ending is Ending.RELEASED and copy.state is State.MERGING
        gone = deleted
        if not deletions:
            own = passing.withdrawn(known, deleted, found.files, is_last=ending is not None)
            gone = list({*own, *places.overwritten(missing, changed.paths)})
            if home:
                lacking = {
                    e for e in missing.difference(gone) if not is_hidden(e, found.unreadable)
                }
                gone += _packed_refs(home, found, changed.paths, lacking)
                gone += _folded_logs(home, found, changed.paths, lacking)
        withheld = set(deleted) - set(gone)
        held: dict[str, str] = {}
        if changed.paths or gone or is_cut_off:
            has_base = bool(self._table.recorded(store, copy.id))
            options = MergeOptions(
                ending is not None,
                deletions,
                has_base,
                missing,
                comeback.of_live,
                credible_renames,
                found.scope,
            )
            actor = lease.actor if is_tasks else command("migration")
            done = self._apply(locked, copy, home, found, changed, gone, options, ending, actor)
            held, found.is_resting = done.sieve.held, done.is_resting
            found.is_snapped = done.is_snapped
            outcome.add(done.merging.result)
            outcome.warn(*done.merging.warnings, *done.sieve.warnings)
            withheld.update(done.merging.withheld, done.cut_off)
        if withheld and ending is Ending.FAILED:
            outcome.warn(
                f"{lease.store} keeps {counted(len(withheld), 'file')} that the task deleted or "
                f"emptied, or cut short, such as {min(withheld)}: that counts only when a task "
                "ends well."
            )
        if ending:
            report_unreadable(lease, found, outcome, shown)
        for path, why in held.items():
            found.unreadable[path] = why  # So that it stays in the home.
            if ending:
                outcome.leave(lease.home or "", why)
        return found

    def _apply(
        self,
        locked: LockedStore,
        copy: Copy,
        home: fs.Folder | None,
        found: places.Found,
        changed: Changed,
        gone: list[str],
        options: MergeOptions,
        ending: Ending | None,
        actor: Actor,
    ) -> _Applied:
        """Merge the files that were touched, each with its whole group."""
        families = set(map(family_of, [*changed.paths, *gone]))
        paths = {e.path: path for path, e in found.files.items() if family_of(path) in families}
        in_store = read.renaming(paths)

        def header(path: str) -> bytes:
            entry = found.files.get(path)
            return read.header_of(home)(entry.path) if home and entry else b""

        lease, store = copy.lease, locked.revive_or_create()
        store.check_usable()
        self._snapshots.snapshot_if_changed(store, "write", only=found.scope)
        editor = self._snapshots.editors.of(store, lease, actor)
        with store.staging() as staged, store.database() as db:
            transferred, being_written = read.Transferred(), []
            sieve = Sieve(self._filter, copy, header, staged.path)
            if home:
                being_written = [] if ending else _open_for_writing(home, paths)
                transferred = read.transfer(home, paths, staged, in_store, sieve.sift)
                being_written += transferred.unsteady
                found.unreadable |= {in_store(p): why for p, why in transferred.unreadable.items()}
                found.unreadable |= _changing_repositories(home, lease.runtime, found, paths)
            # Only now, or a line that came meanwhile would seem older than an erasure before it.
            bases, origin = Bases(db, copy.id), Origin(lease.task, self._context.clock.now())
            if home:
                arrivals = Arrivals(home, lambda: origin.now, lease.started, above(changed.stayed))
                new = transferred.copied.keys() & changed.paths
                dates = {path: arrivals.as_read(*transferred.source_of(path)) for path in new}
                older = self._context.dates.older()
                noting.note_staged("came", bases, staged, dates, {}, older, options.missing)
            sorter = passing.Sorter(bases, staged, origin.now, set(map(in_store, being_written)))
            ready = {p for p in transferred.copied if not is_hidden(p, sieve.held, header)}
            cut_off = sorter.cut_off(ready, ending) if ending else set()
            # A held change is always measured from where it began, and nobody else sees it.
            if not (ending or lease.holds_files):
                ready = sorter.ready({path: transferred.copied[path] for path in ready})
            merging: Merge | Hold
            with ExitStack() as stack:
                if lease.holds_files:
                    stack.enter_context(self._holds.noting(store, lease.actor, lease))
                    merging = Hold(lease.actor, origin.now, bases, options)
                else:
                    files = stack.enter_context(editor.changing())
                    merging = Merge(editor, files, bases, origin, options)
                unread = [*found.unreadable, *sieve.held]
                merging.apply(staged, ready - cut_off, gone, unread)
        if options.last:
            merging.warnings.extend(
                f"{lease.home}/{path} was still being written, and is kept as it was just then."
                for path in transferred.unsteady
            )
        result = merging.result
        written = found.scope and {*found.scope, *result.added, *result.merged}
        gaps = self._snapshots.snapshot_if_changed(store, "merge", by=lease, only=written)
        if result.conflicts or ((row := self._index.row(store.name)) and row.conflicts):
            self._index.update(store, store.scan())
        if result != Migration():
            report(self._context, Event.MERGED, store.name, result, lease=lease.id, task=lease.task)
        return _Applied(merging, sieve, cut_off, bool(sorter.resting), not gaps)

    def forget_replaced(self, locked: LockedStore, copy: Copy, home: fs.Folder) -> None:
        """Take out of the copy's bases whatever its files lack.

        Such a file may be no edit of the copy's, but a stranger with the same name. So it takes
        nothing from the store. The lines that it does share with its base aren't its task's.
        """
        if (store := locked.with_database()) is None:
            return
        files = places.scan(home, copy.lease.runtime).files
        with store.database() as db:
            bases = Bases(db, copy.id)
            changed = bases.changed(home, files)
            for path in changed.paths:
                _narrow(bases, copy.lease.runtime, path, _text(home, files[path].path))
            bases.remove([*changed.unreadable, *(bases.all().keys() - files.keys())])


def _narrowly(
    locked: LockedStore, copy: Copy, home: fs.Folder, only: Collection[str] | None
) -> places.Found | None:
    """Those files alone, unless one may have been renamed. Then the others have a say."""
    if only is None or copy.lease.holds_files or not (store := locked.with_database()):
        return None
    if (found := places.look_at(home, copy.lease.runtime, only)) is None:
        return None
    with store.database() as db, store.files() as files:
        known = Bases(db, copy.id).among(found.scope).keys()
        with suppress(OSError):
            new = found.files.keys() - known
            is_taken = any(files.stat(path) or edit.obstacle(files, path) for path in new)
            if known <= found.files.keys() and not is_taken:
                return found
    return None


def _packed_refs(
    home: fs.Folder, found: places.Found, changed: list[str], lacking: set[str]
) -> list[str]:
    """Those that git has moved to `packed-refs`. If they stayed, they would hide its commits."""
    packed: set[str] = set()
    for path in changed:
        if in_git(path) and path.endswith("/packed-refs"):
            git = path.removesuffix("/packed-refs")
            lines = (_text(home, found.files[path].path) or b"").splitlines()
            packed.update(f"{git}/{os.fsdecode(line.partition(b' ')[2])}" for line in lines)
    return sorted(lacking & packed)


def _folded_logs(
    home: fs.Folder, found: places.Found, changed: list[str], lacking: set[str]
) -> list[str]:
    """Those of a repository's databases. If they stayed, they would undo its later commits."""
    return [
        path
        for path in sorted(filter(in_git, lacking))
        if (database := without_suffix(path)) in changed
        and read.is_database(home, found.files[database].path)
    ]


def _changing_repositories(
    home: fs.Folder, runtime: Runtime, found: places.Found, paths: Mapping[str, str]
) -> dict[str, str]:
    """Those that may be torn as they were staged. `paths` gives each file's path in the store."""

    def is_memory(git: str, in_store: str, path: str) -> bool:
        return places.is_memory(runtime, in_store + path.removeprefix(git))

    changing = {}
    entries = [found.files[path] for path in paths.values() if in_git(path)]
    for git, listed in repositories.by_repository(entries).items():
        in_store = family_of(paths[listed[0].path])
        now = repositories.relisted(home, git, listed, partial(is_memory, git, in_store))
        if now is not None:
            changing[in_store] = repositories.CHANGING
    return changing


def _open_for_writing(home: fs.Folder, paths: Iterable[str]) -> list[str]:
    found = []
    for path in paths:
        with suppress(OSError):  # Staging it reports what is wrong.
            if home.has_writer(path):
                found.append(path)
    return found


def _text(home: fs.Folder, path: str) -> bytes | None:
    with suppress(OSError):
        return small_text(home, path)
    return None


def _narrow(bases: Bases, runtime: Runtime, path: str, now: bytes | None) -> None:
    base, text = bases.get(path), bases.text(path)
    if not (base and text and now):
        bases.remove([path])
        return
    had, has = set(lines_of(text)), set(lines_of(now))
    if had <= has:
        return
    if not format_of(runtime, path, text).has_free_lines:
        # Some lines of a JSON file are no base. With none, a file that differs is a conflict.
        bases.set(path, replace(base, digest="", stamp=None), None)
    elif any(re.search(r"\w", line.decode(errors="replace")) for line in had & has):
        shared = shared_lines(text, now)
        digest = hashlib.sha256(shared).hexdigest()
        bases.set(path, replace(base, digest=digest, stamp=None), shared)
    else:
        bases.remove([path])


def _deleted(copy: Copy, home: fs.Folder, found: places.Found, missing: set[str]) -> list[str]:
    """Those of the missing files that were taken out of a folder that is still the task's."""
    if copy.state is not State.MERGING:
        return []
    standing = [
        place
        for place in found.standing
        if place.is_file or provenance.is_known(copy, home, place.home)
    ]
    return [
        path
        for path in missing
        if places.place_of(copy.lease.runtime, path) in standing
        and not is_hidden(path, found.unreadable)
    ]
