"""Copying a whole folder that someone may be changing, without missing a file that moves."""

from collections.abc import Callable, Sequence
from functools import partial

from memoryd import fs
from memoryd.model.errors import StoreBusy
from memoryd.model.groups import in_git, index_of, with_families
from memoryd.store.files import edit, read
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
        return Scan([e for e in listing() if not (in_git(e.path) and e.path.endswith(".lock"))])

    scans = Scans(scan_once, source, [""] if is_recursive else [], follows_writes=False)
    unsteady: set[str] = set()
    gone: list[fs.Entry] = []
    with staged.child(to, create=True) as target:
        for scan, new in scans:
            due = _make_room(target, scan, new)
            done = read.copy(source, due, target)
            unsteady = {path for path in unsteady - done.copied.keys() if target.is_file(path)}
            unsteady.update(done.unsteady)
            kept = {*done.copied, *map(index_of, done.copied)}
            gone = [e for e in due if e.is_file and e.path not in kept]
            gone = [e for e in gone if not _is_log(target, e.path)]
            for entry in gone:
                scans.miss(entry)
        _require_whole(scans, source)
        for entry in scan.entries:
            if entry.is_folder and f"/{entry.path}".endswith("/.git/objects"):
                with source.child(entry.path) as objects, target.child(entry.path) as copy:
                    _add_later_objects(objects, copy)
    passed = [entry.path for entry in gone if not in_git(entry.path)]
    return [
        *(f"{source.join(path)} came and went meanwhile, and is left out." for path in passed),
        *(f"{source.join(p)} kept changing, and may be half-written." for p in sorted(unsteady)),
    ]


def _require_whole(scans: Scans, source: fs.Folder) -> None:
    if not scans.is_whole:
        raise StoreBusy(
            f"files keep being moved or removed in {source.path}, so one could be left out. "
            "Try again when that has stopped."
        )


def _add_later_objects(objects: fs.Folder, copy: fs.Folder) -> None:
    """A ref that was copied after the listing may name a newer commit. Git wrote that first."""
    scans = Scans(partial(Scan.of, objects), objects, [""], follows_writes=False)
    for _, new in scans:
        missing = [e for e in new if (e.is_file or e.is_folder) and not copy.stat(e.path)]
        copied = read.copy(objects, missing, copy).copied
        for entry in (each for each in missing if each.is_file and each.path not in copied):
            scans.miss(entry)
    _require_whole(scans, objects)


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
