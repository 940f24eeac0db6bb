"""The steps that every mode has, and what each step is given."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from memoryd import fs
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.locked import LockedStore
from memoryd.model.api.host import Mount
from memoryd.store.files.places import Found
from memoryd.store.store import Location, Store


@dataclass(frozen=True)
class Beginning:
    """A mount that is being made, under its home's lock and its store's."""

    lease: Lease
    locked: LockedStore
    home: fs.Folder | None
    request: Mount
    owner: tuple[int, int] | None
    is_repeat: bool
    outcome: Outcome


@dataclass
class Visit:
    """A return to a lease's home, under its store's lock."""

    lease: Lease
    locked: LockedStore
    home: fs.Folder | None
    """None if it had none, or if that is gone."""
    is_live: bool
    claims_home: bool
    """Whether what is at its places may still be its task's."""
    was_erased: bool
    outcome: Outcome
    successors: Sequence[Lease]
    """The leases on the same store that the home is being cleared for."""
    merged: Found | None = None
    """A copy's files, as they were when this visit last merged them."""


class Watched(NamedTuple):
    """A folder in which a task's writes are to be noticed."""

    path: str
    recursive: bool


class Mode(Protocol):
    """One way to give a task a store. `Mounter` and `Mounts` take these steps for every mode."""

    def prepare(self, mount: Beginning) -> Store:
        """Have the store in place, with what the home held if the mode takes that in."""

    def attach(self, mount: Beginning, store: Store) -> None:
        """Put the store where the task will look for it."""

    def watched(self, lease: Lease, store: Location) -> list[Watched]:
        """Where its task writes."""

    def catch_up(self, visit: Visit, only: Collection[str] | None) -> None:
        """Save what the running task has written so far, perhaps `only` to some files."""

    def examine(self, visit: Visit) -> Provenance:
        """Whose the files at its places are, now that its lease has lapsed."""

    def save(self, visit: Visit, ending: Ending, provenance: Provenance) -> None:
        """Save what is left, or say in the outcome what isn't saved."""

    def detach(self, visit: Visit) -> bool:
        """Take the store out of the home. False if some of it has to stay."""

    def discard(self, visit: Visit, provenance: Provenance) -> None:
        """For an erasure: destroy what the home holds of the store, and save nothing later."""
