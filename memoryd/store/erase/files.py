"""The locations that are folders of files: the live ones, conflicts, and damaged databases."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.erasing import composed
from memoryd.model.erasing.content import Content
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import is_below
from memoryd.store.erase.plan import MOST_CUT, Location, Plan
from memoryd.store.erase.records import search_record
from memoryd.store.files import edit, read, swap
from memoryd.store.merge import conflicts
from memoryd.store.records.receive import CLASHES, clash_path
from memoryd.store.store import Scan, Store

_TRIES = 5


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

    def name(self, path: str) -> str:
        """The path in the store that a path in the folder stands for."""
        return path

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Cut the text out of a file as it is now. Returns whether that could be done."""
        raise NotImplementedError

    def contents(self) -> Iterator[Content]:
        """What can't be read raises, since it may hold a match."""
        with self.open() as folder:
            scan = self.scan(folder)
            for path, cause in scan.unreadable.items():
                raise PermissionError(0, cause, folder.join(path))
            for entry in scan.entries:
                name = self.name(entry.path)
                if entry.is_file:
                    yield Content(name, partial(_chunks, folder, entry.path))
                else:
                    yield Content.of_string(folder.link_target(entry.path) or "", name)

    def plan(self, plan: Plan) -> bool:
        """Returns whether it has anything to remove."""
        with self.open() as folder:
            scan = self.scan(folder)
            wanted = plan.selection.path
            for path, cause in scan.unreadable.items():
                hides = wanted and is_below(composed(wanted), composed(self.name(path)))
                if plan.selection.text or hides or plan.takes(self.name(path)):
                    plan.stuck.append(f"{folder.join(path)} can't be read ({cause})")
            if any(".git/" in entry.path for entry in scan.entries):  # A bare repository too.
                plan.not_reached.append(f"what git has packed or committed in {folder.path}")
            taken = self._taken(plan, folder, scan)
            for entry in taken:
                plan.report(self.place, self.name(entry.path), int(not entry.is_folder))
            free = plan.same.former.keys() - plan.same.live
            plan.not_reached += [
                f"{folder.join(e.path)}, which may be the same file and needs its own --path"
                for e in scan.files
                if e not in taken and (self.name(e.path) in free or _is_same(plan, folder, e))
            ]
            clean = {
                (entry.path, entry.version)
                for entry in scan.entries
                if entry not in taken and not self.plan_entry(plan, folder, entry)
            }
        if is_found := len(clean) < len(scan.entries):
            plan.steps.append(partial(self._apply, plan, clean))
        return is_found

    def _taken(self, plan: Plan, folder: fs.Folder, scan: Scan) -> dict[fs.Entry, None]:
        """What goes with the erased path, found while its database can still tell a sidecar."""
        paths, header = {self.name(e.path): e.path for e in scan.files}, read.header_of(folder)

        def by_name(name: str) -> bytes:
            return header(paths[name]) if name in paths else b""

        def goes(entry: fs.Entry) -> bool:
            name = self.name(entry.path)
            return plan.takes(name, by_name) or self.has_old_name(plan, folder, entry)

        return dict.fromkeys(filter(goes, scan.entries))

    def has_old_name(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Whether it is the erased file, under a name that it no longer has."""
        name = self.name(entry.path)
        is_free = name in plan.same.former and name not in plan.same.live
        return entry.is_file and (
            plan.is_old_name(self.source, name) or (is_free and _is_same(plan, folder, entry))
        )

    def before_removing(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        if may_have_writer(folder, path):
            plan.warn_writers(self.source)

    def plan_entry(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Returns whether a text is to be taken out of it."""
        name, shown = self.name(entry.path), folder.join(entry.path)
        if plan.selection.is_in_name(f"{name}\0{folder.link_target(entry.path) or ''}"):
            plan.stuck.append(f"{shown} has it in its name")
        if not entry.is_file:
            return False
        chunks = partial(_chunks, folder, entry.path)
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
            cut = plan.cut(name, content := b"".join(chunks()))
            why = format_of(plan.runtime, name, content).why_not_cut
        if cut is None and not plan.runtime.ignores(name):
            plan.stuck.append(f"{shown} holds it, and {why}")
            return False
        plan.report(self.place, name, cut.count if cut else 1)
        return True

    def _apply(self, plan: Plan, clean: set[tuple[str, tuple[int, int, int, int]]]) -> None:
        with self.changing() as folder:
            scan = self.scan(folder)
            touched = [entry.path for entry in self._taken(plan, folder, scan)]
            for path in touched:
                self.before_removing(plan, folder, path)
            for path in touched:
                fs.remove_tree(folder, path)
            for entry in scan.files:
                if (entry.path, entry.version) not in clean and self._cut(plan, folder, entry):
                    touched.append(entry.path)
            edit.sync_parents(folder, touched)

    def _cut(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """Returns whether it held the text."""
        name, text = self.name(entry.path), plan.selection.text
        content = Content(name, partial(_chunks, folder, entry.path))
        try:
            if not (text and text.is_in(content)):
                return False
        except PermissionError:
            plan.stuck.append(f"{folder.join(entry.path)} can't be read")
            return False
        if entry.stat.st_size > MOST_CUT or not self.rewrite(plan, folder, entry):
            if plan.runtime.ignores(name):
                folder.unlink(entry.path)
            elif not any(each.startswith(f"{folder.join(entry.path)} ") for each in plan.stuck):
                plan.stuck.append(f"{folder.join(entry.path)} holds it, and can't be cut")
        return True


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


def _is_same(plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
    """Whether it is what a file at the erased path is, or once was."""
    if entry.stat.st_size in plan.same.sizes and not in_git(entry.path):
        with suppress(OSError):
            return folder.digest(entry.path) in plan.same.digests
    return False


def _chunks(folder: fs.Folder, path: str) -> Iterator[bytes]:
    """Nothing, if it has gone since the scan."""
    with suppress(FileNotFoundError, fs.NotRegular):
        yield from folder.chunks(path)


@dataclass
class _Live(Tree):
    place = "files"
    editor: edit.Editor

    def open(self) -> AbstractContextManager[fs.Folder]:
        return self.editor.store.files()

    @contextmanager
    def changing(self) -> Iterator[fs.Folder]:
        with self.editor.changing() as files:
            linked = list(filter(files.is_folder, self.editor.linked_folders()))
            yield files
            for path in linked:  # It may have been the erased path.
                with files.child(path, create=True):
                    pass

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """A task's later appends to the old file are collected. See `DisplacedFiles`."""
        for _ in range(_TRIES):
            with suppress(fs.Changed), self.editor.store.staging() as staged:
                try:
                    seen, content = read.Seen.with_content(folder, entry.path)
                except FileNotFoundError:
                    return True
                if (cut := plan.cut(entry.path, content)) is None:
                    return False
                staged.write("file", [cut.content], mode=entry.stat.st_mode)
                swap.replace(self.editor, folder, entry.path, seen, staged, "file")
                return True
        raise fs.Changed(folder.join(entry.path))


@dataclass
class LiveFiles(Location):
    """The agent's own files, which linked tasks may be writing."""

    covers = ("store/files",)
    editor: edit.Editor

    def contents(self) -> Iterator[Content]:
        return _Live(self.editor).contents()

    def plan(self, plan: Plan) -> None:
        self.editor.store.check_usable()
        # A snapshot that found a renamed file gone could take the rename out of its change.
        if _Live(self.editor).plan(plan) and plan.selection.path and plan.same.former:
            plan.after_tables.append(plan.steps.pop())


@dataclass
class _Kept(Tree):
    """One side of a conflict. If that is about a record, it has a revision of it on each line."""

    place = "conflicts"
    store: Store
    path: str

    @contextmanager
    def open(self) -> Iterator[fs.Folder]:
        with self.store.folder() as top, top.child(self.path) as folder:
            yield folder

    def has_old_name(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        return entry.is_file and entry.path not in plan.same.live and _is_same(plan, folder, entry)

    def before_removing(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        """No task writes here."""

    def plan_entry(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        if not (plan.selection.text and (kept := _records_in(folder, entry))):
            return super().plan_entry(plan, folder, entry)
        is_hidden = any(record.sensitive for record in kept)
        count = sum(search_record(plan, self.place, each, is_hidden=is_hidden) for each in kept)
        plan.report(self.place, entry.path, count)
        return bool(count)

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        if (text := plan.selection.text) and (kept := _records_in(folder, entry)):
            left = [text.left_of(record) for record in kept]
            if left[0] is None:  # As with a stored record, its revisions go with it.
                folder.unlink(entry.path)
                return True
            content = "".join(f"{records.to_json(each)}\n" for each in left if each).encode()
        elif cut := plan.cut(entry.path, folder.read(entry.path)):
            content = cut.content
        else:
            return False
        with self.store.staging() as staged:
            staged.write("file", [content], mode=entry.stat.st_mode)
            edit.move_into_place(staged, "file", folder, entry.path, replace=True)
        return True


def _records_in(folder: fs.Folder, entry: fs.Entry) -> list[Record]:
    """None if it is an ordinary file, or is damaged and so is searched as one."""
    if entry.is_file and entry.path.startswith(CLASHES):
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            return [
                records.from_json(line.decode()) for line in folder.read(entry.path).splitlines()
            ]
    return []


@dataclass
class Conflicts(Location):
    """Open conflicts, and the sides that lost in those that were decided."""

    covers = ("store/conflicts",)
    store: Store

    def _sides(self) -> list[tuple[str, _Kept]]:
        with self.store.folder() as top:
            folders = conflicts.content_folders(top, bases=True)
        return [(holder, _Kept(self.store, content)) for holder, content in folders]

    def contents(self) -> Iterator[Content]:
        for _, side in self._sides():
            yield from side.contents()

    def plan(self, plan: Plan) -> None:
        for holder, side in self._sides():
            # One that an earlier try emptied still has the file's name in its about.json.
            if side.plan(plan) or not _has_files(side):
                plan.steps.append(partial(self._drop_if_empty, holder, side))
            if plan.selection.text:
                plan.steps.append(partial(self._rename_record, holder, side))

    def _rename_record(self, holder: str, side: _Kept) -> None:
        """A record's file is named by its digest, which must not outlast a part that is erased."""
        with self.store.folder() as top:
            if not top.is_folder(f"{side.path}/{CLASHES}".rstrip("/")):
                return
        with side.open() as folder:
            for entry in side.scan(folder).files:
                kept = _records_in(folder, entry)
                if kept and (path := clash_path(kept[0])) != entry.path:
                    conflicts.set_path(self.store, holder, path)
                    folder.publish(entry.path, folder, path)

    def _drop_if_empty(self, holder: str, side: _Kept) -> None:
        if not _has_files(side):
            with self.store.folder() as top, self.store.staging() as staged:
                top.publish(holder, staged, "gone")
                edit.sync_parents(top, [holder])


def _has_files(tree: Tree) -> bool:
    with tree.open() as folder:
        scan = tree.scan(folder)
    return bool(scan.files or scan.unreadable)


@dataclass
class DamagedDatabases(Location):
    """Databases that were set aside. They can't be searched or edited, so they go whole."""

    covers = ("store/store.db.damaged-*",)
    store: Store

    def contents(self) -> list[Content]:
        return []

    def plan(self, plan: Plan) -> None:
        for name in (known := self.store.damaged_databases()):
            plan.report("damaged database", name, 1)
        plan.steps.append(partial(self._drop, plan, known))

    def _drop(self, plan: Plan, known: list[str]) -> None:
        """An earlier step may have found the database damaged, and set it aside."""
        with self.store.folder() as top:
            for name in self.store.damaged_databases():
                plan.report("damaged database", name, int(name not in known))
                top.unlink(name)
            top.sync()
