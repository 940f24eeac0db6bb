"""Following an erased file back through its renames.

History records no rename. It shows as one name that ends with the content with which another has
begun. A *life* is the unbroken run of versions that a name has had, from when a file was made there
until it went.
"""

import sys
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from memoryd.model.erasing.content import Content
from memoryd.model.groups import in_git
from memoryd.store import blobs
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.files import read
from memoryd.store.history import versions
from memoryd.store.history.versions import VersionRow
from memoryd.store.store import Scan, Store

_NOW = sys.maxsize
_Life = list[VersionRow]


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
        if plan.selection.path is None:
            return
        self.store.check_usable()
        with self.store.files() as files:
            live = [entry.path for entry in Scan.of(files).files]
            plan.same.live.update(live)
            for path in (each for each in live if plan.takes(each, read.header_of(files))):
                with suppress(OSError):  # The live files' own plan says what can't be read.
                    plan.same.add(path, files.chunks(path))
        if self.store.has_database():
            self._follow(plan)

    def _follow(self, plan: Plan) -> None:
        with self.store.database() as db:
            rows = [row for row in versions.every(db) if not in_git(row.path)]
            header = versions.header(db)
            taken = {path for path in {row.path for row in rows} if plan.takes(path, header)}
            lives = _lives([row for row in rows if row.path not in taken])
            ended = [life for life in lives if not _goes_on(life, plan.same.live)]
            heirs = [(blobs.find(db, digest), _NOW) for digest in plan.same.digests]
            found, erased = [row for row in rows if row.path in taken], set[int | None]()
            while found or heirs:
                for row in found:
                    if plan.same.add(row.path, blobs.raw_chunks(db, row.blob)):
                        heirs.append((row.blob, row.since))
                erased.update(blob for blob, _ in heirs)
                found = [row for life in ended if _was_renamed(life, heirs) for row in life]
                found = [row for row in found if row not in plan.same.versions]
                plan.same.versions.update(found)
                heirs = []
        for life in lives:
            equal = [row for row in life if row.blob in erased]
            if not _goes_on(life, plan.same.live):
                plan.same.versions.update(equal)
            if equal and not plan.same.versions.issuperset(life):
                plan.not_reached.append(
                    f"the history of {life[0].path}, which has had the same content and needs its "
                    "own --path"
                )


def _lives(rows: list[VersionRow]) -> list[_Life]:
    by_path: dict[str, list[_Life]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.since):
        lives = by_path[row.path]
        if lives and lives[-1][-1].until == row.since:
            lives[-1].append(row)
        else:
            lives.append([row])
    return [life for lives in by_path.values() for life in lives]


def _goes_on(life: _Life, live: Collection[str]) -> bool:
    return life[-1].until is None and life[-1].path in live


def _was_renamed(life: _Life, heirs: list[tuple[int | None, int]]) -> bool:
    """Whether it ended with a content that appeared elsewhere while it had it.

    Each heir is a blob, with the snapshot in which it appeared.
    """
    last = life[-1]
    return any(
        blob == last.blob and last.since < since <= (last.until or _NOW) for blob, since in heirs
    )
