"""What the host tells a hub and asks of it."""

from collections.abc import Iterable
from typing import Protocol

from memoryd.model.api.admin import Erase, Sync, Synced
from memoryd.model.api.host import HubStatus
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName
from memoryd.store.store import Store

QUEUED_FOR = "hub_queue"
"""The catalog's note of the hub that its queue is for. Any other may lack any store's changes."""
WATCH = "hub_watch"
"""Its note of an id for the time through which a hub has been told of every change."""


class HubPort(Protocol):
    """The host's side of sharing stores. The `sync` package stands behind it, if there is a hub."""

    def start(self) -> None:
        """Once the host has recovered."""

    def stop(self) -> None:
        """Before the stores' databases are closed."""

    def pull(self, name: StoreName) -> list[str]:
        """Bring a store up to date if that is quick, or warn. Under its lock, it does neither."""

    def changed(self, store: Store) -> None:
        """Before the change is acknowledged."""

    def keeps(self, store: Store) -> str | None:
        """Why the store must not be pruned yet."""

    def keeps_in_trash(self, name: StoreName) -> str | None:
        """Why it may hold, or yet have to keep, what another host's erasure takes from the hub.

        It may wait for the hub, so don't hold the store's lock.
        """

    def fault_of(self, name: StoreName) -> str | None:
        """Why its last sync failed, unless that was for want of the hub."""

    def erasing(self, request: Erase, former: Iterable[tuple[str, str]]) -> str | None:
        """Before an erasure begins. Returns its id. For `former`, see `Erasure.with_former`."""

    def erased(self, name: StoreName, erasure: str | None) -> None:
        """After it has removed every match here."""

    def deliver(self, name: StoreName) -> list[str]:
        """Pass erasures on if that is quick, and say what they haven't reached yet."""

    def deliver_all(self) -> list[str]:
        """The same for every store's."""

    def unsure(self, name: StoreName) -> list[str]:
        """After `deliver`: other hosts' new files that may be an erased one, renamed."""

    def names(self) -> list[StoreName]:
        """Of every store that any host has told the hub of. Raises HubUnavailable."""

    def status(self) -> HubStatus | None:
        """None if there is no hub."""

    def sync(self, request: Sync) -> Synced:
        """Exchange changes now, and wait for that."""


class NoHub:
    """The port of a host that shares nothing."""

    def start(self) -> None:
        pass

    def stop(self) -> None:
        pass

    def pull(self, name: StoreName) -> list[str]:
        return []

    def changed(self, store: Store) -> None:
        pass

    def keeps(self, store: Store) -> str | None:
        return None

    def keeps_in_trash(self, name: StoreName) -> str | None:
        return None

    def fault_of(self, name: StoreName) -> str | None:
        return None

    def erasing(self, request: Erase, former: Iterable[tuple[str, str]]) -> str | None:
        return None

    def erased(self, name: StoreName, erasure: str | None) -> None:
        pass

    def deliver(self, name: StoreName) -> list[str]:
        return []

    def deliver_all(self) -> list[str]:
        return []

    def unsure(self, name: StoreName) -> list[str]:
        return []

    def names(self) -> list[StoreName]:
        return []

    def status(self) -> HubStatus | None:
        return None

    def sync(self, request: Sync) -> Synced:
        raise InvalidArgument("there is no hub. Set hub.url, and restart the daemon.")
