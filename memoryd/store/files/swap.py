"""The one way to replace or remove a live file, which loses nothing that a task writes to it.

A task may have the file open, or be about to, and may have written since we read it. Unless that
can be ruled out, the old file is displaced and not deleted (see `displaced`):

1. The new file moves to `displaced/`, under a name that begins with its own inode.
2. A row is committed, with the path and the content that was read.
3. One rename exchanges the two files.
4. The row is confirmed, and the pending writes that this made are removed, in one commit.

So after a crash the inode at that name tells whether step 3 happened, and each write is made once.
Where the filesystem can't exchange, the new file waits as NAME.new while the old one is linked to
NAME. Only a file that an agent renames into place between those two steps is then lost.

An SQLite database must stay the same file, so it is changed otherwise (see `databases`).
"""

import os
from collections.abc import Sequence
from contextlib import suppress

from memoryd import fs
from memoryd.fs import in_place, in_use
from memoryd.store.database import Database
from memoryd.store.files import displaced, edit, own_writes, pending_writes, read
from memoryd.store.files.displaced import Displaced
from memoryd.store.files.guard import Guard
from memoryd.store.files.read import Seen
from memoryd.store.store import Store

_REMOVAL = "removed-"
_WAITING = ".new"


def replace(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    seen: Seen | None,
    staged: fs.Folder,
    source: str,
    guard: Guard | None = None,
) -> None:
    """Put a durable staged file where `seen` was read, or with None where there was nothing.

    Raises fs.Changed, with the file still staged, if one has come or gone since, or if the guard
    says no. Call it outside any transaction, and `edit.sync_parents` afterwards.
    """
    if editor.leased or (seen and _may_be_written(editor, files, path, seen)):
        replace_once(editor, files, path, seen, staged, source, (), guard)
        return
    with own_writes.noting(editor, path, seen, (staged, source)):
        try:
            edit.move_into_place(staged, source, files, path, replace=seen is not None)
        except FileExistsError:
            raise fs.Changed(files.join(path)) from None


def replace_once(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    seen: Seen | None,
    staged: fs.Folder,
    source: str,
    completes: Sequence[int],
    guard: Guard | None,
) -> None:
    """The same, and these pending writes are removed if and only if it happens."""
    with own_writes.noting(editor, path, seen, (staged, source)) as result:
        found = staged.stat(source)
        assert found is not None
        name = f"{found.st_ino}-{os.urandom(4).hex()}"
        row = Displaced(name, path, editor.now, seen or Seen.of_chunks([]), list(completes))
        with editor.store.database() as db, displaced.open_folder(editor.store) as folder:
            edit.move_into_place(staged, source, folder, name, replace=False)
            folder.chown(name, files.owner())
            folder.sync()
            with db.write():
                displaced.add(db, row)
                if result:
                    own_writes.vouch(db, name, result)
            try:
                if seen and guard and not guard():
                    raise fs.Changed(files.join(path))
                if seen:
                    _exchange(folder, name, files, path)
                else:
                    folder.move(name, files, path)
            except OSError as error:
                if waiting := _waiting(folder, name):
                    _take_back(db, name)
                    _unlink_old(folder, name)
                    folder.move(waiting, staged, source)
                if isinstance(error, FileExistsError | FileNotFoundError | NotADirectoryError):
                    raise fs.Changed(files.join(path)) from None
                raise
            _confirm(db, folder, files, row)


def remove(
    editor: edit.Editor, files: fs.Folder, path: str, seen: Seen, guard: Guard | None = None
) -> None:
    """Remove the file of which that was read. Call `edit.sync_parents` afterwards.

    Raises fs.Changed if the guard says no.
    """
    with own_writes.noting(editor, path, seen, None):
        remove_unnoted(editor, files, path, seen, guard)


