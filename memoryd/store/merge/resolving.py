"""Carrying out a decision on a conflict. The side that loses goes to `losing_sides`."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Literal

from memoryd import fs
from memoryd.model import groups
from memoryd.model.api.host import Conflict, Resolved
from memoryd.model.errors import InvalidArgument, StoreBusy
from memoryd.store.files import databases, edit, read, repositories, swap
from memoryd.store.files.read import Seen
from memoryd.store.merge import losing_sides
from memoryd.store.merge.conflicts import describe, sides
from memoryd.store.merge.losing_sides import Moment
from memoryd.store.store import Scan, Store


def resolve_by_merging(
    editor: edit.Editor, id: str, text: str | None, revision: str | None, now: Moment
) -> Resolved:
    """Make both sides live in one file: as that text, or else joined. It goes like `resolve`."""
    store = editor.store
    conflict = describe(store, id)
    path = conflict.path
    with store.folder() as folder, store.staging() as staged, editor.changing() as files:
        if (both := sides(editor, conflict)) is None:
            raise InvalidArgument("only a text file of up to 4 MB can be merged. Keep both.")
        content = both.joined() if text is None else both.edited(text, revision)
        found = files.stat(path) or folder.stat(f"conflicts/{id}/files/{path}")
        staged.write(path, [content], mode=(found.st_mode if found else 0o600) | 0o400)
        aside = losing_sides.begin(store, now, id)
        seen = _make_way(editor, files, staged, conflict, f"{aside}/replaced").get(path)
        if (seen.text if seen else b"") != both.live:
            raise StoreBusy(f"{files.join(path)} was written to just now. Try again.")
        swap.replace(editor, files, path, seen, staged, path)
        edit.sync_parents(files, [path])
        _close(folder, id, aside)
        return Resolved(str(store.name), id, [path], folder.join(aside))


def resolve(
    editor: edit.Editor, id: str, winner: Literal["store", "conflict", "both"], now: Moment
) -> Resolved:
    """Every step copies before it replaces, and the conflict closes last, so a retry finishes."""
    store = editor.store
    conflict = describe(store, id)
    warnings = _undoing(editor, conflict) if winner == "conflict" else []
    aside = losing_sides.begin(store, now, id)
    written: list[str] = []
    with store.folder() as folder:
        if winner != "store":
            with store.staging() as staged, editor.changing() as files:
                with folder.child(f"conflicts/{id}/files") as content:
                    fs.copy_entries(content, Scan.of(content).files, staged)
                if winner == "both":
                    written = _place_beside(editor, files, staged, conflict)
                else:
                    _place_instead(editor, files, staged, conflict, f"{aside}/replaced")
                    written = list(conflict.files)
                edit.sync_parents(files, written)
        _close(folder, id, aside)
        return Resolved(str(store.name), id, written, folder.join(aside), warnings)


def _close(folder: fs.Folder, id: str, aside: str) -> None:
    folder.publish(f"conflicts/{id}", folder, f"{aside}/conflict")
    folder.sync("conflicts")


def _undoing(editor: edit.Editor, conflict: Conflict) -> list[str]:
    """A warning, if taking the conflict's version whole undoes more than the clash."""
    with suppress(PermissionError):
        if (both := sides(editor, conflict)) and both.undoes_other_work():
            return [
                f"that also undid changes to {conflict.path} which didn't clash with the conflict. "
                "They are in the version that was set aside, and in `memoryd log`."
            ]
    return []


def retire(editor: edit.Editor, files: fs.Folder, database: str, paths: Sequence[str]) -> None:
    """Move what is live of a database to where losing sides are kept. Raises databases.Refused."""
    if paths:
        aside = losing_sides.begin(editor.store, Moment(editor.now), os.urandom(6).hex())
        with _unless_refused(editor.store, f"{aside}/replaced") as on_start:
            ours = _copy_aside(editor.store, files, paths, f"{aside}/replaced")
            databases.replace(editor, files, database, ours, files, {}, on_start)


@contextmanager
def _unless_refused(store: Store, aside: str) -> Iterator[Callable[[], None]]:
    """A task that wrote the database meanwhile may have torn its copy, which then mustn't stay."""
    with store.folder() as folder, ExitStack() as stack:
        stack.callback(fs.remove_tree, folder, aside)

        def keep() -> None:
            stack.pop_all()

        yield keep


def _place_beside(
    editor: edit.Editor, files: fs.Folder, staged: fs.Folder, conflict: Conflict
) -> list[str]:
    names = _free_names(staged, files, conflict)
    if read.is_database(staged, conflict.path):
        ours = {name: seen for name in names.values() if (seen := read.see(files, name))}
        new = {name: path for path, name in names.items()}
        with databases.busy_if_refused(files, database := names[conflict.path]):
            databases.replace(editor, files, database, ours, staged, new)
    for path, name in names.items():
        if not files.is_file(name):
            swap.replace(editor, files, name, None, staged, path)
    for top, folder in map(os.path.split, repositories.needed_folders(names)):
        with files.child(names[f"{top}/HEAD"].removesuffix("HEAD") + folder, create=True):
            pass
    return list(names.values())


