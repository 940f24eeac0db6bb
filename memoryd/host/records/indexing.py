"""Bringing a store's word index up to date before a search.

That may take seconds, after a large import or an upgrade. So it goes in small steps, and the slow
part of each is done without the store's lock, which a mount may be waiting for.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from memoryd.host.stores.editors import Editors
from memoryd.host.stores.registry import Stores
from memoryd.model.errors import NoSuchStore
from memoryd.model.names import StoreName
from memoryd.model.search import files as searched
from memoryd.store.database import Database
from memoryd.store.records import passages, word_index
from memoryd.store.store import Store

_STEP_FILES, _STEP_BYTES = 50, 100_000


@dataclass
class Indexer:
    """Indexes a store step by step. It raises NoSuchStore if the store goes between two steps."""

    _stores: Stores
    _editors: Editors

    @contextmanager
    def _step(self, name: StoreName) -> Iterator[tuple[Store, Database]]:
        with self._stores.lock(name) as locked:
            if (store := locked.with_database()) is None:
                raise NoSuchStore(f"{name} was removed during the search.")
            with store.database() as db:
                yield store, db

    def records(self, name: StoreName) -> None:
        """Those whose words were indexed by an earlier release's rules."""
        while True:
            with self._step(name) as (_, db):
                outdated = word_index.outdated(db)
            if outdated is None:
                return
            renewed = [word_index.Renewed.of(row, data) for row, data in outdated]
            with self._step(name) as (_, db):
                word_index.renew(db, renewed)

    def files(self, name: StoreName, due: list[passages.Due]) -> None:
        for batch in _batches(due):
            with self._step(name) as (store, db), store.files() as files:
                runtime = self._editors.of(store).runtime
                contents = {each: passages.content_of(files, each.path) for each in batch}
            found = {each: searched.read(runtime, each.path, contents[each]) for each in batch}
            with self._step(name) as (store, db), store.files() as files, db.write(durable=False):
                for each in batch:
                    passages.keep(db, files, runtime, each, (contents[each], found[each]))


def _batches(due: list[passages.Due]) -> Iterator[list[passages.Due]]:
    batch: list[passages.Due] = []
    for each in due:
        batch.append(each)
        if len(batch) == _STEP_FILES or sum(file.size for file in batch) > _STEP_BYTES:
            yield batch
            batch = []
    if batch:
        yield batch
