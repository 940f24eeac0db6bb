"""Giving a change the stock lines that it has written anew, while it moved others like them.

A heading, a rule or a line that several files had doesn't show where a file came from. If a file
has no other moved line, and the files that have one account for every copy that went, it is new.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from memoryd.model import changes
from memoryd.store.changes import authors, files
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database

_STRUCTURE = re.compile(r"#{1,6}\s.*|\[[^]]*\]|\W*")
"""A heading, or a line with no word."""


def give_to_writer(db: Database, row: ChangeRow) -> None:
    """Call it whenever some of the change's lines have been taken for moved ones."""
    for step, lines in _written_anew(db, files.steps(db, row.seq)):
        live = authors.tracked(db, [step.path]).get(step.path)
        had, left, has = (files.lines_in(db, e) for e in (step.before, step.after, live))
        numbers = authors.of_lines(db, step.path)
        if len(numbers) != len(has) or not (writers := authors.of_change(db, row.id)):
            continue
        # If later work has added or removed one, it isn't known which was this change's.
        lines = {line for line in lines if left.count(line) == has.count(line)}
        writer, (carried, _) = (
            authors.any_of(db, writers),
            changes.carry_over(had, [0] * len(had), has),
        )
        found = zip(has, carried, numbers, strict=True)
        given = [writer if old is None and line in lines else n for line, old, n in found]
        if given != numbers:
            authors.set_lines(db, step.path, live, given)


def _written_anew(db: Database, steps: Sequence[Step]) -> Iterator[tuple[Step, set[bytes]]]:
    gone: Counter[bytes] = Counter()
    losers: dict[bytes, set[str]] = defaultdict(set)
    came: dict[Step, Counter[bytes]] = {}
    for step in steps:
        before, after = _counts(db, step.before), _counts(db, step.after)
        came[step] = after - before
        for line, count in (before - after).items():
            gone[line] += count
            losers[line].add(step.path)
    telling = {line for line in gone if len(losers[line]) == 1 and not _is_structure(line)}
    stood = {step.before.blob: step.path for step in steps if step.before}
    heirs = {
        step.path
        for step, lines in came.items()
        if (step.after and stood.get(step.after.blob, step.path) != step.path)
        or not telling.isdisjoint(lines)
    }
    for step in (each for each in steps if each.path in heirs):
        gone.subtract(came[step])
    for step in (each for each in steps if each.path not in heirs):
        if lines := {line for line in came[step] if line in losers and gone[line] <= 0}:
            yield step, lines


def _counts(db: Database, file: File | None) -> Counter[bytes]:
    return Counter(line for line in files.lines_in(db, file) if line.strip())


def _is_structure(line: bytes) -> bool:
    return bool(_STRUCTURE.fullmatch(line.decode(errors="replace").strip()))
