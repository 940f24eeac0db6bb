"""Replacing a database or a `.git` folder, whose files make sense only together."""

from collections.abc import Sequence
from dataclasses import dataclass

from memoryd import fs
from memoryd.model import groups
from memoryd.store.database import Database
from memoryd.store.files import edit, places, read, repositories, swap
from memoryd.store.files.read import Seen
from memoryd.store.merge import readers
from memoryd.store.merge.readers import Digests


@dataclass(frozen=True)
class Refusal:
    """Why the store keeps its side."""

    reason: str
    is_passing: bool = False
    """Whether that side is only in use, and unchanged."""


@dataclass(frozen=True)
class Replacement:
    """A source's version of one group, which takes the store's place only if that is unchanged."""

    _editor: edit.Editor
    _files: fs.Folder
    _staged: fs.Folder
    _db: Database
    _group: str
    _present: Sequence[str]
    _gone: Sequence[str]
    _old: Digests
    _new: Digests

    def make(self) -> Refusal | None:
        editor, files, group = self._editor, self._files, self._group
        is_git = groups.in_git(group)
        with repositories.locked(editor, files, group, self._present, self._gone) as is_locked:
            ours = self._members()
            had = {path: seen.digest for path, seen in ours.items()}
            if not is_locked or (not is_git and group in ours and files.has_writer(group)):
                if had != self._new:
                    return Refusal(_why_busy(group), is_passing=self._is_untouched(had))
            elif self._is_blocked():
                return Refusal("the store has something else in its way")
            elif ours and not self._is_untouched(had):
                return Refusal("both sides changed it, and it can't be blended")
            elif is_git:
                placed = {path: path for path in self._present if had.get(path) != self._new[path]}
                doomed = ours.keys() - self._new.keys()
                repositories.replace(editor, files, self._staged, placed, doomed, ours)
            else:
                self._replace_database(ours)
        if is_git:
            repositories.tidy(editor, files, group, self._gone)
        return None

    def is_only_a_readers(self) -> bool:
        """Whether the source has changed nothing but what reading changes."""
        return self._as_left(self._staged, self._new) == self._new

    def _as_left(self, side: fs.Folder, now: Digests) -> Digests:
        return readers.as_left(self._editor.store, self._db, self._group, self._old, side, now)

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
        """What goes to make room doesn't count, as when branch `a/b` becomes `a`."""
        going = places.overwritten(self._gone, self._present) if groups.in_git(self._group) else []
        leaving = {*going, *(top for path in going for top in places.parents(path))}
        obstacles = (edit.obstacle(self._files, path) for path in self._present)
        return any(top and top not in leaving for top in obstacles)

    def _is_untouched(self, had: Digests) -> bool:
        """Whether the store's side is the old one, or the mix with the new one that a crash leaves.

        That may also leave no log. Had a writer emptied the log, the database would differ.
        """
        before = self._as_left(self._files, had)
        compared = had.keys() | (before.keys() - {groups.log_of(self._group)})
        return all(had.get(path) in (before.get(path), self._new.get(path)) for path in compared)

    def _replace_database(self, ours: dict[str, Seen]) -> None:
        editor, files, group = self._editor, self._files, self._group
        doomed = ours.keys() - self._new.keys()
        if groups.index_of(group) not in ours:
            files.unlink(groups.index_of(group))
        if (ours[group].digest if group in ours else None) != self._new.get(group):
            doomed |= ours.keys() - {group}  # An old log must never meet the new database.
        for path in sorted(doomed):
            swap.remove(editor, files, path, ours[path])
        edit.sync_parents(files, doomed)
        for path in sorted(self._present):
            seen = None if path in doomed else ours.get(path)
            swap.replace(editor, files, path, seen, self._staged, path)
        edit.sync_parents(files, [group])


def _why_busy(group: str) -> str:
    if groups.in_git(group):
        return "git is changing the store's repository, or has left a lock there"
    return "the store's database is in use"