def remove_unnoted(
    editor: edit.Editor, files: fs.Folder, path: str, seen: Seen, guard: Guard | None
) -> None:
    """The same, as a part of a write that the caller has noted."""
    if not _may_be_written(editor, files, path, seen):
        files.unlink(path)
        return
    row = Displaced(_REMOVAL + os.urandom(8).hex(), path, editor.now, seen, [])
    with editor.store.database() as db, displaced.open_folder(editor.store) as folder:
        displaced.add(db, row)
        if files.is_file(path):
            if guard and not guard():
                displaced.forget(db, row.name)
                raise fs.Changed(files.join(path))
            with suppress(FileNotFoundError):
                files.move(path, folder, row.name)
        _confirm(db, folder, files, row)


def remove_held(editor: edit.Editor, files: fs.Folder, path: str, held: in_place.File) -> bool:
    """Remove a database whose openers are held off, or empty it if one of them wants to write it.

    Returns whether it is gone.
    """
    seen = Seen.of_chunks(held.chunks())
    row = Displaced(_REMOVAL + os.urandom(8).hex(), path, editor.now, seen, [])
    with editor.store.database() as db, displaced.open_folder(editor.store) as folder:
        displaced.add(db, row)
        if is_gone := not held.is_awaited():
            with suppress(FileNotFoundError):
                files.move(path, folder, row.name)
            if held.is_awaited():  # Since that last look.
                with suppress(FileNotFoundError, FileExistsError):
                    folder.move(row.name, files, path)
                    is_gone = False
        if not is_gone:
            held.set_size(0)
            held.sync()
        elif held.is_at(folder, row.name):
            with editor.removed.removing(folder, row.name, held):
                folder.unlink(row.name)
            editor.removed.tend()
        _confirm(db, folder, files, row)
    return is_gone


def _may_be_written(editor: edit.Editor, files: fs.Folder, path: str, seen: Seen) -> bool:
    try:
        if editor.leased or files.has_writer(path):
            return True
    except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
        return True
    return read.stamp_at(files, path) != seen.stamp


def _exchange(folder: fs.Folder, name: str, files: fs.Folder, path: str) -> None:
    if not in_use.try_exchange(folder, name, files, path):
        folder.move(name, folder, name + _WAITING)
        in_use.try_link(files, path, folder, name)
        folder.move(name + _WAITING, files, path, replace=True)
    elif not folder.is_file(name):  # The agent has just put a folder or a link there.
        in_use.try_exchange(folder, name, files, path)
        raise fs.Changed(files.join(path))


def _waiting(folder: fs.Folder, name: str) -> str | None:
    """Where the new file is, if it never got into `files/`."""
    if folder.stat(name + _WAITING):
        return name + _WAITING
    found = folder.stat(name)
    return name if found and name.startswith(f"{found.st_ino}-") else None


def _unlink_old(folder: fs.Folder, name: str) -> None:
    """Beside a waiting file, the old one is only a second name of what is still live."""
    if folder.stat(name + _WAITING):
        folder.unlink(name)


def _take_back(db: Database, name: str) -> None:
    with db.write():
        displaced.forget(db, name)
        own_writes.retract(db, name)


def _confirm(db: Database, folder: fs.Folder, files: fs.Folder, row: Displaced) -> None:
    edit.sync_parents(files, [row.path])
    folder.sync()
    with db.write():
        displaced.confirm(db, row)
        pending_writes.remove(db, *row.completes or ())


def recover(store: Store, db: Database) -> None:
    """Confirm or undo the swaps that were cut off, and remove the new files that they left."""
    rows = list(displaced.unconfirmed(db))
    if not (rows or store.has_displaced()):
        return
    with displaced.open_folder(store) as folder, store.files() as files:
        for row in rows:
            if _waiting(folder, row.name):
                _take_back(db, row.name)
            else:
                _confirm(db, folder, files, row)
        for name in {each.removesuffix(_WAITING) for each in folder.names()} - displaced.names(db):
            if waiting := _waiting(folder, name):
                _unlink_old(folder, name)
                folder.unlink(waiting)
