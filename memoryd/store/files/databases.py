"""Replacing or removing an SQLite database with its logs, while tasks may be opening it.

A connection has the database by its descriptor, and finds the logs by their names. If another file
had taken the database's place, the connection's log would meet that one and damage it. So the
database stays the same file, and is rewritten (see `journal`):

1. We take SQLite's exclusive lock and a lease from the kernel. So nobody has it open, and whoever
   opens it now waits.
2. It must still be as the caller read it, with the same logs.
3. The old logs go, the database is rewritten, and the new logs come.

A database that is to go is only emptied if someone is waiting to write it. That is the file which
they would have made a moment later.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.model.errors import StoreBusy
from memoryd.store.files import edit, journal, read, swap
from memoryd.store.files.read import Seen

_OPEN = "is in use"
_LONGEST_NAME = 255


class Refused(Exception):
    """A database stays as it is. The message goes on from its name."""


class Changed(Refused):
    """It is no longer as the caller read it."""

    def __init__(self) -> None:
        super().__init__("was written to just now")


@contextmanager
def busy_if_refused(files: fs.Folder, path: str) -> Iterator[None]:
    try:
        yield
    except Refused as why:
        raise StoreBusy(f"the database {files.join(path)} {why}. Stop its task first.") from None


def check(editor: edit.Editor, files: fs.Folder, path: str) -> None:
    """Raise what `replace` would raise for the database that is there now."""
    with _alone(editor, files, path):
        pass


def replace(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    ours: Mapping[str, Seen],
    staged: fs.Folder,
    new: Mapping[str, str],
    on_start: Callable[[], None] = lambda: None,
) -> None:
    """Durably give a database and its logs the `new` staged files in place of `ours`.

    Each has all of its side, by live path, and either may be empty or be no database. `on_start`
    is called once nothing stands against it. Raises Refused.
    """
    is_database = path in new and read.is_database(staged, new[path])
    has_sidecars = is_database or read.is_database(files, path)
    try:
        with ExitStack() as stack:
            old = None
            # An empty file is how each database begins.
            if path in ours and (has_sidecars or not ours[path].size):
                old = stack.enter_context(_alone(editor, files, path))
            steps = _Steps(editor, files, path, ours, staged, new, old, is_database, has_sidecars)
            if not steps.is_as_read():
                raise Changed
            on_start()
            steps.take(stack)
    except fs.Changed:
        raise Changed from None


@contextmanager
def _alone(editor: edit.Editor, files: fs.Folder, path: str) -> Iterator[in_place.File | None]:
    """None if it can't be rewritten, and no task can be about to write it either."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(in_place.opened_anyway(files, path))
            why = _hold(files, path, file)
        except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
            raise Changed from None
        except PermissionError:
            why = "may be in use, and isn't the daemon's to write"
        else:
            if why is None:
                yield file
                return
    if editor.leased or files.has_writer(path):
        raise Refused(why)
    yield None


def _hold(files: fs.Folder, path: str, file: in_place.File) -> str | None:
    """Returns why it can't be rewritten, if so."""
    is_alone = file.hold_off_openers()
    if not file.try_lock(*journal.LOCKS):
        raise Refused(_OPEN)
    if is_alone is None:
        return "may be in use, which its filesystem doesn't tell"
    if not is_alone:
        return _OPEN
    if file.stat().st_nlink > 1:  # Its other names may lie outside the store.
        return "may be in use, and has a hard link"
    name = groups.journal_of(path)
    if edit.obstacle(files, name) or len(os.fsencode(os.path.basename(name))) > _LONGEST_NAME:
        return "may be in use, and has no room for a journal"
    return None


