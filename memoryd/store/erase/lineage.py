"""Following an erased file back through its renames.

Nothing records a rename as such. History shows one as a name that ends with the content with which
another has begun. A change shows one as a file that goes and a like one that comes, which is judged
as a merge judges it.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from itertools import starmap

from memoryd import fs
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.digest import Erasure
from memoryd.model.groups import in_git, is_database, is_git_object, without_suffix
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import Step
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.database import Database
from memoryd.store.erase.heirs import plainly_renamed
from memoryd.store.erase.late.newcomers import Newcomers
from memoryd.store.erase.late.old_files import OldFiles
from memoryd.store.erase.lives import Life, as_file, in_changes, in_history
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.erase.tree import inode
from memoryd.store.files import read
from memoryd.store.history import versions
from memoryd.store.merge import successors
from memoryd.store.merge.bases import HUB, Bases, small_text, sources
from memoryd.store.store import Scan, Store

_NOW = sys.maxsize


@dataclass
class Lineage(Location):
    """Tells the other locations what an erased path has held, and under which earlier names.

    It holds nothing itself, and comes before them.
    """

    covers = ()
    store: Store

    def contents(self) -> list[Content]:
        return []

    def plan(self, plan: Plan) -> None:
        foreign = plan.foreign
        if plan.selection.path is None and not (foreign and (foreign.former or foreign.had)):
            return
        self.store.check_usable()
        with self.store.files() as folder:
            live = [entry.path for entry in Scan.of(folder).files]
            plan.same.live.update(live)
            for path in (each for each in live if plan.takes(each, read.header_of(folder))):
                with suppress(OSError):  # The live files' own plan says what can't be read.
                    plan.same.add(path, folder.chunks(path))
            if self.store.has_database():
                with self.store.database() as db:
                    _Search(db, plan, folder).run(plainly_renamed(self.store, db, plan, folder))


class _Search:
    """Finds all that is the erased file's, by following each find further back."""

    def __init__(self, db: Database, plan: Plan, live: fs.Folder) -> None:
        self._db, self._plan, self._same, self._live = db, plan, plan.same, live
        header = versions.header(db)

        @cache
        def is_followed(path: str) -> bool:
            """git's own files are too much alike, but an add-on's database isn't one of those."""
            if not in_git(path):
                return True
            return not is_git_object(path) and is_database(header(without_suffix(path)))

        self._steps = [step for step in files.steps(db) if is_followed(step.path)]
        rows = [row for row in versions.every(db) if is_followed(row.path)]
        self._lives = [*in_history(rows), *in_changes(self._steps)]
        paths = {life.path for life in self._lives} | sightings.paths(db)
        self._taken = {path for path in paths if plan.takes(path, header)}
        self._erased: dict[str, set[int]] = defaultdict(set)
        """The blobs that are the erased file's, under each of its names."""
        self._found: set[Life] = set()
        self._judged: set[int] = set()
        self._possible: set[tuple[str, str]] = set()
        self._spared: set[str] = set()
        """The digests of files that came to the path only after another host had erased it."""

    def run(self, renamed: Mapping[str, str]) -> None:
        leavers = []
        if self._plan.foreign and self._plan.timing:
            moves = Newcomers(self._db, self._plan.foreign, self._plan.timing, self._taken)
            old = OldFiles(self._db, self._plan.foreign, self._plan.timing, self._plan.takes)
            self._spared = moves.digests(self._lives, old.returned())
            self._same.digests -= self._spared
            leavers = moves.leavers()
        if self._plan.foreign:
            self._take_foreign(self._plan.foreign, renamed)
        heirs = [(blobs.find(self._db, digest), _NOW) for digest in self._same.digests]
        equal = {blob for blob, _ in heirs}
        found = [life for life in self._lives if life.path in self._taken]
        while True:
            for life in found:
                self._take(life)
                heirs += [(e.blob, e.since) for e in life.rows if e.blob in self._erased[e.path]]
            self._follow_changes()
            found = [life for life in self._others() if self._is_the_files(life, heirs)]
            if not found:
                break
            heirs = []
        self._report(equal.union(*self._erased.values()))
        for path in self._same.live.intersection(leavers):
            self._plan.doubt(self._live.join(path), path)
        self._find_in_sources()

    def _others(self) -> list[Life]:
        return [life for life in self._lives if life not in self._found]

    def _goes_on(self, life: Life) -> bool:
        return life.is_open and life.path in self._same.live

    def _is_the_files(self, life: Life, heirs: list[tuple[int | None, int]]) -> bool:
        is_known = not self._erased[life.path].isdisjoint(life.blobs)
        return not self._goes_on(life) and (is_known or _was_renamed(life, heirs))

    def _take(self, life: Life) -> None:
        self._found.add(life)
        self._same.versions.update(life.rows)
        for blob in life.blobs:
            self._note(life.path, blob)

    def _note(self, path: str, blob: int) -> None:
        known = self._erased[path]
        if blob in known or (self._spared and self._file(blob).digest in self._spared):
            return
        if self._same.add(path, blobs.raw_chunks(self._db, blob)):
            known.add(blob)
            if path not in self._taken:
                self._same.former.setdefault(path, set()).add(self._file(blob).digest)

    def _file(self, blob: int) -> successors.File:
        return as_file(self._db, blob)

    def _is_like(self, path: str, file: successors.File) -> bool:
        newest_first = sorted(self._erased[path], reverse=True)
        return any(successors.are_alike(self._file(blob), file) for blob in newest_first)

    def _follow_changes(self) -> None:
        """Look at each change that made the file, for the one that it removed."""
        while making := {
            step.change
            for step in self._steps
            if step.after and not step.before and step.after.blob in self._erased[step.path]
        }.difference(self._judged):
            self._judged |= making
            for change in making:
                self._follow([step for step in self._steps if step.change == change])

    def _follow(self, steps: list[Step]) -> None:
        lost = {e.path: e.before.blob for e in steps if e.before and not e.after}
        new = {e.path: e.after.blob for e in steps if e.after and not e.before}
        if not lost:
            return
        staying = {
            path: file.blob
            for path, file in authors.tracked(self._db).items()
            if file and not (path in new or path in lost or self._erased[path])
        }
        sides = ({path: self._file(e[path]) for path in e} for e in (lost, new, staying))
        judged = successors.find(*sides)
        for old, path in (judged.possible | judged.sure).items():
            if new[path] in self._erased[path] and old in judged.sure:
                self._note(old, lost[old])
            elif new[path] in self._erased[path]:
                self._possible.add((old, self._file(lost[old]).digest))

    def _take_foreign(self, erasure: Erasure, renamed: Mapping[str, str]) -> None:
        """This host may not have heard of the rename, and then the file is live by its old name.

        Or the file was `renamed` here, and the erasing host hasn't heard of that.
        """
        marks = {*erasure.former, *starmap(erasure.former_mark, renamed.items())}
        if not marks:
            return
        for life in self._lives:
            for blob in life.blobs:
                if erasure.former_mark(life.path, self._file(blob).digest) in marks:
                    self._note(life.path, blob)
        going_on = [life for life in self._lives if self._goes_on(life)]
        for path in {e.path for e in going_on if not self._erased[e.path].isdisjoint(e.blobs)}:
            with suppress(OSError):
                now = successors.File(
                    self._live.digest(path), partial(small_text, self._live, path)
                )
                is_free = erasure.former_mark(path) in marks
                if erasure.former_mark(path, now.digest) in marks or (
                    is_free and self._is_like(path, now)
                ):
                    self._same.live.remove(path)
                    if path in renamed and not self._plan.takes(path):
                        self._same.new_names.add(path)
                    elif found := self._live.stat(path):
                        self._same.inodes.add(inode(fs.Entry(path, found)))
                    self._same.old_names.setdefault(None, set()).add(path)

    def _report(self, erased: Collection[int | None]) -> None:
        """Of other files, equal versions go unless the file is live. The rest is named."""
        doubtful = {p for p, digest in self._possible if digest not in self._same.digests}
        for life in self._others():
            equal = [row for row in life.rows if row.blob in erased]
            if not self._goes_on(life):
                self._same.versions.update(equal)
            is_past_copy = life.path not in self._same.live and self._plan.may_be_copy(life.path)
            if (equal or is_past_copy) and not self._is_taken_whole(life, erased):
                doubtful.add(life.path)
        for path in sorted(doubtful - self._taken):
            self._plan.doubt(f"the history of {path}", path)
        held = {path for row in table.select(self._db) for path in files.held(self._db, row.seq)}
        for path in sorted(held - self._same.live):
            if self._plan.may_be_copy(path) and not self._plan.takes(path):
                self._plan.doubt(f"a held or rejected {path}", path)

    def _is_taken_whole(self, life: Life, erased: Collection[int | None]) -> bool:
        if life.rows:
            return self._same.versions.issuperset(life.rows)
        return all(blob in erased for blob in life.blobs)

    def _find_in_sources(self) -> None:
        """The copies and held changes that still have the file under an earlier name."""
        same = self._same
        leases = {row.id: row.source for row in table.held(self._db)}
        for source in (each for each in sources(self._db) if each != HUB):
            bases = Bases(self._db, source)
            for path, base in bases.all().items():
                now = base.moved_to or path
                file = successors.File(base.digest, partial(bases.raw_text, path))
                if not (self._plan.takes(path) or base.digest in self._spared) and (
                    self._plan.takes(now)
                    or (base.digest in same.former.get(path, ()) and not self._is_live(path, file))
                    or (now not in same.live and self._is_like(now, file))
                ):
                    for each in source, leases.get(source, source):
                        same.old_names.setdefault(each, set()).add(path)

    def _is_live(self, path: str, file: successors.File) -> bool:
        with suppress(OSError):
            return path in self._same.live and self._live.digest(path) == file.digest
        return True


def _was_renamed(life: Life, heirs: list[tuple[int | None, int]]) -> bool:
    """Whether it ended with a content that appeared elsewhere while it had it.

    Each heir is a blob, with the snapshot in which it appeared.
    """
    return any(
        blob == last.blob and last.since < since <= (last.until or _NOW)
        for last in life.rows[-1:]
        for blob, since in heirs
    )
