"""Whose the files in a home are, once the lease that was there has lapsed.

While a lease is live, whatever is at its places is its task's. After that a surviving child may
write there, or the runner may clear the home and put the next task's files in. A file's identity
tells some of these apart: a folder that was made anew is no longer the one that we left.
"""

from contextlib import suppress
from enum import Enum, auto
from itertools import islice

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.table import Copy, State
from memoryd.host.state.lease import Lease
from memoryd.model.runtimes import Place

_SAMPLE = 16
"""How many files of a folder are known by their identity."""


class Provenance(Enum):
    """What the files at a lease's places are."""

    LEASED = auto()
    """The lease has covered them until now, so they are its task's whatever has become of them."""
    TASKS = auto()
    """They are what its task left, or there are none."""
    OTHERS = auto()
    """The home was cleared out, marker and all, and they came afterwards."""
    UNCERTAIN = auto()
    """They took the place of what we left, and either could have put them there."""


def of_link(lease: Lease, home: fs.Folder) -> Provenance:
    """An agent that replaces its link leaves just what a runner does that fills the home anew."""
    return Provenance.UNCERTAIN if has_files(lease, home) else Provenance.TASKS


def has_files(lease: Lease, home: fs.Folder) -> bool:
    """Real ones, at the lease's places."""
    return any(_files(home, place, 1) for place in lease.places if homes.is_real(home, place))


def of_copy(copy: Copy, home: fs.Folder) -> Provenance:
    if copy.state in (State.MAKING, State.CLEARED):
        return Provenance.TASKS
    filled = [place for place in copy.lease.places if _files(home, place, 1)]
    kept = [place for place in filled if is_known(copy, home, place.home)]
    if filled and not kept and not home.stat(homes.marker(copy.id)):
        return Provenance.OTHERS
    for place in filled:
        if place not in kept:
            return Provenance.UNCERTAIN
        had = [path for path in copy.identities if path.startswith(f"{place.home}/")]
        if not (place.is_file or any(is_known(copy, home, path) for path in had)):
            return Provenance.UNCERTAIN  # The folder was empty or emptied, and then filled.
    return Provenance.TASKS


def is_known(copy: Copy, home: fs.Folder, path: str) -> bool:
    return home.has_identity(copy.identities.get(path), path)


def identities(lease: Lease, home: fs.Folder) -> dict[str, str]:
    """Of what is at its places now."""
    return {
        path: identity
        for place in lease.places
        for path, identity in identities_at(home, place).items()
    }


def identities_at(folder: fs.Folder, place: Place) -> dict[str, str]:
    found = {}
    for path in place.home, *_files(folder, place, _SAMPLE):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            found[path] = folder.identity(path)
    return found


def _files(home: fs.Folder, place: Place, most: int) -> list[str]:
    """The first few at a place. What can't be read counts, since it may hold some."""
    if not home.is_folder(place.home):
        return [place.home] if home.is_file(place.home) else []
    unreadable: list[str] = []
    try:
        with home.child(place.home) as folder:
            entries = fs.walk(
                folder, prefix=f"{place.home}/", on_error=lambda path, _: unreadable.append(path)
            )
            found = list(islice((entry.path for entry in entries if entry.is_file), most))
    except FileNotFoundError:
        return []
    except PermissionError:
        return [place.home]
    return found or unreadable[:most]
