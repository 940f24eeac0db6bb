"""Which of a store's files differ from what the hub has, and what to send for them.

They are pushed from the newest snapshot, so they are never torn.
"""

import os
from collections.abc import Iterator, Mapping

from memoryd import fs
from memoryd.model.erasing.readings import Older
from memoryd.model.groups import covers, family_of, group_of, in_git, owner_of
from memoryd.model.runtimes import is_staged
from memoryd.store import blobs
from memoryd.store.changes import unsent
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.sightings import noting
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.database import Database
from memoryd.store.files import edit
from memoryd.store.history.read import History
from memoryd.store.history.versions import Version
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.sync.items import FILE, REVERTED, Item, digest_of
from memoryd.sync.spool import Spool

Changes = Mapping[str, Version | None]
"""None stands for a file that has gone."""


class UnsentFiles:
    """Compares one store's newest snapshot with its bases. Its users hold the store's lock."""

    def __init__(self, target: edit.Editor, db: Database) -> None:
        self._target = target
        self._db = db
        self._bases = Bases(db, HUB)
        self._history = History(db)
        self.put_off: list[str] = []
        """The groups whose pulled change waits. Ours isn't pushed before it has met that."""

    def changes(self) -> Iterator[tuple[str, Version | None]]:
        head, known = self._history.head(), self._bases.all()
        tree = self._history.tree(head)
        gaps = [*(head.not_covered if head else ()), *self.put_off]
        header = self._history.header_of(tree)
        for path in sorted(tree.keys() | known.keys()):
            now, base = tree.get(path), known.get(path)
            # An earlier release may have sent a staged file, whose removal must follow it.
            is_ignored = self._target.runtime.ignores(path) and not is_staged(path)
            if is_ignored or any(covers(gap, path, header) for gap in gaps):
                continue
            if not (now and base) or (now.digest, now.mode) != (base.digest, base.mode):
                yield path, now

    def lost(self) -> list[str]:
        """Those that vanished or were emptied with no task at work."""
        head, meant = self._history.tree(self._history.head()), unsent.paths(self._db)
        with self._target.store.files() as files:
            return [
                path
                for path, version in self.changes()
                if not (version and version.size)
                and path not in meant
                and not self._has_other_cause(path, head, files)
            ]

    def _has_other_cause(self, path: str, head: dict[str, Version], files: fs.Folder) -> bool:
        if self._bases.get(path) is None:
            return True  # It is new, and empty.
        # Text is never a sidecar, whatever its name.
        may_be_grouped = in_git(path) or self._bases.text(path) in (None, b"")
        if path not in head and not may_be_grouped:
            return bool(edit.obstacle(files, path))
        # It may be our side of a conflict.
        store, family = self._target.store, family_of(path)
        clashes = (family_of(conflicts.describe(store, id).path) for id in conflicts.ids(store))
        rest = {other: each for other, each in head.items() if family_of(other) == family}
        if path in head:
            return family in clashes and any(each.size for each in rest.values())
        header = self._history.header_of(rest)
        groups = {group_of(each, header) for each in rest}
        if group_of(path, header) in groups or (rest and family in clashes):
            return True
        return any(edit.obstacle(files, each) for each in {path, owner_of(path)})

    def items(self, changes: Changes, spool: Spool) -> list[Item]:
        gone = [path for path, version in changes.items() if not version]
        reverted = comeback.all_reverted(self._bases, gone)
        return [
            Item(FILE, os.fsencode(path), spool.keep(blobs.chunks(self._db, now.blob)), now.mode)
            if now
            else Item(FILE, os.fsencode(path), None, REVERTED if path in reverted else 0)
            for path, now in {**changes, **self._carriers(changes)}.items()
        ]

    def _carriers(self, changes: Changes) -> dict[str, Version]:
        """Unchanged files to send again, for the databases and repositories that only lose some.

        A version's ancestry travels with a file that has content.
        """
        written = [path for path, now in changes.items() if now and now.size]
        carried = {*written, *map(owner_of, written)}
        lost = self._bases.among([path for path in changes if owner_of(path) not in carried])
        owners = {owner_of(path) for path, base in lost.items() if base.digest != digest_of(b"")}
        owners &= sightings.paths_with_ancestry(self._db) if owners else set()
        mains = {f"{each}/HEAD" if in_git(each) else each for each in owners} - changes.keys()
        return dict(self._history.tree(self._history.head(), mains)) if mains else {}

    def note_push(self, changes: Changes, older: Older) -> None:
        unsent.remove(self._db, unsent.paths(self._db) - changes.keys())
        pushed = {path: version.blob if version else None for path, version in changes.items()}
        noting.note_push(self._bases, pushed, older)
