"""Listing stores, pruning and the trash."""

from dataclasses import KW_ONLY, field
from typing import Annotated

from memoryd.model.api import RequestId, Time, struct
from memoryd.model.api.host.base import HostRequest
from memoryd.model.api.host.mounts import LeaseInfo


@struct
class StoreInfo:
    """One store, in figures."""

    store: str
    kind: Annotated[str, "agent, user or conversation"]
    path: str
    files: int
    bytes: int
    records: int
    conflicts: int
    leases: int
    pinned: bool
    last_used: Time
    trashed: Time | None
    expires: Annotated[Time | None, "When the trash lets go of it."]
    _: KW_ONLY
    disk_bytes: Annotated[int, "What its whole folder takes on the disk."] = 0
    disk_parts: Annotated[dict[str, int], "Split into files, database, conflicts and other."] = (
        field(default_factory=dict)
    )
    prunes: Annotated[
        Time | None, "When it may be pruned, if nothing keeps it and nobody uses it."
    ] = None


@struct
class StoreList:
    """The stores that were asked for."""

    stores: list[StoreInfo]


@struct
class ListStores(HostRequest[StoreList]):
    """List the stores by name, from the catalog."""

    action = "list stores"
    prefix: str = ""


@struct
class LiveFile:
    """One of a store's files."""

    path: str
    bytes: int
    modified: Time


@struct
class PolicyInForce:
    """What the policies and the other settings come to for one store."""

    retention_seconds: Annotated[float, "0 if it is never pruned."]
    quota_bytes: Annotated[int, "0 if it has none."]
    review: bool
    secrets: str


@struct
class StoreDetails(StoreInfo):
    """One store, with its files, policy, leases and warnings."""

    holders: list[LeaseInfo]
    warnings: list[str]
    paths: Annotated[list[LiveFile], "The 1,000 largest, by name."] = field(default_factory=list)
    policy: PolicyInForce | None = None


@struct
class Show(HostRequest[StoreDetails]):
    """Describe one store from a fresh scan. It doesn't count as use."""

    action = "show {store}"
    store: str


@struct
class Pin(HostRequest[StoreInfo]):
    """Exempt a store from pruning."""

    action = "pin {store}"
    store: str


@struct
class Unpin(HostRequest[StoreInfo]):
    """Let a store be pruned again."""

    action = "unpin {store}"
    store: str


@struct
class PruneVerdict:
    """Whether a store is pruned, and why."""

    store: str
    prune: bool
    reason: str
    bytes: int


@struct
class Pruned:
    """What a prune moved to the trash, and what it destroyed there."""

    pruned: list[str]
    bytes: int
    kept: int
    verdicts: Annotated[list[PruneVerdict], "For the stores that were scanned; in a dry run, all."]
    expired: Annotated[list[str], "Stores whose time in the trash ran out."]
    expired_bytes: int
    dry_run: bool


@struct
class Prune(HostRequest[Pruned]):
    """Move idle stores to the trash, and destroy those whose time there has run out."""

    action = "prune"
    _: KW_ONLY
    dry_run: bool = False
    older_than_seconds: Annotated[float | None, "In place of the retention settings."] = None
    request_id: RequestId = None


@struct
class ListTrash(HostRequest[StoreList]):
    """List the stores in the trash."""

    action = "list the trash"


@struct
class PutTrash(HostRequest[StoreList]):
    """Move a store to the trash now, with its conversations."""

    action = "trash {store}"
    store: str


@struct
class RestoreTrash(HostRequest[StoreInfo]):
    """Bring a store back from the trash."""

    action = "restore {store}"
    store: str


@struct
class Emptied:
    """What was destroyed in the trash."""

    destroyed: list[str]
    bytes: int


@struct
class EmptyTrash(HostRequest[Emptied]):
    """Destroy one store in the trash, or all of them."""

    action = "empty the trash"
    store: str | None = None
    _: KW_ONLY
    request_id: RequestId = None
