"""Beginning a mount: the lease's terms, clearing the home, and putting the store there."""

import os
from contextlib import ExitStack, suppress
from dataclasses import replace

from memoryd import fs
from memoryd.host import homes, owners
from memoryd.host.context import Context
from memoryd.host.faults import FAULTS
from memoryd.host.leases import Grant, Lease, Leases
from memoryd.host.mounts import Mounts
from memoryd.host.outcome import Outcome
from memoryd.host.processes import Process
from memoryd.host.stores import Stores
from memoryd.model import runtimes
from memoryd.model.api import host as api
from memoryd.model.errors import HomeBusy, InvalidArgument, NoSuchStore, NotFound, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName, check_part
from memoryd.model.profiles import with_profile
from memoryd.model.units import MAX_SECONDS
from memoryd.store.store import Store

MAX_TASK = 256


class Mounter:
    def __init__(self, context: Context, stores: Stores, leases: Leases, mounts: Mounts) -> None:
        self._context = context
        self._stores = stores
        self._leases = leases
        self._mounts = mounts

    def mount(self, request: api.Mount) -> api.Mounted:
        with ExitStack() as stack:
            home = None
            if request.home is not None:
                home = stack.enter_context(homes.open_home(request.home, self._context.state_dir))
            wanted = self._terms(request, home)
            behind = self._context.hub.pull(wanted.name)
            talk = self._conversation(request, wanted)
            if home:
                stack.enter_context(self._mounts.homes.of(home.path))
                self._clear_way([each for each in (wanted, talk) if each], home)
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

    def _terms(self, request: api.Mount, home: fs.Folder | None) -> Lease:
        clock = self._context.clock
        name = StoreName.parse(with_profile(request.store, request.source_home, "/"))
        runtime_name = runtimes.GENERIC if request.runtime is None else request.runtime
        runtime = runtimes.find(runtime_name, self._context.settings.runtimes)
        mode = request.mode or (runtime.mode if home else "direct")
        _check_terms(request, mode)
        workdir = os.fspath(request.workdir or (home.path if home else ""))
        return Lease(
            id=os.urandom(8).hex(),
            store=str(name),
            home=home.path if home else None,
            home_identity=home.identity() if home else None,
            runtime_name=runtime_name,
            runtime=runtime.for_task(request.include or (), os.path.normpath(workdir)),
            mode=mode,
            task=request.task,
            process=None if request.pid is None else Process.find(request.pid, clock.boot_id),
            ttl=request.ttl_seconds,
            started=clock.now(),
            request_id=request.request_id,
            grant=_grant(request),
        )

    def _conversation(self, request: api.Mount, lease: Lease) -> Lease | None:
        """A second lease, on the conversation's own store."""
        if request.conversation is None:
            return None
        if lease.name.kind != "agent" or lease.mode == "direct":
            raise InvalidArgument("a conversation needs an agent's store, and a mode with a home.")
        name = StoreName((*lease.name.parts, check_part(request.conversation, "conversation")))
        runtime, readonly = lease.runtime.for_conversation(), lease.mode == "readonly"
        if readonly and not self._stores.find(name):
            return None
        self._mounts.end_lapsed(str(name))
        mode = "readonly" if readonly else "link"
        return replace(
            lease, id=os.urandom(8).hex(), store=str(name), runtime=runtime, mode=mode, grant=None
        )

    def _clear_way(self, wanted: list[Lease], home: fs.Folder) -> None:
        for other in self._leases.in_home(home.path):
            self._mounts.end_if_lapsed(other)
        for lease in wanted:
            for other in filter(lease.overlaps, self._leases.in_home(home.path)):
                shareable = other.store == lease.store and other.mode == lease.mode == "link"
                if not (shareable or _is_repeat(lease, other)):
                    raise HomeBusy(
                        f"{home.join(lease.places[0].home)} is leased to {other.store} by "
                        f"{other.holder}. Release lease {other.id}, or use another home."
                    )
        self._mounts.reuse(home)
        places = [place for lease in wanted for place in lease.places]
        # The agent also reads those of its places that this mount doesn't fill.
        held = places + [p for each in self._leases.in_home(home.path) for p in each.places]
        runtime = runtimes.find(wanted[0].runtime_name, self._context.settings.runtimes)
        read = [*wanted[0].runtime.paths, *runtime.every_place]
        spare = [place for place in read if not any(map(place.overlaps, held))]
        self._clear_copies(home, places + spare)
        self._clear_links(home, spare)

    def _clear_links(self, home: fs.Folder, places: list[runtimes.Place]) -> None:
        """Remove those that lead to a store."""
        for place in places:
            if (home.link_target(place.home) or "").startswith(f"{self._context.state_dir}/"):
                home.unlink(place.home)

    def _clear_copies(self, home: fs.Folder, places: list[runtimes.Place]) -> None:
        """A copy that was left behind goes back to its own store, and then goes."""
        copies = self._mounts.copies
        if any(homes.is_real(home, place) for place in places):
            copies.adopt_marked(home)
        for tie in copies.tied("home", home.path):
            in_way = any(a.overlaps(b) for a in places for b in tie.runtime.paths)
            if in_way and not self._leases.is_live(tie):
                with self._stores.lock(tie.name):
                    there = home if tie.is_in(home) and copies.is_there(tie, home) else None
                    copies.merge(tie, there, Outcome(), last=True, deletions=False)
                    copies.remove(tie, there)

    def _begin(
        self, wanted: Lease, home: fs.Folder | None, request: api.Mount, outcome: Outcome
    ) -> Lease:
        owner = None if request.owner is None else owners.parse(request.owner)
        with self._stores.lock(wanted.name):
            holders = self._leases.of(wanted.name)
            lease = next((each for each in holders if _is_repeat(wanted, each)), wanted)
            self._check_holders(lease, holders, owner)
            own, before = Outcome(), self._stores.find(lease.name)
            outcome.created, outcome.restored = before is None, bool(before and before.trashed)
            store = self._prepare(lease, home, request, own, fresh=lease is wanted)
            cause, by = ("migration", lease) if own.migration else ("mount", None)
            own.warnings += self._mounts.snapshots.look(store, cause, by=by)
            if home and lease.is_copy and lease is wanted:
                self._mounts.copies.make(lease, home, store, request.at, owner or home.owner())
            elif owner and not lease.is_copy:
                with store.files() as files:
                    owners.give(files, owner)
            own.warnings += self._mounts.check(lease, store, home)
            self._stores.index.use(store)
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
                with self._stores.at(lease.name).files() as files:
                    if not owners.has(files, owner):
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
        if store := self._stores.revive(lease.name):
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
                    self._mounts.snapshots.look(store, "mount")
                aside = request.on_existing == "keep"
                self._mounts.migrator.migrate(lease, home, place, outcome, set_aside=aside)
        store = store or self._stores.find(lease.name) or self._stores.create(lease.name)
        if lease.runtime_name != runtimes.GENERIC and lease.name.kind != "conversation":
            store.set_runtime_name(lease.runtime_name)
        for place in places if lease.mode == "link" else ():
            assert home is not None
            homes.link(home, place, store)
        return store

    def _reply(self, lease: Lease, talk: Lease | None, outcome: Outcome) -> api.Mounted:
        files = self._stores.at(lease.name).files_path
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
            database = homes.target(self._stores.at(talk.name), talk.places[0])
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

    def detach(self, request: api.Detach) -> api.Detached:
        runtime = runtimes.find(
            request.runtime or runtimes.GENERIC, self._context.settings.runtimes
        )
        with (
            homes.open_home(request.home, self._context.state_dir) as home,
            self._mounts.homes.of(home.path),
        ):
            places = runtime.for_task((), home.path).paths
            found = [homes.look(home, place) for place in places]
            released = [
                self._mounts.let_go(lease, "detached", failed=True)
                for lease in self._leases.in_home(home.path)
                if lease.places and self._leases.is_live(lease)
            ]
            self._mounts.reuse(home)
            # Whatever the runtime, nothing of any store may be left for the next task to find.
            known = {**runtimes.SHIPPED, **self._context.settings.runtimes}.values()
            every = [place for each in known for place in each.every_place]
            self._clear_copies(home, places + every)
            self._clear_links(home, every)
            for place in places:
                if home.link_target(place.home):
                    home.unlink(place.home)
                with home.child(place.folders[0], create=True):
                    pass
            self._context.emit(Event.DETACHED, home=home.path, found=found[0])
            return api.Detached(home.join(places[0].folders[0]), found[0], released)


