"""A copy's states, and the tables `copies` that keep them.

    MAKING ──► CLEARING ──► MERGING ──► CLEARING ──┐
        └────► READONLY ───────────────────────────┼──► CLEARED ──► (no row)
    (any) ───► ERASED ─────────────────────────────┘

The catalog has a row for each copy that is in a home, leased or not. The store's own database has
it too, beside the copy's merge base, so a row that the catalog has lost comes back from there.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from memoryd.host.state.catalog import Catalog
from memoryd.host.state.lease import Lease, to_json
from memoryd.model import api
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.traces import Traces
from memoryd.model.names import StoreName
from memoryd.store.records import notes
from memoryd.store.store import Store


class State(StrEnum):
    """What a copy is doing in its home."""

    MAKING = "making"
    """It is being built. No task has seen it."""
    MERGING = "merging"
    """What is written in it goes to the store."""
    READONLY = "readonly"
    """What is written in it is dropped, as its mount asked."""
    ERASED = "erased"
    """What is written in it is dropped, since its store was erased."""
    CLEARING = "clearing"
    """It is on its way in or out. Writes go to the store, but what it lacks wasn't deleted."""
    CLEARED = "cleared"
    """None of it is left. What the home had of its own is being put back."""

    @property
    def merges(self) -> bool:
        return self in (State.MERGING, State.CLEARING)


@dataclass(frozen=True)
class Copy:
    """A store's files as a real folder in a home. It outlives its lease until it is taken out."""

    lease: Lease
    state: State
    identities: dict[str, str] = field(default_factory=dict)
    """By path in the home: its places and a few files in each, when they were last its task's."""
    erasures: list[Erasure] = field(default_factory=list)
    """Those of a text or a path since it was made, which its merges must not bring back."""
    traces: dict[str, Traces] = field(default_factory=dict)
    """What the files at each erased path held, by the erasure's id."""
    paddings: dict[str, list[int]] = field(default_factory=dict)
    """By path in the store, the lengths of the lines of spaces that cuts left in open files."""
    fingerprint: str | None = None
    """Of a read-only shared store's files as they were made, to tell whether its task wrote."""

    @property
    def id(self) -> str:
        return self.lease.id


class CopyTable:
    """Stores copies, and finds them by id, by store or by home."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def _select(self, clause: str, *arguments: object) -> list[Copy]:
        rows = self._catalog.read(f"SELECT body FROM copies WHERE {clause}", *arguments)
        return [_load(body, State.MAKING) for (body,) in rows]

    def find(self, id: str) -> Copy | None:
        return next(iter(self._select("id = ?", id)), None) if id.isascii() else None

    def all(self) -> list[Copy]:
        return self._select("1")

    def of(self, name: StoreName) -> list[Copy]:
        return self._select("store = ?", str(name))

    def at(self, home: str) -> list[Copy]:
        return self._select("home = ?", os.fsencode(home))

    def above(self, path: str) -> list[Copy]:
        """Those whose homes have that folder somewhere in them."""
        parts = os.fsencode(path).split(b"/")
        homes = [b"/".join(parts[:count]) or b"/" for count in range(1, len(parts))]
        return self._select(f"home IN ({', '.join('?' * len(homes))})", *homes)

    def save(self, copy: Copy, *, durable: bool = True) -> Copy:
        lease = copy.lease
        with self._catalog.write(durable=durable) as db:
            values = copy.id, lease.store, os.fsencode(lease.home or ""), to_json(copy)
            db.execute("REPLACE INTO copies VALUES (?, ?, ?, ?)", values)
        return copy

    def delete(self, copy: Copy) -> None:
        with self._catalog.write(durable=False) as db:
            db.execute("DELETE FROM copies WHERE id = ?", (copy.id,))

    # The store's own record

    def recorded(self, store: Store, id: str | None = None) -> list[Copy]:
        """Those that the store knows, or the one with that id. Each has its merge base there."""
        if not store.has_database():
            return []
        with store.database() as db:
            which = "?1 IS NULL" if id is None else "id = ?1"
            rows = db.read(f"SELECT lease FROM copies WHERE {which}", id)
        return [_load(body, State.MERGING) for (body,) in rows]

    def begin_record(self, store: Store) -> None:
        """Before a store's first copy, so that a database which is begun later can be told."""
        if not store.has_had_copies():
            with store.database() as db:
                notes.put(db, "has_every_copy", "1")
            store.note_first_copy()

    def may_have_lost_records(self, store: Store) -> bool:
        if not store.has_had_copies():  # Release 0.1 didn't note that.
            return bool(store.damaged_databases())
        if not store.has_database():
            return True
        with store.database() as db:
            return notes.get(db, "has_every_copy") is None

    def record(self, store: Store, copy: Copy) -> None:
        with store.database() as db, db.write() as sql:
            sql.execute("REPLACE INTO copies VALUES (?, ?)", (copy.id, to_json(copy)))

    def update_record(self, store: Store, copy: Copy) -> None:
        """A store that has lost the record has lost the base too, and mustn't seem to have it."""
        with store.database() as db, db.write() as sql:
            sql.execute("UPDATE copies SET lease = ? WHERE id = ?", (to_json(copy), copy.id))

    def delete_record(self, store: Store, copy: Copy) -> None:
        with store.database() as db, db.write() as sql:
            sql.execute("DELETE FROM copies WHERE id = ?", (copy.id,))

    def recover(self, recorded: Iterable[Copy]) -> list[Copy]:
        """Give the catalog those that it lacks, and return them."""
        return [self.save(copy) for copy in recorded if not self.find(copy.id)]


def _load(body: str, unfinished: State) -> Copy:
    saved = json.loads(body)
    if "state" in saved:
        return api.load(Copy, saved | {"state": State(saved["state"])})
    # Format 1 kept a lease, whose mode stood for the state, and the identity of the first folder
    # or else of each file. A store's record never had that, and the catalog's once it was made.
    identity = saved.get("copy_identity")
    states = {"readonly": State.READONLY, "absent": State.CLEARED}
    state = states.get(saved["mode"], unfinished if identity is None else State.MERGING)
    lease = api.load(Lease, saved | {"mode": "copy" if saved["mode"] == "copy" else "readonly"})
    places = [place for place in lease.places if not place.is_file] or lease.places
    known = zip((place.home for place in places), (identity or "").split(), strict=False)
    return Copy(lease, state, dict(known))
