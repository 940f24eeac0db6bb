"""Keeping only the first sightings of what a store still has."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence, Set
from contextlib import suppress
from itertools import chain, dropwhile, islice
from typing import NamedTuple

from memoryd.model import changes
from memoryd.model.erasing.readings import Older
from memoryd.store import blobs
from memoryd.store.changes import authors
from memoryd.store.changes.sightings import ancestry, keys, sources, table, word_dates
from memoryd.store.changes.sightings.first_dates import places_of
from memoryd.store.changes.sightings.table import Sighting
from memoryd.store.database import Database
from memoryd.store.merge import conflicts
from memoryd.store.store import Scan, Store

_LEAST_THINNED = 256 * 1024
_MOST_REPEATED = 1000


class Rewritten(NamedTuple):
    """The keys of the lines that an erasure took from one file, and of what it left of them."""

    gone: Set[str]
    left: Set[str]


def thin_if_due(store: Store, db: Database, older: Older) -> None:
    """It may read all of history, so it waits until the table has doubled."""
    if (size := table.size(db)) > _LEAST_THINNED:
        thinned = table.thinned_size(db)
        if thinned is not None and size > 2 * thinned:
            thin(store, db, older)


def inherit(fork: Store, db: Database, source: Database, older: Older) -> None:
    """A fork's lines are as old as its source's."""
    if table.thinned_size(source) is not None:
        table.replace_all(db, table.every(source))
        word_dates.keep_needed(db, table.edited(source))
        ancestry.keep_needed(db, list(table.made(source)), table.paths(source))
        sources.keep_needed(db, table.borrowed(source), table.paths(source))
        thin(fork, db, older)


def thin(
    store: Store,
    db: Database,
    older: Older,
    erased: Collection[str] = (),
    cuts: Sequence[Rewritten] = (),
) -> None:
    """None is kept at the `erased` paths."""
    if not table.size(db):
        return
    missing = _missing(store, db, erased)
    found = _with_losses(table.every(db), _losses(db, missing))
    staying = _after(cuts, _without(db, erased, found))
    firsts = _firsts(staying, missing, authors.tracked(db).keys(), table.times_gone(db), older)
    names = table.paths(db).difference(erased)
    marked = [(m, *each) for m in table.MARKS for each in table.marked(db, m).items()]
    edited = [each for each in table.edited(db) if each.path not in erased]
    made = [each for each in table.made(db) if each.path not in erased]
    borrowed = [each for each in table.borrowed(db) if each.path not in erased]
    with db.write():
        table.replace_all(db, firsts)
        word_dates.keep_needed(db, edited)
        ancestry.keep_needed(db, made, names)
        sources.keep_needed(db, borrowed, names)
        left = {key for each in table.every(db) for key in each.keys} if marked else set()
        for mark, path, known in (each for each in marked if each[1] in names):
            table.add_marked(db, mark, path, known & left)
        if table.thinned_size(db) is not None:
            table.mark_whole(db)


def _missing(store: Store, db: Database, erased: Collection[str]) -> set[str]:
    """The keys of what the store no longer has, even as the start of a line."""
    missing = {key for each in table.every(db) for key in each.keys}
    held = _in_live_files(db), _in_conflicts(store, db), _in_history(db)
    for found in chain(*held, _lengthened(db, missing, erased)):
        missing.difference_update(found)
        if not missing:
            break
    return set(missing)  # A set that has shrunk is as slow to go through as it was when full.


def _without(
    db: Database, erased: Collection[str], found: Iterable[Sighting]
) -> Iterator[Sighting]:
    """A folder keeps only the keys that some file which stays has had in it."""
    inside = {path: set[str]() for path in table.paths(db) if path.endswith("/")}
    if inside:
        for each in (e for e in table.every(db) if not (e.path in erased or e.path in inside)):
            for folder in inside.keys() & places_of(each.path):
                inside[folder] |= each.keys
    staying = (each for each in found if each.path not in erased)
    return (e._replace(keys=e.keys & inside[e.path]) if e.path in inside else e for e in staying)


def _after(cuts: Sequence[Rewritten], found: Iterable[Sighting]) -> Iterator[Sighting]:
    """What a cut has left stood at a path by the time that all that it took did."""
    seen: dict[tuple[int, str], set[str]] = defaultdict(set)
    for each in found:
        left: set[str] = set()
        for number, cut in enumerate(cuts):
            if taken := cut.gone & each.keys:
                seen[number, each.path] |= taken
                if seen[number, each.path] == cut.gone:
                    left |= cut.left
        yield each._replace(keys=each.keys | left) if left else each


def _losses(db: Database, missing: Set[str]) -> set[int]:
    """The places of those that are to stay as `lost`: for each path, the last before a pull."""
    found, waiting, theirs = set[int](), dict[str, int](), set[str]()
    for place, (kind, path, _, seen) in enumerate(table.every(db)):
        if kind == "sent":
            theirs |= seen & missing
            if not seen <= missing:
                found.update(waiting.values())
                waiting.clear()
        elif kind == "lost" or (kind == "came" and (seen & missing) - theirs):
            waiting[path] = place
    return found


def _with_losses(found: Iterable[Sighting], losses: Set[int]) -> Iterator[Sighting]:
    for place, each in enumerate(found):
        if place in losses:
            yield Sighting("lost", each.path, each.at)
        if each.kind != "lost":
            yield each


def _firsts(
    found: Iterable[Sighting],
    missing: Set[str],
    names: Set[str],
    times_gone: Counter[str],
    older: Older,
) -> Iterator[Sighting]:
    """At those `names` the first stays even with no keys, to tell since when a file is there.

    A date may be earlier than the one before it, since each is only a bound. Of a file that keeps
    coming and going with nothing new, only the last times stay: two, or more if it has few keys.
    """
    firsts: dict[str, dict[str, float]] = {}
    standing: set[str] = set()
    for each in found:
        if each.kind == "lost":
            yield each
        elif each.kind == "went":
            if each.path in standing:
                standing.remove(each.path)
                yield each
            times_gone[each.path] -= 1
            repeats = times_gone[each.path] * (1 + len(firsts.get(each.path, ())))
            if times_gone[each.path] <= 1 or repeats <= _MOST_REPEATED:
                firsts.pop(each.path, None)
        else:
            first = firsts.get(each.path, {})
            dates = ((key, first.get(key, math.inf)) for key in each.keys - missing)
            new = {key for key, date in dates if older(date, each.at) != date}
            if new or (each.path in names and each.path not in firsts):
                firsts.setdefault(each.path, {}).update(dict.fromkeys(new, each.at))
                standing.add(each.path)
                yield each._replace(keys=new)


def _lengthened(db: Database, missing: Set[str], erased: Collection[str]) -> keys.Batches:
    """Those of the lines that live on with something added at their end.

    Trying each start of a line is slow, so only those are tried that came after one that has gone.
    """
    staying = (each for each in table.every(db) if each.path not in erased)
    after = islice(dropwhile(lambda each: missing.isdisjoint(each.keys), staying), 1, None)
    if not (later := {key for each in after for key in each.keys - missing}):
        return
    for file in filter(None, authors.tracked(db).values()):
        lines = changes.lines_of(changes.text_in(blobs.raw_chunks(db, file.blob)) or b"")
        tried = (line for line in lines if changes.key_of(line) in later)
        yield keys.of_lines(form for line in tried for form in keys.known_forms(line, missing))


def _in_live_files(db: Database) -> keys.Batches:
    for file in filter(None, authors.tracked(db).values()):
        yield from keys.of_blob(db, file.blob)


def _in_conflicts(store: Store, db: Database) -> keys.Batches:
    """One that can't be read only loses its dates."""
    with suppress(OSError), store.folder() as top:
        for _, content in conflicts.content_folders(top):
            with suppress(OSError), top.child(content) as kept:
                for entry in Scan.of(kept).files:
                    yield from keys.of_file(db, kept, entry.path)


def _in_history(db: Database) -> keys.Batches:
    """And in held changes. What versions share is read once, unless it is part of a line."""
    yield set(map(keys.of_whole, blobs.every_digest(db)))
    for part in blobs.every_part(db):
        if b"\0" not in (content := blobs.read_part(db, part)):
            yield keys.of_lines(changes.lines_of(content))
    for blob in blobs.with_a_line_in_two_parts(db):
        yield from keys.of_blob(db, blob)
