"""Searching and cutting a folder of files, whether a store's or a home's."""

import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from functools import partial
from itertools import takewhile

from memoryd import fs
from memoryd.fs.modes import writable
from memoryd.model.erasing import composed
from memoryd.model.erasing.content import Content
from memoryd.model.errors import StoreBusy
from memoryd.model.formats import format_of
from memoryd.model.formats.base import Cut
from memoryd.model.groups import in_git, sidecar_of
from memoryd.model.runtimes import is_below
from memoryd.store.erase import open_databases
from memoryd.store.erase.plan import MOST_CUT, Plan
from memoryd.store.files import edit, read
from memoryd.store.files.scans import Scans
from memoryd.store.store import Scan


class Tree:
    """Files that stand for paths of a store, and how to search and cut them.

    A task may write between the plan and its step. So the step looks again at each file but those
    that the plan found clean and that haven't changed since.
    """

    place: str

    @property
    def source(self) -> str | None:
        """The lease in whose home it is."""
        return None

    def open(self) -> AbstractContextManager[fs.Folder]:
        raise NotImplementedError

    def changing(self) -> AbstractContextManager[fs.Folder]:
        return self.open()

    def scan(self, folder: fs.Folder) -> Scan:
        return Scan.of(folder)

    def roots(self) -> list[str]:
        """The folders at which a scan begins."""
        return [""]

    def _scans(self, folder: fs.Folder, seen: Iterable[fs.Entry] = ()) -> Scans:
        return Scans(partial(self.scan, folder), folder, self.roots(), seen, follows_writes=True)

    def name(self, path: str) -> str:
        """The path in the store that a path in the folder stands for."""
        return path

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Cut the text out of a file as it is now. Returns whether that could be done."""
        raise NotImplementedError

    def left_of(self, plan: Plan, name: str, content: bytes) -> Cut | None:
        """A file without the text. None if that can't be taken out."""
        return plan.cut(name, content)

    def contents(self) -> Iterator[Content]:
        """What can't be read or won't keep still raises, since it may hold a match."""
        with self.open() as folder:
            for scan, new in (scans := self._scans(folder)):
                for path, cause in scan.unreadable.items():
                    raise PermissionError(0, cause, folder.join(path))
                for entry in new:
                    name = self.name(entry.path)
                    if entry.is_file:
                        yield Content(name, partial(_chunks_unless_gone, scans, folder, entry))
                    else:
                        yield Content.of_string(folder.link_target(entry.path) or "", name)
            if not scans.is_whole:
                raise StoreBusy(f"{_restless(folder)}. Try again when it has stopped.")

    def plan(self, plan: Plan) -> bool:
        """Returns whether it has anything to remove."""
        clean: list[fs.Entry] = []
        found: set[tuple[int, int]] = set()
        with self.open() as folder:
            for scan, new in (scans := self._scans(folder)):
                taken = self._taken(plan, folder, scan)
                self._name_what_stays(plan, folder, scan, [e for e in new if e not in taken])
                for entry in [each for each in new if inode(each) not in found]:
                    with scans.unless_gone(entry):
                        if entry in taken:
                            plan.report(self.place, self.name(entry.path), int(not entry.is_folder))
                            plan.same.inodes.add(inode(entry))
                        if entry in taken or self.plan_entry(plan, folder, entry):
                            found.add(inode(entry))
                        else:
                            clean.append(entry)
            _fail_unless_whole(plan, folder, scans)
        if found:
            clean = [entry for entry in clean if inode(entry) not in found]
            plan.steps.append(partial(self._apply, plan, clean))
        return bool(found)

    def _name_what_stays(
        self, plan: Plan, folder: fs.Folder, scan: Scan, staying: list[fs.Entry]
    ) -> None:
        wanted = plan.selection.path
        for path, cause in scan.unreadable.items():
            hides = wanted and is_below(composed(wanted), composed(self.name(path)))
            if plan.selection.text or hides or plan.takes(self.name(path)):
                plan.stuck.append(f"{folder.join(path)} can't be read ({cause})")
        if any(".git/" in entry.path for entry in scan.entries):  # A bare repository too.
            plan.not_reached.append(f"what git has packed or committed in {folder.path}")
        self.name_copies(plan, folder, staying)

    def name_copies(self, plan: Plan, folder: fs.Folder, staying: list[fs.Entry]) -> None:
        for entry in staying:
            if entry.is_file and self._may_be_same(plan, folder, entry):
                plan.doubt(folder.join(entry.path), self.name(entry.path))

    def _may_be_same(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        name = self.name(entry.path)
        is_free = name in plan.same.former and name not in plan.same.live
        is_moved = inode(entry) in plan.same.inodes
        return is_free or is_moved or plan.may_be_copy(name) or is_same(plan, folder, entry)

    def _taken(self, plan: Plan, folder: fs.Folder, scan: Scan) -> dict[fs.Entry, None]:
        """What goes with the erased path, found while its database can still tell a sidecar."""
        paths, header = {self.name(e.path): e.path for e in scan.files}, read.header_of(folder)

        def by_name(name: str) -> bytes:
            return header(paths[name]) if name in paths else b""

        def goes(entry: fs.Entry) -> bool:
            name = self.name(entry.path)
            if entry.is_folder:  # It goes only if all that it could hold does.
                return plan.takes(f"{name}/")
            return plan.takes(name, by_name) or self.has_old_name(plan, folder, entry)

        return dict.fromkeys(filter(goes, scan.entries))

    def has_old_name(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Whether it is the erased file, under a name that it no longer has."""
        name = self.name(entry.path)
        is_free = name in plan.same.former and name not in plan.same.live
        return entry.is_file and (
            plan.is_old_name(self.source, name) or (is_free and is_same(plan, folder, entry))
        )

    def before_removing(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        if may_have_writer(folder, path):
            plan.warn_writers(self.source)

    def remove(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        fs.remove_tree(folder, path)

    def remove_all(
        self, plan: Plan, folder: fs.Folder, scans: Scans, taken: Sequence[fs.Entry]
    ) -> None:
        """Parents come first."""
        for entry in taken:
            with scans.unless_gone(entry):
                self.remove(plan, folder, entry.path)

    def plan_entry(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Returns whether a text is to be taken out of it."""
        name, shown = self.name(entry.path), folder.join(entry.path)
        if plan.selection.is_in_name(f"{name}\0{folder.link_target(entry.path) or ''}"):
            plan.stuck.append(f"{shown} has it in its name")
            plan.holding[self.place, name] = None
        if not entry.is_file:
            return False
        chunks = partial(folder.chunks, entry.path)
        try:
            if _may_hide(plan, Content(name, chunks)):
                plan.not_reached.append(f"{shown}, which isn't UTF-8 and so isn't surely searched")
            if not plan.search(self.place, Content(name, chunks)):
                return False
        except PermissionError:
            plan.stuck.append(f"{shown} can't be read")
            return False
        if entry.stat.st_size > MOST_CUT:
            cut, why = None, "is too large to cut"
        else:
            cut = self.left_of(plan, name, content := b"".join(chunks()))
            why = format_of(plan.runtime, name, content).why_not_cut
        if cut is None and not plan.runtime.ignores(name):
            database = sidecar_of(entry.path, read.header_of(folder))
            if database and read.is_database(folder, database):  # The log must never go alone.
                shown, why = folder.join(database), f"its log {why}"
            plan.stuck.append(f"{shown} holds it, and {why}")
            return False
        plan.report(self.place, name, cut.count if cut else 1)
        return True

    def _apply(self, plan: Plan, clean: list[fs.Entry]) -> None:
        with self.changing() as folder:
            touched = []
            for scan, new in (scans := self._scans(folder, clean)):
                taken = self._taken(plan, folder, scan)
                for entry in taken:
                    self.before_removing(plan, folder, entry.path)
                with ExitStack() as stack:
                    for parent in sorted({posixpath.dirname(entry.path) for entry in taken}):
                        stack.enter_context(writable(folder, parent))
                    self._remove_taken(plan, folder, scans, list(taken))
                for entry in taken:
                    touched.append(entry.path)
                    scans.forget(entry)
                staying = [entry for entry in new if entry.is_file and entry not in taken]
                self.name_copies(plan, folder, staying)
                for entry in staying:
                    with scans.unless_gone(entry):
                        if self._cut(plan, folder, entry):
                            touched.append(entry.path)
            _fail_unless_whole(plan, folder, scans)
            edit.sync_parents(folder, touched)

    def _remove_taken(
        self, plan: Plan, folder: fs.Folder, scans: Scans, taken: list[fs.Entry]
    ) -> None:
        assert plan.removed
        done: set[str] = set()
        with ExitStack() as stack:
            for path in (each for each in open_databases.among(folder, taken) if each not in done):
                ending = open_databases.ending(plan.removed, folder, path)
                # A repository goes as one, and a file under a new name may have to stay.
                if in_git(path) or self.name(path) in plan.same.new_names:
                    stack.enter_context(ending)
                    continue
                with ending as files:
                    self.remove_all(plan, folder, scans, files)
                done.update(entry.path for entry in files)
            self.remove_all(plan, folder, scans, [each for each in taken if each.path not in done])

    def _cut(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Returns whether it held the text."""
        name, text = self.name(entry.path), plan.selection.text
        content = Content(name, partial(folder.chunks, entry.path))
        try:
            if not (text and text.is_in(content)):
                return False
        except PermissionError:
            plan.stuck.append(f"{folder.join(entry.path)} can't be read")
            return False
        with writable(folder, posixpath.dirname(entry.path)):
            if entry.stat.st_size <= MOST_CUT and self.rewrite(plan, folder, entry):
                return True
            if plan.runtime.ignores(name):
                self._remove_ignored(plan, folder, entry.path)
            elif not any(each.startswith(f"{folder.join(entry.path)} ") for each in plan.stuck):
                plan.stuck.append(f"{folder.join(entry.path)} holds it, and can't be cut")
        return True

    def _remove_ignored(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        """A log takes its database along, since a connection could yet fold it in."""
        database = read.database_at(folder, path)
        if plan.removed and database and plan.runtime.ignores(self.name(database)):
            open_databases.remove(plan.removed, folder, database)
        folder.unlink(path)


def inode(entry: fs.Entry) -> tuple[int, int]:
    return entry.stat.st_dev, entry.stat.st_ino


def _restless(folder: fs.Folder) -> str:
    return f"a task keeps moving or replacing files in {folder.path}, so not all could be read"


def _fail_unless_whole(plan: Plan, folder: fs.Folder, scans: Scans) -> None:
    if not scans.is_whole:
        plan.stuck.append(_restless(folder))
        plan.has_failed_step = True


def may_have_writer(folder: fs.Folder, path: str) -> bool:
    try:
        return folder.is_file(path) and folder.has_writer(path) is not False
    except OSError:
        return True


def _may_hide(plan: Plan, content: Content) -> bool:
    """Other encodings agree with ours only about ASCII."""
    if (text := plan.selection.text) is None or text.canonical.isascii():
        return False
    windows = takewhile(lambda window: not window.is_binary, content.windows(0))
    return any(window.is_in_unknown_encoding for window in windows)


def is_same(plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
    """Whether it is what a file at the erased path is, or once was."""
    if entry.stat.st_size in plan.same.sizes and not in_git(entry.path):
        with suppress(OSError):
            return folder.digest(entry.path) in plan.same.digests
    return False


def _chunks_unless_gone(scans: Scans, folder: fs.Folder, entry: fs.Entry) -> Iterator[bytes]:
    with scans.unless_gone(entry):
        yield from folder.chunks(entry.path)
