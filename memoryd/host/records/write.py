"""Changing records: finding the store, its write switch, who is asking, and repeats."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from memoryd.host.records.embedding_job import Meaning
from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.stores import quota
from memoryd.host.stores.editors import command
from memoryd.host.stores.holds import Holds
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.model import records
from memoryd.model.api import load
from memoryd.model.api import records as api
from memoryd.model.changes import Actor
from memoryd.model.errors import InvalidArgument, LimitExceeded, MemorydError, PermissionDenied
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.store.changes import held, secrets
from memoryd.store.changes.records import recording_for
from memoryd.store.records import requests, revisions
from memoryd.store.records.table import EVEN_EXPIRED, Records
from memoryd.store.records.write import Writer
from memoryd.store.store import Store

T = TypeVar("T", api.Written, api.Removed, api.Batched)
Write = api.Add | api.Update | api.Revert | api.Forget | api.Clear | api.Batch

_WRITE_OFF = "the store's write switch is off, so nothing was stored"


def steps_of(request: api.Caller) -> Sequence[api.Caller | api.Step]:
    return request.steps if isinstance(request, api.Batch) else [request]


def _is_shown(step: object) -> bool:
    return not getattr(step, "sensitive", None) and getattr(step, "layer", None) != "scratch"


def _of_task(task: str | None) -> Actor | None:
    """With no lease, a task's name stands for its change. With no task there is no change."""
    return Actor.of_task(f"task {task}", task) if task else None


