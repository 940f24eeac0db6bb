"""Copies of a store in a home: making them, merging them back, and taking them away.

A copy is tied to its store by a row in the catalog, and, in case the catalog is lost or the home is
moved, by a marker in the home that points to a row in the store's own database. So it is never
taken for a task's own memories, however long it lies there.
"""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial

from memoryd import fs
from memoryd.fs.linux import birth_ns
from memoryd.host.mounts import homes
from memoryd.host.state.context import Context
from memoryd.host.state.faults import FAULTS
from memoryd.host.state.leases import Lease, Leases, load_lease
from memoryd.host.stores.index import Index
from memoryd.host.stores.merge_report import Outcome, report
from memoryd.host.stores.registry import Stores
from memoryd.host.stores.snapshots import Snapshots
from memoryd.model.api.host import Migration
from memoryd.model.errors import HomeBusy, InvalidName
from memoryd.model.events import Event
from memoryd.model.groups import family_of, in_git, is_hidden
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place
from memoryd.store.files import pending_writes, places, read
from memoryd.store.history import blobs
from memoryd.store.merge.bases import Bases, Changed
from memoryd.store.merge.conflicts import Origin
from memoryd.store.merge.three_way import Merge, MergeOptions
from memoryd.store.store import Scan, Store

MARKER = ".memoryd-copy-"

# A tie's mode says what is in the home now: "copy", "readonly" for one to drop, or else
_ABSENT = "absent"


