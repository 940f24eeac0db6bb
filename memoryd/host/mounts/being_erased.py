"""The files that another host's erasure had set aside in a home when it was cut off."""

from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.mounts.copies.erased import ErasureFilter, Sieve
from memoryd.host.mounts.copies.lifecycle import Copies
from memoryd.host.mounts.modes.base import Visit
from memoryd.host.state.context import Context
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import report_kept
from memoryd.store.erase.late import keeping
from memoryd.store.files import read
from memoryd.store.merge.conflicts import Origin
from memoryd.store.store import Scan, Store

_UNREAD = "has a file that can't be read, from a path that another host has erased. It isn't kept."


@dataclass
class BeingErased:
    """Clears them out when their lease ends, since the erasure's next try won't find that home."""

    _context: Context
    _index: Index
    _copies: Copies
    _filter: ErasureFilter

    def clear(self, visit: Visit, home: fs.Folder) -> None:
        """What the task wrote while the erasure ran is kept as conflicts, for that try to cut."""
        if not home.is_folder(top := homes.being_erased(visit.lease.id)):
            return
        if not visit.was_erased and (store := visit.locked.find()):
            with home.child(top) as folder:
                for name in filter(folder.is_folder, folder.names()):
                    with folder.child(name) as aside:
                        self._keep(visit, store, aside)
                is_kept = not Scan.of(folder).files
            self._index.update(store, store.scan())
            if not is_kept:
                visit.outcome.leave(home.join(top), _UNREAD)
                return
        fs.remove_tree(home, top)

    def _keep(self, visit: Visit, store: Store, aside: fs.Folder) -> None:
        lease, copy = visit.lease, self._copies.find(visit.locked, visit.lease.id)
        now = self._context.clock.now
        with store.staging() as staged:
            sieve = copy and Sieve(self._filter, copy, read.header_of(aside), staged.path)
            sift = sieve.sift if sieve else read.as_it_is
            kept = keeping.keep_unsettled(
                store, aside, staged, sift, lambda: Origin(lease.task, now())
            )
        if sieve and sieve.held:
            visit.outcome.warn(refusal(lease.store))
        report_kept(self._context, store.name, kept)


def refusal(store: str) -> str:
    """For a task whose copy's sieve let a file into no conflict."""
    return (
        f"Another host erased a path in {store}. A file that the task had there isn't kept, "
        "since it may have held what was erased before."
    )
