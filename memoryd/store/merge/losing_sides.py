"""The sides that lost a conflict. They are kept for a while, since deciding must not destroy.

conflicts/resolved/TIME-.../conflict    the conflict itself
conflicts/resolved/TIME-.../replaced    the live files that made way for it
conflicts/resolved/TIME-.../uptime      the boot, and how far into it, if that is known

An erasure sets live files aside here too, for a moment. See `erasing`.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.store.store import Location, Store

FOLDER = "conflicts/resolved"
_ERASING = "erasing"


@dataclass(frozen=True)
class Moment:
    """A time by the date, and by a clock that can't be set."""

    date: float
    boot: str = ""
    uptime: float = 0

    def since(self, earlier: "Moment") -> float:
        """Within one boot the time must really have passed: a jump of the date isn't enough."""
        by_date = self.date - earlier.date
        return min(by_date, self.uptime - earlier.uptime) if self.boot == earlier.boot else by_date


def begin(store: Store, now: Moment, label: str) -> str:
    """A new place for losing sides, as a path below the store's folder."""
    path = beside(named(now.date, label))
    if now.boot:
        with store.folder() as folder:
            folder.write(f"{path}/uptime", [f"{now.boot} {now.uptime}".encode()], sync=False)
    return path


def named(date: float, label: str) -> str:
    """How the places for one decision's sides begin."""
    return f"{FOLDER}/{int(date)}-{label}"


def beside(path: str) -> str:
    """Another place, which expires with that one."""
    return f"{path}-{os.urandom(2).hex()}"


@contextmanager
def erasing(store: Store, now: float) -> Iterator[fs.Folder]:
    """An empty folder, which goes when the block ends well."""
    path = begin(store, Moment(now), _ERASING)
    with store.folder() as top:
        with top.child(f"{path}/replaced", create=True) as folder:
            yield folder
        fs.remove_tree(top, path)
        top.sync(FOLDER)


def decision_of(holder: str) -> str | None:
    """The place that has this side, if a decision put it there."""
    path = holder.rpartition("/")[0]
    return path if path.startswith(f"{FOLDER}/") and f"-{_ERASING}-" not in path else None


def oldest(store: Location) -> float | None:
    """The date of the first that is still kept."""
    try:
        return min(_dates(os.listdir(f"{store.path}/{FOLDER}")).values(), default=None)
    except FileNotFoundError:
        return None


def drop_expired(store: Store, now: Moment, grace: float) -> None:
    with store.folder() as top:
        if not top.is_folder(FOLDER):
            return
        with top.child(FOLDER) as folder:
            for name, date in _dates(folder.names()).items():
                if now.since(_moment(folder, name, date)) > grace:
                    fs.remove_tree(folder, name)
            folder.sync()


def _dates(names: list[str]) -> dict[str, int]:
    dates = {name: name.partition("-")[0] for name in names}
    return {name: int(date) for name, date in dates.items() if date.isdecimal()}


def _moment(folder: fs.Folder, name: str, date: int) -> Moment:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError):
        boot, uptime = folder.read(f"{name}/uptime").decode().split()
        return Moment(date, boot, float(uptime))
    return Moment(date)
