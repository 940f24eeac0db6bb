"""Giving live paths the versions that history has of them, for a restore or a revert.

Only content that the newest snapshot holds is overwritten or removed, so either can be undone.
What a task writes after that snapshot is displaced, and collected like after any other change.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse

from memoryd import fs
from memoryd.model import groups, merge
from memoryd.model.errors import StoreBusy
from memoryd.model.runtimes import is_below
from memoryd.store import blobs
from memoryd.store.files import databases, edit, read, repositories, swap
from memoryd.store.files.read import Seen
from memoryd.store.history.read import History
from memoryd.store.history.versions import Tree, Version


@dataclass(frozen=True)
class Restoration:
    """The paths that a restore writes and removes, and those that history doesn't cover."""

    written: list[str]
    removed: list[str]
    left: list[str]
    overtaken: Mapping[str, Version] = field(default_factory=dict)
    """What it couldn't write after all, since a task had just changed what is there."""
    stayed: Sequence[str] = ()
    """The databases that it couldn't remove after all, for that reason."""

    @property
    def paths(self) -> list[str]:
        return self.written + self.removed

    @property
    def warnings(self) -> list[str]:
        return [f"{path} isn't removed, since a task has just used it." for path in self.stayed]


@dataclass(frozen=True)
class _Database:
    """Its files with its logs, as they are and as they are to be."""

    old: Tree
    new: Tree


def carry_out(
    editor: edit.Editor, files: fs.Folder, history: History, then: Tree, plan: Restoration
) -> Restoration:
    """Make the plan's paths as they are in `then`. Returns what it did."""
    now = history.tree(history.head())
    whole = _databases(history, now, then, plan)
    _require_way(editor, files, plan, whole)
    wanted = {path: then[path] for path in plan.written}
    wanted |= {path: version for each in whole.values() for path, version in each.new.items()}
    names = {path: str(number) for number, path in enumerate(wanted)}
    with editor.store.staging() as staged:
        for path, version in wanted.items():
            content = blobs.chunks(history.db, version.blob)
            staged.write(names[path], content, mode=version.mode, sync=False)
        fs.sync_files(staged, staged.names())
        return _Steps(editor, files, history, now, then, staged, names).take(plan, whole)


def _databases(history: History, now: Tree, then: Tree, plan: Restoration) -> dict[str, _Database]:
    """Those of which the plan changes any file."""
    sides = history.header_of(now), history.header_of(then)
    found = {}
    for path, changed in groups.grouped(filterfalse(groups.in_git, plan.paths), *sides).items():
        if changed != [path] or any(groups.is_database(header(path)) for header in sides):
            names = [each for each in (path, *groups.sidecar_names(path)) if each in now]
            old = {name: now[name] for name in names if groups.covers(path, name, *sides)}
            new = {name: version for name, version in old.items() if name not in changed}
            new |= {name: then[name] for name in changed if name in then}
            found[path] = _Database(old, new)
    return found


def _require_way(
    editor: edit.Editor, files: fs.Folder, plan: Restoration, whole: Iterable[str]
) -> None:
    for database in filter(partial(read.is_database, files), whole):
        with databases.busy_if_refused(files, database):
            databases.check(editor, files, database)
    going = set(plan.removed)
    for path in plan.written:
        if blocker := in_the_way(files, path, going):
            advice = "Move it, or restore the whole store."
            raise StoreBusy(f"{files.join(blocker)} is in the way. {advice}")


