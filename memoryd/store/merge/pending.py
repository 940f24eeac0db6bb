"""Making the pending writes, each merged with whatever its file holds by then."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from memoryd import fs
from memoryd.model import formats
from memoryd.model.api.host import Migration
from memoryd.store.database import Database
from memoryd.store.files import edit, guard, pending_writes, read, rewrites, swap
from memoryd.store.files.guard import Guard
from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.files.read import Seen
from memoryd.store.merge import conflicts

MOST_APPENDED = 256_000_000
"""Nothing is appended to a larger file, since that is done in memory."""

LATE = "a task wrote to it while it was being replaced"
"""How the reason begins of a conflict that holds what was collected from a displaced file."""

_OF_ONE_PATH = {
    *(errno.EACCES, errno.EPERM, errno.EBUSY, errno.EINVAL, errno.EILSEQ, errno.EXDEV),
    *(errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EMLINK),
}


def refusal(error: OSError) -> str:
    """Why one file can't be changed. Raises the error if it is the disk's, which a retry mends."""
    if error.errno not in _OF_ONE_PATH:
        raise error
    return f"the store's file can't be read or replaced ({error.strerror})"


@dataclass
class Writer:
    """Makes a store's pending writes. One that can't be made becomes a conflict."""

    _editor: edit.Editor
    _files: fs.Folder
    _db: Database
    _origin: conflicts.Origin
    result: Migration = field(default_factory=Migration)
    is_collecting: bool = False

    def apply_pending_writes(self) -> None:
        swap.recover(self._editor.store, self._db)
        rewrites.recover(self._editor)
        for path in pending_writes.paths(self._db):
            writes = pending_writes.every(self._db, path)
            while writes:
                # Appends are made together, since each swap displaces another file.
                batch = list(takewhile(lambda write: write.appends, writes)) or writes[:1]
                self._make(batch)
                writes = writes[len(batch) :]

    def _make(self, writes: Sequence[PendingWrite]) -> None:
        make = self._append if writes[0].appends else self._merge
        for attempt in range(guard.TRIES):
            is_strict = not (attempt or writes[0].appends)
            try:
                with guard.guarding(self._files, writes[0].path, is_strict=is_strict) as is_safe:
                    reason = make(writes, is_safe)
            except fs.Changed as error:
                reason = refusal(error)
                continue
            except OSError as error:
                reason = refusal(error)
            break
        if reason:
            kept = appended(b"", writes) if writes[0].appends else writes[0].after
            self.keep(writes[0], kept, reason)
            pending_writes.remove(self._db, *(write.id for write in writes))

    def _merge(self, writes: Sequence[PendingWrite], is_safe: Guard) -> str | None:
        """Returns why it can't be made, if so."""
        (write,) = writes
        path, after = write.path, write.after
        seen = read.see(self._files, path)
        if edit.obstacle(self._files, path) or (seen and seen.text is None):
            return "the store has another version"
        if seen and seen.text is not None:
            runtime, before = self._editor.runtime, write.before or b""
            after, reason = formats.merge(runtime, path, before, seen.text, after)
            if reason:
                self.keep(write, write.after, reason)
        self._write(writes, seen, after, write.mode, is_safe)
        return None

    def _append(self, writes: Sequence[PendingWrite], is_safe: Guard) -> str | None:
        path, mode, seen, content = writes[0].path, writes[0].mode, None, b""
        if edit.obstacle(self._files, path):
            return "the store has something else in its way"
        if found := self._files.stat(path):
            if found.st_size > MOST_APPENDED:
                return "the store's file is too large to add these lines to"
            try:
                seen, content = Seen.with_content(self._files, path)
            except FileNotFoundError:
                raise fs.Changed(self._files.join(path)) from None
            if b"\0" in content:
                return "the store's file is no longer text"
            mode = found.st_mode
        if (after := appended(content, writes)) == content:
            pending_writes.remove(self._db, *(write.id for write in writes))
        else:
            self._write(writes, seen, after, mode, is_safe)
        return None

    def _write(
        self,
        writes: Sequence[PendingWrite],
        seen: Seen | None,
        content: bytes,
        mode: int,
        is_safe: Guard,
    ) -> None:
        files, path = self._files, writes[0].path
        editor = replace(self._editor, actor=writes[0].actor)
        ids = [write.id for write in writes]
        with editor.store.staging() as staged:
            staged.write("file", [content], mode=mode | 0o400)
            # With no other writer, a merge that a crash makes us repeat changes nothing.
            if editor.leased or writes[0].appends:
                swap.replace_once(editor, files, path, seen, staged, "file", ids, is_safe)
            else:
                swap.replace(editor, files, path, seen, staged, "file", is_safe)
                edit.sync_parents(files, [path])
                pending_writes.remove(self._db, *ids)
        (self.result.merged if seen else self.result.added).append(path)

    def keep(
        self, write: PendingWrite, content: bytes, reason: str, old_name: str | None = None
    ) -> None:
        """Keep this version of the write's file as a conflict. `old_name` is its base's."""
        store, path = self._editor.store, write.path
        if self.is_collecting or write.appends:
            reason = f"{LATE}, and {reason}"
        with store.staging() as staged:
            staged.write(path, [content], mode=write.mode | 0o400)
            base = None if write.appends else conflicts.Ancestor(old_name or path, write.before)
            kept = conflicts.keep(store, staged, path, [path], reason, self._origin, base)
        if kept not in self.result.conflicts:
            self.result.conflicts.append(kept)


def appended(content: bytes, writes: Sequence[PendingWrite]) -> bytes:
    """The content with their lines at its end. A half-written line is completed where it is."""
    for write in writes:
        begun, added = write.before or b"", write.after
        if begun:
            rest, line_end, later = added.partition(b"\n")
            if (end := _end_of_last(begun, content)) is None:
                # A line that has gone returns only if more of it was written.
                added = begun + added if rest.strip(b"\r") else later
            elif end < len(content):
                rest = rest.removesuffix(b"\r") if line_end else rest
                content, added = content[:end] + rest + content[end:], later
            else:
                content, added = content + added, b""
        if added and content and not content.endswith(b"\n"):
            content += b"\n"
        content += added
    return content


def _end_of_last(line: bytes, content: bytes) -> int | None:
    """Where the last line that is just this one ends, before its line end."""
    framed = b"\n" + content + b"\n"
    start = max(framed.rfind(b"\n" + line + line_end) for line_end in (b"\n", b"\r\n"))
    return start + len(line) if start >= 0 else None