def _place_instead(
    editor: edit.Editor, files: fs.Folder, staged: fs.Folder, conflict: Conflict, aside: str
) -> None:
    if f"{conflict.path}/HEAD" in conflict.files and groups.in_git(conflict.path):
        _replace_repository(editor, files, staged, conflict, aside)
        return
    if groups.in_git(conflict.path) and any(
        e.startswith(f"{conflict.path}/") for e in conflict.files
    ):
        raise InvalidArgument("it has only a part of a repository. Keep both, or the store's.")
    if any(read.is_database(side, conflict.path) for side in (staged, files)):
        with (
            _unless_refused(editor.store, aside) as on_start,
            databases.busy_if_refused(files, conflict.path),
        ):
            ours = _keep_ours(editor, files, staged, conflict, aside)
            new = {path: path for path in conflict.files}
            databases.replace(editor, files, conflict.path, ours, staged, new, on_start)
        return
    replaced = _make_way(editor, files, staged, conflict, aside)
    for path in conflict.files:
        swap.replace(editor, files, path, replaced.get(path), staged, path)


def _replace_repository(
    editor: edit.Editor, files: fs.Folder, staged: fs.Folder, conflict: Conflict, aside: str
) -> None:
    """The store's objects stay, since a task's commit may be about to name any of them."""
    git, placed = conflict.path, {path: path for path in conflict.files}
    lacking = set(repositories.members(editor, files, git)) - placed.keys()
    _refuse_any(files, repositories.obstacles(files, placed, lacking))
    with repositories.locked(editor, files, git, placed, lacking) as is_locked:
        if not is_locked:
            raise repositories.busy(files, git)
        ours = _copy_aside(editor.store, files, repositories.members(editor, files, git), aside)
        doomed = [path for path in ours if not (path in placed or groups.is_git_object(path))]
        differing = {p: p for p in placed if p not in ours or ours[p].digest != staged.digest(p)}
        with databases.busy_if_refused(files, git):
            repositories.replace(editor, files, staged, differing, doomed, ours)
    repositories.tidy(editor, files, git, doomed)


def _refuse_any(files: fs.Folder, obstacles: Iterable[str | None]) -> None:
    for blocker in obstacles:
        if blocker:
            raise StoreBusy(f"{files.join(blocker)} is in the way. Keep both, or remove it first.")


def _make_way(
    editor: edit.Editor, files: fs.Folder, staged: fs.Folder, conflict: Conflict, aside: str
) -> dict[str, Seen]:
    """Keep the store's side, and remove what the conflict has no file for. Returns that side."""
    kept = _keep_ours(editor, files, staged, conflict, aside)
    # Durable elsewhere from here on.
    for path in kept.keys() - set(conflict.files):
        swap.remove(editor, files, path, kept[path])
    edit.sync_parents(files, kept)
    return kept


def _keep_ours(
    editor: edit.Editor, files: fs.Folder, staged: fs.Folder, conflict: Conflict, aside: str
) -> dict[str, Seen]:
    _refuse_any(files, (edit.obstacle(files, path) for path in conflict.files))
    # A conflict from before sidecars went by their headers may hold several ordinary files.
    members = read.members(files, conflict.path, read.header_of(staged))
    logs = read.with_sidecars(files, conflict.path, read.header_of(staged))
    current = list(dict.fromkeys([*members, *logs, *filter(files.is_file, conflict.files)]))
    try:
        for path in filter(files.has_writer, current):
            raise StoreBusy(f"{files.join(path)} is open for writing. Try again once it is closed.")
        return _copy_aside(editor.store, files, current, aside)
    except (fs.Changed, FileNotFoundError):
        raise StoreBusy(
            f"{files.join(conflict.path)} was written to just now. Try again."
        ) from None


def _copy_aside(
    store: Store, files: fs.Folder, paths: Sequence[str], aside: str
) -> dict[str, Seen]:
    entries = [fs.Entry(path, found) for path in paths if (found := files.stat(path))]
    with store.folder() as folder, folder.child(aside, create=True) as copies:
        fs.copy_entries(files, entries, copies)
        return {
            entry.path: replace(Seen.of(copies, entry.path), stamp=read.stamp(entry))
            for entry in entries
        }


def _free_names(staged: fs.Folder, files: fs.Folder, conflict: Conflict) -> dict[str, str]:
    """The same paths, with a mark in the part that is taken. They replace nothing that differs."""

    def marked(path: str, mark: str) -> str:
        taken = edit.obstacle(files, path) or conflict.path
        stem, extension = os.path.splitext(taken)
        return f"{stem}.{mark}{extension}{path.removeprefix(taken)}"

    mark = conflict.id
    while True:
        names = {path: marked(path, mark) for path in conflict.files}
        if all(
            not (files.stat(name) or edit.obstacle(files, name))
            or (files.is_file(name) and files.digest(name) == staged.digest(path))
            for path, name in names.items()
        ):
            return names
        mark = os.urandom(6).hex()
