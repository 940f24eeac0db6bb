"""Making the live files as they were in a snapshot.

Only content that the newest snapshot holds is overwritten or removed, so a restore can be undone.
What a task writes after that snapshot is displaced, and collected like after any other change.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import filterfalse

from memoryd import fs
from memoryd.model import groups, merge
from memoryd.model.errors import NotFound, StoreBusy
from memoryd.model.runtimes import is_below
from memoryd.store import blobs
from memoryd.store.files import edit, read, repositories, swap
from memoryd.store.files.read import Seen
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import SnapshotRow
from memoryd.store.history.versions import Version


@dataclass(frozen=True)
class Restoration:
    """The paths that a restore writes and removes, and those that history doesn't cover."""

    written: list[str]
    removed: list[str]
    left: list[str]
    overtaken: Mapping[str, Version] = field(default_factory=dict)
    """What it couldn't write after all, since a task had just changed what is there."""

    @property
    def paths(self) -> list[str]:
        return self.written + self.removed


def restore(
    editor: edit.Editor, files: fs.Folder, history: History, snapshot: SnapshotRow, top: str | None
) -> Restoration:
    """The newest snapshot must be of the live files, taken under the same hold of their locks."""
    plan = _plan(files, history, snapshot, top or "")
    return carry_out(editor, files, history, history.tree(snapshot), plan)


def carry_out(
    editor: edit.Editor,
    files: fs.Folder,
    history: History,
    then: Mapping[str, Version],
    plan: Restoration,
) -> Restoration:
    """Make the plan's paths as they are in `then`. Returns what it did."""
    now = history.tree(history.head())
    databases = {read.database_at(files, path) for path in plan.paths}
    indexes = [groups.index_of(database) for database in filter(None, databases)]
    for database in filter(None, databases):
        if files.has_writer(database):
            raise StoreBusy(f"the database {files.join(database)} is open. Stop its task first.")
    going = set(plan.removed)
    for path in plan.written:
        if blocker := in_the_way(files, path, going):
            advice = "Move it, or restore the whole store."
            raise StoreBusy(f"{files.join(blocker)} is in the way. {advice}")
    kept = {*then, *editor.linked_folders()}
    gits = _by_repository(editor, plan, then)
    names = {path: str(number) for number, path in enumerate(plan.written)}
    removed = [path for path in plan.removed if not _is_inside_git(path)]
    blocked: set[str] = set()
    with editor.store.staging() as staged:
        for path, name in names.items():
            content = blobs.chunks(history.db, then[path].blob)
            staged.write(name, content, mode=then[path].mode, sync=False)
        fs.sync_files(staged, staged.names())
        with _holding_git_still(editor, files, gits, now):
            # Only renames and removals from here on, which a full disk hardly stops.
            for index in filterfalse(files.is_folder, indexes):
                files.unlink(index)
            for path in removed:
                swap.remove(editor, files, path, _as_seen(history, now[path]))
                _remove_empty_folders(files, os.path.dirname(path), keep=kept)
            for git, part in gits.items():
                ours = {p: _as_seen(history, now[p]) for p in part.paths if p in now}
                placed = {path: names[path] for path in part.written}
                if not _place_repository(editor, files, staged, placed, part.removed, ours):
                    blocked.add(git)
        for git, part in (each for each in gits.items() if each[0] not in blocked):
            repositories.tidy(editor, files, git, part.removed)
            _remove_empty_folders(files, os.path.dirname(git), keep=kept)
            removed += part.removed
        for path in (each for each in plan.written if not _is_inside_git(each)):
            seen = _as_seen(history, now[path]) if path in now and files.is_file(path) else None
            # A log mustn't meet another database than its own.
            family = groups.family_of(path)
            if family in blocked or not _place(editor, files, path, seen, staged, names[path]):
                blocked.add(family)
    written = [path for path in plan.written if groups.family_of(path) not in blocked]
    overtaken = {path: each for path, each in then.items() if groups.family_of(path) in blocked}
    edit.sync_parents(files, written + removed)
    return Restoration(written, sorted(removed), plan.left, overtaken)


def _place(
    editor: edit.Editor,
    files: fs.Folder,
    path: str,
    seen: Seen | None,
    staged: fs.Folder,
    name: str,
) -> bool:
    if (blocker := edit.obstacle(files, path)) and not _clear(files, blocker):
        return False
    try:
        swap.replace(editor, files, path, seen, staged, name)
    except fs.Changed:
        return False
    return True


def _place_repository(
    editor: edit.Editor,
    files: fs.Folder,
    staged: fs.Folder,
    placed: Mapping[str, str],
    doomed: Collection[str],
    ours: Mapping[str, Seen],
) -> bool:
    """One that isn't there has no locks to take, so a task may begin its own meanwhile."""
    if not all(_clear(files, each) for each in repositories.obstacles(files, placed, doomed)):
        return False
    try:
        repositories.replace(editor, files, staged, placed, doomed, ours)
    except (fs.Changed, NotADirectoryError):
        return False
    return True


def _is_inside_git(path: str) -> bool:
    """A submodule's `.git` is a plain file."""
    return groups.in_git(os.path.dirname(path))


def _by_repository(
    editor: edit.Editor, plan: Restoration, then: Collection[str]
) -> dict[str, Restoration]:
    written, removed = (
        groups.grouped(filter(_is_inside_git, paths)) for paths in (plan.written, plan.removed)
    )
    if editor.leased:  # git takes no lock on objects, and a commit may be about to name any.
        for git in removed.keys() & set(map(groups.family_of, filter(_is_inside_git, then))):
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


def _plan(files: fs.Folder, history: History, snapshot: SnapshotRow, top: str) -> Restoration:
    head = history.head()
    assert head is not None
    trees = history.tree(head), history.tree(snapshot)
    sides = [read.header_of(files), *map(history.header_of, trees)]
    now, then = (
        {path: version for path, version in tree.items() if groups.covers(top, path, *sides)}
        for tree in trees
    )
    if top and not (now or then):
        raise NotFound(f"neither that snapshot nor the store has {top}. See `memoryd diff`.")
    gaps = {*snapshot.not_covered, *head.not_covered}

    def is_covered(path: str) -> bool:
        return not any(groups.covers(gap, path, *sides) for gap in gaps)

    # Such as a file that the store's runtime has since come to ignore.
    gaps.update(
        [path for path in then if path not in now and is_covered(path) and files.is_file(path)]
    )
    written = [path for path in sorted(then) if not then[path].is_like(now.get(path))]
    removed = sorted(now.keys() - then.keys())
    if _is_inside_git(top):
        # What it restores may name objects that have gone since, and the rest names newer ones.
        git = groups.family_of(top)
        lost = [p for p in trees[1].keys() - trees[0].keys() if groups.covers(git, p)]
        written = list(filterfalse(groups.is_git_object, written))
        written += sorted(filter(groups.is_git_object, lost))
        removed = list(filterfalse(groups.is_git_object, removed))
    left = [gap for gap in sorted(gaps) if groups.covers(top, gap) or groups.covers(gap, top)]
    return Restoration([*filter(is_covered, written)], [*filter(is_covered, removed)], left)


def _as_seen(history: History, version: Version) -> Seen:
    text = None
    if version.size <= merge.MAX_SIZE:
        text = Seen.of_chunks(blobs.raw_chunks(history.db, version.blob)).text
    return Seen(version.size, version.digest or "", text, version.stamp)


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
