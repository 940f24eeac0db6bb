"""Changing an SQLite database and its logs in place, so that no crash leaves a mix in use.

1. All that is needed to go on is put in a folder of `displaced/`, whose name is the rewrite's.
2. A mark with that name takes the place of the database's header, so SQLite refuses the file.
3. The old logs go. Until they have, the rewrite can be taken back, and from then on it must end.
4. The pages are written, the new logs come, and the new header takes the mark's place.

Each step removes from the folder what it has used, which tells a start where to go on. A log that
has the first page hides the mark. But there is a log only beside a whole database, and SQLite can't
fold such a one in without writing over the mark. So no commit is ever behind a mark with no log.

SQLite's own rollback journal wouldn't do. It would be played into any database that a task saved
under that name.
"""

import errno
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.fs import in_place, in_use
from memoryd.fs.modes import writable
from memoryd.model import groups
from memoryd.store.files import displaced, edit, own_writes, read, swap
from memoryd.store.store import Location, Scan

HEADER_SIZE = 100
LOCKS = 0x40000000, 512
"""The bytes of a database that SQLite locks. They are in a page that it never uses."""

_PREFIX = "rewrite-"
_PATH, _OLD_HEADER, _CONTENT, _NEW_HEADER = "path", "old-header", "content", "new-header"
_PAGE = 4096
_LONGEST_NAME = 255
_TRIES = 20


@dataclass(frozen=True)
class Rewrite:
    """One that has its folder."""

    _editor: edit.Editor
    _files: fs.Folder
    _folder: fs.Folder
    name: str

    @property
    def mark(self) -> bytes:
        text = f"memoryd is at work on this database: {self.name}".encode()
        return (groups.DATABASE_HEADER + text).ljust(HEADER_SIZE)

    def put_mark(self, file: in_place.File) -> None:
        file.write(0, self.mark)
        file.sync()

    def settle(self, path: str, file: in_place.File) -> bool:
        """Take it back or bring it to its end. Returns whether all of it was done at that path."""
        is_removal = not self._folder.is_file(_NEW_HEADER)
        if self._folder.is_file(_OLD_HEADER):
            header = self._folder.read(_OLD_HEADER)
            has_moved = not file.is_at(self._files, self._path())
            if (header and logs_beside(self._files, path)) or (is_removal and has_moved):
                self._unmark(file, header)
                return False
            if is_removal:
                with writable(self._files, os.path.dirname(path)):
                    self._remove(path, file)
                return True
            self._use_up(_OLD_HEADER)
        if self._folder.is_file(_CONTENT):
            self._fill(file)
        is_whole = all(self._place_log(log, path, file) for log in logs_beside(self._folder, "new"))
        found = self._folder.stat(_NEW_HEADER)
        assert found is not None
        with suppress(PermissionError):  # We may write another user's file, but no more.
            file.set_mode(found.st_mode)
        self._unmark(file, self._folder.read(_NEW_HEADER))
        return is_whole and file.is_at(self._files, path)

    def _use_up(self, name: str) -> None:
        self._folder.unlink(name)
        self._folder.sync()

    def _remove(self, path: str, file: in_place.File) -> None:
        if self._editor.leased:
            swap.remove_held(self._editor, self._files, path, file)
            return
        with self._editor.removed.removing(self._files, path, file):
            self._files.unlink(path)
        self._editor.removed.tend()
        edit.sync_parents(self._files, [path])

    def _path(self) -> str:
        return os.fsdecode(self._folder.read(_PATH))

    def _fill(self, file: in_place.File) -> None:
        with self._folder.reading(_CONTENT) as content:
            new = in_place.File(content.fileno())
            size = new.stat().st_size
            for start in range(0, size, _PAGE):
                first = max(start, HEADER_SIZE)
                page = new.read(first, start + _PAGE - first)
                if page != file.read(first, len(page)):
                    file.write(first, page)
        file.set_size(size)
        file.sync()
        self._use_up(_CONTENT)

    def _place_log(self, log: str, path: str, file: in_place.File) -> bool:
        """It mustn't meet another database, which no lock keeps a task from renaming there."""
        folder, files, name = self._folder, self._files, path + log.removeprefix("new")
        if not file.is_at(files, path):
            return False
        identity = folder.identity(log)
        try:
            with writable(files, os.path.dirname(path)):
                edit.move_into_place(folder, log, files, name, replace=False)
        except FileExistsError:
            return False
        if not file.is_at(files, path) and files.has_identity(identity, name):
            files.unlink(name)
        edit.sync_parents(files, [name])
        folder.sync()
        return True

    def _unmark(self, file: in_place.File, header: bytes) -> None:
        file.write(0, header)
        if len(header) < HEADER_SIZE:  # A damaged one, which is shorter than the mark.
            file.set_size(len(header))
        file.sync()

    def forget(self) -> None:
        """Once no file has its mark."""
        store = self._editor.store
        if self._folder.is_file(_OLD_HEADER):
            with store.database() as db:
                own_writes.retract(db, self.name)
        with displaced.open_folder(store) as top:
            fs.remove_tree(top, self.name)
            top.sync()

    def resume(self) -> None:
        """After a crash, or a failing disk. Raises if it must be tried again."""
        for path in self._marked():
            with ExitStack() as stack:
                file = stack.enter_context(in_place.opened_anyway(self._files, path))
                self._keep_still(path, file, stack)
                if file.read(0, HEADER_SIZE) == self.mark:
                    self.settle(path, file)
        self.forget()

    def _marked(self) -> list[str]:
        """A task may have moved it since. Raises if its own place can't be looked at."""
        with suppress(FileNotFoundError, NotADirectoryError, fs.NotRegular):
            if self._files.read(path := self._path(), HEADER_SIZE) == self.mark:
                return [path]
        for entry in Scan.of(self._files).files:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
                if self._files.read(entry.path, HEADER_SIZE) == self.mark:
                    return [entry.path]
        return []

    def _keep_still(self, path: str, file: in_place.File, stack: ExitStack) -> None:
        """A task that is using it through a log leaves only the header to write."""
        for attempt in range(_TRIES):
            time.sleep(0.002 * attempt)
            if file.try_lock(*LOCKS):
                file.hold_off_openers()
                return
            if self._files.is_file(groups.index_of(path)):
                with suppress(BlockingIOError):
                    stack.enter_context(read.as_reader(self._files, path))
                    return
        raise fs.Changed(self._files.join(path))


