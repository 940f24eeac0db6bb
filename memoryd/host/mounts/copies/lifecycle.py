"""A copy's way into a home and out of it. `table` has its states, and `merge` its merges."""

import hashlib
import posixpath
from contextlib import suppress
from dataclasses import dataclass, replace

from memoryd import fs
from memoryd.host.mounts import homes, provenance
from memoryd.host.mounts.copies.erased import ErasureFilter
from memoryd.host.mounts.copies.filling import Filling, home_path, is_wanted
from memoryd.host.mounts.copies.table import Copy, CopyTable, State
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.lease import Lease
from memoryd.host.state.outcome import Outcome
from memoryd.host.stores.locked import LockedStore
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.errors import HomeBusy
from memoryd.model.runtimes import SHARED, Place
from memoryd.store import blobs
from memoryd.store.erase import open_databases
from memoryd.store.files import places, repositories
from memoryd.store.files.removed import Removed
from memoryd.store.merge.bases import Bases
from memoryd.store.store import Store


@dataclass
class Copies:
    """Makes a store's copy in a home, and takes it away again.

    A copy belongs to its store for as long as it lies there, so that it is never taken for the next
    task's own memories. A marker beside it names the store, in case the home is moved.
    """

    _table: CopyTable
    _snapshots: Snapshots
    _filter: ErasureFilter
    _removed: Removed

    def find(self, locked: LockedStore, id: str) -> Copy | None:
        """From the catalog, or else from the store's own record."""
        if copy := self._table.find(id):
            return copy
        recorded = self._table.recorded(store, id) if (store := locked.find()) else []
        return next(iter(self._table.recover(recorded)), None)

    def save(self, locked: LockedStore, copy: Copy) -> Copy:
        copy = self._with_recorded_places(locked, copy)
        if store := locked.with_database():
            self._table.update_record(store, copy)
        return self._table.save(copy)

    def _with_recorded_places(self, locked: LockedStore, copy: Copy) -> Copy:
        """Its record in the store is written first, and knows what may have been moved in."""
        if copy.state is State.MAKING and (store := locked.find()):
            for recorded in self._table.recorded(store, copy.id):
                copy = replace(copy, identities=recorded.identities)
        return copy

    def claim(self, copy: Copy, home: fs.Folder) -> Copy:
        """Take whatever is at its places now for its task's."""
        own = {place.home for place in copy.lease.places}
        now = {
            path: identity
            for path, identity in provenance.identities(copy.lease, home).items()
            if path in own or not self._filter.is_in_name(copy, path)
        }
        if copy.state in (State.MAKING, State.CLEARED) or now == copy.identities:
            return copy
        # If a power cut undoes this, the files are only less certainly the task's.
        return self._table.save(replace(copy, identities=now), durable=False)

    # Making one

    def make(
        self,
        locked: LockedStore,
        copy: Copy,
        home: fs.Folder,
        at: str | None,
        owner: tuple[int, int],
        outcome: Outcome,
    ) -> None:
        """Build it under a hidden name, and move it into place once its base is recorded."""
        lease, store = copy.lease, locked.at()
        so_far = self._table.save(Copy(lease, State.MAKING))
        try:
            _make_room(lease, home)
            with home.child(homes.hidden(lease.id), create=True) as staged:
                home.write(homes.marker(lease.id), [lease.store.encode()])
                staged.chown("", owner)
                for place in lease.places:
                    with staged.child(place.folders[0], create=True):
                        pass
                if at is None:
                    with self._snapshots.editors.of(store, lease).reading() as files:
                        paths = Filling(lease, files, staged).run(outcome)
                else:
                    paths = self._fill_from_snapshot(lease, store, staged, at)
                copy = replace(copy, identities=provenance.identities(lease, staged))
                self._table.begin_record(store)
                with store.database() as db, db.write():
                    self._table.record(store, copy)
                    if copy.state.merges:
                        for path in paths:
                            Bases(db, lease.id).record(staged, home_path(lease, path), path)
                # Should the mount fail from here on, a task that is started anyway may write in it.
                so_far = replace(copy, state=State.CLEARING) if copy.state.merges else copy
                self._table.save(so_far, durable=False)
                for place in lease.places:
                    for path in homes.content(staged, place):
                        staged.publish(path, home, path)
            fs.remove_tree(home, homes.hidden(lease.id))
            home.sync()
            if lease.is_shared and not copy.state.merges:
                copy = replace(copy, fingerprint=fingerprint(lease, home))
            self._table.save(copy)
        except FAULTS:
            with suppress(*FAULTS):  # `RefusedMounts` takes out what stays.
                self.remove(locked, so_far, home, outcome)
            raise

    def _fill_from_snapshot(
        self, lease: Lease, store: Store, staged: fs.Folder, id: str
    ) -> list[str]:
        with self._snapshots.history(store) as history:
            tree = history.tree(history.find(id))
            paths = [path for path in tree if is_wanted(lease, path)]
            for path in paths:
                content = blobs.chunks(history.db, tree[path].blob)
                staged.write(home_path(lease, path), content, mode=tree[path].mode, sync=False)
                staged.chown(home_path(lease, path), staged.owner())
        for folder in repositories.needed_folders(paths):
            with staged.child(home_path(lease, folder), create=True):
                pass
        return paths

    # Taking one away

    def empty(self, copy: Copy, home: fs.Folder) -> None:
        """Remove its files, merged or not. What has taken their place isn't touched."""
        for place in self.own_places(copy, home):
            open_databases.remove_below(self._removed, home, homes.content(home, place))
            for path in homes.content(home, place):
                fs.remove_tree(home, path)
        fs.remove_tree(home, homes.hidden(copy.id))
        self._removed.leave(home.path)

    def remove_the_rest(self, copy: Copy, home: fs.Folder) -> bool:
        """Remove its folders, and all that is no memory. False if a file that may be some is left.

        A listing can miss a file that moves, so only removing its folder proves that it is empty.
        """
        own = self.own_places(copy, home)
        for place in own:
            entries, runtime = _entries_at(home, place), copy.lease.runtime
            rest = [each for each in entries if not places.is_kept(home, runtime, place, each)]
            open_databases.remove_below(self._removed, home, [e.path for e in rest if e.is_file])
            for entry in reversed(rest):
                fs.remove_entry(home, entry.path, is_folder=entry.is_folder)
        self._removed.leave(home.path)
        return not any(homes.content(home, place) for place in own)

    def own_places(self, copy: Copy, home: fs.Folder) -> list[Place]:
        """Those at which it still is. A database's log may be all that is left of one."""
        if copy.state is State.CLEARED or not copy.identities:
            return []
        return [
            place
            for place in copy.lease.places
            if provenance.is_known(copy, home, place.home) or not home.stat(place.home)
        ]

    def remove(self, locked: LockedStore, copy: Copy, home: fs.Folder, outcome: Outcome) -> None:
        """Take a copy that has nothing to merge out of its home, and forget it."""
        self.empty(copy := self._with_recorded_places(locked, copy), home)
        self.leave(locked, copy, home, outcome)

    def leave(self, locked: LockedStore, copy: Copy, home: fs.Folder, outcome: Outcome) -> None:
        """Once its files have gone: put the home back as it was, and forget the copy."""
        lease = copy.lease
        fs.remove_tree(home, homes.hidden(copy.id))
        if home.is_folder(homes.own_files(lease.id)):
            self.save(locked, replace(copy, state=State.CLEARED))
            _give_back(lease, home, outcome)
        home.unlink(homes.marker(lease.id))
        if lease.is_shared and home.is_folder(SHARED):
            home.rmdir(SHARED)
        fs.sync_paths(home, {"", *(posixpath.dirname(place.home) for place in lease.places)})
        self.forget(locked, copy)

    def forget(self, locked: LockedStore, copy: Copy) -> None:
        if store := locked.with_database():
            with store.database() as db, db.write():
                Bases(db, copy.id).clear()
                self._table.delete_record(store, copy)
        self._table.delete(copy)
        self._filter.forget(copy)


