"""Clearing a home of earlier mounts, for the next one or for a task with no store."""

from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies import Copies
from memoryd.host.mounts.end import Mounts
from memoryd.host.state.context import Context
from memoryd.host.state.leases import Lease, Leases
from memoryd.host.state.locks import Locks
from memoryd.host.stores.merge_report import Outcome
from memoryd.host.stores.registry import Stores
from memoryd.model import runtimes
from memoryd.model.api import host as api
from memoryd.model.errors import HomeBusy
from memoryd.model.events import Event


@dataclass
class Clearer:
    """Clears a home of earlier mounts."""

    _context: Context
    _stores: Stores
    _leases: Leases
    _home_locks: Locks
    _copies: Copies
    _mounts: Mounts

    def make_way(self, wanted: list[Lease], home: fs.Folder) -> None:
        for other in self._leases.in_home(home.path):
            self._mounts.end_if_lapsed(other)
        for lease in wanted:
            for other in filter(lease.overlaps, self._leases.in_home(home.path)):
                shareable = other.store == lease.store and other.mode == lease.mode == "link"
                if not (shareable or lease.repeats(other)):
                    raise HomeBusy(
                        f"{home.join(lease.places[0].home)} is leased to {other.store} by "
                        f"{other.holder}. Release lease {other.id}, or use another home."
                    )
        self._mounts.reuse(home)
        places = [place for lease in wanted for place in lease.places]
        # The agent also reads those of its places that this mount doesn't fill.
        held = places + [p for each in self._leases.in_home(home.path) for p in each.places]
        runtime = self._context.settings.runtime(wanted[0].runtime_name)
        read = [*wanted[0].runtime.paths, *runtime.every_place]
        spare = [place for place in read if not any(map(place.overlaps, held))]
        self._clear_copies(home, places + spare)
        self._clear_links(home, spare)

    def detach(self, request: api.Detach) -> api.Detached:
        runtime = self._context.settings.runtime(request.runtime or runtimes.GENERIC)
        with (
            homes.open_home(request.home, self._context.state_dir) as home,
            self._home_locks.of(home.path),
        ):
            places = runtime.for_task((), home.path).paths
            found = [homes.look(home, place) for place in places]
            released = [
                self._mounts.let_go(lease, "detached", failed=True)
                for lease in self._leases.in_home(home.path)
                if lease.places and self._leases.is_live(lease)
            ]
            self._mounts.reuse(home)
            # Whatever the runtime, nothing of any store may be left for the next task to find.
            known = self._context.settings.every_runtime.values()
            every = [place for each in known for place in each.every_place]
            self._clear_copies(home, places + every)
            self._clear_links(home, every)
            for place in places:
                if home.link_target(place.home):
                    home.unlink(place.home)
                with home.child(place.folders[0], create=True):
                    pass
            self._context.emit(Event.DETACHED, home=home.path, found=found[0])
            return api.Detached(home.join(places[0].folders[0]), found[0], released)

    def _clear_links(self, home: fs.Folder, places: list[runtimes.Place]) -> None:
        """Remove those that lead to a store."""
        for place in places:
            if (home.link_target(place.home) or "").startswith(f"{self._context.state_dir}/"):
                home.unlink(place.home)

    def _clear_copies(self, home: fs.Folder, places: list[runtimes.Place]) -> None:
        """A copy that was left behind goes back to its own store, and then goes."""
        copies = self._copies
        if any(homes.is_real(home, place) for place in places):
            copies.adopt_marked(home)
        for tie in copies.tied("home", home.path):
            in_way = any(a.overlaps(b) for a in places for b in tie.runtime.paths)
            if in_way and not self._leases.is_live(tie):
                with self._stores.lock(tie.name):
                    there = home if tie.is_in(home) and copies.is_there(tie, home) else None
                    copies.merge(tie, there, Outcome(), last=True, deletions=False)
                    copies.remove(tie, there)
