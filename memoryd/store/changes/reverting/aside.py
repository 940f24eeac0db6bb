"""What a revert or a restore keeps as a conflict, since it can neither be live nor be let go."""

from collections.abc import Mapping
from dataclasses import dataclass

from memoryd.model import groups
from memoryd.model.api.host import Conflict
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files import places
from memoryd.store.history import restoration
from memoryd.store.history.read import History
from memoryd.store.history.versions import Tree, Version
from memoryd.store.merge import conflicts
from memoryd.store.store import Store


@dataclass(frozen=True)
class Kept:
    """A version of a file or a group."""

    group: str
    files: Mapping[str, Version]
    warning: str
    reason: str
    """The conflict's. It names no other path, since an erasure of that wouldn't reach it."""

    def as_conflict(self, store: Store, db: Database, now: float) -> Conflict:
        with store.staging() as staged:
            for path, version in self.files.items():
                staged.write(path, blobs.chunks(db, version.blob), mode=version.mode | 0o400)
            origin = conflicts.Origin(None, now)
            return conflicts.keep(store, staged, self.group, [*self.files], self.reason, origin)


def stranded(group: str, former: Tree) -> Kept:
    return Kept(
        group,
        former,
        f"{group} may lose something that was only moved there and can't go back",
        "a revert may have taken out what was only moved here; this has the reverted lines too",
    )


def take_blocked(
    store: Store, before: Tree, after: dict[str, Version], header: groups.Header
) -> list[Kept]:
    """Out of `after`. A file's old name may be a folder's by now, or its folder's name a file's."""
    removed, blockers = before.keys() - after.keys(), {}
    with store.files() as live:
        for path in sorted(after.keys() - before.keys()):
            blocker = next((each for each in places.parents(path) if each in after), None)
            if blocker := blocker or restoration.in_the_way(live, path, removed):
                blockers[path] = blocker
    return [
        Kept(
            group,
            {path: after.pop(path) for path in paths},
            f"{group} can't come back, since {blockers[paths[0]]} is in the way",
            "a revert would have brought this back, but a file or a folder was in the way",
        )
        for group, paths in groups.grouped(blockers, header).items()
    ]


def overtaken(history: History, then: Tree) -> list[Kept]:
    return [
        Kept(
            group,
            {path: then[path] for path in members},
            f"{group} can't come back, since a task has just changed what is there",
            "a task changed what is there just as a restore or a revert was bringing this back",
        )
        for group, members in groups.grouped(then, history.header_of(then)).items()
    ]
