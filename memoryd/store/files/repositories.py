"""Completing the copy of a git repository in which a task may be committing.

A ref that was copied after the listing may name a newer commit. Git writes a commit's objects
before the ref, so the objects that are there afterwards make the copy sound.
"""

from collections.abc import Iterable

from memoryd import fs
from memoryd.model.groups import is_git_lock
from memoryd.store.files import read
from memoryd.store.files.scans import Scans
from memoryd.store.store import Scan


def object_folders(entries: Iterable[fs.Entry]) -> list[str]:
    return [e.path for e in entries if e.is_folder and f"/{e.path}".endswith("/.git/objects")]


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