@dataclass
class _Steps:
    """Puts staged versions in place. A full disk hardly stops that, but for a database."""

    _editor: edit.Editor
    _files: fs.Folder
    _history: History
    _now: Tree
    _then: Tree
    _staged: fs.Folder
    _names: Mapping[str, str]
    """Each path's name in staging."""
    _blocked: set[str] = field(default_factory=set)
    """The paths that a task has overtaken, each with all of its group."""

    def take(self, plan: Restoration, whole: Mapping[str, _Database]) -> Restoration:
        editor, files, blocked = self._editor, self._files, self._blocked
        kept = {*self._then, *editor.linked_folders()}
        gits = _by_repository(editor, plan, self._then)
        together = {path for each in whole.values() for path in (*each.old, *each.new)}
        together.update(filter(is_inside_git, plan.paths))
        going = [path for path, each in whole.items() if not each.new]
        with _holding_git_still(editor, files, gits, self._now):
            for path in going:
                self._place_database(path, whole[path])
                _remove_empty_folders(files, os.path.dirname(path), keep=kept)
            for path in (each for each in plan.removed if each not in together):
                swap.remove(editor, files, path, self._seen(path))
                _remove_empty_folders(files, os.path.dirname(path), keep=kept)
            for git, part in gits.items():
                if not self._place_repository(part):
                    blocked.update([git], (e for e in self._then if groups.covers(git, e)))
        removed = list(filterfalse(is_inside_git, plan.removed))
        for git, part in (each for each in gits.items() if each[0] not in blocked):
            repositories.tidy(editor, files, git, part.removed)
            _remove_empty_folders(files, os.path.dirname(git), keep=kept)
            removed += part.removed
        for path, database in whole.items():
            if database.new:
                self._place_database(path, database)
        for path in (each for each in plan.written if each not in together):
            if not self._place(path):
                blocked.add(path)
        written = [path for path in plan.written if path not in blocked]
        removed = sorted(set(removed) - blocked)
        edit.sync_parents(files, written + removed)
        overtaken = {path: each for path, each in self._then.items() if path in blocked}
        stayed = [path for path in going if not blocked.isdisjoint(whole[path].old)]
        return Restoration(written, removed, plan.left, overtaken, stayed)

    def _place(self, path: str) -> bool:
        files = self._files
        seen = self._seen(path) if path in self._now and files.is_file(path) else None
        if not self._make_way(path):
            return False
        try:
            swap.replace(self._editor, files, path, seen, self._staged, self._names[path])
        except fs.Changed:
            return False
        return True

    def _place_database(self, path: str, database: _Database) -> None:
        ours = {each: self._seen(each) for each in database.old}
        new = {each: self._names[each] for each in database.new}
        with suppress(databases.Refused):
            if all(map(self._make_way, new)):
                databases.replace(self._editor, self._files, path, ours, self._staged, new)
                return
        self._blocked.update(ours, new)

    def _place_repository(self, part: Restoration) -> bool:
        """One that isn't there has no locks to take, so a task may begin its own meanwhile."""
        files, doomed = self._files, part.removed
        owners = set(map(groups.without_suffix, part.paths))
        near = (each for owner in owners for each in (owner, *groups.sidecar_names(owner)))
        ours = {path: self._seen(path) for path in near if path in self._now}
        placed = {path: self._names[path] for path in part.written}
        if not all(_clear(files, each) for each in repositories.obstacles(files, placed, doomed)):
            return False
        try:
            repositories.replace(self._editor, files, self._staged, placed, doomed, ours)
        except (fs.Changed, NotADirectoryError, databases.Refused):
            return False
        return True

    def _make_way(self, path: str) -> bool:
        blocker = edit.obstacle(self._files, path)
        return not blocker or _clear(self._files, blocker)

    def _seen(self, path: str) -> Seen:
        version, text = self._now[path], None
        if version.size <= merge.MAX_SIZE:
            text = Seen.of_chunks(blobs.raw_chunks(self._history.db, version.blob)).text
        return Seen(version.size, version.digest or "", text, version.stamp)


def is_inside_git(path: str) -> bool:
    """A submodule's `.git` is a plain file."""
    return groups.in_git(os.path.dirname(path))


def _by_repository(
    editor: edit.Editor, plan: Restoration, then: Collection[str]
) -> dict[str, Restoration]:
    written, removed = (
        groups.grouped(filter(is_inside_git, paths)) for paths in (plan.written, plan.removed)
    )
    if editor.leased:  # git takes no lock on objects, and a commit may be about to name any.
        for git in removed.keys() & set(map(groups.family_of, filter(is_inside_git, then))):
            removed[git] = [path for path in removed[git] if not groups.is_git_object(path)]
    return {
        git: Restoration(written.get(git, []), removed.get(git, []), [])
        for git in sorted(written | removed)
    }


@contextmanager
def _holding_git_still(
    editor: edit.Editor,
    files: fs.Folder,
    gits: Mapping[str, Restoration],
    now: Mapping[str, Version],
) -> Iterator[None]:
    """Refuses if a task has run git since the snapshot, which then couldn't undo the restore."""
    with ExitStack() as stack:
        for git, part in gits.items():
            lock = repositories.locked(editor, files, git, part.written, part.removed)
            if not stack.enter_context(lock) or (
                editor.leased and _has_changed(editor, files, git, now)
            ):
                raise repositories.busy(files, git)
        yield


def _has_changed(
    editor: edit.Editor, files: fs.Folder, git: str, now: Mapping[str, Version]
) -> bool:
    """A new object is no change until a ref or the index names it."""
    known = {path: each.digest for path, each in now.items() if groups.covers(git, path)}
    for path in {*known, *repositories.members(editor, files, git)}:
        if groups.is_git_object(path):
            if not files.is_file(path):
                return True
        elif ((seen := read.see(files, path)) and seen.digest) != known.get(path):
            return True
    return False


def _remove_empty_folders(files: fs.Folder, folder: str, keep: Collection[str]) -> None:
    with suppress(NotADirectoryError):  # A task has just put a file there.
        while folder and not any(is_below(path, folder) for path in keep) and files.rmdir(folder):
            folder = os.path.dirname(folder)


def in_the_way(files: fs.Folder, path: str, going: Collection[str]) -> str | None:
    """What keeps a file from being put there, even once some others have gone."""
    blocker = edit.obstacle(files, path)
    return blocker if blocker and _is_memory(files, blocker, going) else None


def _is_memory(files: fs.Folder, path: str, besides: Collection[str] = ()) -> bool:
    """A link, a special file or a folder without files isn't."""
    if not files.is_folder(path):
        return files.is_file(path) and path not in besides
    with files.child(path) as folder:
        inside = (f"{path}/{entry.path}" for entry in fs.walk(folder) if entry.is_file)
        return any(_goes_with(files, each) not in besides for each in inside)


def _goes_with(files: fs.Folder, path: str) -> str:
    """A database's index is in no snapshot, and is removed with it."""
    return groups.owner_of(path) if groups.is_index(path, read.header_of(files)) else path


def _clear(files: fs.Folder, blocker: str) -> bool:
    return edit.clear(files, blocker, lambda: not _is_memory(files, blocker))
