"""Moving stores' folders so that the index follows, and the catalog's table `unsettled`.

`stores/` and `trash/` have the same layout, and a store moves between them by one rename. Before a
folder is made, moved or removed its name is written down, so a start after a crash rereads only
those.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from memoryd import fs
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.locks import Lock, Locks
from memoryd.host.stores import layout
from memoryd.host.stores.index import Index
from memoryd.model.names import StoreName, fold

_PER_COMMIT = 25
"""How many stores are reread in one turn at the catalog, which requests wait for."""


class Moves:
    """Keeps the index and the agents' folders right while stores come, go and are trashed."""

    def __init__(self, context: Context, root: fs.Folder, index: Index) -> None:
        self._catalog = context.catalog
        self._root = root
        self._index = index
        self._owners = Locks()

    @contextmanager
    def of(self, names: Sequence[StoreName]) -> Iterator[None]:
        """Around changes to these stores' folders: the index follows, whatever happens."""
        with self._catalog.write() as db:
            texts = json.dumps([str(name) for name in names])
            id = db.execute("INSERT INTO unsettled (names) VALUES (?)", (texts,)).lastrowid
        try:
            yield
            paths = (layout.path_of(n, trashed=each) for n in names for each in (False, True))
            fs.sync_paths(self._root, {folder for path in paths for folder in _parents(path)})
        except BaseException:
            with suppress(*FAULTS):  # The row stays, so the next start does it.
                self.locate(names)
            raise
        self.locate(names)
        self.finish(id)

    def unfinished(self) -> dict[int, list[StoreName]]:
        rows = self._catalog.read("SELECT id, names FROM unsettled")
        return {id: [StoreName.parse(each) for each in json.loads(names)] for id, names in rows}

    def is_under_way(self, name: StoreName) -> bool:
        return any(name in names for names in self.unfinished().values())

    def finish(self, id: int | None) -> None:
        with self._catalog.write(durable=False) as db:
            db.execute("DELETE FROM unsettled WHERE id = ?", (id,))

    def locate(self, names: Sequence[StoreName]) -> None:
        """Tell the index where each is now."""
        # The folders are read inside the transaction, so the last writer saw the last move.
        for start in range(0, len(names), _PER_COMMIT):
            with self._catalog.write(durable=False):
                for name in names[start : start + _PER_COMMIT]:
                    with suppress(OSError):  # What we can't look at stays as it was.
                        if location := layout.find(self._root.path, name):
                            self._index.locate(location)
                        else:
                            self._index.remove(name)

    def owner_lock(self, name: StoreName) -> Lock:
        """Of the agent or user, whose folder its stores share."""
        return self._owners.of(fold(str(name).partition("/")[0]))

    def remove_empty_parents(self, name: StoreName, *, trashed: bool) -> None:
        """Remove the agent's folder once its last store has left."""
        with suppress(OSError):
            for parent in _parents(layout.path_of(name, trashed=trashed))[:-1]:
                if not self._root.rmdir(parent):
                    break


def _parents(path: str) -> list[str]:
    """Innermost first, up to the folder of its kind, such as `stores/agents`."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts) - 1, 1, -1)]
