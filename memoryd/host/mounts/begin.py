"""Beginning a mount: taking in what the home held, and putting the store there."""

import os
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.mounts import homes, ownership
from memoryd.host.mounts.copies import Copies
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.request import lease_for
from memoryd.host.mounts.reuse import Clearer
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.leases import Lease, Leases
from memoryd.host.state.locks import Locks
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import Outcome
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model import runtimes
from memoryd.model.api import host as api
from memoryd.model.errors import InvalidArgument, NoSuchStore, NotFound, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName, check_part
from memoryd.store.store import Store


@dataclass
class Mounter:
    """Begins mounts."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _home_locks: Locks
    _migrator: Migrator
    _copies: Copies
    _mounts: Mounts
    _clearer: Clearer

    def mount(self, request: api.Mount) -> api.Mounted:
        with ExitStack() as stack:
            home = None
            if request.home is not None:
                home = stack.enter_context(homes.open_home(request.home, self._context.state_dir))
            wanted = lease_for(self._context, request, home)
            behind = self._context.hub.pull(wanted.name)
            talk = self._conversation(request, wanted)
            if home:
                stack.enter_context(self._home_locks.of(home.path))
                self._clearer.make_way([each for each in (wanted, talk) if each], home)
            outcome = Outcome(warnings=behind)
            if talk:
                fresh, talk = talk, self._begin(talk, home, replace(request, at=None), outcome)
                wanted = replace(wanted, conversation=talk.id)
            try:
                lease = self._begin(wanted, home, request, outcome)
            except FAULTS:
                if talk and talk is fresh:
                    with suppress(*FAULTS):
                        self._mounts.let_go(talk, "mount failed", failed=True)
                raise
        return self._reply(lease, talk, outcome)

    def _conversation(self, request: api.Mount, lease: Lease) -> Lease | None:
        """A second lease, on the conversation's own store."""
        if request.conversation is None:
            return None
        if lease.name.kind != "agent" or lease.mode == "direct":
            raise InvalidArgument("a conversation needs an agent's store, and a mode with a home.")
        name = StoreName((*lease.name.parts, check_part(request.conversation, "conversation")))
        runtime, readonly = lease.runtime.for_conversation(), lease.mode == "readonly"
        if readonly and not self._stores.exists(name):
            return None
        self._mounts.end_lapsed(str(name))
        mode = "readonly" if readonly else "link"
        return replace(
            lease, id=os.urandom(8).hex(), store=str(name), runtime=runtime, mode=mode, grant=None
        )

    def _begin(
        self, wanted: Lease, home: fs.Folder | None, request: api.Mount, outcome: Outcome
    ) -> Lease:
        owner = None if request.owner is None else ownership.parse(request.owner)
        with self._stores.lock(wanted.name):
            holders = self._leases.of(wanted.name)
            lease = next((each for each in holders if wanted.repeats(each)), wanted)
            self._check_holders(lease, holders, owner)
            own, before = Outcome(), self._stores.held(lease.name).find()
            outcome.created, outcome.restored = before is None, bool(before and before.trashed)
            store = self._prepare(lease, home, request, own, fresh=lease is wanted)
            cause, by = ("migration", lease) if own.migration else ("mount", None)
            own.warnings += self._snapshots.snapshot_if_changed(store, cause, by=by)
            if home and lease.is_copy and lease is wanted:
                self._copies.make(lease, home, store, request.at, owner or home.owner())
            elif owner and not lease.is_copy:
                with store.files() as files:
                    ownership.give(files, owner)
            own.warnings += self._mounts.check(lease, store, home)
            self._index.use(store)
            (self._leases.add if lease is wanted else self._leases.hold)(lease)
        self._mounts.emit(Event.MOUNTED, lease, runtime=lease.runtime_name, mode=lease.mode)
        outcome.warnings += own.warnings
        if own.migration:
            outcome.add(own.migration)
        return lease

    def _check_holders(
        self, lease: Lease, holders: list[Lease], owner: tuple[int, int] | None
    ) -> None:
        for other in (each for each in holders if each is not lease):
            writers = "readonly" not in (lease.mode, other.mode)
            if lease.name.kind == "conversation" and writers and not self._leases.lapse(other):
                raise StoreBusy(
                    f"{other.holder} is in the conversation {lease.store}, which has one writer at "
                    "a time. Wait for that lease to end."
                )
            if owner and not (lease.is_copy or other.is_copy or self._leases.lapse(other)):
                with self._stores.held(lease.name).at().files() as files:
                    if not ownership.has(files, owner):
                        raise StoreBusy(
                            f"{other.holder} is using it as uid {files.owner()[0]}, and would lose "
                            "access. Use that owner, or wait for that lease to end."
                        )

    def _prepare(
        self,
        lease: Lease,
        home: fs.Folder | None,
        request: api.Mount,
        outcome: Outcome,
        fresh: bool,
    ) -> Store:
        """Have the store in place, with what the home held. Then link it, if that is the mode."""
        places = lease.places if fresh or not lease.is_copy else []
        real = [p for p in places if home and homes.look(home, p) == p.kind]
        if store := self._stores.held(lease.name).revive():
            store.check_usable()
        if lease.mode == "readonly":
            if store is None:
                raise NoSuchStore("there is no such store, and readonly makes none.")
            if request.at is not None and not store.has_database():
                raise NotFound("it has no snapshots yet.")
            return store
        for place in real:
            assert home is not None
            # rmdir also fails on a mount point or in a read-only home, before anything is copied.
            if place.is_file or not home.rmdir(place.home):
                if store and not outcome.migration:
                    self._snapshots.snapshot_if_changed(store, "mount")
                aside = request.on_existing == "keep"
                self._migrator.migrate(lease, home, place, outcome, set_aside=aside)
        store = (
            store or self._stores.held(lease.name).find() or self._stores.held(lease.name).create()
        )
        if lease.runtime_name != runtimes.GENERIC and lease.name.kind != "conversation":
            store.set_runtime_name(lease.runtime_name)
        for place in places if lease.mode == "link" else ():
            assert home is not None
            homes.link(home, place, store)
        return store

    def _reply(self, lease: Lease, talk: Lease | None, outcome: Outcome) -> api.Mounted:
        files = self._stores.files_path(lease.name)
        memory = (
            files if lease.mode == "direct" else f"{lease.home}/{lease.runtime.memory}".rstrip("/")
        )
        env, arguments = lease.runtime.launch(lease.home, memory)
        env |= {"MEMORYD_HOME": lease.home} if lease.home else {}
        env |= {
            "MEMORYD_MEMORY_DIR": memory,
            "MEMORYD_STORE": lease.store,
            "MEMORYD_LEASE": lease.id,
        }
        socket = f"{self._context.state_dir}/{lease.socket}" if lease.grant else None
        env |= {"MEMORYD_SOCKET": socket} if socket else {}
        resume = False
        if talk:
            database = f"{self._stores.files_path(talk.name)}/{talk.places[0].store}"
            resume = os.path.lexists(database) and os.lstat(database).st_size > 0
            env["MEMORYD_RESUME"] = str(int(resume))
        return api.Mounted(
            lease=lease.id,
            store=lease.store,
            path=memory if lease.is_copy else files,
            home=lease.home,
            runtime=lease.runtime_name,
            mode=lease.mode,
            env=env,
            args=arguments,
            program=lease.runtime.program,
            conversation=talk.store if talk else None,
            socket=socket,
            resume=resume,
            created=outcome.created,
            restored=outcome.restored,
            migration=outcome.migration,
            warnings=outcome.warnings,
        )
