"""Copying a whole folder that someone may be changing, without missing a file that moves."""

from collections.abc import Callable, Sequence

from memoryd import fs
from memoryd.model.groups import in_git, index_of, is_git_lock, with_families
from memoryd.store.files import edit, read, repositories
from memoryd.store.files.scans import Scans
from memoryd.store.store import Scan


def copy_folder(
    source: fs.Folder,
    listing: Callable[[], Sequence[fs.Entry]],
    staged: fs.Folder,
    to: str,
    *,
    is_recursive: bool = True,
) -> list[str]:
    """Returns warnings. Raises StoreBusy rather than leave out a file that keeps moving."""

    def scan_once() -> Scan:
        return Scan([e for e in listing() if not is_git_lock(e.path)])

    scans = Scans(scan_once, source, [""] if is_recursive else [], follows_writes=False)
    unsteady: set[str] = set()
    gone: list[fs.Entry] = []
    with staged.child(to, create=True) as target:
        for scan, new in scans:
            scans.follows_writes = bool(repositories.state(scan))
            due = _make_room(target, scan, new)
            done = read.copy(source, due, target)
            unsteady = {path for path in unsteady - done.copied.keys() if target.is_file(path)}
            unsteady.update(done.unsteady)
            kept = {*done.copied, *map(index_of, done.copied)}
            gone = [e for e in due if e.is_file and e.path not in kept]
            gone = [e for e in gone if not _is_log(target, e.path)]
            for entry in gone:
                scans.miss(entry)
        scans.require_whole()
        state = repositories.state(scan)
        is_restless = state and not scans.has_rested and state != repositories.state(scan_once())
        for path in repositories.object_folders(scan.entries):
            with source.child(path) as objects, target.child(path) as copy:
                repositories.add_later_objects(objects, copy)
    passed = [entry.path for entry in gone if not in_git(entry.path)]
    return [
        *([repositories.restless(source)] if is_restless else []),
        *(f"{source.join(path)} came and went meanwhile, and is left out." for path in passed),
        *(f"{source.join(p)} kept changing, and may be half-written." for p in sorted(unsteady)),
    ]


def _make_room(target: fs.Folder, scan: Scan, new: list[fs.Entry]) -> list[fs.Entry]:
    """Remove what an earlier pass copied and the source no longer has. Returns what is to copy."""
    if not (copied := {entry.path: entry.kind for entry in fs.walk(target)}):
        return scan.entries
    kinds = {entry.path: entry.kind for entry in scan.entries}
    changed = {path for path, _ in kinds.items() ^ copied.items()}
    changed.update(entry.path for entry in new if entry.is_file)
    # An old log must never meet a newer database.
    changed |= with_families(path for path in changed if not in_git(path))
    for path in (outdated := sorted(changed & copied.keys())):
        fs.remove_tree(target, path)
    edit.sync_parents(target, outdated)
    return [entry for entry in scan.entries if target.stat(entry.path) is None]


def _is_log(target: fs.Folder, path: str) -> bool:
    """A database's log comes and goes, and the copy of its database has what it held."""
    return read.database_at(target, path) not in (None, path)
