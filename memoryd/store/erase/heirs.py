"""Looking for an erased file under later names.

Nothing records a rename, and a wrong guess here would destroy another file for good. So a file that
may be the erased one stays, and is named. Only another host's erasure, which has no reply, takes
one: if the erasing host couldn't know its name, and only the erased content would go with it.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from memoryd import fs
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.groups import in_git, sidecar_names
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.files import places, read
from memoryd.store.history import versions
from memoryd.store.merge import successors
from memoryd.store.merge.bases import HUB, Bases, small_text, sources
from memoryd.store.merge.successors import File, NewNames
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
        is_about_a_path = plan.foreign.scope == "path" if plan.foreign else plan.selection.path
        if self.store.trashed or not is_about_a_path:
            return
        with self.store.database() as db:
            later = _likest(db, plan)
            if plan.foreign:
                later += [*_unsent(db, plan).unsure, *_with_its_content(db, plan.foreign)]
            edited = _renamed_with_edits(db, plan)
            for path in dict.fromkeys([*later, *edited]):
                if path in plan.same.live and not plan.takes(path):
                    plan.doubt(f"{self.store.files_path}/{path}", path)
                elif path in edited:
                    plan.doubt(f"the history of {path}", path)
            for row in table.held(db):
                for path in _in_held(db, plan, row):
                    plan.doubt(f"a held or rejected {path}", path)


def _unsent(db: Database, plan: Plan) -> NewNames:
    """What this host has made since the erased file left its path here, unknown to the hub."""
    at_hub = Bases(db, HUB)
    erased = {p: file.digest for p, file in _erased(at_hub, plan).items() if plan.takes(p)}
    if not erased:
        return NewNames()
    now = {path: file.digest for path, file in _stored(db, authors.tracked(db)).items()}
    known = {path: base.digest for path, base in at_hub.all().items()}
    return successors.since_leaving(erased, now, known)


def _with_its_content(db: Database, erasure: Erasure) -> list[str]:
    """If a first try was cut off, nothing else here may still tell of the rename."""
    erased = set(erasure.had.values())
    live = _stored(db, authors.tracked(db)) if erased else {}
    return [path for path, file in live.items() if erasure.former_mark("", file.digest) in erased]


def _renamed_with_edits(db: Database, plan: Plan) -> list[str]:
    """The names to which one change after another has carried the erased file's words."""
    by_change: dict[int, list[files.Step]] = defaultdict(list)
    for step in files.steps(db):
        if not in_git(step.path):
            by_change[step.change].append(step)
    found: list[str] = []
    for steps in by_change.values():
        before = _stored(db, {step.path: step.before for step in steps})
        erased = {
            p: file for p, file in before.items() if p in found or _goes(plan, p, file.digest)
        }
        if erased:
            after = _stored(db, {step.path: step.after for step in steps})
            new = successors.of_erased(erased, after, before)
            found += (path for path in new if not _goes(plan, path, after[path].digest))
    return [path for path in found if path not in plan.same.former]


def _goes(plan: Plan, path: str, digest: str) -> bool:
    return plan.takes(path) or digest in plan.same.former.get(path, ())


def plainly_renamed(store: Store, db: Database, plan: Plan, live: fs.Folder) -> dict[str, str]:
    """The new names that another host's erasure takes here, with their digests."""
    if not ((erasure := plan.foreign) and erasure.had):
        return {}
    erased, marks = set(erasure.had.values()), set(erasure.later)
    past: dict[str, set[str]] = defaultdict(set)
    for path, blob in _every_version(db):
        past[path].add(blobs.digest(db, blob) or "")
    found = {p: d for p in past for d in past[p] if erasure.former_mark(p, d) in marks}
    pushed = set(found)
    found |= _unsent(db, plan).same
    for path, digest in list(found.items()):
        is_erased = erasure.former_mark("", digest) in erased
        if not (is_erased and past[path] == {digest} and _is_untouched(db, live, path, digest)):
            del found[path]
            plan.doubt(live.join(path), path)
            if path in pushed:  # The hub has dropped it, so it must be sent again.
                plan.steps.append(partial(_forget_at_hub, store, path))
    return found


def _every_version(db: Database) -> Iterator[tuple[str, int]]:
    yield from ((row.path, row.blob) for row in versions.every(db))
    for step in files.steps(db):
        yield from ((step.path, each.blob) for each in (step.before, step.after) if each)


def _is_untouched(db: Database, live: fs.Folder, path: str, digest: str) -> bool:
    """A copy or a held change that has it may have an edit of it, and a log may have rows."""
    is_taken_out = any(Bases(db, each).get(path) for each in sources(db) if each != HUB)
    is_held = any(path in files.held(db, row.seq) for row in table.held(db))
    if is_taken_out or is_held or any(map(live.stat, sidecar_names(path))):
        return False
    seen = read.see(live, path)
    return seen is None or seen.digest == digest


def _forget_at_hub(store: Store, path: str) -> None:
    with store.database() as db:
        Bases(db, HUB).remove([path])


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
        for path in successors.of_erased(erased, now, known):
            if not plan.takes(path):
                plan.doubt(home.join(found.files[path].path), path)


def _in_held(db: Database, plan: Plan, change: ChangeRow) -> list[str]:
    held, bases = files.held(db, change.seq), Bases(db, change.id)
    if not (erased := {path: file for path, file in _erased(bases, plan).items() if path in held}):
        return []
    live = authors.tracked(db)
    now, known = _stored(db, live | held), {*bases.all(), *(live.keys() - held.keys())}
    equal = {file.digest for file in erased.values()}  # Those go.
    new = successors.of_erased(erased, now, known)
    return [path for path in new if not (plan.takes(path) or now[path].digest in equal)]


def _erased(bases: Bases, plan: Plan) -> dict[str, File]:
    return {
        path: File(base.digest, partial(bases.raw_text, path))
        for path, base in bases.all().items()
        if _goes(plan, path, base.digest) and not in_git(path)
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
