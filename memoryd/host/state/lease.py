"""A lease: one task's hold on one store. Its fields' names are the catalog's format."""

import json
import os
from dataclasses import dataclass, field, replace

from memoryd import fs
from memoryd.host.state.processes import Process
from memoryd.model import api
from memoryd.model.changes import Actor
from memoryd.model.modes import ACCESS, Access
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place, Runtime

SOCKETS = "sockets"


def _filled(value: object) -> dict[str, object]:
    return {key: each for key, each in vars(value).items() if each not in (None, [], {})}


to_json = json.JSONEncoder(default=_filled, separators=(",", ":")).encode
"""For a lease, and what holds one. Most fields are empty, and are left to their defaults."""


@dataclass(frozen=True)
class Grant:
    """What a task's own socket reaches besides its store, and who may connect besides us."""

    user: str | None
    user_write: bool
    uid: int | None


@dataclass(frozen=True)
class ConversationStore:
    """What it takes to make a conversation's lease again from its task's."""

    name: str
    mode: str


@dataclass(frozen=True)
class Lease:
    """The terms of one mount: which store, in which home and mode, and who holds it."""

    id: str
    store: str
    home: str | None
    home_identity: str | None
    runtime_name: str
    runtime: Runtime
    mode: str
    task: str | None
    process: Process | None
    ttl: float | None
    started: float
    request_id: str | None
    conversation: str | None = None
    """The lease on the conversation's store, which ends and is renewed with this one."""
    grant: Grant | None = None
    shared: dict[str, str] = field(default_factory=dict)
    """The leases on its further stores, by store. They too end and are renewed with this one."""
    is_shared: bool = False
    """Whether it is one of those."""
    is_screened: bool = False
    """Whether its copy's change is held until the lease ends, to be searched for secrets."""
    conversation_store: ConversationStore | None = None

    @classmethod
    def from_json(cls, body: str) -> "Lease":
        return api.load(cls, json.loads(body))

    def as_json(self) -> str:
        return to_json(self)

    @property
    def name(self) -> StoreName:
        return StoreName.parse(self.store)

    @property
    def access(self) -> Access:
        return ACCESS[self.mode]

    @property
    def holds_files(self) -> bool:
        return self.access.is_held or self.is_screened

    @property
    def actor(self) -> Actor:
        return Actor.of_task(self.id, self.task)

    @property
    def companions(self) -> dict[str, str]:
        """The leases on its conversation and its shared stores, by store."""
        if self.conversation and self.conversation_store:
            return {self.conversation_store.name: self.conversation} | self.shared
        return self.shared

    @property
    def socket(self) -> str:
        """Where its task's socket is, in the state folder."""
        return f"{SOCKETS}/{self.id}/memoryd.sock"

    @property
    def places(self) -> list[Place]:
        """What it takes up in its home."""
        return self.runtime.paths if self.access.uses_home else []

    @property
    def holder(self) -> str:
        """Such as `task 41 (pid 9120, hermes)`."""
        who = f"task {self.task}" if self.task else f"lease {self.id}"
        if self.process is None:
            return who
        return f"{who} (pid {self.process.pid}, {self.process.program() or 'exited'})"

    def for_conversation(self, id: str, store: str, mode: str) -> "Lease":
        return replace(
            self,
            id=id,
            store=store,
            runtime=self.runtime.for_conversation(),
            mode=mode,
            conversation=None,
            conversation_store=None,
            grant=None,
            shared={},
            is_screened=False,
        )

    def is_in(self, home: fs.Folder) -> bool:
        return self.home == home.path and home.has_identity(self.home_identity)

    def was_moved_to(self, home: fs.Folder) -> bool:
        """Whether that is its home, under another path."""
        if self.home == home.path or self.home_identity != home.identity():
            return False
        return not self.has_home()

    def moved_to(self, home: fs.Folder) -> "Lease":
        return replace(self, home=home.path, home_identity=home.identity())

    def takes_any(self, places: list[Place]) -> bool:
        return any(ours.overlaps(other) for ours in self.places for other in places)

    def shares_link_with(self, other: "Lease") -> bool:
        """Two tasks in one home may use one link. A copy has one task."""
        same = (self.store, self.home, self.mode) == (other.store, other.home, other.mode)
        return same and self.access.in_place and self.takes_any(other.places)

    def repeats(self, other: "Lease") -> bool:
        """With no home, only a request id tells a repeat from a second task of the same runner."""
        same = replace(self, id=other.id, started=other.started, conversation=other.conversation)
        same = replace(same, conversation_store=other.conversation_store)
        if self.shared.keys() == other.shared.keys():
            same = replace(same, shared=other.shared)
        return bool(self.home or self.request_id) and same == other

    def has_home(self) -> bool:
        if home := self.open_home():
            os.close(home.fd)
        return home is not None

    def open_home(self) -> fs.Folder | None:
        """The home, unless it is gone or another folder has taken its place."""
        if self.home is None:
            return None
        try:
            home = fs.Folder.open(self.home, follow=False)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if home.has_identity(self.home_identity):
            return home
        os.close(home.fd)
        return None
