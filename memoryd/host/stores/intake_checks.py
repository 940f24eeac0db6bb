"""Looking over a folder of someone else's before its files are taken in."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import BinaryIO

from memoryd import fs
from memoryd.host.state import processes
from memoryd.model.errors import CannotMigrate, HomeBusy, InvalidSource, LimitExceeded
from memoryd.model.settings import Limits
from memoryd.model.units import show_size


def survey(
    source: fs.Folder,
    limits: Limits,
    only: list[str] | None = None,
    *,
    special: list[str] | None = None,
) -> list[fs.Entry]:
    """Its files and folders, or `only` these. Anything else is refused, or listed in `special`."""
    named = (fs.Entry(name, found) for name in only or () if (found := source.stat(name)))
    entries: list[fs.Entry] = []
    size, device = 0, os.fstat(source.fd).st_dev
    try:
        for entry in named if only else fs.walk(source, max_depth=limits.migration_depth):
            if entry.is_folder and entry.stat.st_dev != device:
                raise _unfit(source.join(entry.path), "is a mount point")
            if entry.is_file or entry.is_folder:
                entries.append(entry)
                size += entry.stat.st_size if entry.is_file else 0
            elif special is None:
                raise _unfit(source.join(entry.path), f"is a {entry.kind}")
            else:
                special.append(entry.path)
            check_limits(source.path, len(entries), size, limits)
    except fs.TooDeep:
        raise too_much(source.path, f"{limits.migration_depth} levels", "depth") from None
    except PermissionError as error:
        raise unreadable(error) from None
    return entries


@contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    """A file that the user named."""
    parent, name = os.path.split(path)
    if not os.path.isfile(path):
        fault = "isn't a regular file" if os.path.lexists(path) else "doesn't exist"
        raise InvalidSource(f"{path} {fault}, or the daemon's user can't reach it.")
    with fs.Folder.open(parent) as folder, folder.reading(name) as file:
        yield file


def size_on_disk(entries: Sequence[fs.Entry]) -> int:
    """About what a copy takes, in whole blocks."""
    return sum(-(-entry.stat.st_size // 4096) * 4096 for entry in entries)


def check_limits(source: str, count: int, size: int, limits: Limits) -> None:
    if count > limits.migration_files:
        raise too_much(source, f"{limits.migration_files:,} files and folders", "files")
    if size > limits.migration_size:
        raise too_much(source, show_size(limits.migration_size), "size")


def refuse_writers(source: fs.Folder, entries: Sequence[fs.Entry], shown_as: str) -> None:
    """A file that is open for writing could still grow after we have copied and removed it."""
    try:
        answers = {entry.path: _has_writer(source, entry) for entry in entries if entry.is_file}
    except PermissionError as error:
        raise unreadable(error) from None
    if all(answer is False for answer in answers.values()):
        return
    writers = processes.writers_below(source.path)
    for path, answer in answers.items():
        if answer or path in writers:
            raise HomeBusy(
                f"{writers.get(path, 'a process')} has {shown_as}/{path} open for writing. "
                "Nothing was removed; stop that process and retry."
            )


def _has_writer(source: fs.Folder, entry: fs.Entry) -> bool | None:
    try:
        return source.has_writer(entry.path)
    except FileNotFoundError:
        return False


def unreadable(error: OSError) -> CannotMigrate:
    return CannotMigrate(
        f"{error.filename} can't be read: {error.strerror}. "
        "Nothing was removed; make it readable, or move it away, and retry."
    )


def too_much(source: str, limit: str, setting: str) -> LimitExceeded:
    return LimitExceeded(
        f"{source} holds more than {limit}. Nothing was changed; move out what isn't memory, "
        f"or raise limits.migration_{setting}."
    )


def _unfit(path: str, fault: str) -> CannotMigrate:
    return CannotMigrate(
        f"{path} {fault}, and only regular files and folders can be taken in. "
        "Nothing was changed; move it away and retry."
    )