@contextmanager
def prepared(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    old_header: bytes,
    staged: fs.Folder,
    new: Mapping[str, str],
) -> Iterator[Rewrite]:
    """With no old header it can't be taken back, and with nothing `new` the database is to go."""
    name = _PREFIX + os.urandom(8).hex()
    for log in new.keys() - {path}:
        _require_way(files, log)
    with editor.store.staging() as scratch, scratch.child(name, create=True) as folder:
        folder.write(_PATH, [os.fsencode(path)])
        folder.write(_OLD_HEADER, [old_header])
        for live, source in new.items():
            found = staged.stat(source)
            assert found is not None
            if live == path:
                folder.write(_NEW_HEADER, [staged.read(source, HEADER_SIZE)], mode=found.st_mode)
                if not in_use.try_link(staged, source, folder, _CONTENT):
                    folder.write(_CONTENT, staged.chunks(source))
            else:
                log = "new" + live.removeprefix(path)
                folder.write(log, staged.chunks(source), mode=found.st_mode)
        folder.sync()
        with displaced.open_folder(editor.store) as top:
            scratch.publish(name, top, name)
        yield Rewrite(editor, files, folder, name)


def _require_way(files: fs.Folder, log: str) -> None:
    """Once the rewrite must end, a log that can't be placed would leave its database refused."""
    parent, name = os.path.split(log)
    if len(os.fsencode(name)) > _LONGEST_NAME:
        raise OSError(errno.ENAMETOOLONG, os.strerror(errno.ENAMETOOLONG), files.join(log))
    if files.is_folder(parent) and not os.access(files.join(parent), os.W_OK, effective_ids=True):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), files.join(log))


def logs_beside(folder: fs.Folder, database: str) -> list[str]:
    """One that SQLite would use comes last."""
    logs = filter(folder.is_file, (groups.journal_of(database), groups.log_of(database)))
    return sorted(logs, key=lambda log: groups.is_log(read.header_of(folder)(log)))


def is_folder_of_one(name: str) -> bool:
    return name.startswith(_PREFIX)


def unfinished(store: Location) -> list[str]:
    with suppress(FileNotFoundError):
        return list(filter(is_folder_of_one, os.listdir(store.displaced_path)))
    return []


def recover(editor: edit.Editor) -> None:
    for name in unfinished(editor.store):
        with (
            editor.store.files() as files,
            displaced.open_folder(editor.store) as top,
            top.child(name) as folder,
        ):
            Rewrite(editor, files, folder, name).resume()
