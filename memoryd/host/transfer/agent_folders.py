"""Finding the memory in a program's own folder, which also holds its login and its transcripts."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from memoryd import fs
from memoryd.model.errors import InvalidSource
from memoryd.model.runtimes import GENERIC, SLUG, Place, Runtime
from memoryd.programs import program_of, strays
from memoryd.programs.own_memory import paths_of


def runtime_of(source: fs.Folder, given: str, known: Mapping[str, Runtime]) -> str | None:
    """The one whose own folder it is or lies in: by a name such as `.codex`, or else by a login.

    `given` is its path before any link was followed.
    """
    for part in reversed(f"{source.path}/{given}".split("/")):
        for name, runtime in known.items():
            if _is_named(part, runtime):
                return name
    found = [name for name, runtime in known.items() if _has_login(source, name, runtime)]
    if len(found) > 1:
        raise InvalidSource(
            f"it seems to be a program's own folder, with its login. Say whose, with --runtime "
            f"{' or '.join(found)}. With --runtime generic, all of it is imported."
        )
    return next(iter(found), None)


def _is_named(part: str, runtime: Runtime) -> bool:
    """A second profile's folder has a suffix, as in `.openclaw-work`."""
    return f"~/{part.partition('-')[0]}" in runtime.own_folder


def _has_login(source: fs.Folder, name: str, runtime: Runtime) -> bool:
    """A file such as `.env` may also be among notes, so it takes a second sign."""
    if any(map(source.stat, program_of(name).settings_with_keys)):
        return True
    has_settings = any(map(source.stat, runtime.settings[:1]))
    has_memory = any(paths_of(source, name, runtime, p) for p in runtime.paths if not p.store)
    return any(map(source.stat, runtime.login)) and (has_settings or has_memory)


def project_place(source: fs.Folder, runtime: Runtime) -> Place | None:
    """If it is one project's memory, which has a folder of its own in a store."""
    places = (each for each in runtime.paths if each.store and re.search(SLUG, each.home))
    return next(
        (e for e in places if fnmatchcase(source.path, re.sub(SLUG, "*", f"*/{e.home}"))), None
    )


def places_in(
    source: fs.Folder, given: str, name: str, runtime: Runtime, warnings: list[str]
) -> list[Place] | None:
    """Where it has the runtime's memory. None if it is a plain folder of memory, to take whole."""
    found = {place: paths_of(source, name, runtime, place) for place in runtime.paths}
    is_own = any(_is_named(os.path.basename(path), runtime) for path in (source.path, given))
    is_own |= any(map(source.stat, (*runtime.login, *program_of(name).settings_with_keys)))
    is_laid_out = any(p != each.store or not runtime.memory for each in found for p in found[each])
    is_memory = bool(runtime.memory) and source.is_file("MEMORY.md")
    if name == GENERIC or not (is_own or (is_laid_out and not is_memory)):
        return None
    if links := [path for paths in found.values() for path in paths if source.link_target(path)]:
        raise InvalidSource(
            f"{source.join(links[0])} is a link. Import what it leads to by itself."
        )
    places = [
        replace(place, home=paths[0])
        for place, paths in found.items()
        if len(paths) == 1 and not place.option
    ]
    # One for each project, where a store has only one.
    others = [path for paths in found.values() if len(paths) > 1 for path in paths]
    others += [p for p in strays.find(source, runtime, 0) if not strays.is_setting(runtime, p)]
    others = [path for path in dict.fromkeys(others) if all(e.home != path for e in places)]
    listed = ", ".join(map(source.join, others[:9]))
    advice = f" Import one of these by itself: {listed}." if others else ""
    if not places:
        raise InvalidSource(
            f"it is a folder of {name}'s, with no memory that a store can take as it is.{advice}"
        )
    taken = ", ".join(place.home for place in places)
    warnings.append(
        f"{source.path} is read as a folder of {name}'s, so only its memory is taken: {taken}."
        + advice
    )
    return places
