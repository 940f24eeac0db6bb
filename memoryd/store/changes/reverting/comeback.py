"""What comes back of a text file that has gone from the store, when a source edits it.

The source began with lines that may have been reverted or deleted since, or that were rejected and
never live. Its edit brings back no more than the file last held.
"""

from collections import Counter
from collections.abc import Collection

from memoryd.model import formats
from memoryd.model.changes import line_counts, lines_of, without_lines
from memoryd.model.erasing.words import has_words
from memoryd.model.formats.entries import Entries
from memoryd.model.runtimes import Runtime
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import Step
from memoryd.store.changes.reverting.tally import Tally, as_if_never_added
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.merge.bases import Base, Bases, texts


def of_live(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """If it isn't known what the file last held, all of the base's text comes back."""
    if (last := _last_live(db, runtime, path)) is None:
        return text
    had, left = line_counts(text), line_counts(last)
    if not (unwanted := {line for line in had - left if line.strip() or line not in left}):
        return text
    # Of lines that are alike, only `last` shows which stayed.
    is_free = formats.format_of(runtime, path, text).has_free_lines and not Entries.are_in(text)
    can_cut = is_free and unwanted.isdisjoint(left)
    has_others = bool(left.keys() - had.keys())
    return without_lines(text, unwanted) if can_cut and has_others else last


def of_held(db: Database, runtime: Runtime, path: str, base: Base, text: bytes) -> bytes:
    """A file that a task under review has made may never have been live, or only another was."""
    back = of_live(db, runtime, path, base, text)
    was_live = files.deletion(db, path) and set(lines_of(back)) <= set(lines_of(text))
    return back if was_live or not base.is_new else b""


def all_reverted(bases: Bases, gone: Collection[str]) -> set[str]:
    """Those of the texts that a revert has removed with all the lines of their bases."""
    db, found = bases.db, set()
    deletions = files.deletions(db) if gone else {}
    for step in (deletions[path] for path in gone if path in deletions):
        if table.numbered(db, step.change).cause == "revert" and (text := bases.text(step.path)):
            had = files.lines_in(db, step.before)
            if set(lines_of(text)).issubset(had):
                found.add(step.path)
    return found


def needed_changes(db: Database) -> set[int]:
    """Those that tell it, for the texts that have gone and that a source still has."""
    if not (gone := texts(db) - authors.tracked(db).keys()):
        return set()
    found = {step.change for step in files.deletions(db).values() if step.path in gone}
    for revert, step in _reverted_steps(db):
        if step.path in gone:
            found |= {revert.seq, step.change}
    return found


def _last_live(db: Database, runtime: Runtime, path: str) -> bytes | None:
    """Less what has been reverted since the file went."""
    if (deletion := files.deletion(db, path)) is None:
        return None
    remover = table.numbered(db, deletion.change)
    if remover.cause == "revert":
        return b""
    if (last := files.text_of(db, deletion.before)) is None:
        return None
    since = [e for revert, e in _reverted_steps(db) if e.path == path and revert.at > remover.at]
    ids = {table.numbered(db, step.change).id for step in since}
    tally = Tally(db, [], lambda author: bool(author and ids.intersection(author.changes)))
    tally.count_lost(line_counts(last), table.known(db, remover.seq).at(path), remover.id)
    for step in since:
        last = _without_step(db, runtime, step, last, tally)
    return last


def _without_step(db: Database, runtime: Runtime, step: Step, text: bytes, tally: Tally) -> bytes:
    """As a revert would have left the text, had it been live."""
    before, after = (files.text_of(db, e) or b"" for e in (step.before, step.after))
    added, had = line_counts(after) - line_counts(before), line_counts(text)
    result, _ = formats.merge(runtime, step.path, after, text, before)
    removed, left = table.known(db, step.change), line_counts(result)
    spared = tally.spared(taken := (had - left) & added, left, removed.anywhere)
    # A sign goes with its entry.
    if spared := Counter({line: count for line, count in spared.items() if has_words(line)}):
        after = as_if_never_added(after, added - taken, spared)
        result, _ = formats.merge(runtime, step.path, after, text, before)
    tally.count_in(line_counts(result) - had, removed.at(step.path))
    return result


def _reverted_steps(db: Database) -> list[tuple[ChangeRow, Step]]:
    """Newest first, each with the revert that took it back."""
    if not (reverted := table.select(db, state="reverted")):
        return []
    reverts = {id: row for row in table.select(db, state="live") for id in row.reverts}
    rows = (row for row in reverted if row.id in reverts)
    found = ((reverts[row.id], step) for row in rows for step in files.steps(db, row.seq))
    return sorted(found, key=lambda each: -each[1].id)
