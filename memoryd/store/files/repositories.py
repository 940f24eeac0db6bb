"""Copying or replacing a git repository in which a task may be running git.

A copy is sound if the refs and the index rested while it was made, and it has the objects that were
there afterwards, since git writes a commit's objects before the ref. A repository is replaced under
git's own locks, so that a task's command either ends first or fails with git's usual message.
"""

import posixpath
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import filterfalse

from memoryd import fs
from memoryd.model import groups
from memoryd.model.errors import StoreBusy
from memoryd.model.groups import family_of, in_git, is_git_lock, is_git_object
from memoryd.store.files import databases, edit, places, read, swap
from memoryd.store.files.read import Seen
from memoryd.store.files.scans import Scans
from memoryd.store.store import Scan

CHANGING = "git is changing it"
_OUR_LOCK = b"Held by memoryd, which removes it.\n"
_ALWAYS_LOCKED = "HEAD", "index", "packed-refs"


def state(scan: Scan) -> dict[str, object]:
    """It differs between two scans if git has changed a ref or the index. Empty with no git."""
    return {
        entry.path: entry.version
        for entry in scan.files
        if in_git(entry.path) and not (is_git_object(entry.path) or is_git_lock(entry.path))
    }


def by_repository(entries: Iterable[fs.Entry]) -> dict[str, list[fs.Entry]]:
    found: dict[str, list[fs.Entry]] = {}
    for entry in entries:
        if in_git(entry.path) and (git := family_of(entry.path)) != entry.path:
            found.setdefault(git, []).append(entry)
    return found


def relisted(
    folder: fs.Folder, git: str, entries: Iterable[fs.Entry], is_wanted: Callable[[str], bool]
) -> list[fs.Entry] | None:
    """Its files, or None if they are still these: then what was read is of one moment."""
    now = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError), folder.child(git) as top:
        found = fs.walk(top, prefix=f"{git}/", on_error=lambda path, error: None)
        now = [entry for entry in found if entry.is_file and is_wanted(entry.path)]
    return None if read.versions(entries) == read.versions(now) else now


def restless(folder: fs.Folder) -> str:
    return f"git kept changing a repository in {folder.path}, so its copy may lack the newest work."


def object_folders(entries: Iterable[fs.Entry]) -> list[str]:
    """Those of submodules too."""
    folders = (entry.path for entry in entries if entry.is_folder)
    return [path for path in folders if is_git_object(f"{path}/") and not is_git_object(path)]


def add_later_objects(objects: fs.Folder, copy: fs.Folder) -> list[str]:
    """Returns what it added. Raises StoreBusy rather than leave one out."""

    def scan_once() -> Scan:
        return Scan([e for e in Scan.of(objects).entries if not is_git_lock(f".git/{e.path}")])

    scans = Scans(scan_once, objects, [""], follows_writes=False)
    added: list[str] = []
    for _, new in scans:
        missing = [entry for entry in new if entry.is_file and not copy.stat(entry.path)]
        copied = read.copy(objects, missing, copy).copied
        added += copied
        for entry in (each for each in missing if each.path not in copied):
            scans.miss(entry)
    scans.require_whole()
    return added


def needed_folders(paths: Collection[str]) -> list[str]:
    """Those without which git sees no repository at these files, even if they are empty."""
    tops = [posixpath.dirname(path) for path in paths if path.endswith("/HEAD") and in_git(path)]
    # A log, a remote and a worktree have a HEAD too, but no config.
    tops = [top for top in tops if top == family_of(top) or f"{top}/config" in paths]
    return [f"{top}/{name}" for top in tops for name in ("objects", "refs")]


def obstacles(files: fs.Folder, placed: Collection[str], gone: Collection[str]) -> list[str]:
    """What is in the way of `replace`, and isn't leaving, as branch `a/b` is when `a` comes."""
    found = {top for path in placed if (top := edit.obstacle(files, path))}
    return sorted(top for top in found if not set(_held_by(files, top)).issubset(gone))


