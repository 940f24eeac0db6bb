"""Since when a line or a binary file has stood at its path, which travels with it.

Another host may get it only after that path was erased. That host must know whether its own edit is
of an old file or of a new one, and that an old line is no edit of one that it wrote afterwards.
What was moved also has a date for each folder, since a whole folder may be erased, and what was
edited has one for each word. Each date may be too late, but is never too early.
"""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

from memoryd.host.state.dates import Dates
from memoryd.model import credits, groups
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.model.erasing import dating
from memoryd.model.erasing.ancestry import Ancestry
from memoryd.model.erasing.dating import Ages
from memoryd.model.erasing.readings import Older
from memoryd.model.erasing.sources import Source
from memoryd.model.erasing.words import has_words
from memoryd.store.changes.sightings import first_dates, keys, shapes, sources, word_dates
from memoryd.store.changes.sightings import table as sightings
from memoryd.store.changes.sightings.ancestry import Known
from memoryd.store.changes.sightings.noting import Earlier
from memoryd.store.database import Database
from memoryd.store.store import Store
from memoryd.sync.items import FILE, Item


def of_binary_files(
    store: Store, items: Sequence[Item], dates: Dates, now: float
) -> dict[str, float]:
    """For a push, by today's date."""
    files = (each for each in items if each.kind == FILE and not each.authors)
    binary = {os.fsdecode(each.key): each for each in files if text_in(each.chunks()) is None}
    if not binary:
        return {}
    with store.database() as db:
        older = dates.older()
        standing, pasts = sightings.last_standing(db, older), _ancestries(db, binary, older)
    since = {path: each.at for path, each in standing.items()}
    since |= {path: each.since for path, (_, each) in pasts.items() if not groups.in_git(path)}
    return {path: dates.when(since.get(path, now)).latest for path in binary}


def _ancestries(
    db: Database, paths: Iterable[str], older: Older
) -> dict[str, tuple[str, Ancestry]]:
    """Each with its version's key. One of a repository's files is enough to carry them."""
    noted = set(map(groups.family_of, sightings.paths_with_ancestry(db)))
    carriers = {groups.group_of(path): path for path in paths if groups.family_of(path) in noted}
    if not carriers:
        return {}
    live = shapes.of(shapes.in_blobs(db, shapes.live_blobs(db, carriers.values())))
    known, found = Known(db, older), {}
    for group, path in carriers.items():
        shape = live.get(group) or live.get(groups.owner_of(path))
        if shape and (ancestry := known.of(shape)):
            found[path] = shape.key, ancestry.for_others()
    return found


def with_those_of_lines(store: Store, items: Sequence[Item], dates: Dates) -> list[Item]:
    """For a push. They count from an item's `since`, and so go by whichever clock that does."""
    files = {os.fsdecode(each.key): each for each in items if each.kind == FILE and each.data}
    if not files:
        return list(items)
    older, every_key = dates.older(), {key for item in files.values() for key in _keys_of(item)[0]}
    with store.database() as db:
        elsewhere = sources.of_pushed(db, every_key, older)
        firsts, pasts = first_dates.of_files(db, files, older), _ancestries(db, files, older)
        edited = word_dates.Known(sightings.edited(db), older)
        undated = _undated(db, files)
    by_today = cache(lambda date: dates.when(date).latest)

    def age_of(item: Item, date: float) -> float:
        return by_today(date) - (item.since or 0)

    def ages_of(found: Iterable[float], item: Item) -> Ages:
        return [None if date == math.inf else age_of(item, date) for date in found]

    for path, item in files.items():
        (known, lines), places = _keys_of(item), first_dates.places_of(path)
        there = (firsts[each] for each in places)
        levels = [ages_of(each, item) for each in _earlier_ones(known, there, older)]
        if lines is None:
            levels[0] = [None]  # Its `since` tells that.
        words = [
            {number: ages_of(found, item) for number, found in each.items()}
            for each in edited.of_lines(known, places)
        ]
        told = dating.with_ages(item.authors, levels, words)
        told = dating.with_cores(told, list(map(edited.cores, known)))
        told = dating.with_undated(told, undated.get(path, ()))
        found = _sources(elsewhere, path, known, lines)
        aged = {n: {e.redated(partial(age_of, item)) for e in each} for n, each in found if each}
        told = dating.with_sources(told, aged)
        if path in pasts:
            key, ancestry = pasts[path]
            told = dating.with_ancestry(told, key, ancestry.redated(partial(age_of, item)))
        files[path] = replace(item, authors=told)
    return [files.get(os.fsdecode(e.key), e) if e.kind == FILE else e for e in items]


def _undated(db: Database, files: Mapping[str, Item]) -> dict[str, list[bool]]:
    """For each line of the texts that may have any. One with an author isn't, whatever its past."""
    of_any_age, found = cache(partial(sightings.of_any_age, db)), {}
    for path, item in files.items():
        lines = lines_of(text_in(item.chunks()) or b"")
        if None in (authors := credits.decode(item.authors, len(lines))):
            pairs = zip(lines, authors, strict=True)
            found[path] = [not author and key_of(line) in of_any_age() for line, author in pairs]
    return found


def _sources(
    elsewhere: sources.Known, path: str, known: Sequence[str], lines: Sequence[bytes] | None
) -> Iterator[tuple[int, set[Source]]]:
    """By the keys' places. A line with no word is never cut, unless it is part of a git object."""
    for number, key in enumerate(known):
        if elsewhere.has_any(key) and (
            not lines or has_words(lines[number]) or groups.in_git(path)
        ):
            yield number, elsewhere.before(path, key)


def _keys_of(item: Item) -> tuple[list[str], list[bytes] | None]:
    """In order, with its lines. A binary file has no lines, and one key."""
    if (text := text_in(item.chunks())) is None:
        return [keys.of_whole(item.digest())], None
    return list(map(key_of, lines := lines_of(text))), lines


def _earlier_ones(
    known: Sequence[str], firsts: Iterable[Mapping[str, float]], older: Older
) -> Iterator[list[float]]:
    """For each place in turn the dates of those keys, unless the place before tells as much."""
    for below, here in pairwise([{}, *firsts]):
        pairs = ((below.get(key, math.inf), here.get(key, math.inf)) for key in known)
        yield [math.inf if older(told, date) == told else date for told, date in pairs]


def of_pulled(item: Item, dates: Dates) -> Earlier:
    """As this host's clock showed them."""
    if not (since := item.since):
        return Earlier()
    known, lines = _keys_of(item)
    levels, version = dating.ages_in(item.authors, len(known)), dating.ancestry_in(item.authors)
    if lines is None:
        levels[:1] = [[0.0]]

    @cache
    def date_of(age: float | None) -> float:
        return math.inf if age is None else dates.as_shown(since + age) or math.inf

    return Earlier(
        [
            {key: date for key, date in zip(known, map(date_of, e), strict=True) if date < math.inf}
            for e in levels
        ],
        [
            {known[number]: list(map(date_of, ages)) for number, ages in each.items()}
            for each in dating.word_ages_in(item.authors, lines or [])
        ],
        version and (version[0], version[1].redated(date_of)),
        {key_of(line): own for line, own in dating.cores_in(item.authors, lines or []).items()},
        {
            known[number]: {each.redated(date_of) for each in found if each.since < math.inf}
            for number, found in dating.sources_in(
                item.authors, [b""] if lines is None else lines
            ).items()
        },
        set(map(key_of, dating.undated_in(item.authors, lines or []))),
    )
