"""A user's own folder for an agent program, and the checkouts that `run` must leave whole."""

import glob
import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from memoryd import fs
from memoryd.model.errors import InvalidHome
from memoryd.model.runtimes import GENERIC, Place, Runtime, is_below
from memoryd.programs import program_of


class OwnFolder(NamedTuple):
    """Where the user has a program's login and settings."""

    path: str
    is_usual: bool
    """Whether no variable chose it, so that the files in HOME go with it."""


def _candidates(runtime: Runtime) -> Iterator[OwnFolder]:
    for pattern in runtime.own_folder:
        variables = re.findall(r"\$\{?(\w+)", pattern)
        if all(os.environ.get(name) for name in variables):
            path = os.path.expanduser(os.path.expandvars(pattern))
            yield OwnFolder(os.path.abspath(path), not variables)


def find(name: str, runtime: Runtime, home: str, arguments: Sequence[str]) -> OwnFolder | None:
    if (usual := next(_candidates(runtime), None)) is None:
        return None
    return usual._replace(path=program_of(name).own_folder(usual.path, home, arguments))


def leads_to_store(target: str) -> bool:
    return bool(re.search(r"/stores/.+/files(/|$)", target))


def refuse_stripping(
    home: fs.Folder, places: Sequence[Place], name: str, store: str, known: Mapping[str, Runtime]
) -> None:
    """A mount moves what is at its places into the store, which suits only a throw-away home."""
    filled = [place.home for place in places if _has_content(home, place.home)]
    if not filled:
        return
    # The copy that an earlier task left isn't the user's, unless the user's files wait behind it.
    names = home.names()
    has_copy = any(each.startswith(".memoryd-copy-") for each in names)
    is_copy = has_copy and not any(each.startswith(".memoryd-own-") for each in names)
    owner = None if is_copy else _owner(home, filled, known)
    if owner:
        whose = f"your own folder for {known[owner].program or owner}"
    elif _is_in_checkout(home, filled, counts_untracked=not is_copy):
        whose = "a git checkout"
    else:
        return
    runtime = (owner or name) if name == GENERIC else name
    source = [home.join(filled[0])] if runtime == GENERIC else [home.path, "--runtime", runtime]
    command = shlex.join(["memoryd", "import", store, *source])
    raise InvalidHome(
        f"{home.join(filled[0])} is part of {whose}, and would be moved out of it. Nothing was "
        f"changed. To start from a copy of it, run `{command}`, and then this "
        "command without --home."
    )


def _has_content(home: fs.Folder, path: str) -> bool:
    if target := home.link_target(path):
        return not leads_to_store(target)
    if home.is_folder(path):
        with home.child(path) as folder:
            return bool(folder.names())
    return home.is_file(path)


def _owner(home: fs.Folder, paths: Sequence[str], known: Mapping[str, Runtime]) -> str | None:
    """The runtime whose own folder holds any of them."""
    for name, runtime in known.items():
        for own, _ in _candidates(runtime):
            is_hidden = os.path.basename(own).startswith(".")
            profiles = glob.glob(f"{glob.escape(own)}-*") if is_hidden else []
            for folder in own, *profiles, *program_of(name).other_folders(own):
                if any(is_below(home.join(path), os.path.realpath(folder)) for path in paths):
                    return name
    return None


def _is_in_checkout(home: fs.Folder, paths: Sequence[str], *, counts_untracked: bool) -> bool:
    """At the top of one, any file counts. Below that, a runner may have its homes."""
    if counts_untracked and (home.is_file(".git") or home.is_file(".git/index")):
        return True
    # A repository's own settings could name a program to run.
    git = "git", "-c", "core.fsmonitor=false", "-c", "safe.directory=*", "--literal-pathspecs"
    env = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
    try:
        listed = subprocess.run(
            [*git, "ls-files", "--", *paths], cwd=home.path, env=env, capture_output=True
        )
    except FileNotFoundError:
        return False
    return bool(listed.stdout)
