"""Giving what a snapshot found to those who wrote it.

For each path, the daemon's own writes are known exactly. Whatever else differs was written by one
of the tasks that work in place, or with none of those by hand.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter

from memoryd.model import changes, groups
from memoryd.model.changes import UNKNOWN, Actor
from memoryd.store.changes import authors, files, table, unsent
from memoryd.store.changes.authors import ELSEWHERE, Author
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.moved.moves import BRING_BACK, Moves
from memoryd.store.changes.reverting import reinstating
from memoryd.store.changes.sightings import noting, versions
from memoryd.store.changes.sightings.ancestry import Writing
from memoryd.store.changes.sightings.edits import Edits
from memoryd.store.changes.sightings.look import Look
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.files import own_writes
from memoryd.store.files.own_writes import OwnWrite
from memoryd.store.history.versions import Version


@dataclass(frozen=True)
class Writers:
    """Who may have written what the daemon didn't."""

    in_place: Sequence[Actor]
    nobody: Actor | None
    """Stands for an edit by hand, or one whose writer isn't known.

    It is None if what came before isn't known either. Then no change is made, since reverting one
    would remove all that the files hold.
    """
    doubtful: Collection[str] = ()
    """Paths that may have changed before these tasks came."""
    is_attended: bool = False
    """Whether a task or a command was at work, so that a file that has gone is no mishap."""
    unread: Collection[str] = ()
    """Files that were too large for history until now, so that their lines may be anybody's."""

    def of(self, path: str) -> Sequence[Actor]:
        if self.in_place and not _is_within(path, self.doubtful):
            return self.in_place
        return [self.nobody] if self.nobody else []


