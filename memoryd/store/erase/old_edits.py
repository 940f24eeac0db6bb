"""What tasks made of an old file that the hub sent to a free name after another host's erasure.

Sightings go by names, and so can't tell these versions from those of a new file that had the name
earlier. A change's steps show which version each was made from.
"""

from collections.abc import Callable, Mapping, Set

from memoryd.model import groups
from memoryd.store import blobs
from memoryd.store.changes import files, table
from memoryd.store.changes.files import Step
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database

_EDITING = "task", "found"


def by_family(
    db: Database, goes: Callable[[str], bool], old: Mapping[str, Set[str]]
) -> dict[str, set[str]]:
    """The keys of those versions, each as a whole. `old` is what stood at each path in time."""
    causes = {row.seq: row.cause for row in table.select(db)}
    found: dict[str, set[str]] = {}
    standing: set[str] = set()
    first_family: dict[int, str] = {}
    for step in files.steps(db):
        family, cause = groups.family_of(step.path), causes[step.change]
        for file in filter(None, (step.before, step.after)):
            first_family.setdefault(file.blob, family if family in standing else "")
        if cause == "sync" and goes(step.path) and _is_main(step):
            is_free = step.before is None or family in standing
            if is_free and _brings_old(db, step, old.get(step.path, set())):
                standing.add(family)
            else:
                standing.discard(family)
        elif family in standing and cause != "sync":
            if step.after and cause in _EDITING and first_family[step.after.blob] == family:
                key = keys.of_whole(blobs.digest(db, step.after.blob))
                found.setdefault(family, set()).add(key)
            elif step.after or _is_main(step):
                standing.remove(family)
    return found


def _is_main(step: Step) -> bool:
    """Whether it is of the file that a database or a repository can't be without."""
    family = groups.family_of(step.path)
    return step.path == (f"{family}/HEAD" if groups.in_git(step.path) else family)


def _brings_old(db: Database, step: Step, old: Set[str]) -> bool:
    brought = keys.joined(keys.of_blob(db, step.after.blob)) if step.after else set()
    return bool(brought) and brought <= old
