"""Merging changes into a store's files, three-way against what their source last gave.

A source is a copy in a home, or the hub. Its base is in store.db. A merge of text commits the new
base together with a pending write, and only then makes that write. So after a crash the base and
the store never disagree about what has been merged, even if the source is gone.
"""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.model import formats, groups
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor
from memoryd.model.runtimes import Runtime
from memoryd.store.database import Database
from memoryd.store.files import edit, pending_writes, places, read, swap
from memoryd.store.files.guard import as_seen
from memoryd.store.files.pending_writes import PendingWrite
from memoryd.store.files.read import Seen
from memoryd.store.merge import conflicts, pending, whole
from memoryd.store.merge.bases import HUB, Base, Bases
from memoryd.store.merge.clashes import Clashes
from memoryd.store.merge.pending import Writer
from memoryd.store.merge.renames import CredibleRenames, Renames

Comeback = Callable[[Database, Runtime, str, Base, bytes], bytes]

_TORN_DOWN = whole.Refusal("it is no longer a database, and the task didn't end well")


@dataclass(frozen=True)
class MergeOptions:
    """What a merge may take for granted about its source."""

    last: bool
    """Before the last merge, a group that both sides changed waits. Otherwise each write to it
    would make another conflict."""
    deletions: bool
    """Whether emptied files count. A home that is being torn down isn't the agent forgetting."""
    related: bool = True
    """False if the source's base was lost, so that nothing is known of the two sides' past."""
    missing: Collection[str] = ()
    """The files that the source lacks, whether or not that counts as deleting them."""
    comeback: Comeback = lambda db, runtime, path, base, text: text
    """How much of a base an edit brings back, if its file has gone from the store."""
    credible_renames: CredibleRenames = lambda db, renames: set(renames)
    """Of renames that content suggests in the store, the old names that its record bears out."""
    scope: Collection[str] | None = None
    """The only paths that were looked at in the source, which has lost none of them."""