@dataclass
class Tracker:
    """Brings the changes and the authors up to a snapshot. Use it inside one transaction."""

    _db: Database
    _now: float
    _scope: Collection[str] | None = None
    """The paths that the snapshot looked at, unless it looked at all."""
    _look: Look | None = None
    """With it, `sightings` are noted. A replay has none."""
    _touched: dict[tuple[Actor, ...], list[ChangeRow]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._moves = Moves(self._db)
        older = self._look.older if self._look else min
        self._edits = Edits(self._db, older)
        self._versions = versions.Steps(self._db, older)

    def advance(self, tree: Mapping[str, Version], writers: Writers, gaps: Collection[str]) -> None:
        """Writes to the `gaps`, which the snapshot couldn't read, wait for a later one."""
        noted, scope = own_writes.every(self._db), self._scope
        self._advance(tree, writers, [e for e in noted if scope is None or e.path in scope], gaps)
        for row in chain(*self._touched.values()):
            reinstating.earlier_authors(self._db, row)

    def replay(self, tree: Mapping[str, Version], writers: Writers) -> None:
        """For an earlier snapshot, in which none of the noted writes is."""
        self._advance(tree, writers, [], ())

    def _advance(
        self,
        tree: Mapping[str, Version],
        writers: Writers,
        noted: Sequence[OwnWrite],
        gaps: Collection[str],
    ) -> None:
        db, tracked = self._db, authors.tracked(self._db, self._scope)
        noted = sorted(noted, key=attrgetter("path"))
        own = {path: list(each) for path, each in groupby(noted, attrgetter("path"))}
        now = {path: File(version.blob, version.mode) for path, version in tree.items()}
        paths = {p for p in now.keys() | tracked.keys() if now.get(p) != tracked.get(p)}
        paths |= {path for path in own if not _is_within(path, gaps)}
        for path in (each for each in writers.unread if each not in now):
            self._moves.note_unread(self._rows_of(writers.in_place), path)
        # Removals first, so that the lines of a renamed file are known.
        for path in sorted(paths, key=lambda path: (path in now, path)):
            old, new, writes = tracked.get(path), now.get(path), own.get(path, [])
            if writes:
                own_writes.remove(db, *writes)
            if path in tracked and old is None:
                self._forget_past(path, new)
                continue
            for step, actor in self._steps(path, old, new, writes):
                if step.before == step.after:
                    continue
                self._take(step, actor, writers)
                if actor or writers.is_attended:
                    unsent.add(db, path)
                elif writers.nobody:
                    unsent.remove(db, [path])
        self._moves.finish()
        self._versions.note()
        self._edits.note()

    def _forget_past(self, path: str, file: File | None) -> None:
        if file:
            count = len(files.lines_in(self._db, file))
            authors.set_lines(self._db, path, file, [UNKNOWN] * count)
        else:
            authors.forget(self._db, path)

    def _steps(
        self, path: str, old: File | None, new: File | None, writes: Sequence[OwnWrite]
    ) -> Iterator[tuple[Step, Actor | None]]:
        """From old to new, each with its actor if the daemon made it."""
        for number, write in enumerate(writes):
            before = write.before and File(write.before, old.mode if old else write.mode)
            after = write.after and File(write.after, write.mode)
            following = writes[number + 1].before if writes[number + 1 :] else new and new.blob
            if self._was_made(write, following):
                if after and new and after.blob == new.blob:
                    after = new
                yield Step(path, old, before or None), None
                actor = None if write.was_live else write.actor
                yield Step(path, before or None, after or None), actor
                old = after or None
        yield Step(path, old, new), None

    def _was_made(self, write: OwnWrite, following: int | None) -> bool:
        """A crash may have come between the note and the write. What came next tells."""
        if following in (write.after, write.before):
            return following == write.after
        before, after, then = (
            set(files.lines_in(self._db, File(blob, 0) if blob else None))
            for blob in (write.before, write.after, following)
        )
        return bool((after - before) & then or (before - after) - then or before == after)

    def _rows_of(self, actors: Sequence[Actor]) -> list[ChangeRow]:
        if (key := tuple(actors)) not in self._touched:
            tasks = _tasks_of(actors)
            self._touched[key] = [table.touch(self._db, each, self._now, tasks) for each in actors]
        return self._touched[key]

    def _take(self, step: Step, actor: Actor | None, writers: Writers) -> None:
        """Give a step to the change of each actor who may have taken it. There may be none."""
        actors = [actor] if actor else writers.of(step.path)
        db, rows = self._db, self._rows_of(actors)
        earlier = files.leading_to(db, rows[0].seq, step) if rows and self._look else None
        for row in rows:
            files.add(db, row.seq, step)
        old, new = (files.lines_in(db, e) for e in (step.before, step.after))
        numbers = authors.of_lines(db, step.path) if old else []
        if len(numbers) != len(old):  # Its content is damaged.
            numbers = [UNKNOWN] * len(old)
        carried, gone = changes.carry_over(old, numbers, new)
        added = [line for line, origin in zip(new, carried, strict=True) if origin is None]
        moved = self._moves.known(step, rows, added) if added else {}
        number = UNKNOWN
        if rows and added:
            ids = [row.id for row in rows]
            is_unread = step.path in writers.unread and not (actor and step.before)
            is_nobodys = is_unread or self._moves.may_trim_unread(rows, step)
            tasks = [] if is_nobodys else _tasks_of(actors)
            host = ELSEWHERE if actors[0].cause == "sync" else None
            number = authors.number(db, Author(ids, tasks, host, self._now))
        filled = changes.filled(carried, new, moved | gone, number)
        if moved:
            self._moves.note_moved(rows, step, changes.filled(carried, new, gone, number))
        if step.after:
            authors.set_lines(db, step.path, step.after, filled)
        else:
            authors.forget(db, step.path)
        self._moves.note_step(rows, step, old, added)
        self._moves.note_gone(rows, step, old, gone)
        if rows and rows[0].cause in BRING_BACK:
            lines = changes.reassigned((old, numbers), (new, filled))
            self._moves.note_reassigned(rows[0], step.path, lines)
        if self._look:
            date = self._look.arrival(step.path)
            leases = [each.source for each in actors if each.cause == "task"]
            witnesses = [each.source for each in writers.in_place]
            is_text = bool((old or not step.before) and (new or not step.after))
            writing = Writing(date, leases, witnesses)
            if earlier and not is_text:
                self._versions.note_interrupted(earlier, step, writing)
            self._versions.add(step, writing, is_ours=bool(actor), is_text=is_text)
            noting.note_step(db, step, date, added if new else None)
            self._edits.add(step.path, old if gone else [], new if gone else added, actors)
            if earlier and earlier.before and added:
                self._edits.add_interrupted(earlier, step)


def _tasks_of(actors: Sequence[Actor]) -> list[str]:
    return list(dict.fromkeys(each.task for each in actors if each.task))


def _is_within(path: str, gaps: Collection[str]) -> bool:
    """A gap may be a folder, or a database with its log."""
    return any(groups.covers(gap, path) or gap == groups.owner_of(path) for gap in gaps)
