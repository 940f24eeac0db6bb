"""What a path held by the time that another host erased it, as far as this host's history tells."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from itertools import chain, filterfalse, groupby
from operator import attrgetter

from memoryd.model import groups
from memoryd.model.changes import key_of, lines_of, text_in
from memoryd.store import blobs
from memoryd.store.changes import authors, files, table
from memoryd.store.changes.files import File, Step
from memoryd.store.changes.sightings import abandoned, keys, word_dates
from memoryd.store.changes.sightings.ancestry import Writing
from memoryd.store.changes.sightings.shapes import Shape
from memoryd.store.database import Database
from memoryd.store.erase.late import only_here
from memoryd.store.erase.late.dated_lines import DatedLines
from memoryd.store.erase.late.mixed_lines import MixedLines
from memoryd.store.erase.late.old_files import OldFiles
from memoryd.store.erase.late.scope import Scope
from memoryd.store.erase.late.sighted import Sighted
from memoryd.store.erase.lives import in_history
from memoryd.store.erase.plan import Plan, Timing
from memoryd.store.history import snapshots, versions
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.store import Scan, Store


class ErasedPast:
    """One store's old content there. What another host wrote counts as old."""

    def __init__(
        self,
        store: Store,
        db: Database,
        plan: Plan,
        timing: Timing,
        in_place: Sequence[str],
        mixed: set[str],
        borrowed: Set[bytes],
    ) -> None:
        """`in_place` are the leases that write the store's files. For `mixed` see `MixedLines`.

        The `borrowed` lines are known to be old, as at another erased path.
        """
        self._in_place, self._scope = in_place, Scope(db, plan)
        self._goes = self._scope.has_path
        self._db, self._plan, self._timing = db, plan, timing
        self._had = set(plan.foreign.had.values() if plan.foreign else ())
        self._families: set[str] = set()
        """Those that have had old content."""
        self._paths: set[str] = set()
        self._opaque: set[str] = set()
        """Those whose last old content isn't a text that we still have."""
        dated = DatedLines(db, timing, self._scope.has_live)
        own = keys.of_lines(dated.returned())
        self._sighted = Sighted(db, timing, self._goes, own, self._scope.keys_under)
        self.keys = set(self._sighted.old)
        """Of whole contents, and of lines whose text history may no longer have."""
        self.lines: set[bytes] = set()
        self.latest: dict[str, list[bytes]] = defaultdict(list)
        """Each path's old lines that were still there, and so may have been edited since."""
        self._passages: list[list[bytes]] = []
        """What each old text added to `lines`, with the lines next to that."""
        self._mixed = MixedLines(self._sighted, mixed)
        self._snapshots = snapshots.every(db)
        self._last = last_early(db, timing)
        self._add_snapshots()
        mixed |= self._only_here(store)
        self._add_changes()
        self._add_conflicts(store)
        self._add_sighted(borrowed)
        self._add_unsighted(dated)
        self._add_bases(self._sighted.new | (keys.of_lines(dated.late()) - self._sighted.old))
        self._take_out_mixed()
        self.partly = self._mixed.old_words(self.lines, self.latest)
        self._abandoned = abandoned.short_lines(db, self._dated_latest(), in_place)
        self._files = OldFiles(db, plan.foreign, timing, self._goes)
        self.edited = list(word_dates.in_time(db, self._scope.has_line, self._is_early))

    def former(self, path: str) -> list[bytes]:
        """Its old lines, of which a new one may be an edit."""
        return [line for line in self.latest.get(path, ()) if (path, line) not in self._abandoned]

    def in_order(self) -> list[list[bytes]]:
        """Old lines as they stood, since a quotation may go on past a line's end."""
        latest = set(chain(*self.latest.values()))
        earlier = (self._mixed.without(e) for e in self._passages if not latest.issuperset(e))
        return [*self.latest.values(), *earlier]

    def _dated_latest(self) -> dict[str, set[bytes]]:
        """An edit of these has its words' dates, even if it is only in a conflict."""
        dated = self._sighted.seen_in_time
        return {path: {e for e in each if key_of(e) in dated} for path, each in self.latest.items()}

    def goes_whole(self, shape: Shape, copy: str | None, now: float) -> bool:
        """Whether that version was made from old content, and one of the two can't be cut.

        Its ancestry overrules history, but for what it can't have seen.
        """
        writing = Writing(now, [copy] if copy else self._in_place)
        family, then = groups.family_of(shape.path), self._files.form_then(shape, copy, writing)
        gaps = (gap for each in self._snapshots for gap in each.not_covered)
        has_gap = family in map(groups.family_of, gaps)
        is_unseen = then is None or (has_gap and not self._files.has_followed(family))
        if shape.form == "text":
            return then == "binary" or (family in self._opaque and (is_unseen or then == "text"))
        return then in ("binary", "text") or (is_unseen and family in self._families)

    def is_old_part(self, path: str, copy: str | None, is_stored: bool) -> bool:
        """For a binary file inside a repository, which has no ancestry of its own.

        If the path has had old content, the file is new only if it is known to have come since.
        """
        if not (groups.in_git(posixpath.dirname(path)) and path in self._paths):
            return False
        base = Bases(self._db, copy).get(path) if copy else None
        if is_stored or (copy and base is None):
            return is_stored
        for life in in_history([row for row in versions.every(self._db) if row.path == path]):
            is_its = blobs.find(self._db, base.digest) in life.blobs if base else life.is_open
            if is_its and all(row.since > self._last for row in life.rows):
                return False
        return True

    def has_had_old(self, path: str) -> bool:
        family = groups.family_of(path)
        forms = self._files.forms_in(family)
        return forms != {"none"} if forms else family in self._families

    def _is_early(self, date: float) -> bool:
        return not self._timing.may_be_late(date)

    def _was_had(self, digest: str | None) -> bool:
        """What the erasing host had is old, even where this host's dates leave a doubt."""
        erasure = self._plan.foreign
        return bool(erasure and digest and erasure.former_mark("", digest) in self._had)

    def _add(self, path: str, digest: str | None, text: bytes | None) -> None:
        self._paths.add(path)
        self._families.add(groups.family_of(path))
        self.keys.add(keys.of_whole(digest))
        lines = lines_of(text or b"")
        added = [at for at, line in enumerate(lines) if line not in self.lines]
        near = {at + step for at in added for step in (-1, 0, 1)}
        self._passages.append([line for at, line in enumerate(lines) if at in near])
        self.lines.update(lines)

    def _add_last(self, path: str, digest: str | None, text: bytes | None) -> None:
        """Of content that a later write may have begun from."""
        self._add(path, digest, text)
        if text is None:
            self._opaque.add(groups.family_of(path))

    def _add_blobs(self, found: Iterable[tuple[str, int]]) -> None:
        for path, blob in (each for each in set(found) if self._scope.has_blob(*each)):
            self._add(path, blobs.digest(self._db, blob), self._text(blob))

    def _lines_of(self, file: File | None) -> list[bytes]:
        return lines_of((self._text(file.blob) if file else None) or b"")

    def _text(self, blob: int | None) -> bytes | None:
        return None if blob is None else text_in(blobs.raw_chunks(self._db, blob))

    def _add_snapshots(self) -> None:
        there = [e for e in versions.every(self._db) if self._scope.has_blob(e.path, e.blob)]
        rows = [row for row in there if row.since <= self._last]
        later = (row for row in there if row.since > self._last)
        had = [row for row in later if self._was_had(blobs.digest(self._db, row.blob))]
        self._add_blobs((row.path, row.blob) for row in rows + had)
        for row in (each for each in rows if each.until is None or each.until > self._last):
            self._add_last(row.path, blobs.digest(self._db, row.blob), text := self._text(row.blob))
            self.latest[row.path] += lines_of(text or b"")
        for gap in (gap for e in self._snapshots if e.seq == self._last for gap in e.not_covered):
            self._add_last(gap, None, None)

    def _only_here(self, store: Store) -> set[str]:
        """What the hub sent, may be new, and may be kept by no other host."""
        db, sighted = self._db, self._sighted
        if not (unsure := sighted.old - sighted.seen_in_time):
            return set()
        held = only_here.withdrawn(store, db, self._goes)
        held |= only_here.copied(db, self._goes, self._timing)
        return (held & unsure) - keys.of_lines(self.lines)

    def _add_changes(self) -> None:
        rows = {row.seq: row for row in table.select(self._db)}
        early = {seq for seq, row in rows.items() if self._is_early(row.at)}
        brought = {
            seq
            for seq, row in rows.items()
            if row.cause == "sync" or self._is_early(table.written_at(self._db, row))
        }
        old = [e for seq in brought for e in files.held(self._db, seq).items() if self._goes(e[0])]
        steps = [step for step in files.steps(self._db) if self._goes(step.path)]
        for step in (each for each in steps if each.change in early):
            old += (step.path, step.before), (step.path, step.after)
        self._add_blobs((path, file.blob) for path, file in old if file)
        later = (step for step in steps if step.change in brought and step.change not in early)
        for _, run in groupby(later, attrgetter("change")):
            self._add_merge(list(run))

    def _add_merge(self, steps: list[Step]) -> None:
        """Its result may also have what this host wrote afterwards."""
        edits = [(e.path, self._lines_of(e.before), self._lines_of(e.after)) for e in steps]
        self._mixed.add_pull(edits, self.lines)
        for step, (path, before, after) in zip(steps, edits, strict=True):
            if step.after is None or not self._scope.has_blob(path, step.after.blob):
                continue
            digest, is_new = blobs.digest(self._db, step.after.blob), self._sighted.may_be_new
            if after or self._text(step.after.blob) is not None:
                added = filterfalse(set(before).__contains__, after)
                old = [line for line in added if not is_new(key_of(line))]
                self.latest[path] += old
                self._add_last(path, digest, b"\n".join(old))
            elif not is_new(key := keys.of_whole(digest)):
                self._mixed.pulled.add(key)
                self._add_last(path, digest, None)

    def _add_conflicts(self, store: Store) -> None:
        """Also those that were decided, whose side may have gone live since."""
        with store.folder() as top:
            for holder, content in conflicts.content_folders(top):
                if (time := conflicts.origin_of(store, holder).now) and self._is_early(time):
                    with top.child(content) as kept:
                        for path in (e.path for e in Scan.of(kept).files if self._goes(e.path)):
                            if self._scope.has_content(path, digest := kept.digest(path)):
                                self._add(path, digest, text_in(kept.chunks(path)))

    def _add_sighted(self, borrowed: Set[bytes]) -> None:
        """A later version may have the text of an old line, which a task has edited since."""
        db, sighted = self._db, self._sighted
        later = [(row.path, row.blob) for row in versions.every(db) if row.since > self._last]
        later += [(step.path, step.before.blob) for step in files.steps(db) if step.before]
        for path, blob in dict.fromkeys(each for each in later if self._goes(each[0])):
            lines = lines_of(self._text(blob) or b"")
            others = (line for line in lines if line not in self.lines)
            old = [line for line in others if line in borrowed or key_of(line) in sighted.old]
            self.latest[path] += old
            self.lines.update(old)

    def _add_unsighted(self, dated: DatedLines) -> None:
        for path, line in dated.early():
            is_moved = self._sighted.may_be_new(key_of(line))
            if groups.family_of(path) in self._families and not is_moved:
                self.lines.add(line)

    def _take_out_mixed(self) -> None:
        mixed, tracked = self._mixed, authors.tracked(self._db)
        live = (file.blob for path, file in tracked.items() if file and self._goes(path))
        mixed.find({k for e in live for k in keys.joined(keys.of_blob(self._db, e))})
        self.keys -= {key for key in mixed.found if mixed.is_mixed(key)}
        self.lines = set(mixed.without(self.lines))
        for path, lines in self.latest.items():
            self.latest[path] = mixed.without(lines)

    def _new_contents(self) -> set[str | None]:
        """The digests of what came after it, by snapshots or by the changes that outlast those."""
        db, erasure, times = self._db, self._plan.foreign, {e.seq: e.at for e in self._snapshots}
        new = [
            row.blob
            for row in versions.every(db)
            if self._goes(row.path) and self._timing.is_late(times.get(row.since, 0))
        ]
        # A change may have begun earlier, so the erasing host mustn't have had the file.
        had = erasure.had if erasure else {}
        for row in (each for each in table.select(db) if self._timing.is_late(each.at)):
            steps = (e for e in files.steps(db, row.seq) if self._goes(e.path))
            unseen = (e for e in steps if erasure and erasure.former_mark(e.path) not in had)
            new += (step.after.blob for step in unseen if step.after)
        return {blobs.digest(db, blob) for blob in new}

    def _add_bases(self, own: set[str]) -> None:
        """What the hub had is old, unless this host may have written it after the erasure."""
        bases, surely_new = Bases(self._db, HUB), self._new_contents()
        for path, base in bases.all().items():
            if not self._scope.has_content(path, base.digest):
                continue
            text, late = bases.raw_text(path), set() if self._was_had(base.digest) else own
            is_new = base.digest in surely_new or keys.of_whole(base.digest) in late
            if text is None and is_new:  # It has no lines, with authors to tell by.
                continue
            text = text or self._text(blobs.find(self._db, base.digest))
            if text is not None:
                self.latest[path] += (old := [e for e in lines_of(text) if key_of(e) not in late])
                self.lines.update(old)
            elif path in self.latest:  # A snapshot has told what it last was.
                self._add(path, base.digest, None)
            else:
                self._add_last(path, base.digest, None)


def last_early(db: Database, timing: Timing) -> int:
    """The `seq` of the newest snapshot that is surely older than the erasure, or 0."""
    return next((e.seq for e in snapshots.every(db) if not timing.may_be_late(e.at)), 0)
