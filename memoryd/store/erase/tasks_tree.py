"""A tree in which tasks write: a store's live files, or a home's."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

from memoryd import fs
from memoryd.model.groups import Header
from memoryd.store.erase.plan import LateWrites, Plan
from memoryd.store.erase.tree import Tree
from memoryd.store.files import edit, read
from memoryd.store.files.scans import Scans


class TasksTree(Tree):
    """Another host's erasure must keep what was written here after it. See `late.keeping`.

    A task may write at any moment, so no look at a file is the last. Each is first renamed out of
    the task's way, and only then compared with what was kept of it.
    """

    is_saved = True
    """Whether what is written here is meant to reach the store."""
    _emptied_ns: int | None = None

    @property
    def task(self) -> str | None:
        return None

    def sift(self, header: Header, scratch: fs.Folder) -> read.Sift:
        """What earlier erasures let out of it."""
        return read.as_it_is

    def new_aside(self, folder: fs.Folder) -> AbstractContextManager[fs.Folder]:
        """An empty folder that goes when the block ends well. If not, the next try finds it."""
        raise NotImplementedError

    def plan(self, plan: Plan) -> bool:
        if (is_found := super().plan(plan)) and self.is_saved:
            plan.trees.append(self)
        return is_found

    def remove_all(
        self, plan: Plan, folder: fs.Folder, scans: Scans, taken: Sequence[fs.Entry]
    ) -> None:
        if not (plan.late and self.is_saved):
            super().remove_all(plan, folder, scans, taken)
            return
        taken = [entry for entry in taken if not self._is_fresh(plan.late, folder, entry)]
        self._emptied_ns = self._emptied_ns or time.time_ns()
        files = [e for e in taken if e.is_file and self.name(e.path) not in plan.same.new_names]
        if files:
            with self.new_aside(folder) as aside:
                for entry in files:
                    with scans.unless_gone(entry):
                        folder.move(entry.path, aside, self.name(entry.path))
                edit.sync_parents(aside, [self.name(entry.path) for entry in files])
                plan.late.keep(aside, self)
        moved = set(files)
        rest = [entry for entry in taken if not (entry.is_folder or entry in moved)]
        super().remove_all(plan, folder, scans, rest)
        for entry in (each for each in reversed(taken) if each.is_folder):
            with suppress(NotADirectoryError):  # One that has a new file stays.
                folder.rmdir(entry.path)

    def _is_fresh(self, late: LateWrites, folder: fs.Folder, entry: fs.Entry) -> bool:
        """What a task makes once the path was emptied comes after the erasure, and stays.

        But it may be saving what it had read just before.
        """
        with suppress(OSError):
            if self._emptied_ns and folder.birth_ns(entry.path) >= self._emptied_ns:
                name = self.name(entry.path)
                return not (entry.is_file and late.holds_old(name, folder, entry))
        return False
