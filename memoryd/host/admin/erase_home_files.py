"""The files in a task's home, as a tree that an erasure can search and cut."""

import os
import posixpath
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from memoryd import fs
from memoryd.fs.modes import writable
from memoryd.fs.shrink import shrink
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.erased import Sieve
from memoryd.host.mounts.handovers import Handover
from memoryd.host.state.lease import Lease
from memoryd.model.groups import Header
from memoryd.model.runtimes import Place, is_below
from memoryd.store.erase.plan import Plan
from memoryd.store.erase.tasks_tree import TasksTree
from memoryd.store.files import edit, places, read
from memoryd.store.store import Scan


@dataclass
class InHome(TasksTree):
    """The real files at some places of a lease's home."""

    lease: Lease
    places: list[Place]
    place: str
    is_saved: bool = True
    sieve: Callable[[Header, str], Sieve] | None = None
    """Makes the one of its copy."""
    refused: dict[str, str] = field(default_factory=dict)
    """The files that the sieve would not let into the store, even as a conflict."""
    paddings: dict[str, list[int]] = field(default_factory=dict)
    """The lengths of the lines of spaces that cuts have left, by path in the store."""

    @property
    def source(self) -> str:
        return self.lease.id

    @property
    def task(self) -> str | None:
        return self.lease.task

    def sift(self, header: Header, scratch: fs.Folder) -> read.Sift:
        if self.sieve is None:
            return read.as_it_is
        return replace(self.sieve(header, scratch.path), held=self.refused).sift

    @contextmanager
    def new_aside(self, folder: fs.Folder) -> Iterator[fs.Folder]:
        top = homes.being_erased(self.lease.id)
        with writable(folder, ""):
            with folder.child(path := f"{top}/{os.urandom(4).hex()}", create=True) as aside:
                yield aside
            fs.remove_tree(folder, path)
            fs.sync_paths(folder, ["" if folder.rmdir(top) else top])

    @contextmanager
    def open(self) -> Iterator[fs.Folder]:
        if (home := self.lease.open_home()) is None:
            raise FileNotFoundError(0, "The home has gone", self.lease.home)
        with home:
            yield home

    @contextmanager
    def changing(self) -> Iterator[fs.Folder]:
        runtime = self.lease.runtime
        with self.open() as home, ExitStack() as stack:
            if runtime.locked and home.is_folder(runtime.memory):
                memory = stack.enter_context(home.child(runtime.memory))
                for name in runtime.locked:
                    edit.take_lock(memory, f"{name}.lock", stack, make=False)
            yield home

    def scan(self, folder: fs.Folder) -> Scan:
        scan = Scan()
        for place in self.places:
            try:
                if place.is_file:
                    found = ((path, folder.stat(path)) for path in _real(folder, place))
                    scan.entries += [fs.Entry(path, stat) for path, stat in found if stat]
                elif folder.is_folder(place.home):
                    with folder.child(place.home) as top:
                        scan.entries += fs.walk(top, prefix=f"{place.home}/", on_error=scan.fail)
            except PermissionError as error:
                scan.fail(place.home, error)
        return scan

    def roots(self) -> list[str]:
        return [place.home for place in self.places if not place.is_file]

    def name(self, path: str) -> str:
        return in_store(self.lease, self.places, path)

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        name, left = self.name(entry.path), b""

        def shorten(content: bytes) -> bytes | None:
            nonlocal left
            if (cut := plan.cut(name, content)) is None:
                return None
            left = cut.content
            return left

        padding = shrink(folder, entry.path, shorten)
        if padding and b" " in padding and _ends_a_line(left):
            self.paddings.setdefault(name, []).append(len(padding))
        return padding is not None


@dataclass
class HandedOver(InHome):
    """A hidden folder on its way into the store."""

    prefix: str = ""

    def name(self, path: str) -> str:
        return posixpath.join(self.prefix, path.partition("/")[2])

    @classmethod
    def of(cls, handover: Handover) -> "HandedOver":
        hidden = [Place(handover.hidden)]
        return cls(handover.lease, hidden, "handovers", prefix=handover.place.folders[1])


@dataclass
class LeftAside(InHome):
    """What an erasure had taken out of a home's places when it was cut off."""

    def name(self, path: str) -> str:
        return "".join(path.split("/", 2)[2:])

    @contextmanager
    def changing(self) -> Iterator[fs.Folder]:
        with self.open() as home, writable(home, ""):
            yield home
            if not self.scan(home).files:
                fs.remove_tree(home, homes.being_erased(self.lease.id))

    @classmethod
    def of(cls, tree: InHome) -> "LeftAside":
        hidden = [Place(homes.being_erased(tree.lease.id))]
        return cls(tree.lease, hidden, "handovers", tree.is_saved, tree.sieve)


def _real(home: fs.Folder, place: Place) -> list[str]:
    """What is at a file's place, other than the link that is only the way to the store's file."""
    paths = homes.content(home, place)
    return [path for path in paths if not (path == place.home and home.link_target(path))]


def in_store(lease: Lease, among: list[Place], path: str) -> str:
    """A path in the home, as a path in the store."""
    for place in among:
        if path.startswith(place.home) if place.is_file else is_below(path, place.home):
            return places.in_store(lease.runtime, place, path)
    return path


def _ends_a_line(content: bytes) -> bool:
    return content[-1:] in (b"", b"\n")
