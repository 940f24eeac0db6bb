"""The daemon's totals, events, metrics and work."""

from dataclasses import KW_ONLY, field
from typing import Annotated, Any

from memoryd.model.api import Time, struct
from memoryd.model.api.host.base import HostRequest


@struct
class HubStatus:
    """How this host stands with the hub."""

    namespace: str
    reachable: bool
    error: str | None
    queued_stores: int
    queued_erasures: int
    lag_seconds: Annotated[float, "How long the oldest unsent change has waited."]
    last_contact: Time | None


@struct
class HostStatus:
    """The daemon and its stores, in figures."""

    version: str
    pid: int
    started: Time
    state_dir: str
    stores: int
    bytes: int
    leases: int
    conflicts: int
    trash_stores: int
    trash_bytes: int
    records: int
    oversized_stores: int
    free_bytes: int
    low_disk: bool
    last_prune: Time | None
    hub: HubStatus | None
    held_changes: Annotated[int, "Those that wait for approval."] = 0
    disk_bytes: Annotated[int, "What the stores, the trash and the catalog take on the disk."] = 0
    disk_parts: Annotated[dict[str, int], "Split into a store's parts, trash and catalog."] = field(
        default_factory=dict
    )


@struct
class Status(HostRequest[HostStatus]):
    """Give the daemon's totals."""

    action = "get the status"


@struct
class EventRecord:
    """One thing that happened."""

    id: int
    time: Time
    event: str
    store: str | None
    caller: Annotated[str | None, "The uid and pid that asked, or the daemon's own job."]
    details: dict[str, Any]


@struct
class EventList:
    """Events, and where to go on from."""

    events: list[EventRecord]
    cursor: Annotated[int, "Pass it as `after` to get the events that follow."]


@struct
class ListEvents(HostRequest[EventList]):
    """List what happened, oldest first: the newest `limit` events, or the next after a cursor."""

    action = "list events"
    store: str | None = None
    _: KW_ONLY
    since_seconds: float | None = None
    after: int | None = None
    limit: int = 1000
    task: str | None = None
    kind: Annotated[str | None, "An event's name, or its first part, such as lease."] = None
    since: Time | None = None
    until: Time | None = None


@struct
class MetricsText:
    """The metrics, in Prometheus's text format."""

    text: str


@struct
class Metrics(HostRequest[MetricsText]):
    """Give the metrics in Prometheus's text format."""

    action = "get the metrics"


@struct
class Work:
    """A long request that is under way."""

    what: str
    caller: str | None
    done: int
    total: int


@struct
class WorkList:
    """The long requests that are under way."""

    work: list[Work]


@struct
class ListWork(HostRequest[WorkList]):
    """List the long work that is under way, and how far it has got."""

    action = "list work"