def _holds_nothing(files: fs.Folder, top: str) -> bool:
    return not _held_by(files, top)


def _held_by(files: fs.Folder, top: str) -> list[str]:
    """All but folders and our own locks, at that path or below it."""
    if not files.is_folder(top):
        return [top]
    with files.child(top) as folder:
        paths = [each.path for each in fs.walk(folder, prefix=f"{top}/") if not each.is_folder]
    return [path for path in paths if not is_our_lock(files, path)]


def busy(files: fs.Folder, git: str) -> StoreBusy:
    return StoreBusy(
        f"git is changing {files.join(git)}, or has left a lock there. Try again when it is done."
    )


@contextmanager
def locked(
    editor: edit.Editor, files: fs.Folder, git: str, placed: Collection[str], gone: Collection[str]
) -> Iterator[bool]:
    """Keep git from changing these paths of a `.git` folder. Yields False if it is doing so now."""
    if not (editor.leased and in_git(git) and files.is_folder(git)):
        yield True
        return
    paths = {*placed, *gone}.difference(places.overwritten(gone, placed))
    wanted = {f"{git}/{name}" for name in _ALWAYS_LOCKED}
    wanted.update(
        p for p in paths if not is_git_object(p) and files.is_folder(posixpath.dirname(p))
    )
    locks = [f"{path}.lock" for path in sorted(wanted)]
    # Taking some would count as a write, and so bring on the next try at once.
    if any(files.stat(lock) and not is_our_lock(files, lock) for lock in locks):
        yield False
        return
    with ExitStack() as stack:
        staged = stack.enter_context(editor.store.staging())
        stack.callback(edit.sync_parents, files, wanted)
        yield all(_take(staged, files, lock, stack) for lock in locks)


def _take(staged: fs.Folder, files: fs.Folder, lock: str, stack: ExitStack) -> bool:
    """It is never seen without its content, by which `is_our_lock` knows one that a crash left."""
    if not is_our_lock(files, lock):
        staged.write("lock", [_OUR_LOCK], mode=0o644)
        try:
            edit.move_into_place(staged, "lock", files, lock, replace=False)
        except FileExistsError:
            return False
    stack.callback(_let_go, files, lock)
    return True


def _let_go(files: fs.Folder, lock: str) -> None:
    with suppress(NotADirectoryError):  # A submodule's `.git` has become a file.
        files.unlink(lock)


def replace(
    editor: edit.Editor,
    files: fs.Folder,
    staged: fs.Folder,
    placed: Mapping[str, str],
    doomed: Collection[str],
    ours: Mapping[str, Seen],
) -> None:
    """Place files, each from its name in staging, and remove others, while `locked`.

    Wherever this is cut off, each ref that is there has its objects. Raises databases.Refused.
    """
    done = replace_databases(editor, files, staged, placed, doomed, ours)
    placed = {path: source for path, source in placed.items() if path not in done}
    doomed = [path for path in doomed if path not in done]

    def place(paths: list[str]) -> None:
        for path in paths:
            if files.is_folder(path):
                edit.clear(files, path, partial(_holds_nothing, files, path))
            swap.replace(editor, files, path, ours.get(path), staged, placed[path])
        edit.sync_parents(files, paths)

    def remove(paths: list[str]) -> None:
        for path in paths:
            swap.remove(editor, files, path, ours[path])
        edit.sync_parents(files, paths)

    objects, others = _objects_apart(placed)
    in_the_way = places.overwritten(doomed, others)
    old_objects, old_others = _objects_apart(set(doomed).difference(in_the_way))
    heads = [path for path in others if path.endswith("/HEAD")]
    place(objects)
    remove(in_the_way)
    place([path for path in others if path not in heads])
    for folder in needed_folders(placed):
        with files.child(folder, create=True):
            pass
    place(heads)
    remove(old_others)
    # A new ref needs none of our locks, and may name any of them.
    now = members(editor, files, family_of(old_objects[0])) if editor.leased and old_objects else []
    if all(p in ours or p in placed or p in done or is_git_object(p) for p in now):
        remove(old_objects[::-1])


