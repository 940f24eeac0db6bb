"""Replacing a database or a `.git` folder, whose files make sense only together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from memoryd import fs
from memoryd.model import groups
from memoryd.store.files import databases, edit, places, read, repositories
from memoryd.store.files.read import Seen
from memoryd.store.merge import readers
from memoryd.store.merge.bases import HUB, REPLACING, Bases
from memoryd.store.merge.readers import Digests


@dataclass(frozen=True)
class Refusal:
    """Why the store keeps its side."""

    reason: str
    is_passing: bool = False
    """Whether that side is only in use, and unchanged."""


@dataclass
class Replacement:
    """A source's version of one group, which takes the store's place only if that is unchanged."""

    _editor: edit.Editor
    _files: fs.Folder
    _staged: fs.Folder
    _bases: Bases
    _group: str
    _present: Sequence[str]
    _gone: Sequence[str]
    _old: Digests
    _new: Digests
    brings_back: bool = False
    """Whether `make` has found that the store's side was deleted."""

    def make(self) -> Refusal | None:
        editor, files, group = self._editor, self._files, self._group
        is_git = groups.in_git(group)
        with repositories.locked(editor, files, group, self._present, self._gone) as is_locked:
            ours = self._members()
            had = {path: seen.digest for path, seen in ours.items()}
            # Empty files give way to the hub's, as a single one does.
            is_blank = not (self._old or any(seen.size for seen in ours.values()))
            gives_way = is_blank and self._bases.source == HUB
            if not is_locked or (not is_git and group in ours and files.has_writer(group)):
                if had != self._new:
                    return Refusal(
                        _why_busy(group), is_passing=gives_way or self._is_untouched(had)
                    )
            elif self._is_blocked():
                return Refusal("the store has something else in its way")
            elif (ours or self.is_only_a_readers) and not (gives_way or self._is_untouched(had)):
                return Refusal("both sides changed it, and it can't be blended")
            else:
                self.brings_back = bool(self._old and self._new and not ours)
                try:
                    self._replace(ours)
                except databases.Refused as why:
                    if had != self._new or isinstance(why, databases.Changed):
                        return Refusal(f"the store's database {why}", is_passing=True)
        if is_git:
            repositories.tidy(editor, files, group, self._gone)
        return None

    @cached_property
    def is_only_a_readers(self) -> bool:
        """Whether the source has changed nothing but what reading changes."""
        return self._as_left(self._staged, self._new) == self._new

    def _as_left(self, side: fs.Folder, now: Digests) -> Digests:
        store, db = self._editor.store, self._bases.db
        return readers.as_left(store, db, self._group, self._old, now, partial(_content, side))

    def _members(self) -> dict[str, Seen]:
        """The store's side, without what isn't memory."""
        files, runtime, found = self._files, self._editor.runtime, {}
        for path in read.members(files, self._group, read.header_of(self._staged)):
            is_ignored = groups.in_git(self._group) and not places.is_memory(runtime, path)
            if is_ignored or groups.is_index(path, read.header_of(files)):
                continue
            if seen := read.see(files, path):
                found[path] = Seen(seen.size, seen.digest, None, seen.stamp)
        return found

    def _is_blocked(self) -> bool:
        if groups.in_git(self._group):
            return bool(repositories.obstacles(self._files, self._present, self._gone))
        return any(edit.obstacle(self._files, path) for path in self._present)

    def _is_untouched(self, had: Digests) -> bool:
        """Whether the store's side is the old one, or the mix with the new one that a crash leaves.

        A database without its log is also what a revert leaves, so there a crash must be on record.
        """
        before, base = self._as_left(self._files, had), self._bases.get(self._group)
        if groups.in_git(self._group):
            compared = {*had, *before}
        elif base is None or base.stamp == REPLACING:
            compared = {*had, *(before.keys() & {self._group})}
        else:
            return had in (before, self._new)
        return all(had.get(path) in (before.get(path), self._new.get(path)) for path in compared)

    def _replace(self, ours: dict[str, Seen]) -> None:
        editor, files, group = self._editor, self._files, self._group
        same = {path for path, seen in ours.items() if seen.digest == self._new.get(path)}
        if groups.in_git(group):
            placed = {path: path for path in self._present if path not in same}
            doomed = ours.keys() - self._new.keys()
            repositories.replace(editor, files, self._staged, placed, doomed, ours)
            return

        def note_start() -> None:
            if group not in same and (base := self._bases.get(group)):
                self._bases.set(group, replace(base, stamp=REPLACING), None)

        new = {path: path for path in self._present}
        databases.replace(editor, files, group, ours, self._staged, new, note_start)


def _why_busy(group: str) -> str:
    if groups.in_git(group):
        return "git is changing the store's repository, or has left a lock there"
    return "the store's database is in use"


def _content(folder: fs.Folder, path: str) -> bytes:
    return folder.read(path) if folder.is_file(path) else b""
