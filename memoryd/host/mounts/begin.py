"""Beginning a mount: taking in what the home held, and putting the store there."""

import json
import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from memoryd import fs
from memoryd.host.mounts import homes, ownership, provenance
from memoryd.host.mounts.checks import quick_checks
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.modes.base import Beginning, Mode
from memoryd.host.mounts.refused import RefusedMounts
from memoryd.host.mounts.request import lease_for, shared_leases, under_policy
from memoryd.host.mounts.reuse import Clearer
from memoryd.host.mounts.task_files import TaskFiles
from memoryd.host.state import asker
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import ConversationStore, Lease
from memoryd.host.state.leases import Leases
from memoryd.host.state.locks import Locks
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores import quota
from memoryd.host.stores.index import Index
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api import host as api
from memoryd.model.errors import HomeBusy, InvalidArgument, LimitExceeded, NoSuchStore, StoreBusy
from memoryd.model.names import StoreName, check_part
from memoryd.programs.base import Prepared

_A_CONVERSATION = (
    "{} has three parts, so it is a conversation's store: it has prune.conversation_retention, one "
    "writer at a time, and stays on this host. For lasting memory, use AGENT or AGENT/PROFILE."
)


class _Begun(NamedTuple):
    lease: Lease
    created: bool
    restored: bool
    prepared: Prepared


