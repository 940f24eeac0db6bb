"""What an erasure names in a home but leaves there, since it is no store's."""

import posixpath
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from functools import partial

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.table import CopyTable
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.model.erasing.content import Content
from memoryd.model.runtimes import TRANSCRIPTS, Place
from memoryd.programs.base import is_ours
from memoryd.programs.strays import matching
from memoryd.store.erase.plan import Plan

_MOST_HOMES = 5
"""Of those that are away, so many are named. There may be thousands, most of them removed."""


def name_backups(plan: Plan, lease: Lease) -> None:
    """Those that an editor or `sed -i.bak` has left beside a place that is a single file."""
    with suppress(OSError):  # A home that can't be read is named as that.
        if (home := lease.open_home()) is None:
            return
        with home:
            for place in (each for each in lease.places if each.is_file):
                plan.not_reached += [
                    f"{home.join(path)}, which lies beside the store's file and may be its backup"
                    for path in _beside(home, place)
                    if _is_concerned(plan, home, place, path)
                ]


def _beside(home: fs.Folder, place: Place) -> Iterator[str]:
    """The files whose names have the place's in them, or its name with another ending."""
    parent, name = posixpath.split(place.home)
    stem, own = posixpath.splitext(name)[0], homes.content(home, place)
    for other in sorted(_names(home, parent)):
        path = posixpath.join(parent, other)
        is_alike = name in other or other.startswith(f"{stem}.")
        if is_alike and path not in own and home.is_file(path):
            yield path


def _names(home: fs.Folder, parent: str) -> list[str]:
    if not parent:
        return list(home.names())
    if not home.is_folder(parent):
        return []
    with home.child(parent) as folder:
        return list(folder.names())


def _is_concerned(plan: Plan, home: fs.Folder, place: Place, path: str) -> bool:
    if (text := plan.selection.text) is None:
        return plan.selection.everything or plan.takes(place.store)
    try:
        return text.is_in(Content(path, partial(home.chunks, path)))
    except PermissionError:
        return True


def name_what_is_set_aside(plan: Plan, unsaved: Iterator[str]) -> None:
    """No store took those files, since they may be anyone's."""
    for path in unsaved:
        if f"/{homes.hidden('unsaved-')}" in path and posixpath.lexists(path):
            plan.not_reached.append(f"the files that were set aside in {path}")


def name_left_files(plan: Plan, leases: Leases, copies: CopyTable) -> None:
    """Nothing tells a home that is away from one that was removed, or whose its files are later.

    A copy that is still on record is searched or named like any other.
    """
    away = []
    for lease in leases.with_left_files(plan.store):
        is_given_up = copies.find(lease.id) is None
        try:
            with lease.open_home() or nullcontext() as home:
                if home is None:
                    if is_given_up:
                        away.append(lease.home or "")
                elif is_given_up and home.stat(homes.marker(lease.id)):
                    plan.not_reached.append(f"the copy in {home.path}, which no lease has any more")
                elif is_ours(home, lease.runtime.prompt) and not leases.live_in(home):
                    plan.not_reached.append(f"the prompt {home.join(lease.runtime.prompt)}")
        except OSError:
            plan.not_reached.append(homes.out_of_reach(lease))
    if away := list(dict.fromkeys(away)):
        more = f" and {len(away) - _MOST_HOMES:,} more" if len(away) > _MOST_HOMES else ""
        plan.not_reached.append(
            "the files in homes that went before their leases ended, if they were only moved: "
            f"{', '.join(away[:_MOST_HOMES])}{more}"
        )


def name_lost_shares(plan: Plan, leases: Leases) -> None:
    """Only the task's own lease still tells of such a copy."""
    for lease in leases.with_lost_share_of(plan.store):
        if homes.has_marker(lease, lease.companions[str(plan.store)]):
            plan.not_reached.append(f"the copy in {lease.home}, which no lease has any more")


def name_transcripts(plan: Plan, leases: list[Lease]) -> None:
    """They are the program's own files, in a home that is the runner's to remove."""
    for lease in {each.home: each for each in leases}.values():
        with suppress(OSError), lease.open_home() or nullcontext() as home:
            if home is None:
                continue
            patterns = *lease.runtime.transcripts, f"{TRANSCRIPTS}/{lease.name.key}"
            found = (path for each in patterns for path in matching(home, each))
            if any(not home.link_target(path) for path in found):
                plan.not_reached.append(f"the program's transcripts in {lease.home}")
