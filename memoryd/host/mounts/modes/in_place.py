"""The modes in which a task works on the store's own files: link and direct."""

from collections.abc import Collection
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts import homes, ownership, provenance
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.migration import Migrator
from memoryd.host.mounts.modes.base import Beginning, Visit, Watched
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.faults import FAULTS, explain
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.model.events import Event
from memoryd.store.erase import open_databases
from memoryd.store.files.removed import Removed
from memoryd.store.store import Location, Store

_MAY_BE_ERASED = (
    "need `memoryd import`, as their lease's record is lost and may have told of an erasure"
)


@dataclass
class DirectMode:
    """The task is told the store's path, and nothing is put in its home."""

    _migrator: Migrator

    def prepare(self, mount: Beginning) -> Store:
        return self._migrator.take_in(mount)

    def attach(self, mount: Beginning, store: Store) -> None:
        if mount.owner:
            with store.files() as files:
                ownership.give(files, mount.owner)

    def watched(self, lease: Lease, store: Location) -> list[Watched]:
        """A conversation is one busy database, and is only looked at when its lease ends."""
        if store.name.kind == "conversation":
            return []
        return [Watched(store.files_path, True)]

    def catch_up(self, visit: Visit, only: Collection[str] | None) -> None:
        pass

    def examine(self, visit: Visit) -> Provenance:
        return Provenance.TASKS

    def save(self, visit: Visit, ending: Ending, provenance: Provenance) -> None:
        pass

    def detach(self, visit: Visit) -> bool:
        return True

    def discard(self, visit: Visit, provenance: Provenance) -> None:
        pass


@dataclass
class LinkMode(DirectMode):
    """Each of the runtime's places is a link to the store, unless the agent replaces it."""

    _leases: Leases
    _removed: Removed

    def attach(self, mount: Beginning, store: Store) -> None:
        assert mount.home is not None
        for place in mount.lease.places:
            homes.link(mount.home, place, store)
        super().attach(mount, store)

    def examine(self, visit: Visit) -> Provenance:
        if not (visit.home and visit.claims_home) or self._sharing(visit):
            return Provenance.TASKS
        return provenance.of_link(visit.lease, visit.home)

    def save(self, visit: Visit, ending: Ending, provenance: Provenance) -> None:
        lease, home = visit.lease, visit.home
        if home is None:
            if visit.claims_home and ending.is_final:
                lost = "If the task had put a folder in place of its link, that isn't kept."
                homes.report_gone(lease, visit.outcome, lost)
            return
        if ending is Ending.ERASED:
            if visit.claims_home and not self._sharing(visit):
                is_sure = not self._leases.standing(lease).is_record_lost
                why = "came after the erasure" if is_sure else _MAY_BE_ERASED
                homes.set_aside(home, lease.places, visit.outcome, why)
            return
        try:
            self._migrator.finish_in(visit.locked, lease, home, visit.outcome)
            if visit.claims_home:
                is_doubtful = visit.successors and provenance is Provenance.UNCERTAIN
                self._rescue(visit, home, is_tasks=not is_doubtful)
        except FAULTS as error:
            # While the folder is still in place, only the lease says whose it is.
            if ending.is_final or any(homes.is_real(home, place) for place in lease.places):
                raise
            self._leases.emit(Event.MIGRATION_UNFINISHED, lease, error=str(explain(error)))

    def _rescue(self, visit: Visit, home: fs.Folder, *, is_tasks: bool) -> None:
        """Save what the agent has put in place of a link, or say that it can't be."""
        store = visit.locked.at()
        for place in visit.lease.places:
            if homes.is_real(home, place):
                self._migrator.rescue(
                    visit.locked, visit.lease, home, place, visit.outcome, is_tasks=is_tasks
                )
            elif home.stat(place.home) and not homes.is_linked(home, place, store):
                why = f"no longer leads to {store.name}, so what was written there isn't kept."
                visit.outcome.leave(home.join(place.home), why)

    def detach(self, visit: Visit) -> bool:
        if home := visit.home:
            heirs = filter(visit.lease.shares_link_with, visit.successors)
            in_use = [place for other in (*self._sharing(visit), *heirs) for place in other.places]
            for place in visit.lease.places:
                if place not in in_use and homes.is_linked(home, place, visit.locked.at()):
                    home.unlink(place.home)
        return True

    def discard(self, visit: Visit, provenance: Provenance) -> None:
        if (home := visit.home) is None:
            return
        for place in visit.lease.places:
            is_tasks = homes.is_real(home, place) and provenance is not Provenance.UNCERTAIN
            if is_tasks or homes.is_linked(home, place, visit.locked.at()):
                open_databases.remove_below(self._removed, home, homes.content(home, place))
                for path in homes.content(home, place):
                    fs.remove_tree(home, path)

    def _sharing(self, visit: Visit) -> list[Lease]:
        """The other live leases that use its link."""
        lease, others = visit.lease, self._leases.of(visit.lease.store)
        return [each for each in others if each.id != lease.id and lease.shares_link_with(each)]
