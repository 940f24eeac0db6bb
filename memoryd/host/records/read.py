"""Reading records: the store's read switch, what a caller may see, and the settings."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from memoryd.host.records.embedding_job import Meaning
from memoryd.host.records.indexing import Indexer
from memoryd.host.records.write import RecordKeeper
from memoryd.host.state.context import Context
from memoryd.host.stores.editors import Editors
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.model import records
from memoryd.model.api import records as api
from memoryd.model.errors import DiskFull, InvalidArgument, NoSuchStore, NotFound
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.records.layers import LAYERS, StoreSettings
from memoryd.store.records import passages, revisions, search, word_index
from memoryd.store.records.table import Group, Records
from memoryd.store.records.write import Writer
from memoryd.store.store import Store

_READ_OFF = "the store's read switch is off, so nothing was read"
_MOST_FAULTS = 3


@dataclass
class Recall:
    """The handler of the requests that read records, and of those for a store's settings."""

    _context: Context
    _stores: Stores
    _index: Index
    _editors: Editors
    _meaning: Meaning
    _keeper: RecordKeeper

    @contextmanager
    def _existing(self, text: str) -> Iterator[Store | None]:
        name = StoreName.parse(text)
        with self._stores.lock(name) as locked:
            if store := locked.revive():
                with suppress(DiskFull):  # Reading matters more than the time of the last use.
                    self._index.use(store)
            yield store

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
                return api.RecordList([], next(iter(behind), api.NO_STORE))
            with self._keeper.table(store) as table:
                if not table.settings.read:
                    return api.RecordList([], _READ_OFF)
                found = work(table, store)
            note = next(iter(store.damage_warnings() + behind), None)
        shown = found if request.sensitive == "show" else list(map(records.redacted, found))
        return api.RecordList(shown, note)

    def get(self, request: api.Get) -> api.Found:
        def work(table: Records, _: Store) -> list[api.Record]:
            if request.key is None:
                found = table.by_id(request.id, request)
            else:
                found = self._by_key(table, request, request.key)
            if found and found.layer == "scratch" and not request.peek:
                found = table.count_read(found)
            return [found] if found else []

        if (request.id is None) == (request.key is None):
            raise InvalidArgument("give an id or a key.")
        listed = self._read(request, work)
        return api.Found(next(iter(listed.records), None), listed.note)

    def _by_key(self, table: Records, request: api.Get, key: str) -> api.Record | None:
        writer = Writer(table, self._keeper.author(request))
        if request.layer != "scratch":
            return writer.by_key(request.layer, key, request)
        writer.start(request.episode)
        found = writer.by_key("scratch", key, request)
        # With the write switch off, another episode's values are still there.
        return found if found and found.episode == request.episode else None

    def list_records(self, request: api.List) -> api.RecordList:
        def work(table: Records, _: Store) -> list[api.Record]:
            if not (request.own and request.layer == "scratch"):
                return search.listed(table, request, None)
            writer = Writer(table, self._keeper.author(request))
            writer.start(request.episode)
            return search.listed(table, request, writer.scope("scratch"))

        return self._read(request, work)

    def search(self, request: api.Search) -> api.RecordList:
        name, with_files = StoreName.parse(request.store), search.covers_files(request)
        embedder = self._meaning.embedder if request.kind == "ranked" else None
        due: list[passages.Due] = []
        notes: list[str] = []
        is_ready = True

        def find(table: Records, _: Store) -> list[api.Record]:
            faults = passages.faults(table.db) if with_files else []
            notes.extend(faults[:_MOST_FAULTS])
            if more := len(faults[_MOST_FAULTS:]):
                notes.append(f"{more} more files are left out too")
            return search.search(table, request, embedder)

        def find_if_ready(table: Records, store: Store) -> list[api.Record]:
            nonlocal is_ready
            if with_files:
                with _noting_a_full_disk(notes), store.files() as files:
                    due.extend(passages.due(table.db, files, self._editors.of(store).runtime))
            is_ready = not (due or embedder or word_index.has_outdated(table.db))
            return find(table, store) if is_ready else []

        found = self._read(request, find_if_ready)
        if not is_ready:
            # The store isn't locked between the two reads.
            indexer = Indexer(self._stores, self._editors)
            with suppress(NoSuchStore), _noting_a_full_disk(notes):
                indexer.records(name)
                indexer.files(name, due)
                if embedder:
                    self._meaning.before_search(name)
            found = self._read(request, find)
        return replace(
            found, note="; ".join(filter(None, [found.note, *dict.fromkeys(notes)])) or None
        )

    def revisions(self, request: api.Revisions) -> api.RecordList:
        def work(table: Records, _: Store) -> list[api.Record]:
            if (now := table.by_id(request.id, request)) is None:
                raise NotFound("there is no such record. See `memoryd records ls`.")
            every = [now, *revisions.of(table.db, now.id)]
            marked = [replace(each, sensitive=each.sensitive or now.sensitive) for each in every]
            return [each for each in marked if not each.sensitive or request.sensitive != "omit"]

        return self._read(request, work)

    def stats(self, request: api.Stats, *, omit_sensitive: bool = False) -> api.StoreStats:
        self._context.hub.pull(StoreName.parse(request.store))
        with self._existing(request.store) as store:
            if store is None or not store.has_database():
                return _stats(StoreSettings(), [])
            with self._keeper.table(store) as table:
                view = api.View(sensitive="omit" if omit_sensitive else "redact")
                return _stats(table.settings, table.groups(view))

    def configure(self, request: api.Configure) -> api.StoreStats:
        StoreSettings().changed(request)  # So that a refused change makes no store.
        self._context.hub.pull(StoreName.parse(request.store))
        with (
            self._stores.using(request.store, create=True) as store,
            self._keeper.changing(store) as table,
        ):
            table.configure(table.settings.changed(request))
        given = {key: value for key, value in vars(request).items() if key != "store"}
        self._context.emit(Event.CONFIGURED, store.name, **given)
        return self.stats(api.Stats(request.store))


@contextmanager
def _noting_a_full_disk(notes: list[str]) -> Iterator[None]:
    try:
        yield
    except DiskFull:
        notes.append("the disk is full, so files were searched as they were last indexed")


def _stats(settings: StoreSettings, groups: list[Group]) -> api.StoreStats:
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
