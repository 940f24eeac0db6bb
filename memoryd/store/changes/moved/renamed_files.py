"""Giving a renamed file the authors of the deleted one that it was made from.

Its lines alone may have come from any file, as a heading may. If several files fit as well, and the
ends of their paths don't tell which became which, each line gets every author that it may have.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass

from memoryd.model import changes
from memoryd.model.changes import UNKNOWN, Gone
from memoryd.model.merge import align
from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.moved.departures import ends_of
from memoryd.store.changes.moved.stock_lines import Unmoved
from memoryd.store.changes.removed import Removed
from memoryd.store.database import Database

_Whole = dict[int, dict[str, File]]
"""By blob and path."""
_Copy = tuple[str, int]
"""A line's key, and a number that tells alike lines apart."""
_Renames = Iterator[tuple[Collection[str], Mapping[str, File]]]
"""Old paths, each time with the new files that may have been made from any of them."""


def share_out(
    db: Database, change: int, removed: Removed, latest: Sequence[Step], unmoved: Unmoved
) -> None:
    """After one snapshot's steps, which may show any part of a rename."""
    shared = {key for key, numbers in removed.anywhere.items() if len(set(numbers)) > 1}
    latest = [step for step in latest if _may_be_part_of_a_rename(db, step, shared)]
    if not latest:
        return
    steps = files.steps(db, change)
    touched = {step.path for step in latest}
    before = {step.path: step.before for step in reversed(steps)}
    heirs = _Heirs(db, removed, before, unmoved)
    for old, new in _unchanged(steps, [*latest, *(e for e in steps if e.path in touched)]):
        heirs.give(old, new, removed.anywhere.keys())
    for old, new in _edited(db, steps, touched, shared):
        heirs.give(old, new, shared)


def _may_be_part_of_a_rename(db: Database, step: Step, shared: Set[str]) -> bool:
    if not (step.before and step.after):
        return True
    if not shared:
        return False
    before, after = _counts(db, step.before), _counts(db, step.after)
    return not shared.isdisjoint((before - after) + (after - before))


def _unchanged(steps: Sequence[Step], latest: Sequence[Step]) -> _Renames:
    """If more files went than came or fewer, now or in all, the change's earlier ones count too."""
    deleted, made = _deleted_and_made(latest)
    all_deleted, all_made = _deleted_and_made(steps)
    for blob in deleted.keys() | made.keys():
        old, new = deleted[blob], made[blob]
        if len(old) != len(new) or len(all_deleted[blob]) != len(all_made[blob]):
            old, new = all_deleted[blob], all_made[blob]
        elif len(old) == 1:
            continue  # One file that is renamed within a snapshot has its authors already.
        if old and new:
            yield old, new


def _edited(db: Database, steps: Sequence[Step], touched: Set[str], shared: Set[str]) -> _Renames:
    """A new file may be made from those that have lost all of the lines which it has of any.

    Only those with one of the `shared` lines count, which several authors wrote.
    """
    deleted, made = _deleted_and_made(steps)
    if not (shared and made):
        return
    losers: dict[_Copy, set[str]] = defaultdict(set)
    for step in (each for each in steps if each.before):
        for each in _numbered(_counts(db, step.before) - _counts(db, step.after)):
            losers[each].add(step.path)
    if all(touched.isdisjoint(losers.get((key, 0), ())) for key in shared):
        made = {blob: each for blob, each in made.items() if not touched.isdisjoint(each)}
    rewritten = {step.path for step in steps if step.before and step.after}
    heirs: dict[frozenset[str], dict[str, File]] = defaultdict(dict)
    for blob in made:
        moved = [each for each in _numbered(_counts(db, File(blob, 0))) if (each[0], 0) in losers]
        if any(key in shared for key, _ in moved):
            fitting = set.intersection(*sorted((losers.get(e, set()) for e in moved), key=len))
            # An equal file that was deleted is its source, unless it may be split off another.
            if blob not in deleted or not fitting.isdisjoint(rewritten):
                heirs[frozenset(fitting)] |= made[blob]
    yield from heirs.items()


def _counts(db: Database, file: File | None) -> Counter[str]:
    return Counter(changes.key_of(line) for line in files.lines_in(db, file) if line.strip())


def _numbered(counts: Counter[str]) -> list[_Copy]:
    return [(key, number) for key, count in counts.items() for number in range(count)]


@dataclass
class _Heirs:
    """Gives new files the authors of the lines that went from their sources."""

    _db: Database
    _removed: Removed
    _before: Mapping[str, File | None]
    """What each path had before the change."""
    _unmoved: Unmoved

    def give(self, old: Collection[str], new: Mapping[str, File], keys: Set[str]) -> None:
        """The authors of the lines with those keys. With no `old` path, from wherever they went."""
        db, removed, live = self._db, self._removed, authors.tracked(self._db, new)
        heirs = {path: file for path, file in new.items() if live.get(path) == file}
        for sources, paths in _matched(sorted(old), heirs) if old else [([], list(heirs))]:
            has = {path: files.lines_in(db, heirs[path]) for path in paths}
            wanted = {changes.key_of(line) for each in has.values() for line in each} & keys
            gone = _any_of(db, [*map(removed.at, sources)] or [removed.anywhere], wanted)
            for path, lines in has.items():
                if len(numbers := authors.of_lines(db, path)) == len(lines):
                    known = gone | self._in_part(sources, lines, gone)
                    given = changes.given_back(numbers, lines, known, set(numbers))
                    if given != numbers:
                        self._unmoved.add(path, heirs[path], numbers)
                        authors.set_lines(db, path, heirs[path], given)

    def _in_part(self, sources: Sequence[str], lines: Sequence[bytes], gone: Gone) -> Gone:
        """Of alike lines that didn't all come along, their neighbours tell which did."""
        counts = Counter(map(changes.key_of, lines))
        keys = {k for k, each in gone.items() if 0 < counts[k] < len(each) and len(set(each)) > 1}
        if not (keys and sources):
            return {}
        return _any_of(self._db, [self._aligned(each, lines, keys) for each in sources], keys)

    def _aligned(self, source: str, lines: Sequence[bytes], keys: Set[str]) -> Gone:
        db, gone = self._db, self._removed.at(source)
        had = files.lines_in(db, self._before.get(source))
        kept = files.lines_in(db, authors.tracked(db, [source]).get(source))
        stayed = {at for at, _ in align.pairs(had, kept)}
        lost = [line for at, line in enumerate(had) if at not in stayed]
        counts = Counter(map(changes.key_of, lost))
        # If they went in steps, it isn't known which was whose.
        in_order = {key: gone[key] for key in keys & gone.keys() if counts[key] == len(gone[key])}
        numbers = changes.with_authors(lost, [UNKNOWN] * len(lost), in_order)
        carried, left = changes.carry_over(lost, numbers, lines)
        found = changes.by_key(lines, changes.filled(carried, lines, left, UNKNOWN))
        return gone | {key: found[key] for key in in_order}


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
    return first | {key: [authors.any_of(db, each)] for key, each in numbers.items()}
