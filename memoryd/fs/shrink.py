"""Making a file's content shorter in place, so that descriptors which are open on it stay good."""

import os
import stat
from collections.abc import Callable
from contextlib import ExitStack

from memoryd.fs import in_place
from memoryd.fs.folder import Folder, NotRegular, staged_name
from memoryd.fs.tree import Changed

_TRIES = 5

Shorten = Callable[[bytes], bytes | None]


def shrink(folder: Folder, path: str, shorten: Shorten) -> bytes | None:
    """Durably give a file what `shorten` makes of its content, unless that is None.

    If someone has the file open it keeps its length, since a writer's offset must stay right. The
    difference is then a last line of spaces. Returns that padding, or None if nothing was written.
    """
    if (found := folder.stat(path)) is None or not stat.S_ISREG(found.st_mode):
        with folder.reach(path):
            raise NotRegular
    with ExitStack() as stack:
        try:
            file = stack.enter_context(in_place.opened(folder, path))
        except PermissionError:
            return _replace(folder, path, found, shorten)
        if (found := file.stat()).st_nlink > 1:  # Its other names may lie outside the folder.
            return _replace(folder, path, found, shorten)
        return _in_place(file, folder.join(path), shorten)


def _in_place(file: in_place.File, shown: str, shorten: Shorten) -> bytes | None:
    for _ in range(_TRIES):
        old = file.read(0, file.stat().st_size)
        if (new := shorten(old)) is None:
            return None
        is_alone = file.hold_off_openers()
        try:
            if file.read(0, len(old)) != old:
                continue
            padding = b"\n".rjust(len(old) - len(new)) if len(new) < len(old) else b""
            if is_alone:
                new += file.read(len(old), file.stat().st_size)  # What was appended meanwhile.
            # Every old byte is written over first, so a crash before the truncation leaves none.
            file.write(0, new + padding)
            if is_alone:
                file.set_size(len(new))
        finally:
            if is_alone:
                file.let_in()
        file.sync()
        return b"" if is_alone else padding
    raise Changed(shown)


def _replace(folder: Folder, path: str, found: os.stat_result, shorten: Shorten) -> bytes | None:
    if (new := shorten(folder.read(path))) is None:
        return None
    parent = path.rpartition("/")[0]
    temporary = os.path.join(parent, staged_name())
    try:
        folder.write(temporary, [new], mode=found.st_mode)
        folder.chown(temporary, (found.st_uid, found.st_gid))
        folder.publish(temporary, folder, path, replace=True)
    finally:
        folder.unlink(temporary)
    return b""