@dataclass
class Copies:
    """Makes a store's copy in a home, merges it back, and removes it."""

    _context: Context
    _stores: Stores
    _index: Index
    _leases: Leases
    _snapshots: Snapshots

    def tied(self, key: str = "store", value: str | None = None) -> list[Lease]:
        """The copies that are in homes, by `store`, `home` or `id`, or else all."""
        where = "?1 IS NULL" if value is None else f"{key} = ?1"
        given = os.fsencode(value) if key == "home" and value else value
        rows = self._context.catalog.read(f"SELECT body FROM copies WHERE {where}", given)
        return [load_lease(row[0]) for row in rows]

    def tie(self, lease: Lease) -> None:
        with self._context.catalog.write() as db:
            values = lease.id, lease.store, os.fsencode(lease.home or ""), lease.as_json()
            db.execute("REPLACE INTO copies VALUES (?, ?, ?, ?)", values)

    def adopt_marked(self, home: fs.Folder) -> None:
        """Tie again each copy that a marker in the home tells of. Takes the stores' locks."""
        for name in (each for each in home.names() if each.startswith(MARKER)):
            id = name.removeprefix(MARKER)
            known = next(iter(self.tied("id", id) if id.isascii() else []), None)
            if known and known.is_in(home):
                continue
            known = known or self._marked(home, name, id)
            if known is None or self._leases.is_live(known):
                raise HomeBusy(
                    f"{home.join(name)} says that this home holds a copy of a store, which this "
                    "daemon didn't leave here. Remove the copy and that file, or use another home."
                )
            self.tie(replace(known, home=home.path, home_identity=home.identity()))

    def _marked(self, home: fs.Folder, marker: str, id: str) -> Lease | None:
        """The marker is the agent's to forge, so only the store's own word counts."""
        with suppress(OSError, ValueError, InvalidName):
            name = StoreName.parse(home.read(marker, 4096).decode())
            with self._stores.lock(name):
                if (store := self._stores.held(name).with_database()) and id.isascii():
                    with store.database() as db:
                        body = db.value("SELECT lease FROM copies WHERE id = ?", id)
                    return load_lease(body) if body else None
        return None

    def make(
        self, lease: Lease, home: fs.Folder, store: Store, at: str | None, owner: tuple[int, int]
    ) -> None:
        """Build it under a hidden name, and move it into place once its base is recorded."""
        hidden = homes.hidden(lease.id)
        try:
            self._make_room(lease, home)
            self.tie(lease)
            with home.child(hidden, create=True) as staged:
                home.write(MARKER + lease.id, [lease.store.encode()])
                staged.chown("", owner)
                paths = self._fill(lease, store, staged, at)
                with store.database() as db, db.write() as sql:
                    sql.execute("REPLACE INTO copies VALUES (?, ?)", (lease.id, lease.as_json()))
                    for path in paths if lease.mode == "copy" else ():
                        Bases(db, lease.id).record(staged, _staged_path(lease, path), path)
                for number, place in enumerate(lease.runtime.paths):
                    _move_in(home, staged, str(number), place)
            fs.remove_tree(home, hidden)
            home.sync()
            self.tie(replace(lease, copy_identity=_identity(lease, home)))
        except FAULTS:
            with suppress(*FAULTS):
                self.remove(lease, home)
            raise

    def _fill(self, lease: Lease, store: Store, staged: fs.Folder, at: str | None) -> list[str]:
        def wanted(path: str) -> bool:
            return bool(places.place_of(lease.runtime, path)) and places.is_memory(
                lease.runtime, path
            )

        if at is not None:
            with self._snapshots.history(store) as history:
                versions = {p: v for p, v in history.tree(history.find(at)).items() if wanted(p)}
                for path, version in versions.items():
                    content = blobs.chunks(history.db, version.blob)
                    staged.write(_staged_path(lease, path), content, mode=version.mode, sync=False)
                    staged.chown(_staged_path(lease, path), staged.owner())
            return list(versions)
        with self._snapshots.editor(store, lease).changing() as files:
            scan = Scan.of(files)
            for entry in scan.entries:  # git needs its empty folders.
                if entry.is_folder and wanted(entry.path) and in_git(entry.path):
                    with staged.child(_staged_path(lease, entry.path), create=True):
                        pass
            paths = [entry.path for entry in scan.files if wanted(entry.path)]
            paths = [p for p in paths if not is_hidden(p, scan.unreadable, read.header_of(files))]
            copied = read.transfer(files, paths, staged, partial(_staged_path, lease)).copied
        return [entry.path for entry in copied.values()]

    def _make_room(self, lease: Lease, home: fs.Folder) -> None:
        """Memories of the home's own are here only under readonly, and wait aside meanwhile."""
        for place in lease.runtime.paths:
            if homes.look(home, place) == "link":
                home.unlink(place.home)
        if own := [path for place in lease.runtime.paths for path in homes.content(home, place)]:
            self.tie(replace(lease, mode=_ABSENT))
            for path in own:
                home.publish(path, home, f"{_own(lease)}/{path}")

    def merge(
        self, lease: Lease, home: fs.Folder | None, outcome: Outcome, *, last: bool, deletions: bool
    ) -> None:
        """With no home, only finish a merge that was cut off."""
        ties = self.tied("id", lease.id)
        for tie in ties if last and self._leases.is_live(lease) else ():
            # Its task may have made the folder or the files anew.
            if home and (identity := _identity(lease, home)) not in ("", tie.copy_identity):
                self.tie(replace(tie, copy_identity=identity))
        if [tie.mode for tie in ties] != ["copy"]:
            return
        found = places.scan(home, lease.runtime) if home else places.Found()
        for entry in found.special if last else ():
            outcome.warnings.append(f"{lease.home}/{entry.path} is a {entry.kind}, and isn't kept.")
        if not (found.files or self._stores.held(lease.name).find()):
            return
        with self._bases(lease) as bases:
            compared = bases.changed(home, found.files) if home else Changed()
            changed, unreadable = compared.paths, found.unreadable | compared.unreadable
            missing = bases.all().keys() - found.files.keys()
            if deletions:
                gone = [p for p in missing if places.place_of(lease.runtime, p) in found.standing]
            else:
                gone = places.overwritten(missing, changed)
            owing = pending_writes.exist(bases.db)
            related = bool(bases.db.value("SELECT 1 FROM copies WHERE id = ?", lease.id))
        if changed or gone or owing:
            groups = {family_of(path) for path in (*changed, *gone)}
            paths = {e.path: path for path, e in found.files.items() if family_of(path) in groups}
            options = MergeOptions(last, deletions, related)
            merge = self._merge(lease, home, paths, gone, unreadable, options)
            outcome.add(merge.result)
            outcome.warnings += merge.warnings
        for path, cause in unreadable.items():
            raise PermissionError(errno.EACCES, cause, f"{path} in {lease.home}")

    def _merge(
        self,
        lease: Lease,
        home: fs.Folder | None,
        paths: dict[str, str],
        gone: list[str],
        unreadable: dict[str, str],
        options: MergeOptions,
    ) -> Merge:
        """`paths` maps the files to merge from their place in the home to that in the store."""

        def rename(path: str) -> str:
            base = family_of(path)  # Its log may have appeared since we looked.
            return paths.get(path) or paths[base] + path.removeprefix(base)

        store = self._stores.held(lease.name).revive() or self._stores.held(lease.name).at()
        store.check_usable()
        self._snapshots.snapshot_if_changed(store, "write")
        target = self._snapshots.editor(store, lease)
        origin = Origin(lease.task, self._context.clock.now())
        with store.staging() as staged, self._bases(lease) as bases:
            copied = read.transfer(home, paths, staged, rename).copied if home else {}
            with target.changing() as files:
                (merge := Merge(target, files, bases, origin, options)).apply(
                    staged, copied, gone, unreadable
                )
        self._snapshots.snapshot_if_changed(store, "merge", by=lease)
        if merge.result.conflicts:
            self._index.update(store, store.scan())
        if merge.result != Migration():
            report(
                self._context,
                Event.MERGED,
                lease.store,
                merge.result,
                lease=lease.id,
                task=lease.task,
            )
        return merge

    @contextmanager
    def _bases(self, lease: Lease) -> Iterator[Bases]:
        store = self._stores.held(lease.name).find() or self._stores.held(lease.name).create()
        with store.database() as db:
            yield Bases(db, lease.id)

    def remove(self, lease: Lease, home: fs.Folder | None) -> None:
        """Take a copy that is merged, or not wanted, out of its home, and untie it."""
        if home and (ties := self.tied("id", lease.id)):
            if ties[0].mode != _ABSENT:
                # Never merged from here on: what it comes to lack wasn't deleted by its task.
                self.tie(replace(lease, mode="readonly"))
                _clear(lease, home)
            fs.remove_tree(home, homes.hidden(lease.id))
            self._give_back(lease, home)
            home.unlink(MARKER + lease.id)
            fs.sync_paths(home, {"", *(posixpath.dirname(p.home) for p in lease.runtime.paths)})
        self._forget_base(lease)
        with self._context.catalog.write(durable=False) as db:
            db.execute("DELETE FROM copies WHERE id = ?", (lease.id,))

    def is_there(self, tie: Lease, home: fs.Folder) -> bool:
        """False once someone has cleared the home out, and what is there now is another's."""
        same = tie.copy_identity in (None, _identity(tie, home))
        return bool(tie.mode == _ABSENT or same or home.stat(MARKER + tie.id))

    def disown(self, name: StoreName) -> None:
        """For an erasure: empty the store's copies, and drop whatever is written there later."""
        for tie in (each for each in self.tied("store", str(name)) if each.mode != _ABSENT):
            # Even if its home can't be found: that may have been moved, and be mounted again.
            self.tie(replace(tie, mode="readonly"))
            with tie.open_home() or nullcontext() as home:
                if home and self.is_there(tie, home):
                    _clear(tie, home)
                    fs.remove_tree(home, homes.hidden(tie.id))

    def tidy(self) -> None:
        """Finish merges that were cut off, undo mounts that were, and untie what has gone."""
        for tie in self.tied():
            with (
                suppress(*FAULTS),
                self._stores.lock(tie.name),
                tie.open_home() or nullcontext() as home,
            ):
                self.merge(tie, None, Outcome(), last=False, deletions=False)
                unfinished = home and tie.copy_identity is None and tie in self.tied("id", tie.id)
                if not self._leases.is_live(tie) and (
                    not home or (unfinished and not self._leases.is_known(tie))
                ):
                    self.remove(tie, home)

    def _give_back(self, lease: Lease, home: fs.Folder) -> None:
        if home.is_folder(own := _own(lease)):
            self.tie(replace(lease, mode=_ABSENT))
            with home.child(own) as aside:
                for place in lease.runtime.paths:
                    for path in homes.content(aside, place):
                        aside.move(path, home, path)
            fs.remove_tree(home, own)

    def _forget_base(self, lease: Lease) -> None:
        if store := self._stores.held(lease.name).with_database():
            with store.database() as db, db.write() as sql:
                sql.execute("DELETE FROM bases WHERE source = ?", (lease.id,))
                sql.execute("DELETE FROM copies WHERE id = ?", (lease.id,))