def fingerprint(lease: Lease, home: fs.Folder) -> str:
    """Of the names, sizes and times of writing of the files at its places."""
    entries = sorted(places.scan(home, lease.runtime).files.items())
    stamps = [(path, each.stat.st_size, each.stat.st_mtime_ns) for path, each in entries]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()[:32]


def _entries_at(home: fs.Folder, place: Place) -> list[fs.Entry]:
    """Parents first."""
    paths = homes.content(home, place)
    entries = [fs.Entry(path, found) for path in paths if (found := home.stat(path))]
    for path in [entry.path for entry in entries if entry.is_folder]:
        with home.child(path) as folder:
            entries += fs.walk(folder, prefix=f"{path}/")
    return entries


def _make_room(lease: Lease, home: fs.Folder) -> None:
    """Memories of the home's own are here only under readonly or review, and wait aside."""
    for place in lease.places:
        if homes.look(home, place) == "link":
            home.unlink(place.home)
        open_databases.require_closed(home, homes.content(home, place), HomeBusy)
        for path in homes.content(home, place):
            fs.move_tree(home, path, f"{homes.own_files(lease.id)}/{path}")


def _give_back(lease: Lease, home: fs.Folder, outcome: Outcome) -> None:
    aside = homes.own_files(lease.id)
    with home.child(aside) as folder:
        paths = [path for place in lease.places for path in homes.content(folder, place)]
    try:
        for path in paths:
            fs.move_tree(home, f"{aside}/{path}", path)
    except FileExistsError as error:
        why = f"holds what the home had before this mount, since {error.filename} is in its way."
        outcome.leave(home.join(aside), why)
    else:
        fs.remove_tree(home, aside)
