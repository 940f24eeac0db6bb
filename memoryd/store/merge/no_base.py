"""Taking files into a store when the two sides have no common past.

New files are added, equal ones skipped, and entries joined. What else differs becomes a conflict:
the store's content is never overwritten. Taking the same files again changes nothing, so any crash
can be retried.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.model import formats, groups
from memoryd.model.api.host import Migration
from memoryd.store.files import databases, edit, guard, read, repositories, swap
from memoryd.store.merge import conflicts, resolving
from memoryd.store.merge.bases import small_text
from memoryd.store.merge.pending import refusal

_DIFFERS = "the store has another version"


def take(
    editor: edit.Editor,
    staged: fs.Folder,
    entries: Sequence[fs.Entry],
    origin: conflicts.Origin,
    *,
    set_aside: bool = False,
) -> Migration:
    """Move durable files out of staging. Each is durable in the store when this returns."""
    regular = {entry.path: entry for entry in entries if entry.is_file}
    result = Migration(bytes=sum(entry.stat.st_size for entry in regular.values()))
    folders = [entry for entry in entries if entry.is_folder]
    for entry in folders:
        staged.set_folder(entry.path, mode=0o700)
    with editor.changing() as files:
        intake = _Intake(editor, staged, files, result)
        made = [] if set_aside else _make_folders(files, folders)
        sides = read.header_of(staged), read.header_of(files)
        for group, paths in groups.grouped(regular, *sides).items():
            reason = "set aside on request" if set_aside else intake.take(group, paths)
            if reason and (left := [path for path in paths if staged.stat(path)]):
                kept = conflicts.keep(editor.store, staged, group, left, reason, origin)
                result.conflicts.append(kept)
        for entry in reversed(made):
            files.set_folder(entry.path, mode=entry.stat.st_mode, mtime_ns=entry.stat.st_mtime_ns)
        # An equal file may be one that its agent never synced, and our copy is about to go.
        fs.sync_files(files, result.skipped)
        edit.sync_parents(files, result.added + result.merged + result.skipped)
    return result


def _make_folders(files: fs.Folder, folders: Sequence[fs.Entry]) -> list[fs.Entry]:
    """Make those that the store lacks, unless they belong to a `.git` that it has."""
    new, made = [], []
    # Where we may not look or write, the files become conflicts, which says so.
    for entry in folders:
        with suppress(PermissionError):
            taken = files.stat(entry.path) or edit.obstacle(files, entry.path)
            if not (taken or files.is_folder(groups.family_of(f"{entry.path}/"))):
                new.append(entry)
    for entry in new:
        with suppress(PermissionError), files.child(entry.path, create=True):
            made.append(entry)
    return made


@dataclass
class _Intake:
    """Takes in one group at a time. Each method returns why it must be a conflict, if it must."""

    _editor: edit.Editor
    _staged: fs.Folder
    _files: fs.Folder
    _result: Migration

    def take(self, group: str, paths: Sequence[str]) -> str | None:
        joins = formats.format_of(self._editor.runtime, group).merges_without_base
        try:
            self._clear_empty_database(group)
            reason = self._add(group, paths)
            return self._join(group) if reason and joins and paths == [group] else reason
        except fs.Changed:
            return _DIFFERS  # A running agent got there first.
        except databases.Refused as why:
            return f"the store's database {why}"
        except OSError as error:
            return refusal(error)

    def _add(self, group: str, paths: Sequence[str]) -> str | None:
        staged, files = self._staged, self._files
        for path in paths:
            if blocker := edit.obstacle(files, path):
                found = files.stat(blocker)
                kind = fs.Entry(blocker, found).kind if found else "file"
                return f"the store has a {kind} in its way"
        present = set(read.members(files, group, read.header_of(staged)))
        shared = [path for path in paths if path in present]
        missing = [path for path in paths if path not in present]
        if (missing and present - set(paths)) or not all(map(self._is_equal, shared)):
            return _DIFFERS
        if missing and read.is_database(staged, group):
            ours = {path: read.Seen.of(staged, path) for path in shared}
            databases.replace(self._editor, files, group, ours, staged, {p: p for p in paths})
            self._result.added.extend(missing)
        else:
            done = self._add_inner_databases(missing, shared) if groups.in_git(group) else set()
            for path in missing:
                if path not in done:
                    swap.replace(self._editor, files, path, None, staged, path)
                self._result.added.append(path)
        self._result.skipped.extend(shared)
        return None

    def _add_inner_databases(self, missing: Sequence[str], shared: Sequence[str]) -> set[str]:
        staged, placed = self._staged, {path: path for path in missing}
        ours = {p: read.Seen.of(staged, p) for p in shared if not groups.is_git_object(p)}
        return repositories.replace_databases(self._editor, self._files, staged, placed, (), ours)

    def _join(self, path: str) -> str | None:
        for attempt in range(guard.TRIES):
            with (
                suppress(fs.Changed),
                guard.guarding(self._files, path, is_strict=not attempt) as is_safe,
            ):
                return self._join_once(path, is_safe)
        return _DIFFERS

    def _join_once(self, path: str, is_safe: guard.Guard) -> str | None:
        seen, found = read.see(self._files, path), self._files.stat(path)
        ours, theirs = seen.text if seen else None, small_text(self._staged, path)
        if ours is None or theirs is None or found is None:
            return _DIFFERS
        base = None if ours else b""
        joined, reason = formats.merge(self._editor.runtime, path, base, ours, theirs)
        if joined != ours:
            with self._editor.store.staging() as scratch:
                scratch.write("file", [joined], mode=found.st_mode)
                swap.replace(self._editor, self._files, path, seen, scratch, "file", is_safe)
            self._result.merged.append(path)
        elif not reason:
            self._result.skipped.append(path)
        return reason

    def _clear_empty_database(self, group: str) -> None:
        """An empty database, or a log without one, is no history, and makes way for a real one."""
        files, header = self._files, read.header_of(self._files)
        found = files.stat(group)
        if (found and found.st_size) or not read.is_database(self._staged, group):
            return
        remains = read.members(files, group, read.header_of(self._staged))
        if any(map(files.has_writer, remains)):
            return
        # A note that SQLite would take for the database's log stays live, under another name.
        notes = [path for path in remains if header(path) and not groups.database_of(path, header)]
        for path in notes:
            files.publish(path, files, renamed := f"{path}.{os.urandom(6).hex()}")
            self._result.added.append(renamed)
        resolving.retire(self._editor, files, group, [p for p in remains if p not in notes])

    def _is_equal(self, path: str) -> bool:
        ours, theirs = self._staged.stat(path), self._files.stat(path)
        with suppress(FileNotFoundError):
            if ours and theirs and ours.st_size == theirs.st_size:
                return self._staged.digest(path) == self._files.digest(path)
        return False
