"""Making the live files as they were in a snapshot."""

import json
import os
import sqlite3
from collections.abc import Collection

from memoryd import fs
from memoryd.model.erasing import is_within
from memoryd.model.errors import NotFound, StoreBusy
from memoryd.store.files import edit, read
from memoryd.store.history import blobs
from memoryd.store.history.read import History
from memoryd.store.history.snapshot import covers


def restore(
    target: edit.Editor, files: fs.Folder, history: History, snapshot: sqlite3.Row, path: str | None
) -> tuple[list[str], list[str], list[str]]:
    """The paths written, removed, and left because history lacks them.

    The newest snapshot must be of the live files, taken under the same hold of their locks.
    """
    head = history.head()
    assert head is not None
    gaps = [*json.loads(snapshot["not_covered"]), *json.loads(head["not_covered"])]
    now, then = (
        {p: version for p, version in history.tree(row).items() if covers(path or "", p)}
        for row in (head, snapshot)
    )
    if path and not (now or then):
        raise NotFound(f"neither that snapshot nor the store has {path}. See `memoryd diff`.")
    written = [p for p in sorted(then) if not then[p].is_like(now.get(p))]
    removed = sorted(now.keys() - then.keys())
    left = sorted({gap for gap in gaps if covers(path or "", gap)})
    written, removed = (
        [p for p in paths if not any(covers(gap, p) for gap in gaps)]
        for paths in (written, removed)
    )
    databases, _ = read.split(files, written + removed)
    for database in databases:
        if files.has_writer(database):
            raise StoreBusy(f"the database {files.join(database)} is open. Stop its task first.")
    with target.store.staging() as staged:
        for number, each in enumerate(written):
            content = blobs.chunks(history.db, then[each].blob)
            staged.write(str(number), content, mode=then[each].mode, sync=False)
        fs.sync_files(staged, staged.names())
        # Only renames and removals from here on, which a full disk hardly stops.
        for each in [*removed, *(f"{database}-shm" for database in databases)]:
            files.unlink(each)
            _remove_empty_folders(files, os.path.dirname(each), keep=then)
        for number, each in enumerate(written):
            _clear_way(files, each)
            edit.move_into_place(staged, str(number), files, each, replace=True)
    edit.sync_parents(files, written + removed)
    return written, removed, left


def _remove_empty_folders(files: fs.Folder, folder: str, keep: Collection[str]) -> None:
    while folder and not any(is_within(path, folder) for path in keep) and files.rmdir(folder):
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
