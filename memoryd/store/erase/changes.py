"""Changes as a location: their files and records, held or not, and what blame keeps."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd.model import changes, groups
from memoryd.model.api.records import Record
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.text import said_in
from memoryd.model.formats import Cut
from memoryd.store import blobs
from memoryd.store.changes import authors, files, records, table, unsent
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.records import RecordStep
from memoryd.store.changes.sightings import keys, thinning
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.changes.sightings.edits import Edits
from memoryd.store.database import Database
from memoryd.store.erase.plan import MOST_CUT, Location, Plan
from memoryd.store.erase.records import search_record
from memoryd.store.erase.stored_content import Sieve, read_in_steps
from memoryd.store.files import own_writes
from memoryd.store.history import versions
from memoryd.store.store import Store

_PLACE = "changes"


@dataclass
class Changes(Location):
    """Both sides of a step are cut alike, so the rest of it can still be shown and reverted."""

    covers = tuple(
        f"store.db/{name}"
        for name in (
            *("changes", "changed_files", "changed_records", "held_files"),
            *("own_writes", "blame", "unsent_paths", "sightings"),
        )
    )
    store: Store
    older: Older
    _cuts: dict[tuple[str, int], int | None] = field(default_factory=dict)
    """What each blob with a match has become under a path, or None if it had to go whole."""
    _rewritten: list[thinning.Rewritten] = field(default_factory=list)

    def _versions(self) -> set[tuple[str, int | None]]:
        with self.store.database() as db:
            found = [(s.path, each) for s in files.steps(db) for each in (s.before, s.after)]
            found += [*authors.tracked(db).items(), *self._held(db)]
            found += [(path, None) for path in unsent.paths(db) | sightings.paths(db)]
            noted = {(w.path, e) for w in own_writes.every(db) for e in (w.before, w.after)}
        return noted | {(path, file.blob if file else None) for path, file in found}

    def _held(self, db: Database) -> list[tuple[str, File | None]]:
        return [each for row in table.select(db) for each in files.held(db, row.seq).items()]

    def _content(self, path: str, blob: int | None) -> Content:
        return (
            Content(path, partial(read_in_steps, self.store, blob))
            if blob
            else Content.of(b"", path)
        )

    def _records(self) -> Iterator[RecordStep]:
        with self.store.database() as db:
            rows = table.select(db)
        for row in rows:
            with self.store.database() as db:
                steps = records.steps(db, row.seq)
            yield from steps

    def contents(self) -> Iterator[Content]:
        yield from (self._content(*each) for each in self._versions())
        yield from (Content.of_string(said_in(r)) for step in self._records() for r in _sides(step))

    def plan(self, plan: Plan) -> None:
        every = self._versions()
        with self.store.database() as db:
            header, held = versions.header(db), self._held(db)
            named = {path for path, _ in every if plan.is_named(path, header)}
            same = {(p, b) for p, b in every if b and self._is_renamed(db, plan, p, b)}
            former = {p for e in table.select(db) for p in plan.same.old_names.get(e.id, ())}
            sieve = Sieve(db, plan.selection)
            paths = {blob: path for path, blob in every if blob and path not in named}
            paths = {blob: path for blob, path in paths.items() if sieve.may_hold(path, blob)}
        waiting = {file.blob for _, file in held if file} if plan.showing.in_each_place else set()
        matching = {
            blob
            for blob, path in paths.items()
            if plan.search("held changes" if blob in waiting else _PLACE, self._content(path, blob))
        }
        self._cuts = dict.fromkeys(same)
        for path, file in held:
            if plan.selection.is_in_name(path):
                plan.stuck.append(f"a held change has {path}, which has it in its name")
            elif file and file.blob in matching and not self._cut_text(plan, path, file.blob):
                plan.stuck.append(f"a held change has it in {path}, from which it can't be cut")
        doomed = {
            (step.change, step.id)
            for step in self._records()
            if any(search_record(plan, _PLACE, r, is_hidden=_is_hidden(step)) for r in _sides(step))
        }
        touched = named | former | {p for p, b in every if b in matching or (p, b) in self._cuts}
        for path in sorted(touched):
            plan.report(_PLACE, path, 1)
        plan.report(_PLACE, None, len(doomed))
        if touched:
            plan.with_history.append(partial(self._remove_files, plan, named, matching))
        if doomed:
            plan.with_history.append(partial(self._remove_records, plan, doomed))
        plan.with_history.append(self._forget_erased_lines)
        earlier = plan.same.former.keys() - plan.same.live
        plan.after_tables.append(partial(self._thin_sightings, named | earlier))

    def _is_renamed(self, db: Database, plan: Plan, path: str, blob: int) -> bool:
        """Whether it is the erased file's content, and not that of a live file with this name."""
        digest = blobs.digest(db, blob)
        if path not in plan.same.live:
            return digest in plan.same.digests
        if digest not in plan.same.former.get(path, ()):
            return False
        live = authors.tracked(db).get(path)
        return not (live and live.blob == blob)

    def _cut_text(self, plan: Plan, path: str, blob: int) -> Cut | None:
        with self.store.database() as db:
            is_small = blobs.size(db, blob) <= MOST_CUT
        return plan.cut(path, b"".join(read_in_steps(self.store, blob))) if is_small else None

    def _remove_files(self, plan: Plan, named: set[str], matching: set[int]) -> None:
        with self.store.database() as db, db.write():
            for path, blob in self._versions():
                if blob and blob in matching and path not in named:
                    cut = self._cut_text(plan, path, blob)
                    self._cuts[path, blob] = blobs.add(db, [cut.content]) if cut else None
            self._cut_steps(db, named)
            self._cut_held(db, plan, named)
            self._cut_authors(db, named)
            unsent.remove(db, named)
            blobs.drop_unused(db)

    def _left(self, path: str, blob: int | None) -> int | None:
        return self._cuts.get((path, blob), blob) if blob else None

    def _file(self, path: str, file: File | None) -> File | None:
        blob = self._left(path, file.blob if file else None)
        return File(blob, file.mode) if file and blob else None

    def _goes(self, path: str, *sides: int | None) -> bool:
        return any(blob and not self._left(path, blob) for blob in sides)

    def _cut_steps(self, db: Database, named: set[str]) -> None:
        steps = files.steps(db)
        gone = {
            step
            for step in steps
            if step.path in named
            or self._goes(step.path, *(e.blob for e in (step.before, step.after) if e))
        }
        gone |= _resting_on(db, steps, gone)
        table.mark_partly_erased(db, {step.change for step in gone if step.path not in named})
        for step in steps:
            sides = step.before, step.after
            before, after = (self._file(step.path, each) for each in sides)
            if step in gone or before == after:
                files.remove(db, step)
            elif (before, after) != sides:
                files.rewrite(db, replace(step, before=before, after=after))
        for write in own_writes.every(db):
            if write.path in named or self._goes(write.path, write.before, write.after):
                own_writes.remove(db, write)
            else:
                old, new = (self._left(write.path, each) for each in (write.before, write.after))
                own_writes.set_blobs(db, replace(write, before=old, after=new))

    def _cut_held(self, db: Database, plan: Plan, named: set[str]) -> None:
        """It is a task's only copy of its work, so what can't be cut stays, and is reported."""
        for row in table.select(db):
            for path, file in files.held(db, row.seq).items():
                is_taken = path in named or plan.is_old_name(row.id, path)
                if is_taken and not plan.selection.is_in_name(path):
                    files.drop_held(db, row.seq, [path])
                elif left := self._file(path, file):
                    files.hold(db, row.seq, path, left)

    def _cut_authors(self, db: Database, named: set[str]) -> None:
        cuts = Edits(db, self.older)
        for path, file in authors.tracked(db).items():
            if path in named:
                authors.forget(db, path)
            elif (left := self._file(path, file)) != file:
                old, new = (files.lines_in(db, e) for e in (file, left))
                numbers = authors.of_lines(db, path)
                carried = changes.carry_over(old, numbers, new)[0] if numbers else []
                authors.set_lines(db, path, left, [each or changes.UNKNOWN for each in carried])
                if rest := keys.of_lines(set(new) - set(old)):
                    gone = keys.of_lines(set(old) - set(new))
                    self._rewritten.append(thinning.Rewritten(gone, rest))
                    cuts.add_made(path, old, new)
        if sightings.size(db):
            cuts.note()

    def _forget_erased_lines(self) -> None:
        """A short line could be guessed from its key, which may outlast every copy of the line."""
        with self.store.database() as db, db.write():
            for seq, known in table.every_known(db):
                steps = files.steps(db, seq)
                texts = (files.text_of(db, step.before) or b"" for step in steps)
                left = {changes.key_of(line) for text in texts for line in changes.lines_of(text)}
                if (kept := known.only({step.path for step in steps}, left)) != known:
                    table.set_known(db, seq, kept)

    def _thin_sightings(self, erased: set[str]) -> None:
        """For the same reason, once no other table has the lines."""
        with self.store.database() as db:
            if sightings.size(db):
                blobs.drop_unused(db)
                thinning.thin(self.store, db, self.older, erased, self._rewritten)

    def _remove_records(self, plan: Plan, doomed: set[tuple[int, str]]) -> None:
        """As among the live records, a match in an excerpt takes only the excerpt."""
        text = plan.selection.text
        assert text is not None
        with self.store.database() as db, db.write():
            for change in {change for change, _ in doomed}:
                left = []
                for step in records.steps(db, change):
                    if (change, step.id) in doomed:
                        old, new = (
                            r and replace(r, excerpt=None) for r in (step.before, step.after)
                        )
                        # Its earlier form goes, as a revision does, and the record is then new.
                        old = None if old and new and text.is_in_record(old) else old
                        step = replace(step, before=old, after=new)
                    if not any(map(text.is_in_record, _sides(step))):
                        left.append(step)
                records.set_steps(db, change, left)


def _sides(step: RecordStep) -> list[Record]:
    return [each for each in (step.before, step.after) if each]


def _is_hidden(step: RecordStep) -> bool:
    return any(each.sensitive for each in _sides(step))


def _resting_on(db: Database, steps: list[Step], gone: set[Step]) -> set[Step]:
    """The other steps in those databases and repositories, of the same changes and of earlier ones.

    Reverting one would bring back a database without its log, or miss what was built on it.
    """
    header = files.header_of(db, steps)
    broken = {
        (step.change, group)
        for step in gone
        if (group := groups.group_of(step.path, header)) != step.path
        or groups.is_database(header(group))
    }
    if not broken:
        return set()
    group_of = {step: groups.group_of(step.path, header) for step in steps}
    last = {group_of[e]: e.id for e in steps if (e.change, group_of[e]) in broken}
    return {step for step in steps if step.id <= last.get(group_of[step], 0)}
