"""Giving a renamed file the authors of the deleted one that had identical content.

Its lines alone may have come from any file, as a heading may. If several files were identical, and
the ends of their paths don't tell which became which, each line gets every author that it may have.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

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


def share_out(db: Database, change: int, removed: Removed, latest: Sequence[Step]) -> None:
    """After one snapshot's steps. If more files went than came or fewer, earlier ones count too."""
    deleted, made = _deleted_and_made(latest)
    blobs = deleted.keys() | made.keys()
    if uneven := {blob for blob in blobs if len(deleted[blob]) != len(made[blob])}:
        all_deleted, all_made = _deleted_and_made(files.steps(db, change))
        deleted |= {blob: all_deleted[blob] for blob in uneven}
        made |= {blob: all_made[blob] for blob in uneven}
    # One file that is renamed within a snapshot has its authors already.
    doubtful = (blob for blob in blobs if blob in uneven or len(deleted[blob]) > 1)
    for blob in (blob for blob in doubtful if deleted[blob] and made[blob]):
        live = authors.tracked(db, made[blob])
        heirs = {path: file for path, file in made[blob].items() if live.get(path) == file}
        lines = changes.lines_of(files.text_of(db, File(blob, 0)) or b"")
        for sources, paths in _matched(deleted[blob], heirs):
            gone = _any_of(db, list(map(removed.at, sources)))
            for path in paths:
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


def _any_of(db: Database, sources: Sequence[Gone]) -> Gone:
    first = sources[0]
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
