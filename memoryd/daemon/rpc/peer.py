"""Who is calling, and what its paths and pids mean to us."""

import os
import socket
import struct
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from memoryd.client import locations
from memoryd.host.state import processes
from memoryd.model import api
from memoryd.model.errors import UNSEEN_HOME, InvalidArgument, InvalidHome

R = TypeVar("R", bound=api.Request[Any])


@dataclass(frozen=True)
class Caller:
    """The process at the other end of a connection, as the kernel names it."""

    pid: int
    uid: int

    @classmethod
    def of(cls, connection: socket.socket) -> Self:
        pid, uid, _ = struct.unpack(
            "iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        )
        return cls(pid, uid)

    def __str__(self) -> str:
        return f"uid {self.uid} pid {self.pid}"

    @property
    def is_allowed(self) -> bool:
        return self.uid in (0, os.geteuid())

    @cached_property
    def _has_our_pids(self) -> bool:
        return processes.is_in_our_namespace(self.pid)

    def interpret(self, request: R, inodes: dict[str, object]) -> R:
        """The request with absolute paths, and a pid in our own namespace."""
        given = vars(request)
        changes: dict[str, Any] = {
            field.name: self._absolute(field.name, given[field.name])
            for field in api.fields(type(request))
            if field.is_path and given[field.name] is not None
        }
        for name in changes.keys() - {"workdir"}:  # That one only names a project.
            self._require_same(name, changes[name], inodes.get(name))
        if source_home := (given.get("source_home") or "").strip():
            source_home = os.path.expanduser(source_home)
            changes["source_home"] = self._absolute("source_home", source_home)
        if given.get("pid") is not None and not self._has_our_pids:
            changes["pid"] = processes.as_we_see(given["pid"], self.pid)
        return replace(request, **changes) if changes else request  # type: ignore[type-var]

    def _require_same(self, name: str, path: str, told: object) -> None:
        """With a private /tmp, one path can be two folders. Ours would be somebody else's.

        A caller that has neither the path nor its folder can only mean ours.
        """
        theirs = told
        if not told and os.path.exists(seen := f"/proc/{self.pid}/root{path}"):
            theirs = locations.inode(seen)
        if theirs and theirs != locations.inode(path):
            raise (InvalidHome if name == "home" else InvalidArgument)(
                f"{path} is missing or something else {UNSEEN_HOME}. Use a place that isn't "
                "private to this container or unit, or to the daemon's."
            )

    def _absolute(self, name: str, path: str) -> str:
        try:
            if not path or b"\0" in os.fsencode(path):
                raise ValueError
            if os.path.isabs(path):
                return path
            return os.path.join(os.readlink(f"/proc/{self.pid}/cwd"), path)
        except ValueError:
            raise InvalidArgument(f"{name} is empty, or isn't a path.") from None
        except OSError:
            raise InvalidArgument(
                f"{name} is relative, and the daemon can't see the caller's working folder. "
                "Give an absolute path."
            ) from None