def _check_terms(request: api.Mount, mode: str) -> None:
    if request.ttl_seconds is not None and not 0 < request.ttl_seconds <= MAX_SECONDS:
        raise InvalidArgument("a TTL must be above 0 and at most 1,000 years.")
    if len(request.task or "") > MAX_TASK:
        raise InvalidArgument(f"a task's id has at most {MAX_TASK} characters.")
    if request.at is not None and mode != "readonly":
        raise InvalidArgument("the past can only be mounted readonly. Add that mode, or restore.")
    if request.home is None and mode != "direct":
        raise InvalidArgument(f"the mode {mode} needs a home. Give one, or use the mode direct.")
    if request.home is None and request.pid is None and request.ttl_seconds is None:
        raise InvalidArgument("a mount with no home needs a pid or a TTL, so that it can end.")


def _grant(request: api.Mount) -> Grant | None:
    user = None if request.user is None else StoreName.parse(request.user)
    if (user and not (user.kind == "user" and request.task_socket)) or (
        request.user_write and not user
    ):
        raise InvalidArgument("a user, such as @alice, is named for a task's socket. Ask for both.")
    if not request.task_socket:
        return None
    uid = None if request.owner is None else owners.parse(request.owner)[0]
    return Grant(str(user) if user else None, request.user_write, uid)


def _is_repeat(wanted: Lease, other: Lease) -> bool:
    """With no home, only a request id tells a repeat from a second task of the same runner."""

    def terms(lease: Lease) -> Lease:
        return replace(lease, id="", started=0, conversation=None)

    return bool(wanted.home or wanted.request_id) and terms(wanted) == terms(other)
