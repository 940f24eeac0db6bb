"""Answering for records: finding the store, its switches, who is asking, and what they may see."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from memoryd.host.context import Context
from memoryd.host.leases import Leases
from memoryd.host.meaning import Meaning
from memoryd.host.snapshots import Snapshots
from memoryd.host.stores import Stores
from memoryd.model import records
from memoryd.model.api import load
from memoryd.model.api import records as api
from memoryd.model.errors import InvalidArgument, MemorydError, NoSuchLease, NotFound
from memoryd.model.events import Event
from memoryd.model.layers import LAYERS, StoreSettings
from memoryd.model.names import StoreName
from memoryd.store import search
from memoryd.store.records import Records
from memoryd.store.store import Store
from memoryd.store.writing import Writer

T = TypeVar("T", api.Written, api.Removed, api.Batched)
Write = api.Add | api.Update | api.Revert | api.Forget | api.Clear | api.Batch

_WRITE_OFF = "the store's write switch is off, so nothing was stored"
_READ_OFF = "the store's read switch is off, so nothing was read"
_NO_STORE = "there is no such store"


class RecordKeeper:
    def __init__(
        self, context: Context, stores: Stores, leases: Leases, snapshots: Snapshots
    ) -> None:
        self.meaning = Meaning(context, stores)
        self._context = context
        self._stores = stores
        self._leases = leases
        self._snapshots = snapshots

    @contextmanager
    def table(self, store: Store) -> Iterator[Records]:
        with self._stores.databases.open(store) as db:
            yield Records(db, self._context.clock.now())

    @contextmanager
    def changing(self, store: Store, *, is_use: bool = False) -> Iterator[Records]:
        """One transaction. The catalog learns of an expiry first, so no crash can hide it."""
        with self.table(store) as table, table.db.write():
            yield table
            if is_use:
                self._stores.index.use(store, table.totals())
            else:
                self._stores.index.note_records(store.name, table.totals())
            self._context.hub.changed(store.name)
            self.meaning.changed(store.name)

    @contextmanager
    def _existing(self, text: str) -> Iterator[Store | None]:
        name = StoreName.parse(text)
        with self._stores.lock(name):
            if store := self._stores.revive(name):
                self._stores.index.use(store)
            yield store

    def author(self, caller: api.Caller) -> api.Author:
        author = api.Author(caller.agent, caller.team, caller.task)
        if any(len(value or "") > records.MAX_LABEL for value in vars(author).values()):
            raise InvalidArgument(
                f"an agent, team or task has at most {records.MAX_LABEL} characters."
            )
        if caller.lease:
            with suppress(NoSuchLease):
                lease = self._leases.get(caller.lease)
                agent = author.agent or (None if lease.name.kind == "user" else lease.name.parts[0])
                return api.Author(agent, author.team, author.task or lease.task or lease.id)
        return author

    def _write(self, request: Write, off: T, work: Callable[[Writer], T]) -> T:
        author, key = self.author(request), request.request_id
        with self._target(request) as store, self.changing(store, is_use=True) as table:
            if not table.settings.write:
                return off
            key = key and ascii([request.method(), key])
            if key and (earlier := table.reply(key)):
                return load(type(off), earlier)
            result = work(Writer(table, author))
            if key:
                table.remember_reply(key, result)
        return result

    @contextmanager
    def _target(self, request: Write) -> Iterator[Store]:
        """The store to write to, locked and in place. Only a sound add makes one."""
        name, stores = StoreName.parse(request.store), self._stores
        steps = request.steps if isinstance(request, api.Batch) else [request]
        adds = [s for s in steps if isinstance(s, api.Add | api.Step) and s.op == "add"]
        if not (adds and stores.find(name)):  # Only a plain add needn't know what others did.
            self._context.hub.pull(name)
        with stores.lock(name):
            if (store := stores.revive(name)) is None:
                for step in adds:
                    records.new(step, 0, None)
                store = stores.create(name) if adds else stores.existing(name)
            yield store

    def add(self, request: api.Add) -> api.Written:
        return self._write(request, api.Written(None, note=_WRITE_OFF), lambda w: w.add(request))

    def update(self, request: api.Update) -> api.Written:
        return self._write(request, api.Written(None, note=_WRITE_OFF), lambda w: w.update(request))

    def revert(self, request: api.Revert) -> api.Written:
        return self._write(request, api.Written(None, note=_WRITE_OFF), lambda w: w.revert(request))

    def forget(self, request: api.Forget) -> api.Removed:
        return self._remove(request, lambda writer: writer.forget(request))

    def clear(self, request: api.Clear) -> api.Removed:
        return self._remove(request, lambda writer: writer.clear(request))

    def _remove(
        self, request: api.Forget | api.Clear, work: Callable[[Writer], int]
    ) -> api.Removed:
        name = StoreName.parse(request.store)
        if not self._stores.find(name):
            self._context.hub.pull(name)
        if not getattr(request, "id", None) and not self._stores.find(name):
            return api.Removed(0, _NO_STORE)
        result = self._write(request, api.Removed(0, _WRITE_OFF), lambda w: api.Removed(work(w)))
        if result.count and request.layer != "scratch":
            self._context.emit(Event.FORGOTTEN, name, count=result.count, task=request.task)
        return result

    def batch(self, request: api.Batch) -> api.Batched:
        def work(writer: Writer) -> api.Batched:
            results = []
            for number, step in enumerate(request.steps, 1):
                try:
                    results.append(writer.step(step))
                except MemorydError as error:
                    raise type(error)(f"step {number}: {error} No step was taken.") from None
            return api.Batched(results)

        result = self._write(request, api.Batched([], _WRITE_OFF), work)
        if count := sum(step.op in ("forget", "clear") for step in request.steps if result.results):
            self._context.emit(
                Event.FORGOTTEN, StoreName.parse(request.store), count=count, task=request.task
            )
        return result

    def _read(
        self,
        request: api.Get | api.List | api.Search | api.Revisions,
        work: Callable[[Records, Store], list[api.Record]],
    ) -> api.RecordList:
        if min(getattr(request, "limit", 0) or 0, getattr(request, "offset", 0)) < 0:
            raise InvalidArgument("a limit or an offset can't be negative.")
        local = getattr(request, "layer", None) == "scratch"
        behind = [] if local else self._context.hub.pull(StoreName.parse(request.store))
        with self._existing(request.store) as store:
            if store is None:
                return api.RecordList([], next(iter(behind), _NO_STORE))
            with self.table(store) as table:
                if not table.settings.read:
                    return api.RecordList([], _READ_OFF)
                found = work(table, store)
            note = next(iter(store.damage_warnings() + behind), None)
        return api.RecordList(
            found if request.sensitive == "show" else [*map(records.redacted, found)], note
        )

    def get(self, request: api.Get) -> api.Found:
        def work(table: Records, _: Store) -> list[api.Record]:
            writer = Writer(table, self.author(request))
            if request.key is None:
                found = table.find("id = ?", request.id, view=request)
            else:
                if request.layer == "scratch":
                    writer.start(request.episode)
                found = writer.by_key(request.layer, request.key, request)
                found = (
                    None
                    if found and request.layer == "scratch" and found.episode != request.episode
                    else found
                )
            if found and found.layer == "scratch" and not request.peek:
                found = table.count_read(found)
            return [found] if found else []

        if (request.id is None) == (request.key is None):
            raise InvalidArgument("give an id or a key.")
        listed = self._read(request, work)
        return api.Found(next(iter(listed.records), None), listed.note)

    def list_records(self, request: api.List) -> api.RecordList:
        def work(table: Records, _: Store) -> list[api.Record]:
            writer, own = (
                Writer(table, self.author(request)),
                request.own and request.layer == "scratch",
            )
            if own:
                writer.start(request.episode)
            return search.listed(table, request, writer.scope("scratch") if own else None)

        return self._read(request, work)

    def search(self, request: api.Search) -> api.RecordList:
        def index(table: Records, store: Store) -> list[api.Record]:
            if search.covers_files(request):
                with store.files() as files:
                    search.index_files(table, files, self._snapshots.live(store).runtime)
            return []

        def work(table: Records, store: Store) -> list[api.Record]:
            if not by_meaning:
                index(table, store)
            return search.search(table, request, self.meaning.embedder)

        if by_meaning := self.meaning.embedder and request.kind == "ranked":
            # In two reads, so that the store isn't locked while the model makes what is missing.
            self._read(request, index)
            self.meaning.before_search(StoreName.parse(request.store))
        return self._read(request, work)

    def revisions(self, request: api.Revisions) -> api.RecordList:
        def work(table: Records, _: Store) -> list[api.Record]:
            if (now := table.find("id = ?", request.id, view=request)) is None:
                raise NotFound("there is no such record. See `memoryd records ls`.")
            earlier = [
                replace(r, sensitive=r.sensitive or now.sensitive) for r in table.revisions(now.id)
            ]
            return [
                each
                for each in (now, *earlier)
                if not (each.sensitive and request.sensitive == "omit")
            ]

        return self._read(request, work)

    def stats(self, request: api.Stats, *, omit_sensitive: bool = False) -> api.StoreStats:
        self._context.hub.pull(StoreName.parse(request.store))
        with self._existing(request.store) as store:
            if store is None or not store.has_database():
                return _stats(StoreSettings(), [])
            with self.table(store) as table:
                rows = table.db.read(
                    """SELECT layer, category, count(*), total(json_extract(data, '$.reads'))
                       FROM records WHERE (expires IS NULL OR expires > ?) AND NOT (? AND sensitive)
                       GROUP BY 1, 2""",
                    table.moment,
                    omit_sensitive,
                )
                return _stats(table.settings, [tuple(row) for row in rows])

    def configure(self, request: api.Configure) -> api.StoreStats:
        StoreSettings().changed(request)  # So that a refused change makes no store.
        self._context.hub.pull(StoreName.parse(request.store))
        with self._stores.using(request.store, create=True) as store, self.changing(store) as table:
            table.configure(table.settings.changed(request))
        given = {key: value for key, value in vars(request).items() if key != "store"}
        self._context.emit(Event.CONFIGURED, store.name, **given)
        return self.stats(api.Stats(request.store))


def _stats(
    settings: StoreSettings, groups: list[tuple[str, str | None, int, float]]
) -> api.StoreStats:
    counts: Counter[str] = Counter()
    for layer, _, count, _ in groups:
        counts[layer] += count
    return api.StoreStats(
        layers={
            layer: api.LayerStats(counts[layer], bound, counts[layer] / bound if bound else None)
            for layer, bound in ((layer, settings.bound(layer)) for layer in LAYERS)
        },
        categories={
            name: n for layer, name, n, _ in groups if layer == "fact" and name and settings.read
        },
        reads=int(sum(reads for *_, reads in groups)),
        read=settings.read,
        write=settings.write,
        window=settings.window,
        retention_ticks=settings.retention_ticks,
    )
