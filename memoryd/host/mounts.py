"""Beginning and ending leases, and what that does to a home."""

import os
from collections import OrderedDict
from contextlib import nullcontext, suppress

from memoryd import fs
from memoryd.host import homes, owners
from memoryd.host.context import Context
from memoryd.host.faults import FAULTS, explain
from memoryd.host.leases import ERASED, Lease, Leases
from memoryd.host.locks import Locks
from memoryd.host.migration import Migrator, Outcome
from memoryd.host.processes import Process
from memoryd.host.snapshots import Snapshots
from memoryd.host.stores import Stores
from memoryd.model import runtimes
from memoryd.model.api import host as api
from memoryd.model.errors import HomeBusy, InvalidArgument, NoSuchLease, StoreBusy
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.profiles import with_profile
from memoryd.model.units import MAX_SECONDS
from memoryd.store.store import Store

MAX_TASK = 256
MAX_UNRELEASED = 2000


class Mounts:
    def __init__(self, context: Context, stores: Stores, leases: Leases) -> None:
        self.migrator = Migrator(context, stores, leases)
        self.snapshots = Snapshots(context, stores, leases)
        self._context = context
        self._stores = stores
        self._leases = leases
        self._homes = Locks()
        self._unreleased: OrderedDict[str, dict[str, Outcome]] = OrderedDict()

    def mount(self, request: api.Mount) -> api.Mounted:
        name = StoreName.parse(with_profile(request.store, request.source_home, "/"))
        owner = None if request.owner is None else owners.parse(request.owner)
        if request.home is None:
            raise InvalidArgument("a link needs a home. Give one.")
        with (
            homes.open_home(request.home, self._context.state_dir) as home,
            self._homes.hold(home.path),
        ):
            wanted = self._new_lease(request, name, home)
            self._clear_way(wanted)
            self._unreleased.pop(home.path, None)
            with self._stores.lock(name):
                before = self._stores.find(name)
                lease = self._same_lease(wanted) or wanted
                store = self._stores.at(name)
                if owner:
                    self._check_owner(store, owner)
                outcome = self._link(lease, home, set_aside=request.on_existing == "keep")
                if owner:
                    with store.files() as files:
                        owners.give(files, owner)
                if lease.runtime_name != runtimes.GENERIC:
                    store.set_runtime_name(lease.runtime_name)
                cause, by = ("migration", lease) if outcome.migration else ("mount", None)
                outcome.warnings += self.snapshots.look(store, cause, by=by)
                self._stores.index.use(store)
                if lease is wanted:
                    self._leases.add(lease)
                else:
                    self._leases.hold(lease)
        self._emit(Event.MOUNTED, lease, runtime=lease.runtime_name, mode=lease.mode)
        return api.Mounted(
            lease=lease.id,
            store=lease.store,
            path=store.files_path,
            home=lease.home,
            runtime=lease.runtime_name,
            mode=lease.mode,
            env=_environment(lease, home),
            created=before is None,
            restored=before is not None and before.trashed,
            migration=outcome.migration,
            warnings=outcome.warnings,
        )

    def _new_lease(self, request: api.Mount, name: StoreName, home: fs.Folder) -> Lease:
        clock = self._context.clock
        if request.ttl_seconds is not None and not 0 < request.ttl_seconds <= MAX_SECONDS:
            raise InvalidArgument("a TTL must be above 0 and at most 1,000 years.")
        if len(request.task or "") > MAX_TASK:
            raise InvalidArgument(f"a task's id has at most {MAX_TASK} characters.")
        runtime_name = runtimes.GENERIC if request.runtime is None else request.runtime
        return Lease(
            id=os.urandom(8).hex(),
            store=str(name),
            home=home.path,
            home_identity=home.identity(),
            runtime_name=runtime_name,
            runtime=runtimes.find(runtime_name),
            mode="link",
            task=request.task,
            process=None if request.pid is None else Process.find(request.pid, clock.boot_id),
            ttl=request.ttl_seconds,
            started=clock.now(),
            request_id=request.request_id,
        )

    def _neighbours(self, lease: Lease) -> list[Lease]:
        """The other live leases on the same spot in the same home."""
        return [
            other
            for other in self._leases.in_home(lease.home or "")
            if other.id != lease.id
            and other.home_identity == lease.home_identity
            and other.runtime.memory == lease.runtime.memory
        ]

    def _clear_way(self, wanted: Lease) -> None:
        for other in self._leases.in_home(wanted.home or ""):
            self.end_if_lapsed(other)
        for other in self._neighbours(wanted):
            if other.store != wanted.store:
                raise HomeBusy(
                    f"{wanted.home}/{wanted.runtime.memory} is leased to {other.store} by "
                    f"{other.holder}. Release lease {other.id}, or use another home."
                )

    def _same_lease(self, wanted: Lease) -> Lease | None:
        def terms(lease: Lease) -> object:
            return (
                lease.runtime_name,
                lease.mode,
                lease.task,
                lease.process,
                lease.ttl,
                lease.request_id,
            )

        return next(
            (each for each in self._neighbours(wanted) if terms(each) == terms(wanted)), None
        )

    def _check_owner(self, store: Store, owner: tuple[int, int]) -> None:
        for other in self._leases.of(store.name):
            with store.files() as files:
                if not owners.has(files, owner) and not self._leases.lapse(other):
                    raise StoreBusy(
                        f"{other.holder} is using it as uid {files.owner()[0]}, and would lose "
                        "access. Use that owner, or wait for that lease to end."
                    )

    def _link(self, lease: Lease, home: fs.Folder, *, set_aside: bool) -> Outcome:
        found = homes.look(home, lease.runtime.memory)
        if store := self._stores.revive(lease.name):
            store.check_usable()
        # rmdir also fails on a mount point or in a read-only home, before anything is copied.
        if found == "folder" and not home.rmdir(lease.runtime.memory):
            if store:
                self.snapshots.look(store, "mount")
            return self.migrator.migrate(lease, home, set_aside=set_aside)
        store = store or self._stores.create(lease.name)
        homes.link(home, lease.runtime.memory, store.files_path)
        return Outcome()

    def release(self, request: api.Release) -> api.Released:
        return self._release(self._leases.get(request.lease), "released")

    def _release(self, lease: Lease, reason: str) -> api.Released:
        outcome = self._end(lease, reason, explicit=True)
        return api.Released(
            lease.id,
            lease.store,
            self._leases.was_erased(lease),
            outcome.migration,
            outcome.warnings,
        )

    def renew(self, request: api.Renew) -> api.LeaseInfo:
        lease = self._leases.get(request.lease)
        with self._stores.lock(lease.name):
            if not self._leases.is_live(lease):
                raise NoSuchLease("that lease has ended. Mount the store again.")
            self._leases.hold(lease)
        self._emit(Event.RENEWED, lease)
        return self._leases.describe(lease)

    def detach(self, request: api.Detach) -> api.Detached:
        path = runtimes.find(request.runtime or runtimes.GENERIC).memory
        with (
            homes.open_home(request.home, self._context.state_dir) as home,
            self._homes.hold(home.path),
        ):
            found = homes.look(home, path)
            released = [
                self._release(lease, "detached")
                for lease in self._leases.in_home(home.path)
                if lease.runtime.memory == path
            ]
            self._unreleased.pop(home.path, None)
            if homes.look(home, path) == "link":
                home.unlink(path)
            with home.child(path, create=True) as folder:
                self._context.emit(Event.DETACHED, home=home.path, found=found)
                return api.Detached(folder.path, found, released)

    def revoke(self, lease: Lease, *, unlink: bool) -> None:
        """End a lease for an erasure. What its home holds of the store is dropped, not merged."""
        with self._homes.hold(lease.home or lease.id), self._stores.lock(lease.name):
            if not self._leases.is_live(lease):
                return
            with lease.open_home() or nullcontext() as home:
                if home and home.is_folder(lease.runtime.memory):
                    fs.remove_tree(home, lease.runtime.memory)
                elif home and unlink:
                    self._unlink(lease, home)
            self._leases.remove(lease, ERASED)
            self._emit(Event.LEASE_ENDED, lease, reason=ERASED)

    def end_lapsed(self, store: str | None = None) -> None:
        for lease in self._leases.all() if store is None else self._leases.of(store):
            with suppress(*FAULTS):  # The daemon's own sweep retries, and logs why.
                self.end_if_lapsed(lease)

    def end_if_lapsed(self, lease: Lease) -> None:
        if self._leases.lapse(lease):
            with self._homes.hold(lease.home or lease.id), self._stores.lock(lease.name):
                # It may have been renewed or released while we waited.
                if self._leases.is_live(lease) and (reason := self._leases.lapse(lease)):
                    self._end(lease, reason, explicit=False)

    def _end(self, lease: Lease, reason: str, *, explicit: bool) -> Outcome:
        """An explicit end fails rather than let its caller delete a home with unsaved memory."""
        with (
            self._homes.hold(lease.home or lease.id),
            self._stores.lock(lease.name),
            self._stores.space.reserve(),
        ):
            live = self._leases.is_live(lease)
            earlier = self._unreleased.get(lease.home or lease.id, {}).get(lease.id)
            outcome = earlier or Outcome()
            with lease.open_home() or nullcontext() as home:
                if home:
                    # Once the home has been mounted again, a real folder there may be anyone's.
                    self._save(lease, home, outcome, ours=live or bool(earlier), strict=explicit)
                    if explicit:
                        self._unlink(lease, home)
            if live:
                if store := self._stores.find(lease.name):
                    self._stores.index.use(store)
                    outcome.warnings += self.snapshots.look(store, "release")
                    outcome.warnings += self.snapshots.loss_warning(store, lease)
                self._leases.remove(lease, reason)
                held = round(self._context.clock.now() - lease.started, 3)
                self._emit(Event.LEASE_ENDED, lease, reason=reason, held_seconds=held)
            elif outcome.migration and (store := self._stores.find(lease.name)):
                self.snapshots.look(store, "release", by=lease)
            self._remember(lease, None if explicit else outcome)
        return outcome

    def _save(
        self, lease: Lease, home: fs.Folder, outcome: Outcome, *, ours: bool, strict: bool
    ) -> None:
        try:
            for handover in self.migrator.handovers(lease.store):
                if handover.lease.home == lease.home:
                    self.migrator.finish(handover, outcome)
            if ours and home.is_folder(lease.runtime.memory):
                self.migrator.rescue(lease, home, outcome)
        except FAULTS as error:
            # While the folder is still in place, only the lease ties it to its store.
            if strict or home.is_folder(lease.runtime.memory):
                raise
            self._emit(Event.MIGRATION_UNFINISHED, lease, error=str(explain(error)))

    def _unlink(self, lease: Lease, home: fs.Folder) -> None:
        path, target = lease.runtime.memory, self._stores.at(lease.name).files_path
        if not self._neighbours(lease) and home.link_target(path) == target:
            home.unlink(path)

    def _remember(self, lease: Lease, outcome: Outcome | None) -> None:
        """Keep what a lease's own end found, for the release that may follow."""
        key = lease.home or lease.id
        waiting = self._unreleased.pop(key, {})
        waiting.pop(lease.id, None)
        if waiting := waiting | ({lease.id: outcome} if outcome else {}):
            self._unreleased[key] = waiting
        if len(self._unreleased) > MAX_UNRELEASED:
            self._unreleased.popitem(last=False)

    def folders_in_use(self, name: StoreName) -> set[str]:
        """Where tasks write this store's memory."""
        return {self._stores.at(name).files_path for _ in self._leases.of(name)}

    def refresh(self, name: StoreName) -> None:
        """Notice what tasks have written to a leased store."""
        with self._stores.lock(name):
            if store := self._stores.find(name):
                self.snapshots.look(store, "write")

    def _emit(self, event: Event, lease: Lease, **fields: object) -> None:
        pid = lease.process and lease.process.pid
        self._context.emit(
            event, lease.store, lease=lease.id, task=lease.task, home=lease.home, pid=pid, **fields
        )


def _environment(lease: Lease, home: fs.Folder) -> dict[str, str]:
    own = {key: value.replace("{home}", home.path) for key, value in lease.runtime.env.items()}
    return own | {
        "MEMORYD_HOME": home.path,
        "MEMORYD_MEMORY_DIR": home.join(lease.runtime.memory),
        "MEMORYD_STORE": lease.store,
        "MEMORYD_LEASE": lease.id,
    }
