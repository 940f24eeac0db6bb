"""Making vectors for search by meaning: in the background, so that no add waits for the model."""

import threading
from contextlib import suppress

from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.stores.registry import Stores
from memoryd.model.errors import CannotStart
from memoryd.model.names import StoreName
from memoryd.store.records import vectors

_BATCH = 100
_BEFORE_SEARCH = 1000
"""A search first makes up to this many that are missing. Any others are found by words alone."""


class Meaning:
    """The job that makes missing vectors. It holds the model, if one is set."""

    def __init__(self, context: Context, stores: Stores) -> None:
        self.embedder: vectors.Embedder | None = None
        self.stopping = threading.Event()
        self._stores = stores
        self._lacking_vectors: set[StoreName] = set()
        if model := context.settings.search.model:
            try:
                from memoryd.host.records.onnx import Embedder
            except ImportError:
                raise CannotStart(
                    "search.model needs an extra. Install memoryd[meaning]."
                ) from None
            self.embedder = Embedder(model)

    def changed(self, name: StoreName) -> None:
        if self.embedder:
            self._lacking_vectors.add(name)

    def before_search(self, name: StoreName) -> None:
        if self._fill(name, _BEFORE_SEARCH) == _BEFORE_SEARCH:
            self.changed(name)

    def catch_up(self) -> None:
        while self._lacking_vectors and not self.stopping.is_set():
            with suppress(*FAULTS):  # Its next search tries again, and reports the fault.
                if self._fill(name := self._lacking_vectors.pop(), _BATCH) == _BATCH:
                    self.changed(name)

    def _fill(self, name: StoreName, most: int) -> int:
        """Call it without the store's lock, or adds would wait for the model."""
        if self.embedder is None:
            return 0
        with self._stores.lock(name) as locked:
            if not (store := locked.with_database()):
                return 0
            with store.database() as db:
                texts = vectors.missing(db, self.embedder, most)
        made = [(row, stored, self.embedder.embed(text)) for row, stored, text in texts]
        with self._stores.lock(name) as locked:
            if made and (store := locked.with_database()):
                with store.database() as db:
                    vectors.keep(db, made)
        return len(made)
