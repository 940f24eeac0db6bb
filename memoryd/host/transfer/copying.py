"""Copying a whole folder that someone may be changing, without missing a file that moves."""

from collections.abc import Callable, Sequence

from memoryd import fs
from memoryd.model.groups import index_of
from memoryd.store.files import read

_TRIES = 3


def copy_folder(
    source: fs.Folder, listing: Callable[[], Sequence[fs.Entry]], staged: fs.Folder, to: str
) -> list[str]:
    """Returns warnings. A listed file that has gone may have been renamed, so it begins again."""
    for attempt in range(_TRIES):
        if attempt:
            fs.remove_tree(staged, to)
        entries = _settled(listing)
        with staged.child(to, create=True) as target:
            done = read.copy(source, entries, target)
        kept = {*done.copied, *map(index_of, done.copied)}
        gone = [e.path for e in entries if e.is_file and e.path not in kept]
        if not (gone := [path for path in gone if not _is_live_log(source, path)]):
            break
    return [
        *(f"{source.join(path)} was moved or removed meanwhile, and is left out." for path in gone),
        *(f"{source.join(path)} kept changing, and may be half-written." for path in done.unsteady),
    ]


def _settled(listing: Callable[[], Sequence[fs.Entry]]) -> Sequence[fs.Entry]:
    """A file that is renamed during a listing may be in it under neither name."""
    entries = listing()
    for _ in range(_TRIES):
        before, entries = entries, listing()
        if {entry.path for entry in entries} == {entry.path for entry in before}:
            break
    return entries


def _is_live_log(source: fs.Folder, path: str) -> bool:
    """A database's log comes and goes. Any other file may have been renamed and renamed back."""
    return source.is_file(path) and read.database_at(source, path) not in (None, path)
