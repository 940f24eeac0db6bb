"""Checking a home, and the links in it."""

import os

from memoryd import fs
from memoryd.model.errors import InvalidHome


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


def look(home: fs.Folder, path: str) -> str:
    """What is where memory goes: a `link`, a `folder` or `nothing`."""
    if (found := home.stat(path)) is None:
        return "nothing"
    kind = fs.Entry(path, found).kind
    if kind not in ("symlink", "folder"):
        raise InvalidHome(f"{home.join(path)} is a {kind}, where memory goes. Move it away.")
    return "link" if kind == "symlink" else "folder"


def link(home: fs.Folder, path: str, target: str) -> None:
    """Point the path at the target. An old link is replaced, and its target never looked at."""
    if (current := home.link_target(path)) == target:
        return
    if current is not None:
        home.unlink(path)
    home.symlink(path, target)
