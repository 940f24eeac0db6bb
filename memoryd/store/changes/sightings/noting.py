"""Noting what a snapshot, a copy, a pull or a push shows."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from types import MappingProxyType
from typing import NamedTuple

from memoryd import fs
from memoryd.model import groups
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.model.erasing.descent import Dates
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.sources import Sources
from memoryd.model.erasing.words import Cores
from memoryd.store import blobs
from memoryd.store.changes.files import Step
from memoryd.store.changes.sightings import keys, sources, table, versions, word_dates
from memoryd.store.changes.sightings.edits import Edits
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.pushes import borrowed, pushed, quotes
from memoryd.store.changes.sightings.pushes.quotable import Quotable
from memoryd.store.changes.sightings.table import Kind, Sighting
from memoryd.store.database import Database
from memoryd.store.merge.bases import Bases, small_text


class Earlier(NamedTuple):
    """The dates that a source has for one file, by key, for each of `places_of` it."""

    lines: Sequence[Mapping[str, float]] = ()
    words: Sequence[Mapping[str, Dates]] = ()
    version: tuple[str, Ancestry] | None = None
    """The key and the past of the file, or of the database or the repository that it is in."""
    cores: Mapping[str, Cores] = MappingProxyType({})
    sources: Sources = MappingProxyType({})
    undated: Set[str] = frozenset()
    """Those that may be far older than their dates."""


def told_in(earlier: Mapping[str, Earlier]) -> versions.Told:
    told = ((path, *each.version) for path, each in earlier.items() if each.version)
    return {(groups.family_of(path), key): ancestry for path, key, ancestry in told}


def note_step(db: Database, step: Step, date: float, added: list[bytes] | None) -> None:
    """`added` is None if the file's lines have no authors, and so weren't compared."""
    if step.after is None:
        table.add(db, Sighting("went", step.path, date))
        return
    if added is None:
        new = keys.of_blob(db, step.after.blob, step.before and step.before.blob)
    else:
        new = keys.in_batches(added)
    for batch in new:
        table.add(db, Sighting("came", step.path, date, batch))


def note_staged(
    kind: Kind,
    bases: Bases,
    staged: fs.Folder,
    dates: Mapping[str, float],
    earlier: Mapping[str, Earlier],
    older: Older,
    missing: Collection[str] = (),
) -> None:
    """A source's files as it has them, since a merge may come late, be held, or mix them.

    `missing` are those that it has lost.
    """
    edits = Edits(db := bases.db, older)
    given: dict[tuple[str, str], Dates] = {}
    with db.write(durable=False):
        versions.note_staged(bases, staged, dates, missing, told_in(earlier), older)
        for path, date in dates.items():
            before = blobs.find(db, base.digest) if (base := bases.get(path)) else None
            if base and not before and base.digest == staged.digest(path):
                continue  # It is no news, and an erasure may have taken its text.
            if base and (had := bases.raw_text(path)) is not None:
                edits.add_texts(path, had, small_text(staged, path) or b"")
            told = earlier.get(path, Earlier())
            there, *above = told.lines or [{}]
            for batch in keys.of_file(db, staged, path, before):
                _add_by_date(db, kind, path, {key: there.get(key, date) for key in batch})
                if kind == "sent":
                    undated = batch.difference(there) | (batch & told.undated)
                    table.add_marked(db, "undated", path, undated)
                for folder, known in zip(places_of(path)[1:], above, strict=False):
                    _add_by_date(db, "stood", folder, {e: known[e] for e in batch if e in known})
                for place, words in zip(places_of(path), told.words, strict=False):
                    given |= {(place, key): words[key] for key in words.keys() & batch}
        cores = {key: own for each in earlier.values() for key, own in each.cores.items()}
        word_dates.add(db, given, older, cores)
        sources.add(db, {path: each.sources for path, each in earlier.items()})
        edits.note()


def note_tombstones(db: Database, names: Collection[str], earlier: Mapping[str, Earlier]) -> None:
    """A pull's, which may name where its files stood before this host had them."""
    left = {stay.place for each in told_in(earlier).values() for stay in each.stays}
    for file in earlier.values():
        left.update(each.places[0] for found in file.sources.values() for each in found)
    table.add_places(db, names, left)


def _add_by_date(db: Database, kind: Kind, path: str, dates: Mapping[str, float]) -> None:
    by_date = defaultdict(set)
    for key, date in dates.items():
        by_date[date].add(key)
    for date in sorted(by_date):
        table.add(db, Sighting(kind, path, date, by_date[date]))


def note_push(bases: Bases, sent: Mapping[str, int | None], older: Older) -> None:
    """By path, the blobs that go to the hub."""
    _note_withdrawn(bases, sent)
    if files := dict(pushed.files(bases, {path: blob for path, blob in sent.items() if blob})):
        wanted = {run for file in files.values() for _, run in file.runs}
        own = {key for file in files.values() for key, _, _ in file.lines}
        past = Quotable(bases.db, files, wanted, own, older)
        quotes.note(bases.db, files, past, older)
        borrowed.note(bases.db, files, past, older)


def _note_withdrawn(bases: Bases, sent: Mapping[str, int | None]) -> None:
    """What these blobs take off the hub, and don't put back at another path."""
    db, known = bases.db, bases.among(sent)
    before = {path: blobs.find(db, base.digest) for path, base in known.items()}
    gone = {
        path: keys.joined(keys.of_blob(db, old, sent[path]))
        if old
        else {keys.of_whole(known[path].digest)}
        for path, old in before.items()
    }
    left = {key for each in gone.values() for key in each}
    for path, blob in sent.items():
        if blob and left:
            left.difference_update(*keys.of_blob(db, blob, before.get(path)))
    for path, each in gone.items():
        table.add_marked(db, "withdrawn", path, each & left)
