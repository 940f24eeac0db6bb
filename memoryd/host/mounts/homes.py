"""A home: checking it, the links in it, and the hidden names that are ours."""

import os
from collections.abc import Iterable
from contextlib import nullcontext, suppress

from memoryd import fs
from memoryd.fs import linux
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.model.errors import UNSEEN_HOME, HomeBusy, InvalidHome
from memoryd.model.groups import sidecar_names
from memoryd.model.runtimes import Place
from memoryd.store.erase import open_databases
from memoryd.store.files import edit
from memoryd.store.store import Location, Store


def open_home(path: str | os.PathLike[str], state_dir: str) -> fs.Folder:
    real = os.path.realpath(path)
    if os.path.commonpath([real, state_dir]) in (real, state_dir):
        raise InvalidHome(f"{real} overlaps the state folder, {state_dir}. Use another home.")
    try:
        home = fs.Folder.open(real, follow=False)
    except FileNotFoundError:
        raise InvalidHome(
            f"{real} doesn't exist {UNSEEN_HOME}. Make the home first, in a place that isn't "
            "private to the caller's container or unit."
        ) from None
    except NotADirectoryError:
        raise InvalidHome(f"{real} isn't a folder. Use another home.") from None
    linux.copy_up(home.fd)  # Or the first write there would change its identity.
    return home


def hidden(id: str) -> str:
    """A name at the top of a home for something of ours on its way in or out."""
    return f".memoryd-{id}"


def marker(id: str) -> str:
    """The file beside a copy that names its store."""
    return hidden(f"copy-{id}")


def out_of_reach(lease: Lease) -> str:
    """How an erasure names a home that it can't find."""
    return f"the files in {lease.home}, which has moved or can't be read"


def marked_ids(home: fs.Folder) -> list[str]:
    return [name.removeprefix(marker("")) for name in home.names() if name.startswith(marker(""))]


def refuse_inner_home(entries: Iterable[fs.Entry], shown_as: str) -> None:
    """Another task's home below a memory folder would bring its store's files along."""
    for entry in entries:
        folder, _, name = entry.path.rpartition("/")
        if folder and name.startswith(marker("")):
            raise HomeBusy(
                f"{shown_as}/{folder} is a home that holds a copy of a store. Nothing was changed; "
                f"release lease {name.removeprefix(marker(''))}, or use another home."
            )


def own_files(id: str) -> str:
    """Where the home's own memories wait during a readonly mount or a review."""
    return hidden(f"own-{id}")


def being_erased(id: str) -> str:
    """Where a lease's files lie for a moment while another host's erasure takes them."""
    return hidden(f"erasing-{id}")


def look(home: fs.Folder, place: Place) -> str:
    """What is at a place: a `link`, `nothing`, or the `folder` or `file` that belongs there."""
    if (found := home.stat(place.home)) is None:
        if blocker := edit.obstacle(home, place.home):
            raise InvalidHome(f"{home.join(blocker)} isn't a real folder. Move it away.")
        return "nothing"
    kind = fs.Entry(place.home, found).kind
    if kind not in ("symlink", place.kind):
        raise InvalidHome(f"{home.join(place.home)} is a {kind}, where memory goes. Move it away.")
    return "link" if kind == "symlink" else kind


def content(home: fs.Folder, place: Place) -> list[str]:
    """The paths that are there of a place: for a database, its log too."""
    sidecars = sidecar_names(place.home) if place.is_file else []
    return [path for path in (*sidecars, place.home) if home.stat(path)]


def is_real(home: fs.Folder, place: Place) -> bool:
    return home.is_file(place.home) if place.is_file else home.is_folder(place.home)


def target(store: Location, place: Place) -> str:
    return f"{store.files_path}/{place.store}".rstrip("/")


def is_linked(home: fs.Folder, place: Place, store: Location) -> bool:
    return home.link_target(place.home) == target(store, place)


def link(home: fs.Folder, place: Place, store: Store) -> None:
    """Point a place at the store. An old link is replaced, and its target never looked at."""
    if folder := place.folders[1]:
        with store.files() as files, files.child(folder, create=True):
            pass
    if (current := home.link_target(place.home)) == target(store, place):
        return
    if current is not None:
        home.unlink(place.home)
    home.symlink(place.home, target(store, place))


def set_aside(home: fs.Folder, places: list[Place], outcome: Outcome, why: str) -> None:
    """Move files that no store may take out of the next task's way, and say where they are."""
    aside = hidden(f"unsaved-{os.urandom(4).hex()}")
    for place in (each for each in places if is_real(home, each)):
        open_databases.require_closed(home, content(home, place), HomeBusy)
        for path in content(home, place):
            fs.move_tree(home, path, f"{aside}/{path}")
        outcome.leave(home.join(aside), f"holds files that {why}, and that aren't kept.")


def report_gone(lease: Lease, outcome: Outcome, consequence: str) -> None:
    """Say that a lease's home is gone, and name any memory in a folder that has taken its path."""
    outcome.warn(f"The home {lease.home} was removed or moved before the release. {consequence}")
    with suppress(OSError), fs.Folder.open(lease.home or "", follow=False) as successor:
        for place in (each for each in lease.places if is_real(successor, each)):
            path = successor.join(place.home)
            advice = "If it is this task's, `memoryd import` brings it in."
            outcome.leave(path, f"is in a new home, and isn't kept. {advice}")


def has_link(lease: Lease, store: Location) -> bool:
    """Whether the lease's home still has any of its links. Raises if it can't be read."""
    with lease.open_home() or nullcontext() as home:
        return bool(home and any(is_linked(home, place, store) for place in lease.places))


def has_marker(lease: Lease, copy: str) -> bool:
    """Whether the lease's home can be read, and still has that copy's."""
    with suppress(OSError), lease.open_home() or nullcontext() as home:
        return bool(home and home.stat(marker(copy)))
    return False
