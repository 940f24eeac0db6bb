"""One host's copy of a shared store: taking in what was fetched, and working out what to push.

A push is written down before it is sent, and becomes the new base only once it is known to have
landed.
"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

from memoryd import fs
from memoryd.model import api, merge
from memoryd.model.api.host import Migration
from memoryd.model.erasing import inside
from memoryd.model.erasing.readings import Older
from memoryd.store.changes.records import recording_for
from memoryd.store.changes.renames import credible_renames
from memoryd.store.changes.reverting import comeback
from memoryd.store.changes.sightings import noting
from memoryd.store.files import edit, pending_writes
from memoryd.store.history.read import History
from memoryd.store.merge.bases import HUB, Base, Bases
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.three_way import Merge, MergeOptions
from memoryd.store.records import hub_queues, notes, receive
from memoryd.store.records.hub_queues import Outgoing
from memoryd.store.records.table import Records
from memoryd.sync import reverted_files
from memoryd.sync.authorship import Senders, signed
from memoryd.sync.items import FILE, RECORD, Fetched, Item, Position
from memoryd.sync.shared_records import SharedRecords
from memoryd.sync.spool import Spool
from memoryd.sync.store_settings import SharedSettings
from memoryd.sync.unsent_files import UnsentFiles

AgesOf = Callable[[Item], noting.Earlier]
"""See `ages.of_pulled`."""


def _outgoing(item: Item) -> Outgoing:
    text = item.content if item.kind == FILE and item.size <= merge.MAX_SIZE else None
    text = text if merge.is_text(text or b"") else None
    return Outgoing(item.kind, item.key, item.digest(), item.mode, item.expires, text)


class Replica:
    """One host's copy of a shared store, and how far it is in step with the hub.

    Its users hold the store's lock.
    """

    def __init__(self, target: edit.Editor, table: Records, older: Older) -> None:
        self._older = older
        self._target = target
        self._table = table
        self._db = table.db
        self._bases = Bases(table.db, HUB)
        self._history = History(table.db)
        self._origin = Origin(None, table.now)
        self.warnings: list[str] = []
        """The pulled changes that were overruled, and aren't conflicts."""
        self._files = UnsentFiles(target, table.db)
        self._records = SharedRecords(table)
        self.settings = SharedSettings(table)
        saved = notes.get(self._db, "hub")
        self.position: Position = api.load(Position, json.loads(saved or "{}"))

    def _move(self, **changes: object) -> None:
        moved = replace(self.position, **changes)  # type: ignore[arg-type]
        if moved != self.position:
            notes.put(self._db, "hub", json.dumps(vars(moved)))
            self.position = moved

    # Pulling

    def take_pull(
        self, fetched: Fetched, ages: AgesOf, take_snapshot: Callable[[], object]
    ) -> Migration:
        """Each step is safe to repeat, and the position moves last."""
        if not fetched.related:
            self._start_over(fetched.incarnation)
        elif self.position.push:
            self.close_push(landed=fetched.landed, head=self.position.head)
        items = list(fetched.items)
        if fetched.whole:  # What we had from the hub and it lacks has lost its tombstone.
            lacking = self._had() - {(each.kind, each.key) for each in items}
            items += [Item(kind, key, None) for kind, key in lacking]
        first = self.position.head == 0 and not self._bases.all()
        senders = Senders(self._db, items)
        self._target = replace(self._target, actor=senders.of_merge())
        result = self._take_files([e for e in items if e.kind == FILE], ages, related=not first)
        senders.share_out()
        if result != Migration():  # What we push must be a snapshot of the merged files.
            take_snapshot()
        senders.credit_lines()
        removed = [each for each in items if each.kind == RECORD and not each.data]
        written = [each for each in items if each.kind == RECORD and each.data]
        with self._db.write():
            if overruled := self.settings.take(items, whole=fetched.whole):
                conflict = receive.keep_settings(self._target.store, overruled, self._origin)
                result.conflicts.append(conflict)
            clashes = [self._records.remove_scratch(item) for item in written]
            # These are no part of a change, which would keep what someone meant to forget.
            clashes += [self._records.take(item) for item in removed]
            for host, run in groupby(written, attrgetter("host")):
                with recording_for(self._table, senders.actors[host]):
                    clashes += [self._records.take(item) for item in run]
            # Only now, since a key may have passed from one of these records to another.
            clashes += [self._records.remove_same_key(item.key.decode()) for item in written]
            for clash in filter(None, clashes):
                conflict = receive.keep_clash(self._target.store, clash, self._origin)
                result.conflicts.append(conflict)
            self._move(head=fetched.head, owed=self.position.start if self._files.put_off else None)
        return result

    def lacks_any(self, items: Sequence[Item]) -> bool:
        """Whether the hub has sent anything but what this copy holds, or has sent there."""
        bases, live = self._bases.all(), self._history.tree(self._history.head())
        pushed = {(each.kind, each.key): each.digest for each in hub_queues.outgoing(self._db)}

        def own_digests(item: Item) -> list[str | None]:
            if item.kind != FILE:
                return [self._records.digest_at_hub(item.key.decode())]
            path = os.fsdecode(item.key)
            return [side[path].digest for side in (bases, live) if path in side]

        return any(
            each.digest() not in (pushed.get((each.kind, each.key)), *own_digests(each))
            for each in items
            if each.data is not None
        )

    def _had(self) -> set[tuple[str, bytes]]:
        files = {(FILE, os.fsencode(path)) for path in self._bases.all()}
        return files | {(RECORD, id.encode()) for id in hub_queues.shared_ids(self._db)}

    def _start_over(self, incarnation: str) -> None:
        """With no common past, nothing that either side lacks counts as deleted."""
        with self._db.write():
            hub_queues.start_over(self._db)
            self._bases.clear()
            self._move(replica=os.urandom(8).hex(), incarnation=incarnation, head=0, push=None)

    def _take_files(self, items: Sequence[Item], ages: AgesOf, *, related: bool) -> Migration:
        known = self._bases.all()
        sent = {inside(os.fsdecode(item.key)): item for item in items}
        gone = [path for path, item in sent.items() if item.data is None and path in known]
        if not (sent or pending_writes.exist(self._db)):
            return Migration()
        options = MergeOptions(
            last=True,
            deletions=True,
            related=related,
            comeback=comeback.of_live,
            credible_renames=credible_renames,
        )
        emptied = reverted_files.empty(self._target, self._bases, sent, self._origin)
        with self._target.store.staging() as staged:
            changed = [path for path, item in sent.items() if item.data is not None]
            for path in changed:
                item = sent[path]
                staged.write(path, item.chunks(), mode=item.mode | 0o400, sync=False)
            fs.sync_files(staged, changed)
            dates = dict.fromkeys(changed, self._origin.now)
            earlier = {path: ages(sent[path]) for path in changed}
            noting.note_staged("sent", self._bases, staged, dates, earlier, self._older, gone)
            noting.note_tombstones(self._db, sent.keys() - changed, earlier)
            with self._target.changing() as files:
                merging = Merge(self._target, files, self._bases, self._origin, options)
                merging.apply(staged, changed, gone)
        self.warnings += merging.warnings
        self._files.put_off += merging.put_off
        merging.result.merged.extend(e for e in emptied.merged if e not in merging.result.removed)
        merging.result.conflicts.extend(emptied.conflicts)
        return merging.result

    # Pushing

    def refetch_lost_files(self) -> bool:
        """Have the hub's version fetched again of each file that vanished with no task at work."""
        if doubtful := self._files.lost():
            with self._db.write():
                self._bases.remove(doubtful)
                self._move(head=-1)
        return bool(doubtful)

    def _record_changes(self) -> list[Item]:
        return self._records.changes() + self.settings.changes()

    def has_changes(self) -> bool:
        table = self._table
        if self.position.incarnation is None and table.totals().records > table.count("scratch"):
            return True
        return any(self._files.changes()) or bool(self._record_changes())

    def unshared(self) -> dict[str, str]:
        """The files that can't be shared, each with why history doesn't cover it."""
        return head.not_covered if (head := self._history.head()) else {}

    def prepare(self, spool: Spool) -> list[Item]:
        changes = dict(self._files.changes())
        items = self._files.items(changes, spool) + self._record_changes()
        with self._db.write():
            self._files.note_push(changes, self._older)
            self.settings.note_push()
            hub_queues.add_outgoing(self._db, map(_outgoing, items))
            self._move(push=os.urandom(8).hex() if items else None)
        return signed(self._db, items)

    def close_push(self, *, landed: bool, head: int) -> None:
        """If the push that is written down has landed, it becomes the base."""
        with self._db.write():
            sent = hub_queues.outgoing(self._db) if landed else []
            for kind, key, digest, mode, expires, text in sent:
                if kind != FILE:
                    hub_queues.share(self._db, key.decode(), digest, expires)
                elif digest:
                    self._bases.set(os.fsdecode(key), Base(digest, mode), text)
                else:
                    self._bases.remove([os.fsdecode(key)])
            hub_queues.clear_outgoing(self._db)
            self._move(push=None, head=head)
