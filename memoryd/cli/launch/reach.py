"""Mounting from where the daemon may not see all that we do: a container, or a hardened unit."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from memoryd import fs
from memoryd.cli import api, output, temporary
from memoryd.cli.calls import call
from memoryd.cli.launch import keeper
from memoryd.cli.mounting import call_mount, mount_notices
from memoryd.client import locations
from memoryd.model.errors import UNSEEN_PROCESS, InvalidArgument, InvalidHome


def make_home(given: str | None) -> str:
    """With none given, a new one in the first of the usual places that the daemon can use too."""
    try:
        if given is None:
            return temporary.make_folder("memoryd-home-")
        if not os.path.lexists(given):
            fs.make_folders(os.path.realpath(given))
    except OSError as error:
        raise InvalidHome(f"cannot make a home at {error.filename}: {error.strerror}.") from None
    return given


class Hold(NamedTuple):
    """A lease for a command. It is timed if the daemon can't see that process."""

    mounted: api.host.Mounted
    is_timed: bool


def mount(parameters: dict[str, Any], home: str, pid: int) -> Hold:
    hold = _held(parameters, home, pid)
    mounted = hold.mounted
    if not (unusable := _unusable(mounted)):
        return hold
    call(api.host.Release(lease=mounted.lease))
    output.warn(mount_notices(mounted))
    if others := sorted(unusable - {mounted.path}):
        raise InvalidArgument(
            f"a conversation or a task's socket needs the daemon's {others[0]} here too. "
            "Share the state folder."
        )
    if parameters["mode"]:
        raise InvalidArgument(
            f"the mode {mounted.mode} needs to write to the daemon's {mounted.path} here too. "
            "Use --mode copy."
        )
    return _held(parameters | {"mode": "copy"}, home, pid)


def _unusable(mounted: api.host.Mounted) -> set[str]:
    """The state folder may be missing here, be another one, or be bound read-only."""
    inodes = getattr(mounted, "inodes", {})  # An older daemon gives none.
    written = {*inodes, mounted.path} if mounted.mode in ("link", "direct") else set(inodes)
    written.discard(os.path.dirname(getattr(mounted, "socket", None) or ""))
    return {*locations.unseen(inodes), *(path for path in written if not _is_writable(path))}


def _is_writable(folder: str) -> bool:
    return os.path.isdir(folder) and not os.statvfs(folder).f_flag & os.ST_RDONLY


def _held(parameters: dict[str, Any], home: str, pid: int) -> Hold:
    try:
        return Hold(call_mount(**parameters, home=home, pid=pid), is_timed=False)
    except InvalidArgument as error:
        if UNSEEN_PROCESS not in str(error):
            raise
    return Hold(call_mount(**parameters, home=home, ttl_seconds=keeper.TTL), is_timed=True)
