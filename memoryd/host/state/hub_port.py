"""What the host tells a hub and asks of it. This one stands for having none."""

from memoryd.model.api.admin import Erase, Sync, Synced
from memoryd.model.api.host import HubStatus
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName
from memoryd.store.store import Store


class NoHub:
    def start(self) -> None:
        """Once the host has recovered."""

    def stop(self) -> None:
        pass

    def pull(self, name: StoreName) -> list[str]:
        """Bring a store up to date if that is quick, or warn. Under its lock, it does neither."""
        return []

    def changed(self, name: StoreName) -> None:
        """Under the store's lock, before the change is acknowledged."""

    def keeps(self, store: Store) -> str | None:
        """Why the store must not be pruned yet. Under its lock."""
        return None

    def erasing(self, request: Erase) -> str | None:
        """Before an erasure begins. Returns its id."""
        return None

    def erased(self, name: StoreName, erasure: str | None) -> None:
        """After it has removed every match here."""

    def deliver(self, name: StoreName) -> list[str]:
        """Pass erasures on if that is quick, and say what they haven't reached yet."""
        return []

    def status(self) -> HubStatus | None:
        return None

    def sync(self, request: Sync) -> Synced:
        raise InvalidArgument("there is no hub. Set hub.url, and restart the daemon.")
