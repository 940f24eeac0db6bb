"""Copying a whole folder that someone may be changing, without missing a file that moves."""

from collections.abc import Callable, Sequence

from memoryd import fs
from memoryd.model.groups import index_of
from memoryd.store.files import read
from memoryd.store.files.listing import Listings

_TRIES = 3
_LISTINGS = 5


def copy_folder(
    source: fs.Folder, listing: Callable[[], Sequence[fs.Entry]], staged: fs.Folder, to: str
) -> list[str]:
    """Returns warnings. A listed file that has gone may have been renamed, so it begins again."""
    for attempt in range(_TRIES):
        if attempt:
            fs.remove_tree(staged, to)
        entries, is_whole = _settled(source, listing)
        with staged.child(to, create=True) as target:
            done = read.copy(source, entries, target)
        kept = {*done.copied, *map(index_of, done.copied)}
        gone = [e.path for e in entries if e.is_file and e.path not in kept]
        if not (gone := [path for path in gone if not _is_live_log(source, path)]):
            break
    warnings = [
        *(f"{source.join(path)} was moved or removed meanwhile, and is left out." for path in gone),
        *(f"{source.join(path)} kept changing, and may be half-written." for path in done.unsteady),
    ]
    if not is_whole:
        warnings.append(f"Files kept being made or moved in {source.path}, so one may be left out.")
    return warnings


def _settled(
    source: fs.Folder, listing: Callable[[], Sequence[fs.Entry]]
) -> tuple[Sequence[fs.Entry], bool]:
    """The entries, and whether they are surely all."""
    listings = Listings(source)
    for _ in range(_LISTINGS):
        listings.begin()
        if listings.is_whole(entries := listing()):
            return entries, True
    return entries, False


def _is_live_log(source: fs.Folder, path: str) -> bool:
    """A database's log comes and goes. Any other file may have been renamed and renamed back."""
    return source.is_file(path) and read.database_at(source, path) not in (None, path)