@dataclass
class Mounter:
    """Answers a mount: it clears the home, takes the mode's steps, and gives the lease last."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots
    _home_locks: Locks
    _mounts: Mounts
    _clearer: Clearer
    _modes: Mapping[str, Mode]
    _task_files: TaskFiles
    _checks: quick_checks.QuickChecks
    _refused: RefusedMounts

    def mount(self, request: api.Mount) -> api.Mounted:
        with ExitStack() as stack:
            home = None
            if request.home is not None:
                home = stack.enter_context(homes.open_home(request.home, self._context.state_dir))
            outcome = Outcome()
            wanted, further = self._leases_for(request, home, outcome)
            for lease in wanted, *further:
                self._admit(lease, request)
            if home:
                stack.enter_context(self._home_locks.of(home.path))
                takes_in = request.on_existing == "merge"
                outcome.include(self._clearer.make_way([wanted, *further], home, takes_in=takes_in))
            begun: list[Lease] = []
            stack.callback(self._task_files.forget, begun)
            try:
                for lease in further:
                    begun.append(self._begin(lease, home, replace(request, at=None), outcome).lease)
                conversation = next((each for each in begun if not each.is_shared), None)
                shared = {each.store: each.id for each in begun if each.is_shared}
                wanted = replace(wanted, shared=shared)
                if conversation:
                    store = ConversationStore(conversation.store, conversation.mode)
                    wanted = replace(wanted, conversation=conversation.id, conversation_store=store)
                own = self._begin(wanted, home, request, outcome)
            except FAULTS:
                for lease in (each for each in begun if each in further):  # Not those repeated.
                    with suppress(*FAULTS):  # Then it is tried again later.
                        self._mounts.give_up(lease, Ending.FAILED, "mount failed")
                self._refused.add([wanted, *further])
                raise
            self._refused.spare([own.lease, *begun])
        return self._reply(own, conversation, outcome)

    def _leases_for(
        self, request: api.Mount, home: fs.Folder | None, outcome: Outcome
    ) -> tuple[Lease, list[Lease]]:
        """The task's own, and those that end with it."""
        allowed = partial(under_policy, self._context, outcome=outcome)
        asked = lease_for(self._context, request, home)
        shared = [allowed(each, is_chosen=True) for each in shared_leases(request, asked)]
        own = allowed(asked, is_chosen=request.mode is not None)
        for lease in own, *shared:
            outcome.warn(*self._context.hub.pull(lease.name))
        conversation = self._conversation(request, own)
        further = [*shared, allowed(conversation, is_chosen=True)] if conversation else shared
        return replace(own, shared={each.store: each.id for each in shared}), further

    def _admit(self, lease: Lease, request: api.Mount) -> None:
        """Refuse before any store is touched, so that a mount gets all of them or none."""
        is_made_for_it = lease.name.kind == "conversation" and request.conversation is not None
        must_exist = request.must_exist or (lease.is_shared and not lease.access.writes)
        if must_exist and not is_made_for_it and not self._stores.exists(lease.name):
            self._index.check_case(lease.name)
            raise NoSuchStore(f"there is no store {lease.store}. See `memoryd ls`.")
        if lease.grant:
            self._require_a_descriptor(lease)
        if lease.is_shared:
            self._index.check_case(lease.name)
        if lease.access.writes and self._context.settings.policy_of(lease.name).quota_bytes:
            with self._stores.lock(lease.name) as locked:
                is_repeat = any(map(lease.repeats, self._leases.of(lease.name)))
                if not is_repeat and (store := locked.find()):
                    quota.require_room(self._context, self._index, store)

    def _require_a_descriptor(self, lease: Lease) -> None:
        most = self._context.platform.task_sockets
        if sum(bool(each.grant) and not lease.repeats(each) for each in self._leases.all()) >= most:
            raise LimitExceeded(
                f"{most} tasks have sockets, and more would take the descriptors that their "
                "requests need. Raise the daemon's limit of open files."
            )

    def _conversation(self, request: api.Mount, lease: Lease) -> Lease | None:
        """A second lease, on the conversation's own store."""
        if request.conversation is None:
            return None
        if lease.name.kind != "agent" or not lease.access.uses_home:
            raise InvalidArgument("a conversation needs an agent's store, and a mode with a home.")
        name = StoreName((*lease.name.parts, check_part(request.conversation, "conversation")))
        mode = "link" if lease.access.writes and not lease.access.is_held else lease.mode
        conversation = lease.for_conversation(os.urandom(8).hex(), str(name), mode)
        if not (lease.access.writes or self._stores.exists(name)):
            return None
        self._mounts.end_lapsed(str(name))
        return conversation

    def _begin(
        self, wanted: Lease, home: fs.Folder | None, request: api.Mount, outcome: Outcome
    ) -> _Begun:
        owner = None if request.owner is None else ownership.parse(request.owner)
        mode = self._modes[wanted.mode]
        with self._stores.lock(wanted.name) as locked:
            asker.require_present()  # Or the lease would be made for nobody.
            holders = self._leases.of(wanted.name)
            lease = next((each for each in holders if wanted.repeats(each)), wanted)
            own, before = Outcome(), locked.find()
            mount = Beginning(lease, locked, home, request, owner, lease is not wanted, own)
            for other in holders:
                if other is not lease:
                    self._check_holder(mount, other)
            own.warn(*quick_checks.other_runtime(before, lease))
            if home and lease.is_shared and not mount.is_repeat:
                _refuse_strangers(lease, home)
            store = mode.prepare(mount)
            cause, by = ("migration", lease) if own.migration else ("mount", None)
            own.warn(*self._snapshots.snapshot_if_changed(store, cause, by=by))
            mode.attach(mount, store)
            prepared = Prepared()
            if home:
                self._task_files.read(lease, home, store, is_past=request.at is not None)
            is_own = not lease.is_shared and (
                lease.name.kind != "conversation" or not request.conversation
            )
            if home and is_own:
                prepared = self._task_files.write(lease, home)
            if is_own and not before and lease.name.kind == "conversation":
                own.warn(_A_CONVERSATION.format(lease.store))
            if lease.is_shared and before and before.trashed:
                own.warn(f"{lease.store} came back from the trash.")
            own.warn(*prepared.warnings, *self._checks.warnings(lease, store, home))
            self._leases.begin(lease, along=partial(self._index.use, store))
        outcome.include(own)
        return _Begun(lease, before is None, bool(before and before.trashed), prepared)

    def _check_holder(self, mount: Beginning, other: Lease) -> None:
        lease, owner = mount.lease, mount.owner
        is_rival = lease.access.writes and other.access.writes and not lease.shares_link_with(other)
        if lease.name.kind == "conversation" and is_rival and not self._leases.lapse(other):
            raise StoreBusy(
                f"{other.holder} is in the conversation {lease.store}, which has one writer at "
                "a time. Wait for that lease to end."
            )
        both_in_place = lease.access.in_place and other.access.in_place
        if owner and both_in_place and not self._leases.lapse(other):
            with mount.locked.at().files() as files:
                if not ownership.has(files, owner):
                    raise StoreBusy(
                        f"{other.holder} is using it as uid {files.owner()[0]}, and would lose "
                        "access. Use that owner, or wait for that lease to end."
                    )

    def _reply(self, begun: _Begun, conversation: Lease | None, outcome: Outcome) -> api.Mounted:
        lease = begun.lease
        files = self._stores.location(lease.name).files_path
        in_home = f"{lease.home}/{lease.runtime.memory}".rstrip("/")
        memory = in_home if lease.access.uses_home else files
        env, arguments = lease.runtime.launch(lease.home, memory)
        env |= begun.prepared.env
        env |= {"MEMORYD_HOME": lease.home} if lease.home else {}
        env |= {
            "MEMORYD_MEMORY_DIR": memory,
            "MEMORYD_STORE": lease.store,
            "MEMORYD_LEASE": lease.id,
        }
        socket = f"{self._context.state_dir}/{lease.socket}" if lease.grant else None
        env |= {"MEMORYD_SOCKET": socket} if socket else {}
        if shared := self._task_files.shared_copies(lease):
            env["MEMORYD_SHARED"] = json.dumps(shared, default=vars)
        resume = False
        if conversation:
            database = homes.target(
                self._stores.location(conversation.name), conversation.places[0]
            )
            resume = os.path.lexists(database) and os.lstat(database).st_size > 0
            env["MEMORYD_RESUME"] = str(int(resume))
        return api.Mounted(
            lease=lease.id,
            store=lease.store,
            path=files if lease.access.in_place else memory,
            home=lease.home,
            runtime=lease.runtime_name,
            mode=lease.mode,
            env=env,
            args=arguments if begun.prepared.args is None else begun.prepared.args,
            program=lease.runtime.program,
            conversation=conversation.store if conversation else None,
            socket=socket,
            resume=resume,
            created=begun.created,
            restored=begun.restored,
            migration=outcome.migration,
            warnings=outcome.all_warnings(),
            shared=shared,
            inodes=self._inodes(filter(None, (lease, conversation)), socket),
        )

    def _inodes(self, leases: Iterable[Lease], socket: str | None) -> dict[str, str]:
        """By these a runner in another container tells our folders from its own."""
        folders = [self._stores.location(e.name).files_path for e in leases if e.access.in_place]
        if socket:
            folders.append(os.path.dirname(socket))
        found = {}
        for folder in folders:
            with suppress(OSError):
                status = os.stat(folder)
                found[folder] = f"{status.st_dev}:{status.st_ino}"
        return found


def _refuse_strangers(lease: Lease, home: fs.Folder) -> None:
    """What a home holds is its agent's, and must never move into a store that others read."""
    if provenance.has_files(lease, home):
        raise HomeBusy(
            f"{home.join(lease.runtime.memory)} holds files, where {lease.store} is to go. "
            "Move them away."
        )
