"""Changing records by their layers' rules. Each method runs inside its caller's transaction."""

from dataclasses import replace

from memoryd.model import records
from memoryd.model.api import records as api
from memoryd.model.api.records import Author, Record, Written
from memoryd.model.errors import (
    AlreadyExists,
    InvalidArgument,
    LimitExceeded,
    NotFound,
    StaleRevision,
)
from memoryd.model.records.layers import LAYERS
from memoryd.store.records import revisions
from memoryd.store.records.table import Records


class Writer:
    """A writer of one author's records, which applies each layer's keys, repeats and bounds."""

    def __init__(self, table: Records, author: Author, *, omit_sensitive: bool = False) -> None:
        self._table = table
        self._omit_sensitive = omit_sensitive
        self._author = author if any(v is not None for v in vars(author).values()) else None

    @property
    def _caller(self) -> str:
        return records.scratch_scope(self._author)

    def scope(self, layer: str) -> str:
        """Each caller has a scratch of its own, and shares every other layer."""
        return self._caller if layer == "scratch" else ""

    def start(self, episode: str | None) -> None:
        """Empty the caller's scratch, unless it is of this episode."""
        if self._table.settings.write:
            self._table.delete_other_episodes(self._caller, episode)

    def by_key(self, layer: str, key: str, view: api.View | None = None) -> Record | None:
        found = self._table.by_key(layer, self.scope(layer), key, view or api.View())
        return next(iter(found), None)

    def add(self, step: api.Add | api.Step) -> Written:
        table, layer = self._table, step.layer
        new = records.new(step, table.now, self._author)
        if step.id is not None:
            table.free_id(new.id)
        if layer == "scratch":
            self.start(new.episode)
        if LAYERS[layer].keyed and new.key:
            table.free_key(layer, self.scope(layer), new.key)
            if old := self.by_key(layer, new.key):
                return self._set_again(old, new, step)
        timed = step.at is not None
        if step.id is not None and (old := table.by_id(new.id)):
            if records.essence(old, timed=timed) != records.essence(new, timed=timed):
                raise AlreadyExists("another record has that id. Update it, or choose another id.")
            return Written(old.id, old.revision, repeat=True)
        digest = records.essence(new, timed=timed) if layer == "episode" else None
        if digest and step.id is None and (old := self._repeated(new, digest)):
            return Written(old.id, old.revision, repeat=True)
        table.add(new, scope=self.scope(layer), digest=digest)
        self._trim(new)
        return Written(new.id, new.revision)

    def _repeated(self, new: Record, digest: str) -> Record | None:
        if new.sensitive and self._omit_sensitive:
            return None  # Calling it a repeat would confirm a guess at a hidden record.
        found = self._table.by_digest(digest)
        if not found:
            # An imported record counts as created when it happened, so its digest has no time.
            found = self._table.by_digest(records.essence(new, timed=False), new.at)
        return next(iter(found), None)

    def _set_again(self, old: Record, new: Record, step: api.Add | api.Step) -> Written:
        kept = {
            n: getattr(old, n)
            for n in ("tags", "category", "sensitive")
            if getattr(step, n) is None
        }
        new = replace(
            new, **kept, id=old.id, created=old.created, added_by=old.added_by, reads=old.reads
        )
        if old.layer == "scratch":
            self._table.delete(old.id)  # So that it becomes the newest.
        return self._revise(old, new)

    def _revise(self, old: Record, new: Record) -> Written:
        new = replace(
            new, revision=old.revision + 1, updated=self._table.moment, changed_by=self._author
        )
        self._table.put(records.check(new), scope=self.scope(new.layer))
        return Written(new.id, new.revision)

    def _trim(self, new: Record) -> None:
        table, layer, scope = self._table, new.layer, self.scope(new.layer)
        ticks, bound = table.settings.retention_ticks, table.settings.bound(layer)
        spare = self._omit_sensitive and layer != "scratch"  # A scratch is the caller's own.
        if layer == "episode" and ticks is not None and new.tick is not None:
            table.delete_old_ticks(new.run, ticks, spare_sensitive=spare)
        if not bound or table.count(layer) <= bound:
            return
        table.delete_expired()
        count = table.count(layer, scope)
        if count > bound and not LAYERS[layer].drops_oldest:
            raise LimitExceeded(
                f"it has its bound of {bound:,} {layer}s. Forget some, or raise that."
            )
        excess = max(count - bound, 0)
        if table.delete_oldest(new, scope, excess, spare_sensitive=spare) < excess:
            raise LimitExceeded(
                f"sensitive records fill its bound of {bound:,} {layer} records, and a task can't "
                "push those out. Forget some, or raise that."
            )

    def _expect(self, id: str | None, revision: int | None, *, expired: bool = False) -> Record:
        if (found := self._table.by_id(id, api.View(expired=expired))) is None:
            raise NotFound("there is no such record. See `memoryd records ls`.")
        if revision not in (None, found.revision):
            raise StaleRevision(
                f"the record is at revision {found.revision}, not {revision}. Read it again."
            )
        return found

    def update(self, step: api.Update | api.Step) -> Written:
        old = self._expect(step.id, step.revision)
        new = records.with_content(old, step.text, step, self._table.now)
        if new.key != old.key and LAYERS[old.layer].keyed and self.by_key(old.layer, new.key or ""):
            raise AlreadyExists("another record has that key. Forget it, or choose another key.")
        return self._revise(old, new)

    def revert(self, request: api.Revert) -> Written:
        now = self._expect(request.id, None)
        for then in revisions.of(self._table.db, now.id):
            if then.revision == request.revision:
                # Going back never shows what has since been marked sensitive, or expires it.
                marks = {"sensitive": now.sensitive or then.sensitive, "expires": now.expires}
                return self._revise(now, replace(then, **marks, key=now.key))  # type: ignore[arg-type]
        raise NotFound("it has no such earlier revision. See `memoryd records revisions`.")

    def forget(self, step: api.Forget | api.Step) -> int:
        """A missing key is no error, since the caller only wants it gone."""
        if (step.id is None) == (step.key is None):
            raise InvalidArgument("give an id or a key.")
        if step.key is None:
            doomed = self._expect(step.id, step.revision, expired=True)
            return self._table.delete(doomed.id)
        if step.layer == "scratch":
            self.start(step.episode)
        found = self.by_key(step.layer, step.key)
        return self._table.delete(self._expect(found.id, step.revision).id) if found else 0

    def clear(self, step: api.Clear | api.Step) -> int:
        if step.layer == "scratch" and step.episode is not None:
            self.start(step.episode)
        return self._table.clear(step.layer, self.scope(step.layer), step.category, step.episode)

    def step(self, step: api.Step) -> Written:
        if step.op == "add":
            return self.add(step)
        if step.op == "update":
            return self.update(step)
        if step.op == "forget":
            self.forget(step)
        else:
            self.clear(step)
        return Written(step.id)
