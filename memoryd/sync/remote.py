"""What a host does at the hub. Each function is the body of one transaction."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import starmap

from memoryd.host.state.clock import Clock
from memoryd.model import api
from memoryd.model.erasing.digest import Erasure
from memoryd.model.erasing.sources import Marks
from memoryd.model.runtimes import GENERIC, Runtime
from memoryd.store.merge.successors import NewNames
from memoryd.sync import hub_items
from memoryd.sync.connections import ERASURE_LOCK, Db
from memoryd.sync.erasing import erasure_at_hub, new_names
from memoryd.sync.hub_items import StoreRow
from memoryd.sync.items import FILE, RECORD, Fetched, Item, Position, Scrubbed
from memoryd.sync.spool import Spool


class Remote:
    """One namespace of the hub's tables, and the transactions on it."""

    def __init__(self, namespace: str, spool_folder: str, clock: Clock) -> None:
        self._namespace = namespace
        self._spool_folder = spool_folder
        self._clock = clock
        self.last_date: float | None = None
        """What the hub's clock showed when it was last read."""

    def lead(self, db: Db) -> float:
        """The least by which the hub's clock differs from this host's. It is negative if behind."""
        before = self._clock.now()
        ((at_hub,),) = db.execute("SELECT extract(epoch FROM clock_timestamp())::float8")
        self.last_date = at_hub
        return float(at_hub - min(max(at_hub, before), self._clock.now()))

    def _row(self, db: Db, name: str, lock: str) -> StoreRow | None:
        """Every reader and writer of a store's items holds this lock, so each sees whole pushes."""
        sql = f"""SELECT id, incarnation::text, head, floor, generation, runtime FROM memoryd.stores
                  WHERE namespace = %s AND name = %s FOR {lock}"""
        found = db.execute(sql.encode(), (self._namespace, name)).fetchone()
        return StoreRow(*found) if found else None

    def _made(self, db: Db, name: str) -> StoreRow:
        sql = "INSERT INTO memoryd.stores (namespace, name) VALUES (%s, %s) ON CONFLICT DO NOTHING"
        while (row := self._row(db, name, "UPDATE")) is None:
            db.execute(sql, (self._namespace, name))
        return row

    def fetch(
        self, db: Db, name: str, position: Position, scrubbed: Scrubbed, *, make: bool
    ) -> Fetched | None:
        """A copy that has erasures to apply gets those, and nothing else until it has."""
        row = self._row(db, name, "SHARE") or (self._made(db, name) if make else None)
        if row is None:
            return None
        found = self._with_erasures(db, row, besides=scrubbed.ids)
        if found.erasures or row.generation != scrubbed.generation:
            return found
        related = row.incarnation == position.incarnation and position.head <= row.head
        whole = not related or position.start < max(row.floor, 1)
        sql = "SELECT 1 FROM memoryd.pushes WHERE store = %s AND replica = %s AND push = %s"
        asked = row.id, position.replica, position.push
        landed = bool(related and position.push and db.execute(sql, asked).fetchone())
        since, files_since = (0, 0) if whole else (position.head, position.start)
        items = []
        if files_since < row.head:
            items = hub_items.changes(db, row, since, files_since, Spool(self._spool_folder))
        if items and (lead := self.lead(db)):
            items = [each.shifted(-lead) for each in items]
        return replace(found, related=related, landed=landed, whole=whole, items=items)

    def _with_erasures(self, db: Db, row: StoreRow, besides: list[str]) -> Fetched:
        sql = "SELECT body FROM memoryd.erasures WHERE store = %s AND id != ALL(%s) ORDER BY number"
        bodies = db.execute(sql, (row.id, besides)) if row.generation else ()
        if erasures := [api.load(Erasure, json.loads(body)) for (body,) in bodies]:
            lead = self.lead(db)
            erasures = [each.shifted(-lead) for each in erasures]
        return Fetched(row.incarnation, row.head, row.generation, row.runtime, erasures)

    def names(self, db: Db) -> list[str]:
        sql = "SELECT name FROM memoryd.stores WHERE namespace = %s"
        return [name for (name,) in db.execute(sql, [self._namespace])]

    def touch(self, db: Db, name: str) -> None:
        sql = "UPDATE memoryd.stores SET used = now() WHERE namespace = %s AND name = %s"
        db.execute(sql, (self._namespace, name))

    def push(
        self,
        db: Db,
        name: str,
        at: Position,
        generation: int,
        runtime: str | None,
        items: Sequence[Item],
    ) -> bool:
        """Whether it landed. It doesn't if the hub has moved on from the head or the generation."""
        row = self._row(db, name, "UPDATE")
        expected = at.incarnation, at.head, generation
        if not row or (row.incarnation, row.head, row.generation) != expected:
            return False
        lead = self.lead(db)
        hub_items.put(db, row, [each.shifted(lead) for each in items])
        db.execute(
            "UPDATE memoryd.stores SET used = now(), runtime = coalesce(%s, runtime) WHERE id = %s",
            (runtime, row.id),
        )
        db.execute(
            """INSERT INTO memoryd.pushes VALUES (%s, %s, %s)
               ON CONFLICT (store, replica) DO UPDATE SET push = excluded.push""",
            (row.id, at.replica, at.push),
        )
        return True

    def at_path(self, db: Db, erasure: Erasure) -> Fetched:
        """The files that it would take, unless the hub has had it, and the erasures that it has."""
        row = self._made(db, erasure.store)
        found, lead = self._with_erasures(db, row, besides=[]), self.lead(db)
        if any(each.id == erasure.id for each in found.erasures):
            return found
        items = hub_items.changes(db, row, 0, 0, Spool(self._spool_folder))
        taken = erasure_at_hub.at_path(erasure, items)
        return replace(found, items=[item.shifted(-lead) for item in taken])

    def erase(
        self,
        db: Db,
        erasure: Erasure,
        known: Mapping[str, Runtime],
        files: Mapping[str, str] | None,
        marks: Marks,
    ) -> list[str]:
        """Begin a new generation, and remove every match from the hub's own rows.

        With the `files` that this host knows of, an erased file also goes under a new name if it is
        unchanged. Returns the files that may be it with a change.
        """
        row, found = self._made(db, erasure.store), NewNames()
        if db.execute("SELECT 1 FROM memoryd.erasures WHERE id = %s", [erasure.id]).fetchone():
            return []
        if erasure.scope == "store":
            hub_items.empty(db, row.id)
        else:
            items = hub_items.changes(db, row, 0, 0, Spool(self._spool_folder))
            if files is not None:
                found = new_names.among(erasure, items, files)
            if erasure.scope == "path":
                hub_items.drop(db, row, erasure_at_hub.at_path(erasure, items))
            else:
                self._cut(db, row, erasure, items, known.get(row.runtime or GENERIC, Runtime()))
            hub_items.drop(db, row, [Item(FILE, os.fsencode(path), None) for path in found.same])
            hub_items.forget_places(db, row, marks)
        later = sorted(starmap(erasure.former_mark, found.same.items()))
        body = json.dumps(
            replace(erasure.shifted(self.lead(db)), later=later, places=[]), default=vars
        )
        # One at a time from here, so that they commit in the order of their numbers.
        db.execute("SELECT pg_advisory_xact_lock(%s)", [ERASURE_LOCK])
        db.execute(
            "INSERT INTO memoryd.erasures (id, store, generation, body) VALUES (%s, %s, %s, %s)",
            (erasure.id, row.id, row.generation + 1, body),
        )
        db.execute("UPDATE memoryd.stores SET generation = generation + 1 WHERE id = %s", [row.id])
        return found.unsure

    def _cut(
        self, db: Db, row: StoreRow, erasure: Erasure, items: Sequence[Item], runtime: Runtime
    ) -> None:
        named, changed = erasure_at_hub.with_text(erasure, items, runtime)
        hub_items.drop(db, row, named)
        hub_items.put(db, row, changed)

    def erased_since(self, db: Db, id: str | None) -> list[tuple[str, str]]:
        """Each one's id and store. If the hub was restored and lacks that one, all of them."""
        sql = """SELECT e.id, name FROM memoryd.erasures e JOIN memoryd.stores s ON s.id = store
                 WHERE number > coalesce((SELECT number FROM memoryd.erasures WHERE id = %s), 0)
                 AND namespace = %s ORDER BY number"""
        return db.execute(sql, (id, self._namespace)).fetchall()

    def date_erasures(self, db: Db, ids: Sequence[str]) -> None:
        """Release 0.1 gives them no time. A store that is made from now on is surely newer."""
        sql = """UPDATE memoryd.erasures SET body = body::jsonb
                     || jsonb_build_object('seen', extract(epoch FROM clock_timestamp()))
                 WHERE id IN (SELECT id FROM memoryd.erasures WHERE id = ANY(%s)
                     AND coalesce(body::jsonb ->> 'time', body::jsonb ->> 'seen') IS NULL
                     FOR UPDATE SKIP LOCKED)"""
        db.execute(sql, [list(ids)])

    def tidy(self, db: Db, retention: float) -> int:
        """By the hub's own clock, drop expired records and idle stores. Counts those stores."""
        stores = """SELECT id, name FROM memoryd.stores WHERE namespace = %s AND {}
                    LIMIT 100 FOR UPDATE SKIP LOCKED"""
        due = "id IN (SELECT store FROM memoryd.items WHERE expires < now())"
        for id, name in db.execute(stores.format(due).encode(), [self._namespace]).fetchall():
            sql = "SELECT key FROM memoryd.items WHERE store = %s AND expires < now()"
            tombstones = [Item(RECORD, key, None) for (key,) in db.execute(sql, [id])]
            hub_items.put(db, self._made(db, name), tombstones)
        if not retention:
            return 0
        idle = "head > 0 AND used < now() - make_interval(secs => %s)"
        found = db.execute(stores.format(idle).encode(), (self._namespace, retention)).fetchall()
        for id, _ in found:  # Its row stays, with the erasures that an offline host still needs.
            hub_items.empty(db, id)
        return len(found)
