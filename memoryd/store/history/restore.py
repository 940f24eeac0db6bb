"""Making the live files as they were in a snapshot.

Only content that the newest snapshot holds is overwritten or removed, so a restore can be undone.
What a task writes after that snapshot is displaced, and collected like after any other change.
"""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from memoryd import fs
from memoryd.model import groups, merge
from memoryd.model.errors import NotFound, StoreBusy
from memoryd.model.runtimes import is_below
from memoryd.store import blobs
from memoryd.store.files import edit, read, swap
from memoryd.store.files.read import Seen
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import SnapshotRow
from memoryd.store.history.versions import Version


@dataclass(frozen=True)
class Restoration:
    """The paths that a restore writes and removes, and those that history doesn't cover."""

    written: list[str]
    removed: list[str]
    left: list[str]


def restore(
    editor: edit.Editor, files: fs.Folder, history: History, snapshot: SnapshotRow, top: str | None
) -> Restoration:
    """The newest snapshot must be of the live files, taken under the same hold of their locks."""
    plan = _plan(files, history, snapshot, top or "")
    carry_out(editor, files, history, history.tree(snapshot), plan)
    return plan


def carry_out(
    editor: edit.Editor,
    files: fs.Folder,
    history: History,
    then: Mapping[str, Version],
    plan: Restoration,
) -> None:
    """Make the plan's paths as they are in `then`."""
    now = history.tree(history.head())
    databases = {read.database_at(files, path) for path in plan.written + plan.removed}
    indexes = [groups.index_of(database) for database in filter(None, databases)]
    for database in filter(None, databases):
        if files.has_writer(database):
            raise StoreBusy(f"the database {files.join(database)} is open. Stop its task first.")
    kept = {*then, *editor.linked_folders()}
    with editor.store.staging() as staged:
        for number, path in enumerate(plan.written):
            content = blobs.chunks(history.db, then[path].blob)
            staged.write(str(number), content, mode=then[path].mode, sync=False)
        fs.sync_files(staged, staged.names())
        # Only renames and removals from here on, which a full disk hardly stops.
        for index in indexes:
            files.unlink(index)
        for path in plan.removed:
            swap.remove(editor, files, path, _as_seen(history, now[path]))
            _remove_empty_folders(files, os.path.dirname(path), keep=kept)
        for number, path in enumerate(plan.written):
            _clear_way(files, path)
            seen = _as_seen(history, now[path]) if path in now and files.is_file(path) else None
            swap.replace(editor, files, path, seen, staged, str(number))
    edit.sync_parents(files, plan.written + plan.removed)


def _plan(files: fs.Folder, history: History, snapshot: SnapshotRow, top: str) -> Restoration:
    head = history.head()
    assert head is not None
    trees = history.tree(head), history.tree(snapshot)
    sides = [read.header_of(files), *map(history.header_of, trees)]
    now, then = (
        {path: version for path, version in tree.items() if groups.covers(top, path, *sides)}
        for tree in trees
    )
    if top and not (now or then):
        raise NotFound(f"neither that snapshot nor the store has {top}. See `memoryd diff`.")
    gaps = {*snapshot.not_covered, *head.not_covered}

    def is_covered(path: str) -> bool:
        return not any(groups.covers(gap, path, *sides) for gap in gaps)

    # Such as a file that the store's runtime has since come to ignore.
    gaps.update(
        [path for path in then if path not in now and is_covered(path) and files.is_file(path)]
    )
    written = [path for path in sorted(then) if not then[path].is_like(now.get(path))]
    removed = sorted(now.keys() - then.keys())
    left = [gap for gap in sorted(gaps) if groups.covers(top, gap) or groups.covers(gap, top)]
    return Restoration([*filter(is_covered, written)], [*filter(is_covered, removed)], left)


def _as_seen(history: History, version: Version) -> Seen:
    text = None
    if version.size <= merge.MAX_SIZE:
        text = Seen.of_chunks(blobs.raw_chunks(history.db, version.blob)).text
    return Seen(version.size, version.digest or "", text, version.stamp)


def _remove_empty_folders(files: fs.Folder, folder: str, keep: Collection[str]) -> None:
    while folder and not any(is_below(path, folder) for path in keep) and files.rmdir(folder):
        folder = os.path.dirname(folder)


def _clear_way(files: fs.Folder, path: str) -> None:
    """Remove a link, a special file or a folder without files. Anything else is memory."""
    if blocker := edit.obstacle(files, path):
        if files.is_folder(blocker):
            with files.child(blocker) as folder:
                in_use = any(entry.is_file for entry in fs.walk(folder))
        else:
            in_use = files.is_file(blocker)
        if in_use:
            raise StoreBusy(f"{files.join(blocker)} is in the way. Restore the whole store.")
        fs.remove_tree(files, blocker)
