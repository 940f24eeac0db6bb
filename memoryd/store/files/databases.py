"""Replacing or removing an SQLite database with its logs, while tasks may be opening it.

A connection has the database by its descriptor, and finds the logs by their names. If another file
had taken the database's place, the connection's log would meet that one and damage it. So the
database stays the same file, and is rewritten (see `rewrites`):

1. We take SQLite's exclusive lock and a lease from the kernel. So nobody has it open, and whoever
   opens it now waits.
2. It must still be as the caller read it, with the same logs.
3. It is rewritten with its logs, unless a single rename does all that is asked.

A database that is to go is only emptied if someone is waiting to write it. That is the file which
they would have made a moment later.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from memoryd import fs
from memoryd.fs import in_place
from memoryd.model import groups
from memoryd.model.errors import StoreBusy
from memoryd.store.files import edit, own_writes, read, rewrites, swap
from memoryd.store.files.read import Seen

_OPEN = "is in use"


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
        shown = ("in " if files.is_folder(path) else "") + files.join(path)
        raise StoreBusy(f"the database {shown} {why}. Stop its task first.") from None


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
    was_database = read.is_database(files, path)
    has_sidecars = is_database or was_database
    try:
        with ExitStack() as stack:
            old = None
            # An empty file is how each database begins.
            if path in ours and (has_sidecars or not ours[path].size):
                old = stack.enter_context(_alone(editor, files, path))
            steps = _Steps(editor, files, path, ours, staged, new, old, was_database, is_database)
            if not steps.is_as_read():
                raise Changed
            on_start()
            steps.take()
    except fs.Changed:
        raise Changed from None


@contextmanager
def _alone(editor: edit.Editor, files: fs.Folder, path: str) -> Iterator[in_place.File | None]:
    """None if it can't be rewritten, and no task can be about to write it either."""
    with ExitStack() as stack:
        try:
            file = stack.enter_context(in_place.opened_anyway(files, path))
            why = _hold(file)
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


