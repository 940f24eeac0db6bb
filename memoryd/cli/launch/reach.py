"""Mounting from where the daemon may not see all that we do: a container, or a hardened unit."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from memoryd import fs
from memoryd.cli import api, output, temporary
from memoryd.cli.calls import call
from memoryd.cli.launch import keeper
from memoryd.cli.mounting import call_mount, mount_notices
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
    if hold.mounted.mode == "link" and not os.path.isdir(hold.mounted.path):
        # The link leads into the state folder, which we don't have.
        call(api.host.Release(lease=hold.mounted.lease))
        if parameters["mode"]:
            raise InvalidArgument(f"a link needs {hold.mounted.path} here too. Use --mode copy.")
        output.warn(mount_notices(hold.mounted))
        return _held(parameters | {"mode": "copy"}, home, pid)
    return hold


def _held(parameters: dict[str, Any], home: str, pid: int) -> Hold:
    try:
        return Hold(call_mount(**parameters, home=home, pid=pid), is_timed=False)
    except InvalidArgument as error:
        if UNSEEN_PROCESS not in str(error):
            raise
    return Hold(call_mount(**parameters, home=home, ttl_seconds=keeper.TTL), is_timed=True)
