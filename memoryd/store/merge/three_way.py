"""Merging changes into a store's files, three-way against what their source last gave.

A source is a copy in a home. Its base is in store.db. A merge of text commits the new base together
with the write that the live file is owed, and only then makes that write. So after a crash the base
and the store never disagree about what has been merged, even if the source is gone.
"""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from memoryd import fs
from memoryd.model import formats
from memoryd.model.api.host import Migration
from memoryd.model.groups import group_of, grouped, in_git
from memoryd.store.files import edit, read
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import Base, Bases, small_text


@dataclass(frozen=True)
class MergeOptions:
    last: bool
    """Before the last merge, a group that both sides changed waits. Otherwise each write to it
    would make another conflict."""
    deletions: bool
    """Whether emptied files count. A home that is being torn down isn't the agent forgetting."""
    related: bool = True
    """False if the source's base was lost, so that nothing is known of the two sides' past."""


class Merge:
    """One merge, under the store's lock and the runtime's."""

    def __init__(
        self,
        target: edit.Editor,
        files: fs.Folder,
        bases: Bases,
        origin: conflicts.Origin,
        options: MergeOptions,
    ) -> None:
        self.result = Migration()
        self._target = target
        self._files = files
        self._bases = bases
        self._origin = origin
        self._options = options
        self._known = bases.all()

    def apply(self, staged: fs.Folder, changed: Collection[str], gone: Collection[str]) -> None:
        """`changed` are durable in staging, each with all of its group. `gone` were deleted."""
        self.apply_pending_writes()
        groups = grouped([*gone, *changed])
        for group, paths in groups.items():
            present = [path for path in paths if path in changed]
            if in_git(group) or any(read.is_database(f, group) for f in (staged, self._files)):
                self._group(staged, group, present, [p for p in paths if p in gone])
                continue
            for path in paths:
                if path in changed:
                    self._file(staged, path)
                else:
                    self._delete(path)
        self.apply_pending_writes()

    def _digest(self, path: str) -> str | None:
        return self._files.digest(path) if self._files.is_file(path) else None

    def _delete(self, path: str) -> None:
        """Unless the store's file was edited meanwhile."""
        if self._digest(path) == self._known[path].digest:
            self._files.unlink(path)
            folder = os.path.dirname(path)
            while "/" in folder and self._files.rmdir(folder):
                folder = os.path.dirname(folder)
            edit.sync_parents(self._files, [path, f"{folder}/"])
            self.result.removed.append(path)
        self._bases.remove([path])

    def _file(self, staged: fs.Folder, path: str) -> None:
        files, old, found = self._files, self._known.get(path), staged.stat(path)
        assert found is not None
        new, theirs = Base(staged.digest(path), found.st_mode & 0o777), small_text(staged, path)
        if old and (old.digest, old.mode) == (new.digest, new.mode):
            return
        if old and not found.st_size and not self._options.deletions:
            return
        current = files.stat(path)
        mode = new.mode if not current or (old and old.mode != new.mode) else current.st_mode
        ours = small_text(files, path) if files.is_file(path) else None
        if files.is_folder(path) and files.rmdir(path):
            current = None
        reason, after = None, None
        if edit.obstacle(files, path):
            reason = "the store has something else in its way"
        elif theirs is not None and not current:
            after = theirs
        elif theirs is not None and ours is not None:
            base = self._bases.text(path) if old else b"" if self._options.related else None
            after, reason = formats.merge(self._target.runtime, path, base, ours, theirs)
        elif self._digest(path) in (None, old and old.digest, new.digest):
            edit.move_into_place(staged, path, files, path, replace=True)
            edit.sync_parents(files, [path])
            (self.result.merged if current else self.result.added).append(path)
        else:
            reason = "the store has another version"
        if reason:
            self._keep(staged, path, [path], reason)
        with self._bases.db.write() as sql:
            self._bases.set(path, new, theirs)
            if after is not None and not (after == ours and current and mode == current.st_mode):
                sql.execute(
                    "INSERT INTO debts (path, mode, before, after) VALUES (?, ?, ?, ?)",
                    (os.fsencode(path), mode, ours, after),
                )

    def _group(
        self, staged: fs.Folder, group: str, present: Sequence[str], gone: Sequence[str]
    ) -> None:
        """A database or a `.git` folder replaces the store's only if that hasn't changed."""
        files, is_git = self._files, in_git(group)
        old = {path: base.digest for path, base in self._known.items() if group_of(path) == group}
        new = {path: staged.digest(path) for path in present}
        modes = {path: found.st_mode & 0o777 for path in present if (found := staged.stat(path))}
        if is_git:
            new = {path: digest for path, digest in old.items() if path not in gone} | new
        ours = {
            path: files.digest(path)
            for path in edit.members(files, group)
            if not path.endswith(".lock" if is_git else "-shm")
        }
        # A mix of the two is what a crash in the middle of this very step leaves.
        # It may also leave no log. Had a writer emptied the log, the database would differ.
        compared = ours.keys() | (old.keys() - {f"{group}-wal"})
        untouched = all(ours.get(p) in (old.get(p), new.get(p)) for p in compared)
        in_use = not is_git and group in ours and files.has_writer(group)
        blocked = any(edit.obstacle(files, path) for path in present)
        torn_down = not is_git and not read.is_database(staged, group)
        if new == old or (torn_down and not self._options.deletions):
            return
        if (untouched or not ours) and not in_use and not blocked:
            doomed = [*(ours.keys() - new.keys()), *([] if is_git else [f"{group}-shm"])]
            if not is_git and ours.get(group) != new.get(group):
                doomed.append(f"{group}-wal")  # An old log must never meet the new database.
            for path in doomed:
                files.unlink(path)
            placed = [p for p in sorted(present) if not is_git or ours.get(p) != new[p]]
            for path in placed:
                edit.move_into_place(staged, path, files, path, replace=True)
            if f"{group}/HEAD" in new:  # git needs these even when they are empty.
                for name in "objects", "refs":
                    if not files.stat(f"{group}/{name}"):
                        with files.child(f"{group}/{name}", create=True):
                            files.sync(group)
            edit.sync_parents(files, [*doomed, *placed])
            if is_git and not new:
                fs.remove_tree(files, group)
            (self.result.merged if new else self.result.removed).append(group)
        elif not self._options.last:
            return
        elif present:
            self._keep(staged, group, present, "both sides changed it, and it can't be blended")
        with self._bases.db.write():
            self._bases.remove(old)
            for path, digest in new.items():
                self._bases.set(path, Base(digest, modes.get(path, 0)), None)

    def _keep(self, staged: fs.Folder, group: str, paths: Sequence[str], reason: str) -> None:
        kept = conflicts.keep(self._target.store, staged, group, paths, reason, self._origin)
        self.result.conflicts.append(kept)

    def apply_pending_writes(self) -> None:
        """Make the writes that are owed. If an agent wrote the file meanwhile, merge again."""
        db, files = self._bases.db, self._files
        for (id,) in db.read("SELECT id FROM debts ORDER BY id"):
            pending = db.read("SELECT * FROM debts WHERE id = ?", id)[0]
            path, after, reason = os.fsdecode(pending["path"]), pending["after"], None
            exists = files.is_file(path)
            now = small_text(files, path) if exists else None
            if edit.obstacle(files, path) or (exists and now is None):
                after, reason = None, "the store has another version"
            elif now is not None:
                after, reason = formats.merge(
                    self._target.runtime, path, pending["before"] or b"", now, after
                )
            with self._target.store.staging() as staged:
                if reason:
                    staged.write(f"kept/{path}", [pending["after"]], mode=pending["mode"] | 0o400)
                    with staged.child("kept") as kept:
                        self._keep(kept, path, [path], reason)
                if after is not None:
                    staged.write("file", [after], mode=pending["mode"] | 0o400)
                    edit.move_into_place(staged, "file", files, path, replace=True)
                    edit.sync_parents(files, [path])
                    (self.result.merged if exists else self.result.added).append(path)
            with db.write() as sql:
                sql.execute("DELETE FROM debts WHERE id = ?", (id,))
