"""Copying or replacing a git repository in which a task may be running git.

A copy is sound if the refs and the index rested while it was made, and it has the objects that were
there afterwards, since git writes a commit's objects before the ref. A repository is replaced under
git's own locks, so that a task's command either ends first or fails with git's usual message.
"""

import posixpath
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from memoryd import fs
from memoryd.model.groups import family_of, in_git, is_git_lock, is_git_object
from memoryd.store.files import edit, places, read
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


@contextmanager
def locked(editor: edit.Editor, files: fs.Folder, git: str, paths: Iterable[str]) -> Iterator[bool]:
    """Keep git from changing these paths of a `.git` folder. Yields False if it is doing so now."""
    if not (editor.leased and in_git(git) and files.is_folder(git)):
        yield True
        return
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
    stack.callback(files.unlink, lock)
    return True


def remove_emptied(files: fs.Folder, removed: Iterable[str]) -> None:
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