def replace_databases(
    editor: edit.Editor,
    files: fs.Folder,
    staged: fs.Folder,
    placed: Mapping[str, str],
    doomed: Collection[str],
    ours: Mapping[str, Seen],
) -> set[str]:
    """Those that git's add-ons keep there. Returns the paths that need nothing more."""
    done: set[str] = set()
    owners = {groups.without_suffix(p) for p in (*placed, *doomed) if not is_git_object(p)}
    for path in sorted(owners):
        is_one = path in placed and read.is_database(staged, placed[path])
        if edit.obstacle(files, path) or not (is_one or read.is_database(files, path)):
            continue
        index, names = groups.index_of(path), (path, groups.log_of(path), groups.journal_of(path))
        with editor.store.staging() as scratch:
            new = {}
            for number, name in enumerate((*names, index)):
                if name in placed or (name in ours and name not in doomed):
                    side, source = (staged, placed[name]) if name in placed else (files, name)
                    if (found := side.stat(source)) is None:
                        raise databases.Changed
                    scratch.write(str(number), side.chunks(source), mode=found.st_mode)
                    new[name] = str(number)
            new_index, old = new.pop(index, None), {e: ours[e] for e in names if e in ours}
            remove_index = partial(_remove_if_seen, editor, files, index, ours.get(index))
            databases.replace(editor, files, path, old, scratch, new, remove_index)
            if new_index:  # It means nothing to SQLite, but the repository's record has it.
                with suppress(fs.Changed):
                    swap.replace(editor, files, index, None, scratch, new_index)
        done.update(names, [index])
    return done


def _remove_if_seen(editor: edit.Editor, files: fs.Folder, path: str, seen: Seen | None) -> None:
    if seen:
        swap.remove(editor, files, path, seen)


def _objects_apart(paths: Collection[str]) -> tuple[list[str], list[str]]:
    """Each in an order in which a file comes after those that it names."""

    def rank(path: str) -> tuple[bool, bool, bool, str]:
        name = posixpath.basename(path)
        is_summary = "/objects/info/" in path or name.startswith("multi-pack-index")
        is_basis = name == "shallow" or name.startswith("sharedindex.")
        return is_summary, name.endswith((".idx", "-chain")), not is_basis, path

    ordered = sorted(paths, key=rank)
    return [*filter(is_git_object, ordered)], [*filterfalse(is_git_object, ordered)]


def tidy(editor: edit.Editor, files: fs.Folder, git: str, removed: Iterable[str]) -> None:
    """Once it is no longer `locked`: remove the folders that `replace` has emptied."""
    _remove_emptied(files, removed)
    if files.is_folder(git) and not files.stat(f"{git}/HEAD"):
        edit.clear(files, git, lambda: not members(editor, files, git))
        edit.sync_parents(files, [git])


def members(editor: edit.Editor, files: fs.Folder, git: str) -> list[str]:
    """Its files, without what isn't memory."""
    return [path for path in read.members(files, git) if places.is_memory(editor.runtime, path)]


def _remove_emptied(files: fs.Folder, removed: Iterable[str]) -> None:
    """An empty folder can mean something to git, such as that a rebase is under way."""
    folders = {top for path in removed for top in places.parents(path) if in_git(top)}
    for folder in sorted(folders, reverse=True):
        if posixpath.basename(folder) not in (".git", "objects", "refs"):
            with suppress(OSError):
                files.rmdir(folder)


def is_our_lock(files: fs.Folder, path: str) -> bool:
    with suppress(OSError):
        return is_git_lock(path) and files.read(path, len(_OUR_LOCK)) == _OUR_LOCK
    return False
