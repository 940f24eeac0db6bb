"""Working out a revert: each step of a change is taken backwards, and merged into what is live."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain

from memoryd.model import changes, formats, groups
from memoryd.model.changes import line_counts
from memoryd.model.erasing.words import has_words
from memoryd.model.runtimes import Runtime
from memoryd.model.units import counted
from memoryd.store import blobs
from memoryd.store.changes import authors, files, records, table, upgrade
from memoryd.store.changes.authors import Author
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.records import RecordStep
from memoryd.store.changes.reverting import aside, whole_revert
from memoryd.store.changes.reverting.stranded import Stranded
from memoryd.store.changes.reverting.tally import Tally, as_if_never_added
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.history.read import History
from memoryd.store.history.restoration import Restoration
from memoryd.store.history.versions import Version
from memoryd.store.records.table import Records
from memoryd.store.store import Store


@dataclass
class Reversal:
    """The files as a revert leaves them. The newest snapshot must be of the live files."""

    _store: Store
    _history: History
    _runtime: Runtime
    _rows: Sequence[ChangeRow]
    _task: str | None
    """With one, only the lines that are certainly that task's go."""
    warnings: list[str] = field(default_factory=list)
    unfinished: set[int] = field(default_factory=set)
    """The changes that stay live, since some of them may be another task's and is left."""
    kept: list[aside.Kept] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._db, self._ids = self._history.db, {row.id for row in self._rows}
        self._removed = cache(partial(table.known, self._db))
        # A command's lines keep the authors that they came with, so none of them is counted.
        self._is_tasks = any(row.tasks for row in self._rows)
        if self._task in upgrade.unproven_tasks(self._db):
            self.warnings.append("Some of what it wrote before an upgrade isn't known, and stays.")
        if any(table.is_partly_erased(self._db, row) for row in self._rows):
            self.warnings.append("An erasure took part of its history, and that part isn't undone.")
        if self._task:
            self._name_lines_out_of_reach(self._task)
        head = self._history.head()
        self.before = self._history.tree(head)
        self.after = dict(self.before)
        self._gaps = head.not_covered if head else {}
        steps = [step for row in self._rows for step in files.steps(self._db, row.seq)]
        steps.sort(key=lambda step: step.id)
        by_path: dict[str, list[Step]] = {}
        # A file seems to go when the store gets a runtime that ignores it.
        for step in (each for each in reversed(steps) if not self._runtime.ignores(each.path)):
            by_path.setdefault(step.path, []).append(step)
        self._name_moved_lines(by_path)
        live, past = self._history.header_of(self.before), files.header_of(self._db, steps)
        self._header: groups.Header = lambda path: groups.most_telling([live(path), past(path)])
        self._has_damage = False
        self._undo_all(by_path)
        self._keep_stranded(by_path)
        self.kept += aside.take_blocked(self._store, self.before, self.after, self._header)

    def _undo_all(self, by_path: Mapping[str, Sequence[Step]]) -> None:
        header = self._header
        for group, paths in groups.grouped(by_path, header).items():
            if any(groups.covers(gap, group, header) for gap in self._gaps):
                self._warn(group, "isn't covered by history, and stays as it is")
            elif any(self._is_damaged(step) for path in paths for step in by_path[path]):
                self.unfinished.update(step.change for path in paths for step in by_path[path])
                self._has_damage = True
                self._warn(group, "is damaged in history, and stays as it is")
            elif paths != [group] or groups.is_database(header(group)) or groups.in_git(group):
                self._whole(group, [step for path in paths for step in by_path[path]])
            else:
                self._file(group, by_path[group])

    def _keep_stranded(self, by_path: Mapping[str, Sequence[Step]]) -> None:
        def is_from_unread(author: Author | None) -> bool:
            return self._is_only_moved(author) or (self._has_damage and not self._is_own(author))

        before = partial(_file_in, self.before)
        paths = Stranded(self._db, by_path, before, self._now, is_from_unread).paths()
        for group in groups.grouped(paths, self._header):
            former = {path: self.before[path] for path in self._members(group, self.before)}
            self.kept.append(aside.stranded(group, former))

    def _members(self, group: str, paths: Iterable[str]) -> list[str]:
        return [
            path
            for path in paths
            if path.startswith(group) and groups.group_of(path, self._header) == group
        ]

    def plan(self) -> Restoration:
        written = [p for p, each in self.after.items() if not each.is_like(self.before.get(p))]
        return Restoration(sorted(written), sorted(self.before.keys() - self.after.keys()), [])

    def _now(self, path: str) -> File | None:
        return _file_in(self.after, path)

    def _set(self, path: str, file: File | None) -> None:
        if file:
            self.after[path] = Version(*file, blobs.size(self._db, file.blob))
        else:
            self.after.pop(path, None)

    def _warn(self, path: str, what: str) -> None:
        if (warning := f"{path} {what}.") not in self.warnings:
            self.warnings.append(warning)

    def _name_lines_out_of_reach(self, task: str) -> None:
        for path, count in authors.lines_by(self._db, task, self._ids).items():
            self._warn(
                path,
                f"has {counted(count, 'line')} of that task from a change that has expired, was "
                "reverted before or is another host's, which stays as it is",
            )

    def _name_moved_lines(self, undone: Collection[str]) -> None:
        """Blame shows those that are in other files now. Where their steps would go is a guess."""
        for path in authors.paths_with_lines_of(self._db, self._ids):
            if path not in undone and not self._runtime.ignores(path):
                lines = authors.with_lines(self._db, path, self._now(path))
                written = (each for each in lines if not self._is_only_moved(each[1]))
                self._name_left(path, Tally(self._db, written, self._is_own))
                self._name_moved_unsure(path)

    def _name_moved_unsure(self, path: str) -> None:
        found = (
            e for line, e in authors.with_lines(self._db, path, self._now(path)) if line.strip()
        )
        maybe = (e for e in found if e and self._ids.intersection(e.changes))
        if count := sum(not self._is_own(author) for author in maybe):
            self._warn(path, f"keeps {counted(count, 'moved line')} that may be that task's")

    def _name_left(self, path: str, tally: Tally, steps: Sequence[Step] = ()) -> None:
        """In a data file, a line that those steps wrote may only have gained a comma."""
        lines = changes.lines_of(text := files.text_of(self._db, self._now(path)) or b"")
        if steps and not formats.format_of(self._runtime, path, text).has_free_lines:
            written = {line for step in steps for line in files.added_lines(self._db, step)}
            lines = [line for line in lines if line not in written]
        if count := tally.left(lines):
            self._warn(path, f"keeps {counted(count, 'line')} that later work moved there")

    def _tally(self, path: str, file: File | None) -> Tally:
        return Tally(self._db, authors.with_lines(self._db, path, file), self._is_own)

    def _is_own(self, author: Author | None) -> bool:
        if author is None or self._ids.isdisjoint(author.changes):
            return False
        return self._task is None or author.tasks == [self._task] or self._is_only_moved(author)

    def _is_only_moved(self, author: Author | None) -> bool:
        """Out of a file with no authors."""
        is_ours = author and not author.tasks and self._ids.issuperset(author.changes)
        return self._is_tasks and bool(is_ours)

    def _is_damaged(self, step: Step) -> bool:
        return not all(blobs.is_sound(self._db, e.blob) for e in (step.before, step.after) if e)

    def _is_uncertain(self, steps: Collection[Step]) -> bool:
        shared = {row.seq for row in self._rows if len(row.tasks) > 1}
        return bool(self._task) and any(step.change in shared for step in steps)

    def _whole(self, group: str, steps: Sequence[Step]) -> None:
        """What can't be merged goes back only if nobody has changed any of it since."""
        if self._is_uncertain(steps):
            self.unfinished.update(step.change for step in steps)
            self._warn(group, "may have been changed by another task, and stays as it is")
            return
        paths = (*self._members(group, self.after), *(step.path for step in steps))
        now = {path: file for path in paths if (file := self._now(path))}
        state = whole_revert.Group(self._store, self._db, group, now, self._header).without(steps)
        if state is None:
            self._warn(group, "has been changed since, and stays as it is")
            return
        for path, file in state.items():
            if file != now.get(path):
                self._set(path, file)

    def _file(self, path: str, steps: Sequence[Step]) -> None:
        versions = [self._now(path), *(each for s in steps for each in (s.before, s.after))]
        if any(files.text_of(self._db, each) is None for each in set(versions)):
            self._whole(path, steps)
            return
        tally = self._tally(path, self._now(path) if self._is_tasks else None)
        were_merged = [self._undo(step, tally) for step in steps]
        if all(were_merged):
            self._name_left(path, tally, steps)

    def _undo(self, step: Step, tally: Tally) -> bool:
        """Returns False if it has said that some of the step stays."""
        path, now = step.path, self._now(step.path)
        before, after, live = (
            files.text_of(self._db, e) or b"" for e in (step.before, step.after, now)
        )
        if now is None and step.after:
            if step.before:
                self._warn(path, "has been deleted since, and stays so")
            return False
        added, had = line_counts(after) - line_counts(before), line_counts(live)
        result, reason = self._merged(path, after, before, live)
        removed, left = self._removed(step.change), line_counts(result)
        spared = tally.spared(taken := (had - left) & added, left, removed.anywhere)
        is_free = formats.format_of(self._runtime, path, after).has_free_lines
        named = (line for line in added if is_free or has_words(line))
        self._name_unsure(step, map(tally.others_of, sorted(named)))
        if spared and is_free:
            after_sparing = as_if_never_added(after, added - taken, spared)
            result, reason = self._merged(path, after_sparing, before, live)
        elif any(map(has_words, spared)):
            self._warn(path, "has lines that may be another's, and stays as it is")
            return False
        left = line_counts(result)
        if reason:
            self._warn(path, "clashes with later work, which stays as it is there")
        elif later := {e for e in added.keys() - had.keys() if e.strip()}:
            self._warn(path, f"has {counted(len(later), 'line')} changed or removed since")
        gone = (left.keys() - had.keys()).intersection(changes.lines_of(after))
        if is_free and (count := sum(map(has_words, gone))):
            self._warn(path, f"gets back {counted(count, 'line')} that later work had removed")
        self._set(path, self._undone_file(step, now, result))
        if self._is_tasks:
            tally.count_in(left - had, removed.at(path))
        return not reason

    def _undone_file(self, step: Step, now: File | None, text: bytes) -> File | None:
        """One that the step made goes if nothing is left. A mode that was set since stays."""
        if step.before is None and not text.strip():
            return None
        mode = (step.before or now or step.after or File(0, 0o600)).mode
        if now and step.after and now.mode != step.after.mode:
            mode = now.mode
        return File(blobs.put(self._db, text), mode)

    def _merged(
        self, path: str, after: bytes, before: bytes, live: bytes
    ) -> tuple[bytes, str | None]:
        """With the old side first, lines that come back stand before those that came later."""
        result, reason = formats.merge(self._runtime, path, after, before, live)
        if reason:
            return formats.merge(self._runtime, path, after, live, before)
        return result, reason

    def _name_unsure(self, step: Step, spared: Iterable[list[Author]]) -> None:
        """For each of the step's lines, `spared` has the authors of the copies that stay."""
        ids = (self._ids.intersection(chain(*(e.changes for e in each))) for each in spared)
        if unsure := list(filter(None, ids)):
            self.unfinished.add(step.change)
            id = min(unsure[0])
            self._warn(
                step.path,
                f"keeps {counted(len(unsure), 'line')} that another task may have written. "
                f"To remove those too, revert the change {id}",
            )


def _file_in(tree: Mapping[str, Version], path: str) -> File | None:
    version = tree.get(path)
    return File(version.blob, version.mode) if version else None


def revert_records(stored: Records, rows: Sequence[ChangeRow]) -> tuple[list[RecordStep], int]:
    """Returns the steps that were taken back, and how many records have been changed since."""
    undone, kept = [], 0
    for row in rows:
        for step in reversed(records.steps(stored.db, row.seq)):
            if records.move(stored, step.id, step.after, step.before):
                undone.append(RecordStep(row.seq, step.id, step.after, step.before))
            else:
                kept += 1
    return undone, kept


def mark(db: Database, ids: Collection[str], *, is_reverted: bool) -> None:
    """Taking back a revert brings back what that took, and so on down."""
    for row in filter(None, (table.get(db, id) for id in ids)):
        table.set_state(db, row, "reverted" if is_reverted else "live")
        mark(db, row.reverts, is_reverted=not is_reverted)
