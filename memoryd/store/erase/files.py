"""The locations that are folders of files: the live ones, conflicts, and damaged databases."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.erasing.content import Content
from memoryd.model.formats import remnant
from memoryd.model.formats.base import Cut
from memoryd.model.groups import in_git
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.erase.records import search_record
from memoryd.store.erase.tasks_tree import TasksTree
from memoryd.store.erase.tree import Tree, inode, is_same
from memoryd.store.files import edit, guard, read, swap
from memoryd.store.merge import conflicts, losing_sides
from memoryd.store.records.receive import CLASHES, clash_path
from memoryd.store.store import Scan, Store


@dataclass
class _Live(TasksTree):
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

    def new_aside(self, folder: fs.Folder) -> AbstractContextManager[fs.Folder]:
        return losing_sides.erasing(self.editor.store, self.editor.now)

    def has_old_name(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """A task may have written there since that was judged."""
        is_the_file = inode(entry) in plan.same.inodes and entry.path not in plan.same.new_names
        return super().has_old_name(plan, folder, entry) and (
            is_the_file or is_same(plan, folder, entry)
        )

    def before_removing(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        if path not in plan.same.new_names:
            super().before_removing(plan, folder, path)

    def remove(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        """What a task writes under a new name is collected, since nobody asked to erase that."""
        if path not in plan.same.new_names:
            super().remove(plan, folder, path)
        elif (seen := read.see(folder, path)) and seen.digest in plan.same.digests:
            swap.remove(self.editor, folder, path, seen, guard.as_seen(folder, path, seen))
        else:
            raise fs.Changed(folder.join(path))

    def rewrite(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        """A task's later appends to the old file are collected. See `DisplacedFiles`."""
        for attempt in range(guard.TRIES):
            with (
                suppress(fs.Changed),
                self.editor.store.staging() as staged,
                guard.guarding(folder, entry.path, is_strict=not attempt) as is_safe,
            ):
                seen, content = read.Seen.with_content(folder, entry.path)
                if (cut := plan.cut(entry.path, content)) is None:
                    return False
                staged.write("file", [cut.content], mode=entry.stat.st_mode)
                swap.replace(self.editor, folder, entry.path, seen, staged, "file", is_safe)
                return True
        raise fs.Changed(folder.join(entry.path))


@dataclass
class LiveFiles(Location):
    """The agent's own files, which linked tasks may be writing."""

    covers = ("store/files",)
    editor: edit.Editor

    def contents(self) -> Iterator[Content]:
        return _Live(self.editor).contents()

    def name_new_copies(self, plan: Plan) -> None:
        with self.editor.store.files() as files:
            new = [e for e in Scan.of(files).files if e.path not in plan.same.live]
            _Live(self.editor).name_copies(plan, files, new)

    def plan(self, plan: Plan) -> None:
        self.editor.store.check_usable()
        if not _Live(self.editor).plan(plan):
            return
        plan.agents_locks.append(self.editor.changing)
        # A snapshot that found a renamed file gone could take the rename out of its change.
        if plan.selection.path and plan.same.former:
            plan.after_tables.append(plan.steps.pop())


@dataclass
class _Kept(Tree):
    """One side of a conflict. If that is about a record, it has a revision of it on each line."""

    place = "conflicts"
    store: Store
    path: str
    is_remnant: bool
    """Whether another host's erasure took lines out of it, so that it may no longer parse."""

    @contextmanager
    def open(self) -> Iterator[fs.Folder]:
        with self.store.folder() as top, top.child(self.path) as folder:
            yield folder

    def has_old_name(self, plan: Plan, folder: fs.Folder, entry: fs.Entry) -> bool:
        return entry.is_file and entry.path not in plan.same.live and is_same(plan, folder, entry)

    def before_removing(self, plan: Plan, folder: fs.Folder, path: str) -> None:
        """No task writes here."""

    def left_of(self, plan: Plan, name: str, content: bytes) -> Cut | None:
        cut, text = plan.cut(name, content), plan.selection.text
        if cut is None and text and self.is_remnant and not in_git(name):
            return remnant.cut(content, text)
        return cut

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
        elif cut := self.left_of(plan, entry.path, folder.read(entry.path)):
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
        return [
            (holder, _Kept(self.store, content, bool(conflicts.erasure_of(self.store, holder))))
            for holder, content in folders
        ]

    def contents(self) -> Iterator[Content]:
        for _, side in self._sides():
            yield from side.contents()

    def plan(self, plan: Plan) -> None:
        sides = [e for e in self._sides() if not conflicts.outlasts(self.store, e[0], plan.foreign)]
        names = {side.path: _names(side) for _, side in sides}
        for holder, side in sides:
            # Its base shows that a rename was followed, and no daemon knows that it was one.
            if any(map(plan.takes, names.get(f"{holder}/base", ()))):
                for name in (each for each in names[side.path] if not plan.takes(each)):
                    plan.doubt(f"{self.store.path}/{side.path}/{name}", name)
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


def _names(tree: Tree) -> list[str]:
    with tree.open() as folder:
        return [entry.path for entry in tree.scan(folder).files]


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
