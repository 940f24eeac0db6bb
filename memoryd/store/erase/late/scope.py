"""Which of all that a store's paths have held is an erased file's.

All is, at the erased path. But another file may have had one of its earlier names, before or since.
"""

from collections.abc import Set

from memoryd.store import blobs
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database
from memoryd.store.erase.plan import Plan


class Scope:
    """One store's, once `lineage` has found the earlier names."""

    def __init__(self, db: Database, plan: Plan) -> None:
        self._db, self._plan, self._former = db, plan, plan.same.former
        self.keys_under = {name: self._keys(each) for name, each in self._former.items()}
        """Of what it has held under each of those."""

    def _keys(self, digests: Set[str]) -> set[str]:
        stored = filter(None, (blobs.find(self._db, each) for each in digests))
        lines = (keys.joined(keys.of_blob(self._db, blob)) for blob in stored)
        return set(map(keys.of_whole, digests)).union(*lines)

    def has_path(self, path: str) -> bool:
        return self._plan.takes(path) or path in self._former

    def has_live(self, path: str) -> bool:
        return self.has_path(path) and not (path in self._former and path in self._plan.same.live)

    def has_content(self, path: str, digest: str | None) -> bool:
        return self._plan.takes(path) or digest in self._former.get(path, ())

    def has_blob(self, path: str, blob: int) -> bool:
        if path in self._former:
            return self.has_content(path, blobs.digest(self._db, blob))
        return self._plan.takes(path)

    def has_line(self, path: str, key: str) -> bool:
        return self._plan.takes(path) or key in self.keys_under.get(path, ())
