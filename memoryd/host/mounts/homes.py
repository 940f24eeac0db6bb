"""Checking a home, and the links in it."""

import os

from memoryd import fs
from memoryd.model.errors import InvalidHome
from memoryd.model.groups import sidecar_names
from memoryd.model.runtimes import Place
from memoryd.store.files import edit
from memoryd.store.store import Store


def open_home(path: str | os.PathLike[str], state_dir: str) -> fs.Folder:
    real = os.path.realpath(path)
    if os.path.commonpath([real, state_dir]) in (real, state_dir):
        raise InvalidHome(f"{real} overlaps the state folder, {state_dir}. Use another home.")
    try:
        return fs.Folder.open(real, follow=False)
    except FileNotFoundError:
        raise InvalidHome(f"{real} doesn't exist. Make the home first.") from None
    except NotADirectoryError:
        raise InvalidHome(f"{real} isn't a folder. Use another home.") from None


def hidden(id: str) -> str:
    """A name at the top of a home for something of ours on its way in or out."""
    return f".memoryd-{id}"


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


def target(store: Store, place: Place) -> str:
    return f"{store.files_path}/{place.store}".rstrip("/")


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