class Merge:
    """One merge of a source's changes into the files that `Editor.changing` opened.

    Each change goes live, is kept as a conflict, or is named in `warnings`. Only before the last
    merge may one be left for later without a word.
    """

    def __init__(
        self,
        editor: edit.Editor,
        files: fs.Folder,
        bases: Bases,
        origin: conflicts.Origin,
        options: MergeOptions,
    ) -> None:
        self.result = Migration()
        self.warnings: list[str] = []
        self.withheld: list[str] = []
        """Files that the source emptied, while that doesn't count."""
        self.put_off: list[str] = []
        """The hub's databases and repositories that wait, since ours are in use but unchanged."""
        self._editor = editor
        self._files = files
        self._bases = bases
        self._clashes = Clashes(editor, bases, origin, options.last and not options.deletions)
        self._options = options
        self._who = "another host" if bases.source == HUB else "this task"
        self._known = bases.among(options.scope)
        self._writer = Writer(editor, files, bases.db, origin, self.result)
        self._renames = Renames(editor, files, bases, self._known, options.credible_renames)

    def apply(
        self,
        staged: fs.Folder,
        changed: Collection[str],
        gone: Collection[str],
        unreadable: Collection[str] = (),
    ) -> None:
        """`changed` are durable in staging, each with all of its group. `gone` were deleted.

        What the source couldn't read stays as it is, with its group and all that is below it.
        """
        self._writer.apply_pending_writes()
        if not self._options.related and self._bases.source != HUB:
            self.warnings.append(
                f"{self._editor.store.name} has lost the record of what this copy began with. "
                "What either side deleted meanwhile is in the store again, and files that differ "
                "may be conflicts."
            )
        sides = read.header_of(staged), read.header_of(self._files)
        incomplete = groups.grouped(unreadable, *sides)
        paths = [path for path in gone if not groups.is_hidden(path, unreadable, *sides)]
        paths += [path for path in changed if groups.group_of(path, *sides) not in incomplete]
        self._renames.look(staged, changed, gone, self._options.missing)
        # A file's old name goes last, unless it is in the way, since its edits go to the new one.
        late = set(filter(self._renames.in_source, gone)) - set(places.overwritten(gone, changed))
        batches, deleted = groups.grouped(paths, *sides), set(gone)
        for group, members in sorted(batches.items(), key=lambda batch: batch[0] in late):
            present = [path for path in members if path in changed]
            is_database = any(groups.is_database(header(group)) for header in sides)
            is_whole = groups.in_git(group) or is_database or members != [group]
            try:
                if is_whole:
                    self._group(staged, group, present, [p for p in members if p in gone])
                elif present:
                    self._file(staged, group)
                elif group in late:
                    self._rename(group)
                else:
                    self._delete(group, deleted)
            except OSError as error:
                reason, left = pending.refusal(error), list(filter(staged.is_file, present))
                if present and not left:
                    raise  # It failed on its way into a conflict, so it isn't kept.
                if self._options.last or (left and not is_whole):
                    self._refuse(staged, group, members, left, reason)
        self._writer.apply_pending_writes()

    def _refuse(
        self, staged: fs.Folder, group: str, paths: Sequence[str], left: Sequence[str], reason: str
    ) -> None:
        """One file that can't be read or replaced doesn't hold up the others."""
        bases = {path: _staged_base(staged, path) for path in left}
        if left:
            self._keep(staged, group, left, reason)
        else:
            self._warn(group, f"isn't deleted, since {reason}")
        with self._bases.db.write():
            self._bases.remove(paths)
            for path, (base, text) in bases.items():
                self._bases.set(path, base, text)

    def _rename(self, path: str) -> None:
        self._writer.apply_pending_writes()
        ours = self._renames.in_store(path)
        theirs = self._renames.in_store(self._renames.in_source(path) or path)
        if ours not in (path, theirs):
            self._warn(path, f"was renamed to {ours} there, and to {theirs} by {self._who}")
        elif not self._files.is_file(path):
            if ours == path and self._files.is_file(theirs):
                self._warn(path, f"had been deleted there, and is back as {theirs}")
        elif not self._files.is_file(theirs):
            self._warn(path, f"isn't deleted, since its new name {theirs} isn't there")
        else:
            self._renames.carry(path, theirs, self._writer)
            self._remove(path)
        self._bases.remove([path])

    def _delete(self, path: str, gone: Collection[str]) -> None:
        ours, other = self._renames.in_store(path), self._renames.other_names.get(path)
        if ours != path:
            if self._files.is_file(ours) and ours not in gone:
                self._warn(path, f"isn't deleted, since it was renamed to {ours} there meanwhile")
        elif other and other not in gone:
            self._warn(path, f"isn't deleted, since {other} was renamed to it there meanwhile")
        else:
            self._remove(path)
        self._bases.remove([path])

    def _remove(self, path: str) -> None:
        seen = read.see(self._files, path)
        if seen and seen.digest == self._known[path].digest and self._try_to_remove(path, seen):
            folder = os.path.dirname(path)
            while "/" in folder and self._remove_if_empty(folder):
                folder = os.path.dirname(folder)
            edit.sync_parents(self._files, [path, f"{folder}/"])
            self.result.removed.append(path)
        elif seen:
            doubt = self._renames.doubt(path)
            self._warn(path, f"isn't deleted, since it was edited there meanwhile{doubt}")

    def _try_to_remove(self, path: str, seen: read.Seen) -> bool:
        with suppress(fs.Changed):
            swap.remove(self._editor, self._files, path, seen, as_seen(self._files, path, seen))
            return True
        return False

    def _remove_if_empty(self, folder: str) -> bool:
        try:
            return folder not in self._editor.linked_folders() and self._files.rmdir(folder)
        except PermissionError:
            return False

    def _file(self, staged: fs.Folder, source: str) -> None:
        files, old = self._files, self._known.get(source)
        new, theirs = _staged_base(staged, source)
        if old and (old.digest, old.mode) == (new.digest, new.mode):
            return
        if old and theirs == b"" and old.digest != new.digest and not self._options.deletions:
            self.withheld.append(source)
            return
        path = self._renames.in_store(source)
        is_new = old.is_new if old else self._bases.source != HUB and self._options.related
        new = replace(new, is_new=is_new, moved_to=None if path == source else path)
        if files.is_folder(path):
            files.rmdir(path)
        seen, current, past = read.see(files, path), files.stat(path), source
        if seen and not old and (former := self._renames.shared_past(path, seen)):
            old, past = self._known[former], former
        mode = new.mode if not current or (old and old.mode != new.mode) else current.st_mode
        ours, base, reason, after = seen.text if seen else None, None, None, None
        back = None
        # As a conflict's live side, an empty file would be taken for lost, and fetched without end.
        gives_way = ours == b"" and not old and self._bases.source == HUB
        if edit.obstacle(files, path):
            reason = "the store has something else in its way"
        elif theirs is not None and not seen:
            after = theirs
            if old and (base := self._bases.text(source)):
                back = self._options.comeback(self._bases.db, self._editor.runtime, path, old, base)
                after, reason = formats.merge(self._editor.runtime, path, base, back, theirs)
        elif theirs is not None and ours is not None:
            is_related = self._options.related or gives_way
            base = self._bases.text(past) if old else b"" if is_related else None
            after, reason = formats.merge(self._editor.runtime, path, base, ours, theirs)
        elif not seen or gives_way or seen.digest in (old and old.digest, new.digest):
            guard = as_seen(files, path, seen) if seen else None
            swap.replace(self._editor, files, path, seen, staged, source, guard)
            edit.sync_parents(files, [path])
            (self.result.merged if seen else self.result.added).append(path)
        elif not (old and past != source and old.digest == new.digest):
            reason = "the store has another version"
        if back == after == b"":
            after = None
        elif old and not (seen or reason):
            why = f"since {self._who} edited it{self._renames.doubt(source)}"
            self._warn(path, f"had been deleted there, and is back {why}")
        follows = self._clashes.follows(staged, source, path)
        if follows and after is not None and theirs is not None:
            lasting = self._clashes.lasting_reason(path, after, theirs)
            reason = lasting and (reason or lasting)
        if reason:
            with self._editor.store.staging() as named:
                staged.move(source, named, path)
                ancestor = conflicts.Ancestor(past, base)
                kept = self._clashes.keep(named, path, [path], reason, ancestor, follows=follows)
            self.result.conflicts.append(kept)
        elif follows:
            self._clashes.drop(path)
        with self._bases.db.write():
            self._bases.set(source, new, theirs)
            if back and after is not None and self._bases.source != HUB:
                # The old lines aren't this task's, to be blamed on it or reverted with it.
                restorer, ours = Actor(os.urandom(6).hex(), "restore"), back
                pending_writes.add(
                    self._bases.db, PendingWrite(path, mode, None, back, actor=restorer)
                )
            if after is not None and not (after == ours and current and mode == current.st_mode):
                write = PendingWrite(path, mode, ours, after, actor=self._editor.actor)
                pending_writes.add(self._bases.db, write)

    def _group(
        self, staged: fs.Folder, group: str, present: Sequence[str], gone: Sequence[str]
    ) -> None:
        """A database or a `.git` folder replaces the store's only if that hasn't changed."""
        files, is_git = self._files, groups.in_git(group)
        present = [p for p in present if not groups.is_git_lock(p)]  # An earlier release sent them.
        old = {p: base for p, base in self._known.items() if group in (p, groups.owner_of(p))}
        if not is_git and not any(read.is_database(side, group) for side in (staged, files)):
            old = {path: old[path] for path in (group, *present, *gone) if path in old}
        new = {path: base for path, base in old.items() if is_git and path not in gone}
        new |= {path: _staged_base(staged, path)[0] for path in present}
        if _digests(new) == _digests(old):
            return
        torn_down = not (is_git or self._options.deletions or read.is_database(staged, group))
        if torn_down and not any(read.header_of(staged)(path) for path in present):
            self.withheld.append(group)
            return
        sides = present, gone, _digests(old), _digests(new)
        replacement = whole.Replacement(self._editor, files, staged, self._bases, group, *sides)
        refusal = _TORN_DOWN if torn_down else replacement.make()
        if refusal is None:
            (self.result.merged if new else self.result.removed).append(group)
            if replacement.brings_back:
                self._warn(
                    group, f"had been deleted there, and is back since {self._who} edited it"
                )
        elif refusal.is_passing and self._bases.source == HUB:
            # As a conflict, it would have our older version pushed over the other host's.
            self.put_off.append(group)
            self._warn(group, "is in use, and gets another host's change at a later sync")
            return
        elif not self._options.last:
            return
        elif not present:
            self._warn(group, f"keeps what {self._who} deleted of it, since {refusal.reason}")
        elif not replacement.is_only_a_readers:
            self._keep(staged, group, present, refusal.reason)
        with self._bases.db.write():
            self._bases.remove(old)
            for path, base in new.items():
                self._bases.set(path, base, None)

    def _keep(self, staged: fs.Folder, group: str, paths: Sequence[str], reason: str) -> None:
        follows = self._clashes.follows(staged, group, group)
        kept = self._clashes.keep(staged, group, paths, reason, follows=follows)
        self.result.conflicts.append(kept)

    def _warn(self, path: str, what: str) -> None:
        self.warnings.append(f"{path} in {self._editor.store.name} {what}.")


def _staged_base(staged: fs.Folder, path: str) -> tuple[Base, bytes | None]:
    """A staged file as a base, with its content if that can be merged."""
    found, seen = staged.stat(path), Seen.of(staged, path)
    assert found is not None
    return Base(seen.digest, found.st_mode & 0o777), None if groups.in_git(path) else seen.text


def _digests(bases: dict[str, Base]) -> dict[str, str]:
    return {path: base.digest for path, base in bases.items()}
