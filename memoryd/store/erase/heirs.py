"""Following an erased file forward, through renames that its eraser can't have seen.

Those are a task's, in its copy or its held change, and for another host's erasure this host's own
unsent ones. A reply names the new file. Another host's erasure has no reply, so it takes that file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from memoryd import fs
from memoryd.model.erasing.content import Content
from memoryd.model.groups import in_git
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import Step
from memoryd.store.database import Database
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.files import places
from memoryd.store.merge import successors
from memoryd.store.merge.bases import HUB, Bases, small_text
from memoryd.store.merge.successors import File, Files
from memoryd.store.store import Store

Side = Mapping[str, files.File | None]


@dataclass
class Heirs(Location):
    """Finds them in a store's database. It holds nothing itself, and comes after `Lineage`."""

    covers = ()
    store: Store

    def contents(self) -> list[Content]:
        return []

    def plan(self, plan: Plan) -> None:
        if plan.selection.path is None or self.store.trashed:
            return
        with self.store.database() as db:
            if plan.foreign:
                plan.heirs |= dict.fromkeys(_unsent(db, plan) & plan.same.live, False)
            else:
                for path in _likest(db, plan):
                    plan.doubt(f"{self.store.files_path}/{path}", path)
            for row in table.held(db):
                held, bases = files.held(db, row.seq), Bases(db, row.id)
                erased = {p: file for p, file in _erased(bases, plan).items() if p in held}
                for path, file in _in_change(db, erased, held, bases.all()):
                    _note(self.store, db, plan, f"a held or rejected {path}", path, file)


def find_in_copy(store: Store, plan: Plan, copy: str, home: fs.Folder, found: places.Found) -> None:
    with store.database() as db:
        bases = Bases(db, copy)
        known = {path: base for path, base in bases.all().items() if not base.is_new}
        if not (erased := _erased(bases, plan)) or found.files.keys() <= known.keys():
            return
        now = {path: File(base.digest, partial(bases.text, path)) for path, base in known.items()}
        now = {path: now[path] for path in now.keys() & found.files.keys() - erased.keys()}
        for path in found.files.keys() - now.keys():
            with suppress(OSError):  # The copy's own plan says what can't be read.
                now[path] = _on_disk(home, found.files[path].path)
        for path in successors.of_erased(erased, now, known).values():
            _note(store, db, plan, home.join(found.files[path].path), path, now[path])


def _note(store: Store, db: Database, plan: Plan, shown: str, path: str, file: File) -> None:
    if plan.takes(path):
        return
    plan.doubt(shown, path)
    with store.files() as live:
        # Someone else may have given that name to another file.
        if not live.is_file(path) or successors.are_alike(file, _on_disk(live, path)):
            plan.heirs[path] = Bases(db, HUB).get(path) is not None


def _erased(bases: Bases, plan: Plan) -> dict[str, File]:
    return {
        path: File(base.digest, partial(bases.raw_text, path))
        for path, base in bases.all().items()
        if plan.takes(path) and not in_git(path)
    }


def _likest(db: Database, plan: Plan) -> list[str]:
    """The live files that may be erased ones with an edit, as when half a rename has come."""
    last = {step.path: step.before for step in files.steps(db) if step.before}
    every = {p: file for p, file in (last | authors.tracked(db)).items() if not in_git(p)}
    if not (erased := _stored(db, {p: file for p, file in every.items() if plan.takes(p)})):
        return []
    others = _stored(db, {p: every[p] for p in every.keys() & plan.same.live - erased.keys()})
    return [
        new
        for old, new in successors.find(erased, others, {}).possible.items()
        if erased[old].digest != others[new].digest
        and successors.are_alike(erased[old], others[new])
    ]


def _unsent(db: Database, plan: Plan) -> set[str]:
    """Where changes have taken the files that the hub has at the erased path, unknown to it."""
    at_hub = Bases(db, HUB).all().keys()
    erased = {path for path in at_hub if plan.takes(path) and not in_git(path)}
    heirs: set[str] = set()
    by_change: dict[int, list[Step]] = defaultdict(list)
    for step in (steps := files.steps(db)):
        by_change[step.change].append(step)
    for step in steps:
        if step.before and step.path in erased | heirs and step.change in by_change:
            own = by_change.pop(step.change)
            before = {each.path: each.before for each in reversed(own)}
            after = {each.path: each.after for each in own}
            followed = _stored(
                db, {path: before[path] for path in before.keys() & (erased | heirs)}
            )
            had = [path for path, file in before.items() if file]
            heirs -= {path for path, file in after.items() if file is None}
            heirs |= {path for path, _ in _in_change(db, followed, after, had)} - at_hub
    return {path for path in heirs if not plan.takes(path)}


def _in_change(
    db: Database, erased: Files, after: Side, had: Collection[str]
) -> Iterator[tuple[str, File]]:
    """The new names among the files that a change left, each with its file."""
    if erased and any(file and path not in had for path, file in after.items()):
        others = {path: file for path, file in authors.tracked(db).items() if path not in after}
        now = _stored(db, {**others, **after})
        for path in successors.of_erased(erased, now, {*others, *had}).values():
            yield path, now[path]


def _stored(db: Database, side: Side) -> dict[str, File]:
    return {
        path: File(blobs.digest(db, file.blob) or "", partial(files.text_of, db, file))
        for path, file in side.items()
        if file
    }


def _on_disk(folder: fs.Folder, path: str) -> File:
    def text() -> bytes | None:
        with suppress(OSError):
            return small_text(folder, path)
        return None

    return File(folder.digest(path), text)
