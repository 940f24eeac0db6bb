"""The tables of store.db that hold files: history, merge bases, and writes and pushes under way."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from memoryd.model.erasing.content import Content
from memoryd.store.database import Database
from memoryd.store.erase.plan import MOST_CUT, Location, Plan
from memoryd.store.history import blobs
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.store import Store


@dataclass
class History(Location):
    """Every version of every file, and the names of files that snapshots don't cover."""

    covers = ("store.db/snapshots", "store.db/versions", "store.db/blobs", "store.db/chunks")
    store: Store

    def _versions(self) -> list[tuple[str, int, int, int]]:
        sql = "SELECT path, since, blob, size FROM versions JOIN blobs ON id = blob"
        with self.store.database() as db:
            return [
                (os.fsdecode(raw), since, blob, size) for raw, since, blob, size in db.read(sql)
            ]

    def _gaps(self) -> dict[int, dict[str, str]]:
        with self.store.database() as db:
            rows = db.read("SELECT seq, not_covered FROM snapshots")
        return {seq: json.loads(gaps) for seq, gaps in rows}

    def _chunks(self, blob: int) -> Iterator[bytes]:
        with self.store.database() as db:
            rows = db.read("SELECT rowid FROM chunks WHERE blob = ? ORDER BY number", blob)
        for (row,) in rows:
            with self.store.database() as db:
                chunk = db.value("SELECT CAST(data AS BLOB) FROM chunks WHERE rowid = ?", row)
            yield chunk or b""

    def contents(self) -> Iterator[Content]:
        for path, blob in dict.fromkeys((path, blob) for path, _, blob, _ in self._versions()):
            yield Content(path, partial(self._chunks, blob))
        for path in {path for gaps in self._gaps().values() for path in gaps}:
            yield Content.of(b"", path)

    def plan(self, plan: Plan) -> None:
        versions = self._versions()
        holds: dict[int, bool] = {}
        doomed = []
        for version in versions:
            path, _, blob, _ = version
            if blob not in holds:
                holds[blob] = plan.search("history", Content(path, partial(self._chunks, blob)))
            if holds[blob] or plan.is_named(path):
                doomed.append(version)
        for path, count in Counter(path for path, *_ in doomed).items():
            plan.report("history", path, count)
        # A file that was renamed or copied has the same content under another path.
        erased = {blob for path, _, blob, size in doomed if size and plan.takes(path)}
        plan.not_reached += [
            f"the same content as {path}, which needs its own --path"
            for path in sorted({path for path, _, blob, _ in versions if blob in erased})
            if not plan.takes(path)
        ]
        plan.steps.append(partial(self._remove, plan, doomed))

    def _remove(self, plan: Plan, doomed: list[tuple[str, int, int, int]]) -> None:
        """A version that can't be cut goes whole."""
        with self.store.database() as db, db.write() as sql:
            for path, since, blob, size in doomed:
                key, cut = (os.fsencode(path), since), None
                if size <= MOST_CUT and not plan.is_named(path):
                    cut = plan.cut(path, b"".join(self._chunks(blob)))
                if cut:
                    sql.execute(
                        "UPDATE versions SET blob = ?, stamp = NULL WHERE path = ? AND since = ?",
                        (blobs.add(db, [cut.content]), *key),
                    )
                else:
                    sql.execute("DELETE FROM versions WHERE path = ? AND since = ?", key)
            for seq, gaps in self._gaps().items():
                left = {path: why for path, why in gaps.items() if not plan.is_named(path)}
                if left != gaps:
                    values = json.dumps(left), seq
                    sql.execute("UPDATE snapshots SET not_covered = ? WHERE seq = ?", values)
            blobs.drop_unused(db)


