"""Replacing a database or a `.git` folder, whose files make sense only together."""

from collections.abc import Sequence

from memoryd import fs
from memoryd.model import groups
from memoryd.model.runtimes import Runtime
from memoryd.store.files import edit, places, read, repositories, swap
from memoryd.store.files.read import Seen
from memoryd.store.merge.bases import Base


def members(runtime: Runtime, files: fs.Folder, staged: fs.Folder, group: str) -> dict[str, Seen]:
    """The store's side, without what isn't memory."""
    found = {}
    for path in read.members(files, group, read.header_of(staged)):
        is_ignored = groups.in_git(group) and not places.is_memory(runtime, path)
        if is_ignored or groups.is_index(path, read.header_of(files)):
            continue
        if seen := read.see(files, path):
            found[path] = Seen(seen.size, seen.digest, None, seen.stamp)
    return found


def why_busy(group: str) -> str:
    if groups.in_git(group):
        return "git is changing the store's repository, or has left a lock there"
    return "the store's database is in use"


def why_not(
    files: fs.Folder,
    group: str,
    ours: dict[str, Seen],
    old: dict[str, Base],
    new: dict[str, Base],
    present: Sequence[str],
    in_the_way: Sequence[str],
) -> str | None:
    """The files `in_the_way` go to make room, as when branch `a/b` becomes `a`."""
    leaving = {*in_the_way, *(top for path in in_the_way for top in places.parents(path))}
    if any(top and top not in leaving for top in (edit.obstacle(files, p) for p in present)):
        return "the store has something else in its way"
    if ours and not is_untouched(group, ours, old, new):
        return "both sides changed it, and it can't be blended"
    return None


def replace(
    editor: edit.Editor,
    files: fs.Folder,
    staged: fs.Folder,
    group: str,
    present: Sequence[str],
    ours: dict[str, Seen],
    new: dict[str, Base],
) -> None:
    had, wanted = {path: seen.digest for path, seen in ours.items()}, digests(new)
    doomed = ours.keys() - new.keys()
    if groups.in_git(group):
        placed = {path: path for path in present if had.get(path) != wanted[path]}
        repositories.replace(editor, files, staged, placed, doomed, ours)
        return
    if groups.index_of(group) not in ours:
        files.unlink(groups.index_of(group))
    if had.get(group) != wanted.get(group):  # An old log must never meet the new database.
        doomed |= ours.keys() - {group}
    for path in sorted(doomed):
        swap.remove(editor, files, path, ours[path])
    edit.sync_parents(files, doomed)
    for path in sorted(present):
        swap.replace(editor, files, path, None if path in doomed else ours.get(path), staged, path)
    edit.sync_parents(files, [group])


def digests(bases: dict[str, Base]) -> dict[str, str]:
    return {path: base.digest for path, base in bases.items()}


def is_untouched(
    group: str, ours: dict[str, Seen], old: dict[str, Base], new: dict[str, Base]
) -> bool:
    """Whether the store's side is the old one, or the mix with the new one that a crash leaves.

    That may also leave no log. Had a writer emptied the log, the database would differ.
    """
    before, after = digests(old), digests(new)
    had = {path: seen.digest for path, seen in ours.items()}
    compared = had.keys() | (before.keys() - {groups.log_of(group)})
    return all(had.get(path) in (before.get(path), after.get(path)) for path in compared)


def is_only_opened(
    group: str, ours: dict[str, Seen], old: dict[str, Base], new: dict[str, Base]
) -> bool:
    """The same, but for the empty log that a reader makes."""
    log = groups.log_of(group)
    ours = {path: seen for path, seen in ours.items() if seen.size or path != log}
    return is_untouched(group, ours, old, new)
