"""Held changes: taking a task's work in without making it live, and applying it once approved.

A held change has merge bases of its own, which are its copy's at the time that each file was first
touched. So it outlasts the copy, and approving it is an ordinary merge that is safe to repeat.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

from memoryd import fs
from memoryd.model import groups
from memoryd.model.api.host import Migration
from memoryd.model.changes import Actor
from memoryd.store import blobs
from memoryd.store.changes import files, records, table
from memoryd.store.changes.files import File
from memoryd.store.changes.renames import credible_renames
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.files import edit
from memoryd.store.files.read import Seen
from memoryd.store.merge.bases import Base, Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.three_way import Merge, MergeOptions
from memoryd.store.records import receive
from memoryd.store.records.table import Records

T = TypeVar("T")


@dataclass
class Hold:
    """Takes the place of a `Merge` for a copy that is under review."""

    _actor: Actor
    _now: float
    _bases: Bases
    _options: MergeOptions
    result: Migration = field(default_factory=Migration)
    warnings: list[str] = field(default_factory=list)
    withheld: list[str] = field(default_factory=list)

    def apply(
        self,
        staged: fs.Folder,
        changed: Collection[str],
        gone: Collection[str],
        unreadable: Collection[str] = (),
    ) -> None:
        db, known = self._bases.db, self._bases.all()
        broken = set(map(groups.family_of, unreadable))
        paths = [p for p in (*changed, *gone) if groups.family_of(p) not in broken]
        with db.write():
            news = {path: self._stored(staged, path) if path in changed else None for path in paths}
            news = {p: new for p, new in news.items() if not self._is_torn_down(p, new, known)}
            if all(_is_base(db, new, known.get(path)) for path, new in news.items()):
                return
            row = table.touch(db, self._actor, self._now, state="held")
            own, families = Bases(db, row.id), set(map(groups.family_of, files.held(db, row.seq)))
            families = set(map(groups.family_of, news)) - families
            for path in (each for each in known if groups.family_of(each) in families):
                own.set(path, known[path], self._bases.text(path))
            for path, new in news.items():
                if new:
                    text = None if groups.in_git(path) else Seen.of(staged, path).text
                    is_new = known[path].is_new if path in known else self._options.related
                    base = Base(blobs.digest(db, new.blob) or "", new.mode, is_new=is_new)
                    self._bases.set(path, base, text)
                else:
                    self._bases.remove([path])
                files.hold(db, row.seq, path, new)
            _drop_unchanged(db, row)

    def _stored(self, staged: fs.Folder, path: str) -> File:
        found = staged.stat(path)
        assert found is not None
        return File(blobs.add(self._bases.db, staged.chunks(path)), found.st_mode & 0o777)

    def _is_torn_down(self, path: str, new: File | None, known: dict[str, Base]) -> bool:
        db = self._bases.db
        is_emptied = new and not blobs.size(db, new.blob) and self._bases.text(path)
        if is_emptied and path in known and not self._options.deletions:
            self.withheld.append(path)
            return True
        return False


def _is_base(db: Database, file: File | None, base: Base | None) -> bool:
    if not (file and base):
        return not (file or base)
    return (blobs.digest(db, file.blob), file.mode) == (base.digest, base.mode)


def differing(db: Database, row: ChangeRow) -> dict[str, File | None]:
    """Its files, less those that are held only because their group is."""
    known = Bases(db, row.id).all()
    return {p: e for p, e in files.held(db, row.seq).items() if not _is_base(db, e, known.get(p))}


def _drop_unchanged(db: Database, row: ChangeRow) -> None:
    families, bases = set(map(groups.family_of, differing(db, row))), Bases(db, row.id)
    same = [path for path in files.held(db, row.seq) if groups.family_of(path) not in families]
    files.drop_held(db, row.seq, same)
    bases.remove([path for path in bases.all() if groups.family_of(path) not in families])


def waiting(db: Database) -> list[ChangeRow]:
    """The held changes that have anything in them."""
    return [e for e in table.held(db) if records.count(db, e.seq) or differing(db, e)]


def hold_records(stored: Records, actor: Actor, work: Callable[[], T]) -> T:
    """Do the work on top of what the task has had held so far, and keep only its effect."""
    db = stored.db
    row = table.current(db, actor.source, "held") or table.touch(
        db, actor, stored.now, state="held"
    )
    earlier = records.steps(db, row.seq)
    with db.trial():
        for step in earlier:
            records.move(stored, step.id, step.before, step.after)
        records.set_steps(db, row.seq, earlier)
        with records.recording(db, row.seq):
            result = work()
        steps = records.steps(db, row.seq)
    if steps != earlier:
        with db.write():
            records.set_steps(db, table.touch(db, actor, stored.now, state="held").seq, steps)
    return result


def merge_files(editor: edit.Editor, db: Database, row: ChangeRow, origin: Origin) -> Merge:
    held, bases = files.held(db, row.seq), Bases(db, row.id)
    present = {path: file for path, file in held.items() if file}
    gone = (held.keys() - present.keys()) & bases.all().keys()
    with editor.store.staging() as staged:
        for path, file in present.items():
            staged.write(path, blobs.chunks(db, file.blob), mode=file.mode | 0o400, sync=False)
        fs.sync_files(staged, present)
        with editor.changing() as live:
            options = MergeOptions(
                last=True,
                deletions=True,
                comeback=comeback.of_held,
                credible_renames=credible_renames,
            )
            merging = Merge(editor, live, bases, origin, options)
            merging.apply(staged, present, gone)
    return merging


def make_live(editor: edit.Editor, stored: Records, row: ChangeRow, merging: Merge) -> None:
    """Apply its records, once its files are merged. One that clashes becomes a conflict."""
    db, origin = stored.db, Origin(next(iter(row.tasks), None), stored.now)
    with db.write():
        steps = records.steps(db, row.seq)
        records.set_steps(db, row.seq, [])
        table.decide(db, row, "live", stored.now)
        with records.recording(db, row.seq):
            clashes = [e for e in steps if not records.move(stored, e.id, e.before, e.after)]
        for step in clashes:
            if step.after:
                merging.result.conflicts.append(
                    receive.keep_clash(editor.store, step.after, origin)
                )
            else:
                merging.warnings.append("A record that it forgot was changed meanwhile, and stays.")
        files.drop_held(db, row.seq, files.held(db, row.seq))
        Bases(db, row.id).clear()
        blobs.drop_unused(db)