@dataclass
class MergeBases(Location):
    """What each copy, and the hub, held when it was last merged. They are cut as its files are."""

    covers = ("store.db/bases",)
    store: Store

    def _each(self) -> Iterator[tuple[str, Content]]:
        with self.store.database() as db:
            keys = db.read("SELECT source, path FROM bases")
        for source, raw in keys:
            with self.store.database() as db:
                text = Bases(db, source).text(path := os.fsdecode(raw))
            yield source, Content.of(text or b"", path)

    def contents(self) -> Iterator[Content]:
        return (content for _, content in self._each())

    def plan(self, plan: Plan) -> None:
        doomed = [
            (source, content.path)
            for source, content in self._each()
            if plan.is_named(content.path) or plan.search("merge bases", content)
        ]
        plan.report("merge bases", None, len(doomed))
        if doomed:
            plan.steps.append(partial(self._remove, plan, doomed))

    def _remove(self, plan: Plan, doomed: list[tuple[str, str]]) -> None:
        with self.store.database() as db, db.write():
            for source, path in doomed:
                bases = Bases(db, source)
                if plan.is_named(path):
                    bases.remove([path])
                elif base := bases.all().get(path):
                    cut = plan.cut(path, bases.text(path) or b"")
                    left = cut.content if cut else b""
                    digest = hashlib.sha256(left).hexdigest()
                    bases.set(path, replace(base, digest=digest, stamp=None), left)


@dataclass
class PendingWrites(Location):
    """Writes that a merge has yet to make. They hold a task's work, so only the matches go."""

    covers = ("store.db/debts",)
    store: Store

    def _rows(self) -> list[tuple[int, str, bytes | None, bytes]]:
        with self.store.database() as db:
            rows = db.read("SELECT id, path, before, after FROM debts")
        return [(id, os.fsdecode(raw), before, after) for id, raw, before, after in rows]

    def contents(self) -> Iterator[Content]:
        for _, path, before, after in self._rows():
            yield from (Content.of(side or b"", path) for side in (before, after))

    def plan(self, plan: Plan) -> None:
        place = "pending writes"
        for id, path, before, after in self._rows():
            if plan.takes(path):
                plan.report(place, path, 1)
                plan.steps.append(partial(self._change, "DELETE FROM debts WHERE id = ?", id))
            elif plan.selection.is_in_name(path):
                plan.stuck.append(f"a merge has yet to write {path}, which has it in its name")
            elif any(plan.search(place, Content.of(side or b"", path)) for side in (after, before)):
                old, new = plan.cut(path, before or b""), plan.cut(path, after)
                if old is None or new is None:
                    plan.stuck.append(f"a merge has yet to write {path}, which can't be cut")
                    continue
                plan.report(place, path, new.count or old.count)
                sql = "UPDATE debts SET before = ?, after = ? WHERE id = ?"
                values = before and old.content, new.content, id
                plan.steps.append(partial(self._change, sql, *values))

    def _change(self, statement: str, *values: object) -> None:
        with self.store.database() as db, db.write() as sql:
            sql.execute(statement, values)


@dataclass
class Outgoing(Location):
    """The push that is under way. It comes after the locations that it is made from."""

    covers = ("store.db/outgoing",)
    store: Store

    def contents(self) -> Iterator[Content]:
        with self.store.database() as db:
            rows = db.read("SELECT key, text FROM outgoing")
        return (Content.of(text or b"", os.fsdecode(key)) for key, text in rows)

    def plan(self, plan: Plan) -> None:
        if plan.erased or any(
            plan.is_named(each.path) or plan.search("outgoing", each) for each in self.contents()
        ):
            plan.steps.append(self._start_again)

    def _start_again(self) -> None:
        with self.store.database() as db:
            _forget_push(db)


def _forget_push(db: Database) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM outgoing")
        # The next pull is of the whole store, in case the hub has sound versions of what went.
        restart = "json_set(value, '$.head', -1, '$.push', NULL)"
        sql.execute(f"UPDATE notes SET value = {restart} WHERE key = ?", [HUB])
