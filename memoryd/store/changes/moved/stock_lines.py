"""Giving a change the stock lines that it has written anew, while it moved others like them.

A heading, a rule or a line that several files had doesn't show where a file came from. If a file
has no other moved line, and the files that have one account for every copy that went, it is new.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from posixpath import basename

from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File, Step
from memoryd.store.database import Database

_STRUCTURE = re.compile(r"#{1,6}\s.*|\[[^]]*\]|\W*")
"""A heading, or a line with no word."""
_ByPath = Mapping[str, Counter[bytes]]


class Unmoved:
    """The authors that one change's files would have, had this snapshot seen no line move."""

    def __init__(self) -> None:
        self._files: dict[str, tuple[File, Sequence[int]]] = {}

    def add(self, path: str, file: File, numbers: Sequence[int]) -> None:
        """The first word on each content counts."""
        if path not in self._files or self._files[path][0] != file:
            self._files[path] = file, numbers

    def give_back_stock_lines(self, db: Database, change: int) -> None:
        if not self._files:
            return
        live = authors.tracked(db, self._files)
        for path, stock in _written_anew(db, files.steps(db, change)).items():
            if stock and path in self._files and live.get(path) == self._files[path][0]:
                file, unmoved = self._files[path]
                lines, moved = files.lines_in(db, file), authors.of_lines(db, path)
                found = zip(lines, unmoved, moved, strict=True)
                authors.set_lines(db, path, file, [old if e in stock else n for e, old, n in found])


def _written_anew(db: Database, steps: Sequence[Step]) -> dict[str, set[bytes]]:
    came: dict[str, Counter[bytes]] = defaultdict(Counter)
    gone: dict[str, Counter[bytes]] = defaultdict(Counter)
    for step in steps:
        before, after = _counts(db, step.before), _counts(db, step.after)
        came[step.path] += after - before
        gone[step.path] += before - after
    heirs = _renamed(steps, came, gone) | _with_telling_lines(came, gone)
    went = Counter(line for each in gone.values() for line in each.elements())
    taken = Counter(line for path in heirs for line in came[path].elements())
    placed = {line for line in went if taken[line] >= went[line]}
    return {path: placed.intersection(came[path]) for path in came.keys() - heirs}


def _renamed(steps: Sequence[Step], came: _ByPath, gone: _ByPath) -> set[str]:
    """The files that have another's content, or a deleted one's name, or else all of its lines."""
    stood = {step.before.blob: step.path for step in steps if step.before}
    sources = {step.path: stood.get(step.after.blob, step.path) for step in steps if step.after}
    found = {path for path, source in sources.items() if source != path}
    copied = {step.after.blob for step in steps if step.after and step.path in found}
    deleted = [e.path for e in steps if e.before and not e.after and e.before.blob not in copied]
    made = [step.path for step in steps if not step.before]
    names = set(map(basename, deleted)).intersection(map(basename, made))
    found.update(path for path in made if basename(path) in names)
    takers: dict[bytes, set[str]] = defaultdict(set)
    for path in made:
        for line in came[path]:
            takers[line].add(path)
    unnamed = {frozenset(gone[path]) for path in deleted if basename(path) not in names}
    for lines in filter(None, unnamed):
        found |= set.intersection(*sorted((takers[line] for line in lines), key=len))
    return found


def _with_telling_lines(came: _ByPath, gone: _ByPath) -> set[str]:
    takers, losers = (Counter(chain(*each.values())) for each in (came, gone))
    single = (line for line in takers if losers[line] == 1)
    telling = {line for line in single if takers[line] == 1 or not _is_structure(line)}
    return {path for path, lines in came.items() if not telling.isdisjoint(lines)}


def _counts(db: Database, file: File | None) -> Counter[bytes]:
    return Counter(line for line in files.lines_in(db, file) if line.strip())


def _is_structure(line: bytes) -> bool:
    return bool(_STRUCTURE.fullmatch(line.decode(errors="replace").strip()))
