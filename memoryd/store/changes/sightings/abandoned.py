"""The short old lines that were only deleted, so that their words in a later line are chance.

Any other short line that has gone from a file may have been edited into a longer one there.
"""

from collections.abc import Collection, Mapping, Set

from memoryd.model.changes import key_of, lines_of
from memoryd.store.changes import files, table
from memoryd.store.changes.sightings import short_lines as fates
from memoryd.store.database import Database
from memoryd.store.merge.bases import HUB, Bases, sources


def short_lines(
    db: Database, old: Mapping[str, Set[bytes]], in_place: Collection[str]
) -> set[tuple[str, bytes]]:
    """Those of each path's old lines. A copy that still has one may be editing it."""
    copies = [each for each in sources(db) if each != HUB]
    deleted, reworded = fates.of_expired(db)
    for change in {step.change for step in files.steps(db) if step.before and step.path in old}:
        row, running = table.numbered(db, change), [*copies, *in_place]
        found = fates.of_change(db, row, running, lambda path, line: line in old.get(path, ()))
        deleted |= found.deleted
        reworded |= found.reworded
    for path in {path for path, _ in deleted} & old.keys():
        bases = (Bases(db, each).raw_text(path) or b"" for each in copies)
        reworded.update((path, key_of(line)) for text in bases for line in lines_of(text))
    abandoned = deleted - reworded
    return {
        (path, e) for path, lines in old.items() for e in lines if (path, key_of(e)) in abandoned
    }
