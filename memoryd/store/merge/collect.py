"""Making live what tasks have written to displaced files, and dropping the files that are idle.

What follows the collected part of a file is appended to the live file. If that part itself has
changed, the file was rewritten, and is merged three-way or kept as a conflict. Either way one
commit records both the pending write and how far the file is collected, so nothing is taken twice.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from memoryd import fs
from memoryd.fs.modes import add_mode
from memoryd.model import merge
from memoryd.model.api.host import Migration
from memoryd.store.database import Database
from memoryd.store.files import displaced, edit, pending_writes, read, rewrites, swap
from memoryd.store.files.displaced import Displaced
from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.files.read import Seen
from memoryd.store.merge import conflicts
from memoryd.store.merge.pending import LATE, MOST_APPENDED, Writer

REST = 5
"""Seconds after a swap by which an open() that had found the old file has surely returned."""


@dataclass
class Collection:
    """One pass over a store's displaced files. It takes in all that was written before it began."""

    _editor: edit.Editor
    _db: Database
    _final: bool
    """Whether a writer's task is ending, so that what it has half written can't wait."""
    result: Migration = field(default_factory=Migration)
    warnings: list[str] = field(default_factory=list)

    def run(self) -> None:
        store, db = self._editor.store, self._db
        swap.recover(store, db)
        rewrites.recover(self._editor)
        with displaced.open_folder(store) as folder:
            self._adopt_unlisted(folder)
            for row in displaced.every(db):
                try:
                    self._collect(folder, row)
                except (PermissionError, fs.NotRegular) as error:
                    self.warnings.append(
                        f"{folder.join(row.name)} was {row.path}, and can't be read "
                        f"({error.strerror}). What was last written to it is only there."
                    )
            if pending_writes.exist(db):
                with self._editor.changing() as files:
                    origin, result = self._origin, self.result
                    writer = Writer(self._editor, files, db, origin, result, is_collecting=True)
                    writer.apply_pending_writes()
            if idle := [row for row in displaced.every(db) if self._is_idle(folder, row)]:
                displaced.discard(store, db, *idle)
        if not (self._editor.leased or displaced.names(db)):
            with store.folder() as top:
                top.rmdir(displaced.FOLDER)

    @property
    def _origin(self) -> conflicts.Origin:
        return conflicts.Origin(None, self._editor.clock())

    def _adopt_unlisted(self, folder: fs.Folder) -> None:
        """Their rows went with a damaged store.db. As no digest matches, each is kept whole."""
        for name in sorted(set(folder.names()) - displaced.names(self._db)):
            if name.isascii():
                row = Displaced(name, f"displaced-{name}", self._editor.now, Seen(0, "", None))
                displaced.add(self._db, row)

    def _collect(self, folder: fs.Folder, row: Displaced) -> None:
        old, found = row.collected, folder.stat(row.name)
        if found is None or old.stamp == read.stamp(entry := fs.Entry(row.name, found)):
            return
        if not found.st_mode & 0o400:
            with suppress(PermissionError):
                add_mode(folder, row.name, 0o400)
        writer = folder.has_writer(row.name)
        if found.st_size == old.size and folder.digest(row.name) == old.digest:
            if writer is False and read.has_reliable_stamp(entry):
                stamped = replace(old, stamp=read.stamp(entry))
                displaced.set_collected(self._db, row, stamped, durable=False)
            return
        may_wait = self._editor.leased and writer is not False and not self._final
        mode = found.st_mode & 0o777
        content = folder.read(row.name) if found.st_size <= MOST_APPENDED else None
        is_text = content is not None and b"\0" not in content
        if content is not None and is_text and displaced.begins_with(content, old):
            self._take_end(row, mode, content, whole_lines=may_wait)
        elif content is not None and merge.is_text(content) and old.text is not None:
            if content or not may_wait:  # Or it was only truncated, to be written anew.
                self._add_pending(row, PendingWrite(row.path, mode, old.text, content), content)
        elif not may_wait:
            self._keep(folder, row, mode)

    def _take_end(self, row: Displaced, mode: int, content: bytes, *, whole_lines: bool) -> None:
        size = row.collected.size
        if whole_lines:
            content = content[: max(size, content.rfind(b"\n") + 1)]
        if added := content[size:]:
            begun = content[:size].rpartition(b"\n")[2]
            self._add_pending(
                row, PendingWrite(row.path, mode, begun, added, appends=True), content
            )
        elif not whole_lines:
            displaced.set_collected(self._db, row, Seen.of_chunks([content]))

    def _add_pending(self, row: Displaced, write: PendingWrite, collected: bytes) -> None:
        with self._db.write():
            pending_writes.add(self._db, write)
            displaced.set_collected(self._db, row, Seen.of_chunks([collected]))

    def _keep(self, folder: fs.Folder, row: Displaced, mode: int) -> None:
        store = self._editor.store
        with store.staging() as staged:
            staged.write(row.path, folder.chunks(row.name), mode=mode | 0o400)
            kept = replace(Seen.of(staged, row.path), text=None, stamp=None)
            conflict = conflicts.keep(store, staged, row.path, [row.path], LATE, self._origin)
        self.result.conflicts.append(conflict)
        displaced.set_collected(self._db, row, kept)

    def _is_idle(self, folder: fs.Folder, row: Displaced) -> bool:
        """Whether all of it is collected, and nothing more can be written to it."""
        leased = self._editor.leased
        if folder.stat(row.name) is None:
            return True
        if leased and abs(self._editor.now - row.at) < REST:
            return False
        with suppress(PermissionError, fs.NotRegular):
            # Ask first and read second, or a last write could fall between the two.
            writer = folder.has_writer(row.name)
            if writer or (writer is None and leased):
                return False
            if row.collected.stamp == read.stamp_at(folder, row.name):
                return True
            return folder.digest(row.name) == row.collected.digest
        return False
