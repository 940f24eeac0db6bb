"""Following a file that one side of a merge has renamed, so that the other's edits reach it.

If the store's file has another name, the source's base remembers that name, and each of the
source's edits is merged there. If the source has renamed it, the new name is merged like any new
file, often long before the old one may go. When it goes, what the store's old file has gained is
merged into the new one. That write is committed together with a base that equals the old file, so
after a crash only a plain deletion is left to do.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from memoryd import fs
from memoryd.model import formats, groups, merge
from memoryd.store.database import Database
from memoryd.store.files import edit, pending_writes, read, swap
from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.files.read import Seen
from memoryd.store.merge import successors
from memoryd.store.merge.bases import Base, Bases, small_text
from memoryd.store.merge.pending import Writer
from memoryd.store.merge.successors import File, Successors
from memoryd.store.store import Scan

CredibleRenames = Callable[[Database, Mapping[str, str]], set[str]]

_MOST_READ = 256_000_000
"""If the store's new files hold more than this, a lost one isn't looked for among them."""


class Renames:
    """What either side has renamed, as it stands before one merge changes anything."""

    def __init__(
        self,
        editor: edit.Editor,
        files: fs.Folder,
        bases: Bases,
        known: dict[str, Base],
        credible: CredibleRenames,
    ) -> None:
        self._editor = editor
        self._files = files
        self._bases = bases
        self._known = known
        self._credible = credible
        self._ours = Successors()
        self._theirs = Successors()
        self._former: dict[str, str] = {}

    def look(
        self,
        staged: fs.Folder,
        changed: Collection[str],
        gone: Collection[str],
        missing: Collection[str],
    ) -> None:
        """`missing` are the files that the source lacks, even if that doesn't count yet."""
        known = self._known
        lost = known.keys() & {*gone, *missing}
        added = [path for path in changed if path not in known]
        meets = bool(lost) and any(self._has(path) for path in added)
        if gone or meets:
            new = self._as_based(p for p, base in known.items() if base.is_new and p not in lost)
            for path in filter(self._may_move, changed):
                if path in new or path not in known:
                    new[path] = File(staged.digest(path), partial(_text, staged, path))
            staying = self._as_based(known.keys() - lost - new.keys())
            self._theirs = successors.find(self._as_based(lost), new, staying)
            self._former = {after: before for before, after in self._theirs.sure.items()}
        asked = known.keys() & {*changed, *gone}
        if any(self._may_move(path) and not self._has(self.in_store(path)) for path in asked):
            self._ours = self._renamed_in_store()

    def _renamed_in_store(self) -> Successors:
        files, known = self._files, self._known
        known |= self._bases.all()  # The merge may have asked for only a few.
        sizes = {entry.path: entry.stat.st_size for entry in Scan.of(files).files}
        names = {path: self.in_store(path) for path in known}
        lost = self._as_based(path for path in known if names[path] not in sizes)
        paths = list(filter(self._may_move, sizes.keys() - names.values()))
        if sum(sizes[path] for path in paths) > _MOST_READ:
            paths = [path for path in paths if sizes[path] <= merge.MAX_SIZE]
        if sum(sizes[path] for path in paths) > _MOST_READ:
            return Successors()
        new = {}
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
                new[path] = File(files.digest(path), partial(_text, files, path))
        staying = self._as_based(path for path in known if names[path] in sizes)
        found = successors.find(lost, new, staying)
        if not found.sure:
            return found
        credible = self._credible(self._bases.db, {names[p]: to for p, to in found.sure.items()})
        return replace(found, sure={p: to for p, to in found.sure.items() if names[p] in credible})

    def _may_move(self, path: str) -> bool:
        """Git's files go as a whole, and an agent finds a file with a limit only by its name."""
        runtime = self._editor.runtime
        return not (groups.in_git(path) or runtime.ignores(path) or path in runtime.limits)

    def _as_based(self, paths: Iterable[str]) -> dict[str, File]:
        return {
            path: File(self._known[path].digest, partial(self._bases.text, path))
            for path in filter(self._may_move, paths)
        }

    def _has(self, path: str) -> bool:
        with suppress(PermissionError):
            return self._files.is_file(path)
        return True  # What can't be seen hasn't gone.

    def in_store(self, path: str) -> str:
        """The store's name for a file of the source."""
        base = self._known.get(path)
        if base and base.moved_to and self._has(base.moved_to):
            return base.moved_to
        return self._ours.sure.get(path, path)

    def in_source(self, path: str) -> str | None:
        """The source's new name for a file that it has lost."""
        return self._theirs.sure.get(path)

    def doubt(self, path: str) -> str:
        """The end of a warning about a file that may have been renamed."""
        name = self._ours.possible.get(path) or self._theirs.possible.get(path)
        return f". It may have been renamed to {name}, but that isn't sure" if name else ""

    @cached_property
    def other_names(self) -> dict[str, str]:
        """The source's name for each of the store's files that is known to have moved."""
        return {base.moved_to: path for path, base in self._known.items() if base.moved_to}

    def shared_past(self, path: str, ours: Seen) -> str | None:
        """The old name of a file to which both sides have given this one."""
        if former := self._former.get(path):
            before = self._as_based([former])[former]
            if successors.are_alike(before, File(ours.digest, lambda: ours.text)):
                if not self._has(self.in_store(former)):
                    self._known[former] = base = replace(self._known[former], moved_to=path)
                    self._bases.set(former, base, before.text())
                return former
        return None

    def carry(self, old: str, new: str, writer: Writer) -> None:
        """Give the store's new file the edits of its old one. If that works, the old one equals
        its base, and other sources' edits go to the new one."""
        files, base, db = self._files, self._known[old], self._bases.db
        edited, renamed, found = read.see(files, old), read.see(files, new), files.stat(new)
        if not (edited and renamed and found):
            return
        before, write = self._bases.text(old), None
        if edited.digest in (base.digest, renamed.digest):
            pass
        elif before is not None and edited.text is not None and renamed.text is not None:
            runtime = self._editor.runtime
            after, reason = formats.merge(runtime, new, before, edited.text, renamed.text)
            write = PendingWrite(
                new, found.st_mode & 0o777, renamed.text, after, actor=self._editor.actor
            )
            if reason:
                writer.keep(replace(write, before=before), renamed.text, reason, old)
        elif renamed.digest == base.digest:
            with self._editor.store.staging() as staged:
                staged.write("file", files.chunks(old), mode=found.st_mode | 0o400)
                edited = Seen.of(staged, "file")
                swap.replace(self._editor, files, new, renamed, staged, "file")
            edit.sync_parents(files, [new])
            writer.result.merged.append(new)
        else:
            return
        self._known[old] = replace(base, digest=edited.digest, stamp=None)
        with db.write():
            self._bases.set(old, self._known[old], edited.text)
            self._bases.redirect_others(old, new)
            if write and write.after != write.before:
                pending_writes.add(db, write)
        writer.apply_pending_writes()


def _text(folder: fs.Folder, path: str) -> bytes | None:
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError, fs.NotRegular):
        return small_text(folder, path)
    return None
