"""Answering for history: log, diff, cat and restore."""

import base64
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.leases import Leases
from memoryd.host.state.pending import PendingRequests
from memoryd.host.stores.editors import command
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import keep_and_report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import history as api
from memoryd.model.erasing import inside
from memoryd.model.errors import InvalidArgument, NotFound, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.units import quoted
from memoryd.store import blobs
from memoryd.store.changes import describe, table, upgrade
from memoryd.store.changes.reverting import aside
from memoryd.store.history.read import History
from memoryd.store.history.restore import restore
from memoryd.store.history.snapshot import BEFORE_RESTORE
from memoryd.store.store import Store

_PART = 4 << 20


@dataclass
class Timeline:
    """Reads a store's snapshots for a caller, and restores one."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _pending: PendingRequests
    _snapshots: Snapshots
    _mounts: Mounts

    @contextmanager
    def _existing(self, store: Store) -> Iterator[History]:
        if not store.has_database():
            raise NotFound("it has no snapshots yet.")
        with self._snapshots.history(store) as history:
            yield history

    def log(self, request: api.Log) -> api.SnapshotList:
        with self._stores.reading(request.store) as store:
            found = []
            if store.has_database():
                with self._snapshots.history(store) as history:
                    found = history.log()
            return api.SnapshotList(found, store.damage_warnings())

    def diff(self, request: api.Diff) -> api.Difference:
        if request.task is not None and (request.old or request.new):
            raise InvalidArgument("give a task or snapshots, not both.")
        with self._stores.reading(request.store) as store:
            if request.new is None:
                self._snapshots.bring_up_to_date(store)
            with self._existing(store) as history:
                if request.task is not None:
                    return self._diff_of_task(store, history, request.task)
                if request.old is None and request.new is None:
                    return history.compare(*history.span(None))
                old = None if request.old is None else history.find(request.old)
                return history.compare(old, history.find(request.new or "latest"))

    def _diff_of_task(self, store: Store, history: History, task: str) -> api.Difference:
        rows, span = table.select(history.db, task=task), history.span(task)
        if not (rows or span[1] or self._leases.has_had(store.name, task)):
            raise NotFound(f"no change is by task {task[:40]!r}. See `memoryd changes`.")
        old, new = (each.id if each else None for each in span)
        tasks = list(dict.fromkeys([task, *(name for row in rows for name in row.tasks)]))
        warnings = []
        if task in upgrade.unproven_tasks(history.db):
            warnings.append(
                "this task ran before an upgrade, and not all that it wrote is known. "
                "See `memoryd log`, and compare the snapshots around it."
            )
        diffs = describe.file_diffs(history, self._snapshots.editors.of(store).runtime, rows[::-1])
        return api.Difference(old, new, *diffs, tasks, warnings)

    def cat(self, request: api.Cat) -> api.FilePart:
        if request.offset < 0:
            raise InvalidArgument("the offset can't be negative.")
        if request.snapshot == "live":
            return self._cat_live(request)
        if request.snapshot == "latest":
            with self._stores.reading(request.store) as store:
                self._snapshots.bring_up_to_date(store)
        with self._stores.reading(request.store) as store, self._existing(store) as history:
            row = history.find(request.snapshot)
            if (version := history.tree(row).get(inside(request.path))) is None:
                raise NotFound(f"snapshot {row.id} has no such file. See `memoryd diff`.")
            part, start = b"", request.offset
            for chunk in blobs.chunks(history.db, version.blob):
                part += chunk[max(start, 0) :][: _PART - len(part)]
                start -= len(chunk)
        return api.FilePart(base64.b64encode(part).decode(), request.offset - start, row.id)

    def _cat_live(self, request: api.Cat) -> api.FilePart:
        path = inside(request.path)
        with self._stores.reading(request.store) as store, store.files() as files:
            if not files.is_file(path):
                raise NotFound(
                    f"it has no such file. See `memoryd show {quoted(str(store.name))}`."
                )
            with files.reading(path) as file:
                part = os.pread(file.fileno(), _PART, request.offset)
                # One that is being written may have grown or shrunk since.
                end = request.offset + len(part)
                size = max(os.fstat(file.fileno()).st_size, end) if len(part) == _PART else end
        return api.FilePart(base64.b64encode(part).decode(), size, "live")

    def restore(self, request: api.Restore) -> api.Restored:
        self._mounts.end_lapsed(str(StoreName.parse(request.store)))
        with self._stores.using(request.store) as store:
            if (holders := self._leases.of(store.name)) and not request.force:
                raise StoreBusy(f"it is leased by {holders[0].holder}. Wait, or pass --force.")
            with self._existing(store) as history:
                exact = replace(request, snapshot=history.find(request.snapshot).id)
                store.check_usable()
                undo = self._keep_present(store, history)
            return self._pending.run(exact, lambda: self.finish_restore(exact), undo=undo)

    def _keep_present(self, store: Store, history: History) -> str:
        self._snapshots.editors.collect(store)
        self._snapshots.take(store, BEFORE_RESTORE, store.scan())
        return history.find("latest").id

    def finish_restore(self, request: api.Restore, undo: str | None = None) -> api.Restored:
        """After a crash the files may be half restored, so `undo` comes from before it."""
        path = None if request.path is None else inside(request.path)
        with self._stores.using(request.store) as store, store.lock.changing():
            store.check_usable()
            target = self._snapshots.editors.of(store, actor=command("restore"))
            with target.changing() as files, self._existing(store) as history:
                wanted = history.find(request.snapshot)
                present = self._keep_present(store, history)
                undo = undo or present
                try:
                    done = restore(target, files, history, wanted, path)
                except OSError as error:
                    cause = explain(error)
                    raise type(cause)(
                        f"{cause} Some files may be restored already. To undo that, run: "
                        f"memoryd restore {quoted(str(store.name))} {undo}"
                    ) from None
                overtaken = aside.overtaken(history, done.overtaken)
                kept = [keep_and_report(self._context, store, history.db, e) for e in overtaken]
                with suppress(*FAULTS):  # The next look collects it, or says why it can't.
                    self._snapshots.editors.collect(store)
                self._index.update(store, scan := store.scan())
                with suppress(*FAULTS):  # The next look takes it.
                    self._snapshots.take(store, "restore", scan, operation=True)
        counts = {"written": len(done.written), "removed": len(done.removed)}
        self._context.emit(Event.RESTORED, store.name, snapshot=wanted.id, undo=undo, **counts)
        warnings = [
            f"{each or 'the store'} isn't covered by history, and is as it was."
            for each in done.left
        ]
        warnings += [*done.warnings, *kept]
        return api.Restored(str(store.name), wanted.id, undo, done.written, done.removed, warnings)
