"""Mounts and leases."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any, Literal

from memoryd.model.api import Path, RequestId, Time, struct
from memoryd.model.api.host.base import HostRequest, Migration


@struct
class LeaseInfo:
    """A task's hold on a store."""

    lease: str
    store: str
    home: str | None
    runtime: str
    mode: str
    task: str | None
    pid: int | None
    program: Annotated[str | None, "The holder's name, never its arguments."]
    ttl_seconds: float | None
    expires: Time | None
    started: Time


@struct
class Shared:
    """A further store for a task."""

    is_input = True
    store: str
    mode: Annotated[Literal["readonly", "copy", "review"] | None, "By default readonly."] = None


@struct
class SharedCopy:
    """Where a task has a further store."""

    store: str
    mode: str
    path: str


@struct
class Mounted:
    """A new lease, and how to start its agent."""

    lease: str
    store: str
    path: Annotated[str, "The real folder that the task uses: the one to bind into a sandbox."]
    home: str | None
    runtime: str
    mode: str
    env: Annotated[dict[str, str], "Variables to give the task."]
    args: Annotated[list[str], "Arguments to give `program`, before its others."]
    program: str | None
    conversation: Annotated[str | None, "The conversation's store."]
    socket: Annotated[str | None, "The task's socket. Bind its folder into the sandbox."]
    resume: Annotated[bool, "Whether that conversation has history."]
    created: bool
    restored: Annotated[bool, "Whether the store came back from the trash."]
    migration: Migration | None
    warnings: list[str]
    shared: list[SharedCopy] = field(default_factory=list)
    inodes: Annotated[
        dict[str, str], "The task's folders in the state folder, each with its `DEVICE:INODE`."
    ] = field(default_factory=dict)


@struct
class Mount(HostRequest[Mounted]):
    """Put a store into a home, migrate what the home held, and give a lease.

    The lease ends when `pid` exits or `ttl_seconds` pass without a renewal. With neither, it ends
    when the home is gone. Repeating a mount gives the same lease, unless `request_id` differs.
    """

    action = "mount {store}"
    remembered = False
    store: str
    home: Path | None = None
    _: KW_ONLY
    runtime: Annotated[str | None, "The kind of agent; generic by default."] = None
    mode: Annotated[
        Literal["link", "copy", "readonly", "direct", "review"] | None, "By default the runtime's."
    ] = None
    pid: int | None = None
    ttl_seconds: float | None = None
    task: Annotated[str | None, "The runner's id for the task, for logs and history."] = None
    on_existing: Annotated[
        Literal["merge", "keep"], "keep sets all of the home's memories aside as conflicts."
    ] = "merge"
    at: Annotated[str | None, "With readonly: a snapshot to mount in place of the present."] = None
    conversation: Annotated[str | None, "Also link this conversation's own store."] = None
    include: Annotated[list[str] | None, "The runtime's optional paths, such as skills."] = None
    workdir: Annotated[Path | None, "Where the task runs, if not in its home."] = None
    task_socket: Annotated[bool, "Also give a socket that reaches only this store's records."] = (
        False
    )
    user: Annotated[str | None, "A user's store that the task's socket may read."] = None
    user_write: Annotated[bool, "Whether it may write there too."] = False
    owner: Annotated[str | None, "UID[:GID] to own `path`. Needs a daemon run by root."] = None
    source_home: Annotated[str | None, "A Hermes home, which chooses the profile."] = None
    shared: Annotated[list[Shared] | None, "Further stores, which the one release ends too."] = None
    must_exist: Annotated[bool | None, "Refuse, rather than make a store."] = None
    request_id: RequestId = None


@struct
class Released:
    """What the end of a lease saved, and what it couldn't."""

    lease: str
    store: str
    erased: Annotated[bool, "Whether an erasure ended the lease, so nothing may be merged back."]
    migration: Annotated[Migration | None, "What came back from a copy, or a replaced link."]
    warnings: list[str]
    unsaved: Annotated[
        list[str], "Paths in the home that hold what isn't kept. `warnings` says why."
    ] = field(default_factory=list)
    held: Annotated[str | None, "Under review, the change that waits for approval."] = None


@struct
class Release(HostRequest[Released]):
    """End a lease, and remove its link or copy. It is safe to repeat, also after the end."""

    action = "release {lease}"
    lease: str
    _: KW_ONLY
    failed: Annotated[bool, "Files deleted or emptied in a copy then stay in the store."] = False


@struct
class Renew(HostRequest[LeaseInfo]):
    """Start a lease's time again."""

    action = "renew {lease}"
    lease: str


@struct
class Detached:
    """A home's memory folder, once it belongs to no store."""

    path: str
    found: Annotated[str, "link, folder or nothing"]
    released: list[Released]


@struct
class Detach(HostRequest[Detached]):
    """Give a home a real folder for memory that belongs to no store, and release its leases."""

    action = "detach {home}"
    home: Path
    _: KW_ONLY
    runtime: str | None = None


@struct
class RuntimeList:
    """The runtimes, shipped ones first."""

    runtimes: Annotated[dict[str, Any], "By name, each with the keys that it has in the settings."]


@struct
class ListRuntimes(HostRequest[RuntimeList]):
    """List the runtimes, with the login and settings that a runner should bring for each."""

    action = "list runtimes"


@struct
class LeaseList:
    """The live leases."""

    leases: list[LeaseInfo]


@struct
class ListLeases(HostRequest[LeaseList]):
    """List the live leases, oldest first."""

    action = "list leases"
    store: str | None = None
