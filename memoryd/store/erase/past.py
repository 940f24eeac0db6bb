"""What a path held by the time that another host erased it, as far as this host's history tells."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from memoryd import fs
from memoryd.model import groups
from memoryd.model.changes import lines_of
from memoryd.model.erasing import spellings
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.database import Database
from memoryd.store.erase.plan import Plan
from memoryd.store.files.read import Seen
from memoryd.store.history import snapshots, versions
from memoryd.store.merge import successors
from memoryd.store.merge.bases import HUB, Bases

IsLate = Callable[[float], bool]
"""Whether a date of this host's may lie after the erasure."""
_WORD = re.compile(r"[^\W_]+")


class ErasedPast:
    """Tells the old content from the new. All that came from another host counts as old."""

    def __init__(self, db: Database, plan: Plan, is_late: IsLate) -> None:
        self._db, self._plan, self._is_late = db, plan, is_late
        self._families: set[str] = set()
        """Those that had any old content."""
        self._opaque: set[str] = set()
        """Those whose old content wasn't all text that we still have."""
        self._digests: set[str | None] = set()
        self._lines: set[bytes] = set()
        self._latest: set[bytes] = set()
        """The old lines that were still there, and so may have been edited since."""
        is_exact = self._add_snapshots()
        self._add_changes()
        self._add_bases(self._add_blame(is_exact))
        self._words = set(map(_words, self._lines))

    def _goes(self, path: str) -> bool:
        return self._plan.takes(path) or path in self._plan.same.former

    def _add(self, path: str, digest: str | None, text: bytes | None) -> None:
        self._families.add(groups.family_of(path))
        self._digests.add(digest)
        self._lines.update(lines_of(text or b""))
        if text is None:
            self._opaque.add(groups.family_of(path))

    def _add_blobs(self, found: Iterable[tuple[str, int]]) -> None:
        for path, blob in set(found):
            self._add(path, blobs.digest(self._db, blob), blobs.text(self._db, blob))

    def _lines_of(self, file: files.File | None) -> list[bytes]:
        return lines_of(files.text_of(self._db, file) or b"")

    def _add_snapshots(self) -> bool:
        """Returns whether the last one from before the erasure is surely among them."""
        every = snapshots.every(self._db)
        early = [row for row in every if not self._is_late(row.at)]
        last = max((row.seq for row in early), default=0)
        rows = [e for e in versions.every(self._db) if e.since <= last and self._goes(e.path)]
        self._add_blobs((row.path, row.blob) for row in rows)
        for row in (each for each in rows if each.until is None or each.until > last):
            self._latest.update(self._lines_of(files.File(row.blob, 0)))
        for gap in {gap for row in early for gap in row.not_covered}:
            self._add(gap, None, None)
        return any(row.seq == last + 1 for row in every)

    def _add_changes(self) -> None:
        rows = {row.seq: row for row in table.select(self._db)}
        early = {seq for seq, row in rows.items() if not self._is_late(row.at)}
        old: list[tuple[str, files.File | None]] = []
        seen = set()
        for step in (each for each in files.steps(self._db) if self._goes(each.path)):
            if step.path not in seen or step.change in early:
                old.append((step.path, step.before))
            seen.add(step.path)
            if step.change in early:
                old.append((step.path, step.after))
            elif step.after and rows[step.change].cause == "sync":
                self._add_pulled(step.path, step.before, step.after)
        self._add_blobs((path, file.blob) for path, file in old if file)

    def _add_pulled(self, path: str, before: files.File | None, after: files.File) -> None:
        if (text := files.text_of(self._db, after)) is not None:
            text = b"\n".join(brought := set(lines_of(text)) - set(self._lines_of(before)))
            self._latest |= brought
        self._add(path, blobs.digest(self._db, after.blob), text)

    def _add_blame(self, is_exact: bool) -> set[bytes]:
        """Returns the lines that this host wrote after the erasure, or that a snapshot tells of."""
        late = set()
        for path, file in authors.tracked(self._db).items():
            if not self._goes(path):
                continue
            numbers = authors.of_lines(self._db, path)
            known = authors.by_number(self._db, numbers)
            own = {n: each.at for n, each in known.items() if each.host is None}
            surely = {n for n, at in own.items() if self._is_late(at)}
            maybe = {n for n, at in own.items() if self._is_late(at + authors.ONE_TIME)}
            for line, number in zip(self._lines_of(file), numbers, strict=False):
                if number in (maybe if is_exact else surely):
                    late.add(line)
                elif number not in maybe and groups.family_of(path) in self._families:
                    self._lines.add(line)
        return late

    def _add_bases(self, late: set[bytes]) -> None:
        """This host may have pushed late lines before the erasure reached the hub."""
        bases = Bases(self._db, HUB)
        for path in filter(self._goes, bases.all()):
            old = set(lines_of(bases.raw_text(path) or b"")) - late
            self._lines |= old
            self._latest |= old

    def leave_what_is_new(self, staged: fs.Folder, group: str, paths: Sequence[str]) -> bool:
        """Cut the old lines from a group's durable files. Returns whether anything is left."""
        family = groups.family_of(group)
        seen = [Seen.of(staged, path) for path in paths]
        if paths != [group] or seen[0].text is None:
            is_copy = not groups.in_git(group) and any(e.digest in self._digests for e in seen)
            return not (is_copy or family in self._families)
        if family in self._opaque or not (new := self._new_part(seen[0].text)):
            return False
        if new != seen[0].text:
            staged.unlink(group)
            staged.write(group, [new])
        return True

    def _new_part(self, text: bytes) -> bytes:
        lines = text.splitlines(keepends=True)
        words = {line: _words(line) for line in lines}
        said = set(words.values()) - {b""}
        new = said - self._words
        gone = set(map(_words, self._latest)) - said - {b""}
        edits = successors.holding_much_of(
            list(map(_as_file, gone)), {each.decode(): _as_file(each) for each in new}
        )
        new -= {each.encode() for each in edits}
        if new == said:
            return text if new else b""
        kept: list[bytes] = []
        for line in lines:
            if words[line] in new or (kept and not words[line]):  # It may part two entries.
                kept.append(line)
        return b"".join(kept)


def _words(line: bytes) -> bytes:
    """So that a comma more, or another spelling, makes no new line."""
    canonical = spellings.canonical(spellings.decode(line), ignore_case=True)
    return " ".join(_WORD.findall(canonical)).encode()


def _as_file(words: bytes) -> successors.File:
    return successors.File(words.decode(), partial(bytes, words))