def _hold(file: in_place.File) -> str | None:
    """Returns why it can't be rewritten, if so."""
    is_alone = file.hold_off_openers()
    if not file.try_lock(*rewrites.LOCKS):
        raise Refused(_OPEN)
    if is_alone is None:
        return "may be in use, which its filesystem doesn't tell"
    if not is_alone:
        return _OPEN
    if file.stat().st_nlink > 1:  # Its other names may lie outside the store.
        return "may be in use, and has a hard link"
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
    _was_database: bool
    _is_database: bool

    @property
    def _has_sidecars(self) -> bool:
        """Whether each file with a sidecar's name is its own."""
        return self._was_database or self._is_database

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
        if self._old:
            return self._old.is_at(self._files, self._path)
        return self._files.is_file(self._path) == (self._path in self._ours)

    def take(self) -> None:
        has_logs = bool({*self._ours, *self._new} - {self._path})
        if len(self._changed) <= 1 and self._path not in self._changed:
            self._swap_each()
        elif self._path in self._ours and not self._old and has_logs and self._has_sidecars:
            self._take_with_own_copy()
        elif self._is_database and (self._old or self._new.keys() - {self._path}):
            self._rewrite(self._new)
        elif self._old and self._was_database and has_logs:
            self._rewrite({})
            if self._path in self._new and self._is_in_place():  # It was only emptied.
                raise Refused(_OPEN)
            for name in sorted(self._new):
                self._place(name, None)
        else:
            self._swap_each()
        edit.sync_parents(self._files, [self._path])

    @cached_property
    def _changed(self) -> list[str]:
        return [name for name in sorted({*self._ours, *self._new}) if not self._is_same(name)]

    def _is_same(self, name: str) -> bool:
        if name not in self._ours or name not in self._new:
            return False
        old, new = self._files.stat(name), self._staged.stat(self._new[name])
        has_same_mode = old is not None and new is not None and old.st_mode == new.st_mode
        return has_same_mode and self._ours[name].digest == self._staged.digest(self._new[name])

    def _take_with_own_copy(self) -> None:
        """No task is linked, so one that can't be rewritten may give way to a copy of itself."""
        files, path = self._files, self._path
        with self._editor.store.staging() as scratch:
            if (found := files.stat(path)) is None:
                raise Changed
            scratch.write("copy", files.chunks(path), mode=found.st_mode)
            with in_place.opened_anyway(scratch, "copy") as copy:
                copy.try_lock(*rewrites.LOCKS)
                nobody = dataclasses.replace(self._editor, actor=None)
                swap.replace(nobody, files, path, self._ours[path], scratch, "copy")
                edit.sync_parents(files, [path])
                dataclasses.replace(self, _old=copy).take()

    def _rewrite(self, new: Mapping[str, str]) -> None:
        editor, files, path, old = self._editor, self._files, self._path, self._old
        with ExitStack() as stack:
            results = [stack.enter_context(each) for each in self._notes(new)]
            header = old.read(0, rewrites.HEADER_SIZE) if old and self._was_database else b""
            if not header:  # Then its logs mean nothing.
                self._remove_logs()
            if old and (found := path in new and self._staged.stat(new[path])):
                stack.enter_context(old.reserving(found.st_size))
            rewrite = stack.enter_context(
                rewrites.prepared(editor, files, path, header, self._staged, new)
            )
            with editor.store.database() as db, db.write():
                for result in filter(None, results):
                    own_writes.vouch(db, rewrite.name, result)
            file = self._mark(rewrite, stack)
            try:
                if header:
                    self._remove_logs()
            finally:
                is_done = rewrite.settle(path, file)
                rewrite.forget()
            if not is_done:
                raise fs.Changed(files.join(path))

    def _notes(
        self, new: Mapping[str, str]
    ) -> Iterator[AbstractContextManager[own_writes.Result | None]]:
        for name in self._changed if new else sorted(self._ours):
            staged = (self._staged, new[name]) if name in new else None
            yield own_writes.noting(self._editor, name, self._ours.get(name), staged)

    def _mark(self, rewrite: rewrites.Rewrite, stack: ExitStack) -> in_place.File:
        """Where there was no file, one with nothing but the mark comes."""
        if self._old and self._is_in_place():
            rewrite.put_mark(self._old)
            return self._old
        if not self._old:
            scratch = stack.enter_context(self._editor.store.staging())
            scratch.write("marked", [rewrite.mark])
            file = stack.enter_context(in_place.opened(scratch, "marked"))
            file.try_lock(*rewrites.LOCKS)
            file.hold_off_openers()
            with suppress(FileExistsError):
                edit.move_into_place(scratch, "marked", self._files, self._path, replace=False)
                edit.sync_parents(self._files, [self._path])
                return file
        rewrite.forget()
        raise fs.Changed(self._files.join(self._path))

    def _remove_logs(self) -> None:
        """The one that the database needs goes last."""
        files, ours = self._files, self._ours
        self._remove_index()
        logs = rewrites.logs_beside(files, self._path)
        doomed = [*(ours.keys() - {self._path, *logs}), *(each for each in logs if each in ours)]
        for name in doomed:
            swap.remove_unnoted(self._editor, files, name, ours[name], self._is_in_place)
        edit.sync_parents(files, doomed)

    def _remove_index(self) -> None:
        index = groups.index_of(self._path)
        is_index = self._has_sidecars or groups.is_index(index, self._sidecar_header)
        is_free = index not in self._ours and not self._files.is_folder(index)
        if is_index and is_free and self._files.stat(index) and self._is_in_place():
            self._files.unlink(index)

    def _sidecar_header(self, name: str) -> bytes:
        return b"" if name == self._path else read.header_of(self._files)(name)

    def _swap_each(self) -> None:
        """No step leaves a database without its log here."""
        path, ours, new = self._path, self._ours, self._new
        stays = path not in self._changed
        doomed = [each for each in ours if each != path and not (stays and each in new)]
        for name in doomed:
            swap.remove(self._editor, self._files, name, ours[name], self._is_in_place)
        self._remove_index()
        edit.sync_parents(self._files, doomed)
        if not stays:
            self._swap()
        for name in sorted(new.keys() - {path}):
            if name in doomed or name in self._changed:
                self._place(name, None if name in doomed else ours.get(name))

    def _swap(self) -> None:
        editor, files, path = self._editor, self._files, self._path
        seen = self._ours.get(path)
        if seen and self._old:
            with own_writes.noting(editor, path, seen, None):
                is_gone = swap.remove_held(editor, files, path, self._old)
            if not is_gone and path in self._new:
                raise Refused(_OPEN)
            seen = None
        if path in self._new:
            self._place(path, seen)
        elif seen:
            swap.remove(editor, files, path, seen)

    def _place(self, name: str, seen: Seen | None) -> None:
        swap.replace(self._editor, self._files, name, seen, self._staged, self._new[name])
