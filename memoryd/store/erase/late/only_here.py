"""Another host's later writes that only this host may still have.

What the hub sends counts as old, since its writer keeps what is new in it. But the writer loses
whatever this host takes off the hub, and this host may have that in a conflict, or put it back.
Nor does the writer know of a copy that a task has made here, and it may delete its own.
"""

from collections.abc import Callable, Iterable, Iterator, Set

from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import Step
from memoryd.store.changes.sightings import keys
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.database import Database
from memoryd.store.erase.plan import Timing
from memoryd.store.merge import conflicts
from memoryd.store.store import Scan, Store

_BRING_BACK = "revert", "restore", "conflict"


def withdrawn(store: Store, db: Database, goes: Callable[[str], bool]) -> set[str]:
    """The keys of what it has taken from the paths that go, whatever their age."""
    taken = sightings.marked(db, "withdrawn").items()
    gone = {key for path, each in taken if goes(path) for key in each}
    if not gone:
        return set()
    back = {key for batch in _put_back(db, goes) for key in batch & gone}
    return back.union(*_in_conflicts(store, db, goes, gone))


def copied(db: Database, goes: Callable[[str], bool], timing: Timing) -> set[str]:
    """The keys of what tasks have since put there, without taking it from elsewhere."""
    found: set[str] = set()
    for row in (e for e in table.select(db) if e.cause == "task" and timing.may_be_late(e.at)):
        steps = files.steps(db, row.seq)
        if came := _added(db, (each for each in steps if goes(each.path))):
            found |= came - _added(db, (Step(e.path, e.after, e.before) for e in steps))
    return found


def _added(db: Database, steps: Iterable[Step]) -> set[str]:
    sides = ((e.after.blob, e.before.blob if e.before else None) for e in steps if e.after)
    return {key for each in sides for key in keys.joined(keys.of_blob(db, *each))}


def _put_back(db: Database, goes: Callable[[str], bool]) -> keys.Batches:
    """What is live, and what may have been edited since it came back."""
    for path, file in authors.tracked(db).items():
        if file and goes(path):
            yield from keys.of_blob(db, file.blob)
    bringing = {row.seq for row in table.select(db) if row.cause in _BRING_BACK}
    yield _added(db, (e for e in files.steps(db) if e.change in bringing and goes(e.path)))


def _in_conflicts(
    store: Store, db: Database, goes: Callable[[str], bool], gone: Set[str]
) -> Iterator[set[str]]:
    """A text that was too large to merge was withdrawn as a whole."""
    with store.folder() as top:
        for _, content in conflicts.content_folders(top):
            with top.child(content) as kept:
                for path in filter(goes, (entry.path for entry in Scan.of(kept).files)):
                    is_whole = keys.of_whole(kept.digest(path)) in gone
                    for batch in keys.of_file(db, kept, path):
                        yield batch if is_whole else batch & gone