@dataclass(frozen=True)
class _Steps:
    """One replacement. While `_old` is held, nothing here may open the database by its name."""

    _editor: edit.Editor
    _files: fs.Folder
    _path: str
    _ours: Mapping[str, Seen]
    _staged: fs.Folder
    _new: Mapping[str, str]
    _old: in_place.File | None
    _is_database: bool
    """Whether the new side is."""
    _has_sidecars: bool
    """Whether either side is a database, so that each file with a sidecar's name is its own."""

    def is_as_read(self) -> bool:
        ours = self._ours
        names = {self._path, *ours}
        if self._has_sidecars:
            names |= {groups.log_of(self._path), groups.journal_of(self._path)}
        for name in names - {groups.index_of(self._path)}:
            if self._old and name == self._path:
                now: Seen | None = Seen.of_chunks(self._old.chunks())
            else:
                now = read.see(self._files, name)
            if (now and now.digest) != (ours[name].digest if name in ours else None):
                return False
        return self._is_in_place()

    def _is_in_place(self) -> bool:
        """No lock keeps a task from renaming another file over it, or making one where none was."""
        found = self._files.stat(self._path)
        if self._old:
            return found is not None and os.path.samestat(found, self._old.stat())
        return self._files.is_file(self._path) == (self._path in self._ours)

    def take(self, stack: ExitStack) -> None:
        path, ours = self._path, self._ours
        stays = self._is_same(path)
        # An old log must never meet the new database.
        doomed = [each for each in ours if each != path and not (stays and each in self._new)]
        if self._old and self._is_database and not stays:
            self._rewrite(self._old, doomed)
        else:
            self._remove_logs(doomed)
            if not stays:
                self._swap(stack)
        for name in sorted(self._new.keys() - {path}):
            if name in doomed or not self._is_same(name):
                self._place(name, None if name in doomed else ours.get(name))
        edit.sync_parents(self._files, [path])

    def _is_same(self, name: str) -> bool:
        if name not in self._ours or name not in self._new:
            return False
        old, new = self._files.stat(name), self._staged.stat(self._new[name])
        has_same_mode = old is not None and new is not None and old.st_mode == new.st_mode
        return has_same_mode and self._ours[name].digest == self._staged.digest(self._new[name])

    def _remove_logs(self, doomed: list[str]) -> None:
        for name in doomed:
            swap.remove(self._editor, self._files, name, self._ours[name], self._is_in_place)
        index = groups.index_of(self._path)
        is_index = self._has_sidecars or groups.is_index(index, self._sidecar_header)
        is_free = index not in self._ours and not self._files.is_folder(index)
        if is_index and is_free and self._is_in_place():
            self._files.unlink(index)
        edit.sync_parents(self._files, doomed)

    def _sidecar_header(self, name: str) -> bytes:
        return b"" if name == self._path else read.header_of(self._files)(name)

    def _rewrite(self, old: in_place.File, doomed: list[str]) -> None:
        staged, source = self._staged, self._new[self._path]
        found = staged.stat(source)
        assert found is not None
        with self._editor.store.staging() as scratch:
            with staged.reading(source) as file:
                pages = journal.between(self._files, self._path, old, in_place.File(file.fileno()))
                scratch.write("journal", pages, mode=found.st_mode | 0o600)
            sides = self._ours[self._path], (staged, source), (scratch, "journal")
            with old.reserving(found.st_size):  # Or nobody could read it on a full disk.
                self._remove_logs(doomed)
                swap.rewrite(self._editor, self._files, self._path, old, *sides, self._is_in_place)
        if not self._is_in_place():  # The new logs mustn't meet the file that is there now.
            raise Changed

    def _swap(self, stack: ExitStack) -> None:
        path, seen = self._path, self._ours.get(self._path)
        if seen and self._old:
            if not swap.remove_held(self._editor, self._files, path, self._old, seen):
                if path in self._new:
                    raise Refused(_OPEN)
                return
            seen = None
        if path not in self._new:
            if seen:
                swap.remove(self._editor, self._files, path, seen)
            return
        if self._is_database:  # Nobody may use it until its logs have come too.
            with suppress(PermissionError):  # Then nobody can write it.
                file = stack.enter_context(in_place.opened(self._staged, self._new[path]))
                file.try_lock(*journal.LOCKS)
        self._place(path, seen)

    def _place(self, name: str, seen: Seen | None) -> None:
        swap.replace(self._editor, self._files, name, seen, self._staged, self._new[name])