def _own(lease: Lease) -> str:
    return f".memoryd-own-{lease.id}"


def _staged_path(lease: Lease, path: str) -> str:
    """Each place is built in a folder that is named by its number."""
    place = places.place_of(lease.runtime, path)
    assert place is not None
    return f"{lease.runtime.paths.index(place)}/{places.inside(place, path)}"


def _move_in(home: fs.Folder, staged: fs.Folder, number: str, place: Place) -> None:
    with staged.child(number, create=True) as built:
        if place.is_file:
            with home.child(place.folders[0], create=True) as parent:
                for name in built.names():
                    built.publish(name, parent, name)
        else:
            staged.publish(number, home, place.home)


def _clear(lease: Lease, home: fs.Folder) -> None:
    for place in lease.runtime.paths:
        for path in homes.content(home, place):
            fs.remove_tree(home, path)


def _identity(lease: Lease, home: fs.Folder) -> str:
    """Of the copy's first folder, or else of its files."""
    for place in lease.runtime.paths:
        if not place.is_file and home.is_folder(place.home):
            with home.child(place.home) as folder:
                return folder.identity()
    files = []
    for place in (each for each in lease.runtime.paths if home.is_file(each.home)):
        with suppress(FileNotFoundError, PermissionError), home.reading(place.home) as file:
            files.append(f"{os.fstat(file.fileno()).st_ino}:{birth_ns(file.fileno())}")
    return " ".join(files)
