"""Giving a renamed file the authors of the deleted one that it was made from.

Its lines alone may have come from any file, as a heading may. If several files fit as well, and the
ends of their paths don't tell which became which, each line gets every author that it may have.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set

from memoryd.model import changes
from memoryd.model.changes import UNKNOWN, Gone
from memoryd.store.changes import authors, files
from memoryd.store.changes.authors import Author
from memoryd.store.changes.departures import ends_of
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.removed import Removed
from memoryd.store.database import Database

_Whole = dict[int, dict[str, File]]
"""By blob and path."""
_Copy = tuple[str, int]
"""A line's key, and a number that tells alike lines apart."""
_Renames = Iterator[tuple[Collection[str], Mapping[str, File]]]
"""Old paths, each time with the new files that may have been made from any of them."""


def share_out(db: Database, change: int, removed: Removed, latest: Sequence[Step]) -> None:
    """After one snapshot's steps that delete or make a file."""
    for old, new in _unchanged(db, change, latest):
        _give(db, removed, old, new, removed.anywhere.keys())
    if shared := {key for key, numbers in removed.anywhere.items() if len(set(numbers)) > 1}:
        for old, new in _edited(db, change, latest, shared):
            _give(db, removed, old, new, shared)


def _unchanged(db: Database, change: int, latest: Sequence[Step]) -> _Renames:
    """If more files went than came or fewer, the change's earlier ones count too."""
    deleted, made = _deleted_and_made(latest)
    blobs = deleted.keys() | made.keys()
    if uneven := {blob for blob in blobs if len(deleted[blob]) != len(made[blob])}:
        all_deleted, all_made = _deleted_and_made(files.steps(db, change))
        deleted |= {blob: all_deleted[blob] for blob in uneven}
        made |= {blob: all_made[blob] for blob in uneven}
    # One file that is renamed within a snapshot has its authors already.
    doubtful = (blob for blob in blobs if blob in uneven or len(deleted[blob]) > 1)
    return ((deleted[blob], made[blob]) for blob in doubtful if deleted[blob] and made[blob])


def _edited(db: Database, change: int, latest: Sequence[Step], shared: Set[str]) -> _Renames:
    """A new file may be made from those that have lost all of the lines which it has of any.

    Only those with one of the `shared` lines count, which several authors wrote.
    """
    deleted, made = _deleted_and_made(steps := files.steps(db, change))
    losers: dict[_Copy, set[str]] = defaultdict(set)
    for step in (each for each in steps if each.before):
        for each in _numbered(_counts(db, step.before) - _counts(db, step.after)):
            losers[each].add(step.path)
    just_deleted = {step.path for step in latest if not step.after}
    if all(just_deleted.isdisjoint(losers.get((key, 0), ())) for key in shared):
        made = {blob: made[blob] for blob in _deleted_and_made(latest)[1]}  # The rest is settled.
    heirs: dict[frozenset[str], dict[str, File]] = defaultdict(dict)
    rotated = {step.before.blob for step in steps if step.before and step.after}
    for blob in made.keys() - (deleted.keys() - rotated):
        moved = [each for each in _numbered(_counts(db, File(blob, 0))) if (each[0], 0) in losers]
        if any(key in shared for key, _ in moved):
            fitting = sorted((losers.get(each, set()) for each in moved), key=len)
            heirs[frozenset(set.intersection(*fitting))] |= made[blob]
    return iter(heirs.items())


def _counts(db: Database, file: File | None) -> Counter[str]:
    lines = changes.lines_of(files.text_of(db, file) or b"")
    return Counter(changes.key_of(line) for line in lines if line.strip())


def _numbered(counts: Counter[str]) -> list[_Copy]:
    return [(key, number) for key, count in counts.items() for number in range(count)]


def _give(
    db: Database, removed: Removed, old: Collection[str], new: Mapping[str, File], keys: Set[str]
) -> None:
    """The authors of the lines with those keys."""
    live = authors.tracked(db, new)
    heirs = {path: file for path, file in new.items() if live.get(path) == file}
    for sources, paths in _matched(sorted(old), heirs):
        has = {path: changes.lines_of(files.text_of(db, heirs[path]) or b"") for path in paths}
        wanted = {key for each in has.values() for key in map(changes.key_of, each) if key in keys}
        gone = _any_of(db, list(map(removed.at, sources)), wanted)
        for path, lines in has.items():
            if len(numbers := authors.of_lines(db, path)) == len(lines):
                given = changes.given_back(numbers, lines, gone, set(numbers))
                if given != numbers:
                    authors.set_lines(db, path, heirs[path], given)


def _deleted_and_made(steps: Iterable[Step]) -> tuple[_Whole, _Whole]:
    deleted: _Whole = defaultdict(dict)
    made: _Whole = defaultdict(dict)
    for step in steps:
        if step.before and not step.after:
            deleted[step.before.blob][step.path] = step.before
        elif step.after and not step.before:
            made[step.after.blob][step.path] = step.after
    return deleted, made


def _matched(old: Collection[str], new: Collection[str]) -> list[tuple[list[str], list[str]]]:
    """The paths that share an end, longest first. Old ones that all have heirs are then spent."""
    by_end: dict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, paths in enumerate((old, new)):
        for path in paths:
            for end in ends_of(path):
                by_end[end][side].append(path)
    found, spent = [], set[str]()
    for end in sorted(by_end, key=len, reverse=True):
        sources, heirs = ([e for e in side if e not in spent] for side in by_end[end])
        if sources and heirs:
            found.append((sources, heirs))
            spent.update(heirs, sources if len(heirs) >= len(sources) else ())
    return found


def _any_of(db: Database, sources: Sequence[Gone], keys: Set[str]) -> Gone:
    first = {key: each for key, each in sources[0].items() if key in keys}
    differing = {key for each in sources for key in first if each.get(key) != first[key]}
    numbers = {key: {n for each in sources for n in each.get(key, [UNKNOWN])} for key in differing}
    return first | {key: [_candidates(db, each)] for key, each in numbers.items()}


def _candidates(db: Database, numbers: Collection[int]) -> int:
    found = [each for _, each in sorted(authors.by_number(db, numbers).items())]
    if len(found) < len(numbers) or not all(each.tasks for each in found):
        return UNKNOWN
    ids = list(dict.fromkeys(id for each in found for id in each.changes))
    tasks = list(dict.fromkeys(task for each in found for task in each.tasks))
    hosts = {each.host for each in found}
    host = hosts.pop() if len(hosts) == 1 else None
    return authors.number(db, Author(ids, tasks, host, min(each.at for each in found)))
