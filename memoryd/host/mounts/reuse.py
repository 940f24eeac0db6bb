"""Clearing a home of earlier mounts, for the next one or for a task with no store."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.lifecycle import Copies
from memoryd.host.mounts.copies.table import Copy, CopyTable
from memoryd.host.mounts.end import Mounts
from memoryd.host.mounts.ending import Ending
from memoryd.host.mounts.modes.base import Mode, Visit
from memoryd.host.mounts.provenance import Provenance
from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.state.locks import Locks
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.registry import Stores
from memoryd.model import runtimes
from memoryd.model.api import host as api
from memoryd.model.errors import HomeBusy, InvalidName
from memoryd.model.events import Event
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place


@dataclass
class Clearer:
    """Gives back to its own store whatever an earlier lease left in a home.

    Where it can't tell whose something is, it refuses and leaves the home as it was.
    """

    _context: Context
    _stores: Stores
    _leases: Leases
    _home_locks: Locks
    _copy_table: CopyTable
    _copies: Copies
    _mounts: Mounts
    _modes: Mapping[str, Mode]

    def make_way(self, wanted: list[Lease], home: fs.Folder, *, takes_in: bool) -> Outcome:
        """With `takes_in`, the home's files go into the wanted stores, whoever put them there."""
        self._refuse_inside_copy(home)
        live, lapsed = self._occupants(home)
        for lease in wanted:
            for other in (each for each in live if each.takes_any(lease.places)):
                if not (lease.shares_link_with(other) or lease.repeats(other)):
                    raise HomeBusy(
                        f"{home.join(lease.places[0].home)} is leased to {other.store} by "
                        f"{other.holder}. Release lease {other.id}, or use another home."
                    )
        places = [place for lease in wanted for place in lease.places]
        # The agent also reads those of its places that this mount doesn't fill.
        runtime = self._context.settings.runtime(wanted[0].runtime_name)
        unfilled = [
            place
            for place in (*wanted[0].runtime.paths, *runtime.every_place)
            if not any(lease.takes_any([place]) for lease in (*wanted, *live))
        ]
        takers = (lease for lease in wanted if lease.access.writes and not lease.access.is_held)
        heirs = [lease for lease in takers if takes_in and lease.places]
        outcome = self._clear(home, lapsed, [*places, *unfilled, Place(runtimes.SHARED)], heirs)
        self._clear_links(home, unfilled)
        return outcome

    def detach(self, request: api.Detach) -> api.Detached:
        runtime = self._context.settings.runtime(request.runtime or runtimes.GENERIC)
        with (
            homes.open_home(request.home, self._context.state_dir) as home,
            self._home_locks.of(home.path),
        ):
            places = runtime.for_task((), home.path).paths
            found = [homes.look(home, place) for place in places]
            released = [
                self._mounts.give_up(lease, Ending.FAILED, "detached")
                for lease in reversed(self._occupants(home)[0])
                if lease.places and self._leases.is_live(lease)
            ]
            # Whatever the runtime, nothing of any store may be left for the next task to find.
            known = self._context.settings.every_runtime.values()
            every = [place for each in known for place in each.every_place]
            lapsed = self._occupants(home)[1]
            theirs = [place for lease in lapsed for place in lease.places]
            self._clear(home, lapsed, places + every + theirs, heirs=[])
            self._clear_links(home, every)
            for place in places:
                if home.link_target(place.home):
                    home.unlink(place.home)
                with home.child(place.folders[0], create=True):
                    pass
            self._context.emit(Event.DETACHED, home=home.path, found=found[0])
            return api.Detached(home.join(places[0].folders[0]), found[0], released)

    def _refuse_inside_copy(self, home: fs.Folder) -> None:
        """The copy's files would be taken for this home's own, and this mount's for the copy's."""
        for lease in (copy.lease for copy in self._copy_table.above(home.path)):
            places = (f"{(lease.home or '').rstrip('/')}/{place.home}" for place in lease.places)
            if any(runtimes.is_below(home.path, each) for each in places) and lease.has_home():
                raise HomeBusy(
                    f"{home.path} is part of a copy of {lease.store}, in the home {lease.home}. "
                    f"Release lease {lease.id}, or use another home."
                )

    def _occupants(self, home: fs.Folder) -> tuple[list[Lease], list[Lease]]:
        """The leases that are live in the home, and those that have left something there."""
        leases = [self._follow(lease, home) for lease in self._leases.claiming(home)]
        for lease in filter(self._leases.is_live, leases):
            self._mounts.end_if_lapsed(lease)
        live = list(filter(self._leases.is_live, leases))
        return live, [lease for lease in leases if lease not in live]

    def _follow(self, lease: Lease, home: fs.Folder) -> Lease:
        """Note that a lease's home is now this one, if it was moved."""
        if lease.home == home.path and lease.is_in(home):
            return lease
        moved = lease.moved_to(home)
        with self._stores.lock(lease.name) as locked:
            if copy := self._copies.find(locked, lease.id):
                self._copies.save(locked, replace(copy, lease=moved))
            self._leases.move(moved)
        return moved

    def _clear(
        self, home: fs.Folder, lapsed: list[Lease], places: list[Place], heirs: list[Lease]
    ) -> Outcome:
        """Returns what became of those that the heirs' own stores had left."""
        has_files = any(homes.is_real(home, place) for place in places)
        marked = self._marked(home, has_files=has_files)
        copies = [each.lease for each in self._copy_table.at(home.path) if each.lease.is_in(home)]
        outcome = Outcome()
        for lease in {each.id: each for each in (*copies, *lapsed, *marked)}.values():
            if self._leases.is_live(lease) or not lease.takes_any(places):
                continue
            own_heirs = [heir for heir in heirs if heir.store == lease.store]
            with self._mounts.visiting(lease, own_heirs) as visit:
                is_same_owner = own_heirs and lease.access.writes and not visit.was_erased
                if not is_same_owner or lease.access.is_held:
                    self._refuse_uncertain(visit, home)
                if not self._mounts.end(visit, Ending.FAILED, "home reused"):
                    raise HomeBusy(
                        f"it still holds memory of {lease.store}. "
                        + " ".join(list(visit.outcome.unsaved.values())[:3])
                    )
            if own_heirs and visit.outcome.migration:
                outcome.add(api.Migration(conflicts=visit.outcome.migration.conflicts))
        return outcome

    def _refuse_uncertain(self, visit: Visit, home: fs.Folder) -> None:
        lease = visit.lease
        if self._modes[lease.mode].examine(visit) is Provenance.UNCERTAIN:
            paths = [home.join(place.home) for place in lease.places if homes.is_real(home, place)]
            otherwise = "move them out of the home, retry, and bring them in with `memoryd import`"
            raise HomeBusy(
                f"{lease.store} was mounted here by {lease.holder}, which was never released, and "
                f"other files have taken its place at {', '.join(paths)}. Nothing was changed. If "
                f"they are that task's, run `memoryd release {lease.id}` and retry. "
                f"If they aren't, {otherwise}."
            )

    def _marked(self, home: fs.Folder, *, has_files: bool) -> list[Lease]:
        """The leases of the copies that markers in the home tell of, wherever they were made.

        With no files at the places, a marker counts only if its mount has left something hidden.
        """
        leases = []
        for id in homes.marked_ids(home):
            if not (has_files or home.stat(homes.hidden(id)) or home.stat(homes.own_files(id))):
                continue
            copy = self._copy_table.find(id) or self._recorded(home, id)
            if copy and copy.lease.is_in(home):
                leases.append(copy.lease)
            elif copy and not (self._leases.is_live(copy.lease) or copy.lease.has_home()):
                leases.append(self._follow(copy.lease, home))
            else:
                raise HomeBusy(
                    f"{home.join(homes.marker(id))} says that this home holds a copy of a store, "
                    "which this daemon didn't leave here. Move the copy away (`memoryd import` can "
                    "keep what it holds) and remove that file, or use another home."
                )
        return leases

    def _recorded(self, home: fs.Folder, id: str) -> Copy | None:
        """The marker is the agent's to forge, so only the store's own word counts."""
        with suppress(OSError, ValueError, InvalidName):
            name = StoreName.parse(home.read(homes.marker(id), 4096).decode())
            with self._stores.lock(name) as locked:
                return self._copies.find(locked, id)
        return None

    def _clear_links(self, home: fs.Folder, places: list[Place]) -> None:
        """Remove those that lead to a store."""
        for place in places:
            if (home.link_target(place.home) or "").startswith(f"{self._context.state_dir}/"):
                home.unlink(place.home)
