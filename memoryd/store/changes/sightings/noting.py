"""Noting what a snapshot, a copy or a pull shows."""

from collections.abc import Callable, Mapping

from memoryd import fs
from memoryd.store import blobs
from memoryd.store.changes import authors
from memoryd.store.changes.files import Step
from memoryd.store.changes.sightings import keys, table
from memoryd.store.changes.sightings.table import Kind, Sighting
from memoryd.store.database import Database
from memoryd.store.merge.bases import Bases


def note_step(db: Database, step: Step, date: float, added: list[bytes] | None) -> None:
    """`added` is None if the file's lines have no authors, and so weren't compared."""
    if step.after is None:
        digest = blobs.digest(db, step.before.blob) if step.before else None
        table.add(db, Sighting("went", step.path, date, {keys.of_whole(digest)}))
        return
    if added is None:
        new = keys.of_blob(db, step.after.blob, step.before and step.before.blob)
    else:
        new = keys.in_batches(added)
    for batch in new:
        table.add(db, Sighting("came", step.path, date, batch))


def note_staged(kind: Kind, bases: Bases, staged: fs.Folder, dates: Mapping[str, float]) -> None:
    """A source's files as it has them, since a merge may come late, be held, or mix them."""
    with (db := bases.db).write(durable=False):
        for path, date in dates.items():
            before = blobs.find(db, base.digest) if (base := bases.get(path)) else None
            if base and not before and base.digest == staged.digest(path):
                continue  # It is no news, and an erasure may have taken its text.
            if base and kind == "came" and bases.raw_text(path) is None:
                # It may be an edit of a binary file that the store has lost since.
                table.add(db, Sighting("stood", path, date, {keys.of_whole(base.digest)}))
            for batch in keys.of_file(db, staged, path, before):
                table.add(db, Sighting(kind, path, date, batch))


def catch_up(db: Database, stood_by: Callable[[str], float]) -> None:
    """After a gap, begin with what the last snapshot had."""
    for path, file in authors.tracked(db).items():
        if file:
            for batch in keys.of_blob(db, file.blob):
                table.add(db, Sighting("stood", path, stood_by(path), batch))
    table.mark_whole(db)
