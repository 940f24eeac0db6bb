"""Giving a store's files to the uid that its tasks run as."""

import os
import re

from memoryd import fs
from memoryd.model.errors import InvalidArgument, PermissionDenied


def parse(text: str) -> tuple[int, int]:
    """`UID[:GID]`. As with chown, a missing group (-1) stays as it is."""
    match = re.fullmatch(r"([0-9]{1,10})(?::([0-9]{1,10}))?", text)
    if not match or max(int(match[1]), int(match[2] or 0)) >= 2**32 - 1:
        raise InvalidArgument("an owner is UID or UID:GID, in numbers, such as 10000:10000.")
    uid, gid = int(match[1]), int(match[2] or -1)
    if os.geteuid() != 0 and (uid != os.geteuid() or gid not in (-1, os.getegid())):
        raise PermissionDenied(
            f"only a daemon run by root can give files to {text}. Leave the owner out."
        )
    return uid, gid


def has(folder: fs.Folder, owner: tuple[int, int]) -> bool:
    uid, gid = folder.owner()
    return owner[0] == uid and owner[1] in (-1, gid)


def give(folder: fs.Folder, owner: tuple[int, int]) -> None:
    """The folder itself goes last, so a retry after a crash sees that work is left."""
    if not has(folder, owner):
        for entry in fs.walk(folder):
            folder.chown(entry.path, owner)
        folder.chown("", owner)
