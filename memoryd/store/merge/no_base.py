"""Taking files into a store when the two sides have no common past.

New files are added, equal ones skipped, and entries joined. What else differs becomes a conflict:
the store's content is never overwritten. Taking the same files again changes nothing, so any crash
can be retried.
"""

from collections.abc import Sequence
from contextlib import suppress

from memoryd import fs
from memoryd.model import formats
from memoryd.model.api.host import Migration
from memoryd.model.groups import group_of, grouped
from memoryd.store.files import edit, read
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import small_text


def take(
    target: edit.Editor,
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
    with target.changing() as files:
        made = [] if set_aside else _make_folders(files, folders)
        for group, paths in grouped(regular).items():
            reason: str | None = "set aside on request"
            if not set_aside:
                _clear_empty_database(target, files, staged, group, origin)
                reason = _add(staged, files, group, paths, result)
                joins = formats.format_of(target.runtime, group).merges_without_base
                if reason and joins and files.is_file(group):
                    reason = (
                        _join(target, staged, files, group, result) if paths == [group] else reason
                    )
            if reason:
                kept = conflicts.keep(target.store, staged, group, paths, reason, origin)
                result.conflicts.append(kept)
        for entry in reversed(made):
            files.set_folder(entry.path, mode=entry.stat.st_mode, mtime_ns=entry.stat.st_mtime_ns)
        # An equal file may be one that its agent never synced, and our copy is about to go.
        fs.sync_files(files, result.skipped)
        edit.sync_parents(files, result.added + result.merged + result.skipped)
    return result


def _make_folders(files: fs.Folder, folders: Sequence[fs.Entry]) -> list[fs.Entry]:
    """Make those that the store lacks, unless they belong to a `.git` that it has."""
    new = [
        entry
        for entry in folders
        if not files.is_folder(group_of(f"{entry.path}/"))
        and not (files.stat(entry.path) or edit.obstacle(files, entry.path))
    ]
    for entry in new:
        with files.child(entry.path, create=True):
            pass
    return new


def _add(
    staged: fs.Folder, files: fs.Folder, group: str, paths: list[str], result: Migration
) -> str | None:
    """Add what the store lacks of a group, or say why the two sides don't go together."""
    for path in paths:
        if blocker := edit.obstacle(files, path):
            found = files.stat(blocker)
            return (
                f"the store has a {fs.Entry(blocker, found).kind if found else 'file'} in its way"
            )
    present = set(edit.members(files, group))
    shared = [path for path in paths if path in present]
    missing = [path for path in paths if path not in present]
    if (missing and present - set(paths)) or not all(_equal(staged, files, p) for p in shared):
        return "the store has another version"
    for path in missing:
        try:
            edit.move_into_place(staged, path, files, path, replace=False)
        except FileExistsError:
            # A running agent got there first. What is still staged becomes the conflict.
            paths[:] = [each for each in paths if staged.stat(each)]
            return "the store has another version"
        result.added.append(path)
    result.skipped.extend(shared)
    return None


def _join(
    target: edit.Editor, staged: fs.Folder, files: fs.Folder, path: str, result: Migration
) -> str | None:
    ours, theirs, found = small_text(files, path), small_text(staged, path), files.stat(path)
    if ours is None or theirs is None or found is None:
        return "the store has another version"
    joined, reason = formats.merge(target.runtime, path, None if ours else b"", ours, theirs)
    if joined != ours:
        with target.store.staging() as scratch:
            scratch.write("file", [joined], mode=found.st_mode)
            edit.move_into_place(scratch, "file", files, path, replace=True)
        result.merged.append(path)
    elif not reason:
        result.skipped.append(path)
    return reason


def _clear_empty_database(
    target: edit.Editor, files: fs.Folder, staged: fs.Folder, group: str, origin: conflicts.Origin
) -> None:
    """An empty database, or a log without one, is no history, and makes way for a real one."""
    found = files.stat(group)
    if not (found and found.st_size) and read.is_database(staged, group):
        remains = edit.members(files, group)
        if remains and not any(map(files.has_writer, remains)):
            conflicts.retire(target.store, files, remains, origin.now)


def _equal(staged: fs.Folder, files: fs.Folder, path: str) -> bool:
    ours, theirs = staged.stat(path), files.stat(path)
    with suppress(FileNotFoundError):
        if ours and theirs and ours.st_size == theirs.st_size:
            return staged.digest(path) == files.digest(path)
    return False