@dataclass
class RecordKeeper:
    """The handler of the requests that change records, each in one transaction."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _meaning: Meaning
    _holds: Holds

    @contextmanager
    def table(self, store: Store) -> Iterator[Records]:
        with store.database() as db:
            yield Records(db, self._context.clock.now())

    @contextmanager
    def changing(
        self, store: Store, *, is_use: bool = False, actor: Actor | None = None
    ) -> Iterator[Records]:
        """One transaction. The catalog learns of an expiry first, so no crash can hide it."""
        with self.table(store) as table, table.db.write():
            with recording_for(table, actor):
                yield table
            if is_use:
                self._index.use(store, table.totals())
            else:
                self._index.note_records(store.name, table.totals())
            self._context.hub.changed(store)
            self._meaning.changed(store.name)

    def author(self, caller: api.Caller) -> api.Author:
        author = api.Author(caller.agent, caller.team, caller.task)
        if any(len(value or "") > records.MAX_LABEL for value in vars(author).values()):
            raise InvalidArgument(
                f"an agent, team or task has at most {records.MAX_LABEL} characters."
            )
        if lease := self._lease(caller):
            agent = author.agent or (None if lease.name.kind == "user" else lease.name.parts[0])
            return api.Author(agent, author.team, author.task or lease.task or lease.id)
        return author

    def _write(
        self, request: Write, off: T, work: Callable[[Writer], T], *, omit_sensitive: bool = False
    ) -> T:
        name = StoreName.parse(request.store)
        author, lease = self.author(request), self.lease_on(name, self._lease(request))
        is_bound = lease and (lease.is_shared or lease.shared) and lease.store == str(name)
        if lease and is_bound and not lease.access.writes:
            raise PermissionDenied(f"this task may only read {name}.")
        must_wait = self._must_wait(name, lease, filter(_is_shown, steps_of(request)))
        key = request.request_id and ascii([request.method(), request.request_id])
        actor = lease.actor if lease else _of_task(author.task)
        if isinstance(request, api.Batch) and request.change:
            is_reviewed = self._context.settings.policy_of(name).review
            is_asked = not must_wait and (request.change == "held" or is_reviewed)
            if is_asked or not actor:  # Its own, so that no lease's end approves it.
                actor = replace(command("batch"), task=author.task)
            must_wait = must_wait or is_asked

        def write(table: Records) -> T:
            return work(Writer(table, author, omit_sensitive=omit_sensitive))

        with self._target(request) as store:
            if any(getattr(step, "op", None) == "add" for step in steps_of(request)):
                self._require_room(store, key)
            must_wait = must_wait or self._must_wait(name, lease, self._uncovered(store, request))
            is_held = must_wait and not self._is_scratch(store, request)
            opened = self.table(store) if is_held else self.changing(store, is_use=True)
            with opened as table:
                if not table.settings.write:
                    return off
                if key and (earlier := requests.reply(table.db, key)):
                    return load(type(off), earlier)
                if actor and is_held:
                    with self._holds.noting(store, actor, lease):
                        result = held.hold_records(table, actor, partial(write, table))
                    if isinstance(request, api.Batch):
                        id = self._holds.of_actor(store, actor)
                        result = replace(result, held=id)  # type: ignore[call-arg]
                else:
                    with recording_for(table, actor):
                        result = write(table)
                if key:
                    requests.remember(table.db, key, result, table.now)
        return result

    def _lease(self, caller: api.Caller) -> Lease | None:
        return self._leases.find(caller.lease) if caller.lease else None

    def lease_on(self, name: StoreName, lease: Lease | None) -> Lease | None:
        """The one that gives a task its rights there: its own, unless that is a shared store."""
        id = lease and lease.shared.get(str(name))
        return (id and self._leases.find(id)) or lease

    def _must_wait(self, name: StoreName, lease: Lease | None, shown: Iterable[object]) -> bool:
        """Whether a write that makes these contents visible is to be held. Only a task's can be."""
        policy = self._context.settings.policy_of(name)
        kind = None
        if policy.secrets == "hold":
            kind = next(filter(None, map(secrets.kind_in_content, shown)), None)
        if kind and not lease:
            raise PermissionDenied(
                f"it seems to hold {kind}, and the policy of {name} keeps that from going live. "
                "Leave that out, or mark the record as sensitive."
            )
        return bool(lease and (lease.access.is_held or policy.review or kind))

    def _uncovered(self, store: Store, request: Write) -> Iterator[api.Record]:
        """What it brings to light without saying it: a sensitive record, or an earlier revision."""
        for step in steps_of(request):
            id = getattr(step, "id", None)
            if isinstance(step, api.Revert):
                with self.table(store) as table:
                    earlier = revisions.of(table.db, step.id)
                yield from (e for e in earlier if e.revision == step.revision and not e.sensitive)
            elif id and isinstance(step, api.Update | api.Step) and step.sensitive is False:
                with self.table(store) as table:
                    old = table.by_id(id, EVEN_EXPIRED)
                if old and old.sensitive:
                    yield records.with_content(old, step.text, step, table.now)

    def _require_room(self, store: Store, key: str | None) -> None:
        try:
            quota.require_room(self._context, self._index, store, is_cached=True)
        except LimitExceeded:
            with self.table(store) as table:  # It may be the retry of the add that passed it.
                if not (key and requests.reply(table.db, key)):
                    raise

    def _is_scratch(self, store: Store, request: Write) -> bool:
        """Scratch is the task's own, so it is never held."""
        with self.table(store) as table:
            found = (
                (step, table.by_id(getattr(step, "id", None), EVEN_EXPIRED))
                for step in steps_of(request)
            )
            layers = {old.layer if old else getattr(step, "layer", None) for step, old in found}
        if "scratch" in layers and len(layers) > 1:
            raise InvalidArgument("under review, send scratch in a batch of its own.")
        return "scratch" in layers

    @contextmanager
    def _target(self, request: Write) -> Iterator[Store]:
        """The store to write to, locked and out of the trash. Only a valid add makes one."""
        name = StoreName.parse(request.store)
        adds = [s for s in steps_of(request) if isinstance(s, api.Add | api.Step) and s.op == "add"]
        # Only a plain add needn't know what other hosts did. `_remove` has asked already.
        has_asked = isinstance(request, api.Forget | api.Clear)
        if not (has_asked or (adds and self._stores.exists(name))):
            self._context.hub.pull(name)
        with self._stores.lock(name) as locked:
            if (store := locked.revive()) is None:
                for step in adds:
                    records.new(step, 0, None)
                store = locked.create() if adds else locked.existing()
            yield store

    def add(self, request: api.Add, *, omit_sensitive: bool = False) -> api.Written:
        off = api.Written(None, note=_WRITE_OFF)
        return self._write(request, off, lambda w: w.add(request), omit_sensitive=omit_sensitive)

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
        behind = next(iter(self._context.hub.pull(name)), None)
        if not getattr(request, "id", None) and not self._stores.exists(name):
            return api.Removed(0, behind or api.NO_STORE)
        result = self._write(request, api.Removed(0, _WRITE_OFF), lambda w: api.Removed(work(w)))
        if result.count and request.layer != "scratch":
            self._context.emit(Event.FORGOTTEN, name, count=result.count, task=request.task)
        # Callers take a note to mean that nothing was removed.
        return result if result.count else replace(result, note=result.note or behind)

    def batch(self, request: api.Batch, *, omit_sensitive: bool = False) -> api.Batched:
        def work(writer: Writer) -> api.Batched:
            results = []
            for number, step in enumerate(request.steps, 1):
                try:
                    results.append(writer.step(step))
                except MemorydError as error:
                    raise type(error)(f"step {number}: {error} No step was taken.") from None
            return api.Batched(results)

        off = api.Batched([], _WRITE_OFF)
        result = self._write(request, off, work, omit_sensitive=omit_sensitive)
        if count := sum(step.op in ("forget", "clear") for step in request.steps if result.results):
            name = StoreName.parse(request.store)
            self._context.emit(Event.FORGOTTEN, name, count=count, task=request.task)
        return result
