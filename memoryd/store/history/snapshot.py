"""Taking a snapshot of a store's files."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from memoryd import fs
from memoryd.model import groups
from memoryd.model.settings import HistorySettings
from memoryd.model.units import show_size
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files import read, repositories
from memoryd.store.history import overwritten, snapshots, versions
from memoryd.store.history.read import History
from memoryd.store.history.snapshots import Cause
from memoryd.store.history.versions import Tree, Version
from memoryd.store.store import Scan

BEFORE_RESTORE = "before restore"
_TOO_LARGE = "Larger than history.max_file_size"
_GIT_TRIES = 5


class Taken(NamedTuple):
    """What a look has come to, whether or not it found a change."""

    at: float
    """By when it had read every file. Nothing in it is newer, which an erasure relies on."""
    not_covered: dict[str, str]
    is_reliable: bool
    """Whether files with the same stamps need no second look."""


class _Reader:
    """Works out the versions of the live files, reading only those that may have changed."""

    def __init__(
        self, history: History, files: fs.Folder, policy: HistorySettings, scope: set[str] | None
    ) -> None:
        self._history = history
        self._db = history.db
        self._files = files
        self._limit = policy.max_file_size
        self._databases: set[str] = set()
        self.head = history.head()
        self.old = history.tree(self.head, scope)
        self.new: dict[str, Version] = {}
        self.not_covered: dict[str, str] = {}
        self.stale: list[str] = []
        """The files that may have been written since the last look."""

    def read(
        self,
        entries: Sequence[fs.Entry],
        unreadable: dict[str, str],
        is_wanted: Callable[[str], bool],
    ) -> None:
        for path, cause in unreadable.items():
            self._leave_out(path, cause)
        for entry in entries:  # Before any of such a repository is stored in vain.
            if entry.stat.st_size > self._limit and groups.in_git(entry.path):
                self._leave_out(entry.path, self._too_large())
        self._read_all(entries)
        touched = set(map(groups.family_of, [*self.stale, *(self.old.keys() - self.new.keys())]))
        for git, listed in repositories.by_repository(entries).items():
            if git in touched and git not in self.not_covered:
                self._read_until_it_rests(git, listed, is_wanted)
        # What we couldn't look at isn't gone: its last known version stands.
        now, then = read.header_of(self._files), self._history.header_of(self.old)
        for gap in self.not_covered:
            self.new = {p: v for p, v in self.new.items() if not groups.covers(gap, p, now)}
            last = {p: v for p, v in self.old.items() if groups.covers(gap, p, now, then)}
            self.new = last | self.new

    def _leave_out(self, path: str, cause: str) -> None:
        """Part of a repository is of no use, and restoring it would break the rest."""
        self.not_covered[groups.group_of(path)] = cause

    def _too_large(self) -> str:
        return f"{_TOO_LARGE} ({show_size(self._limit)})"

    def _read_all(self, entries: Iterable[fs.Entry]) -> None:
        stale = []
        for entry in entries:
            if (known := self.old.get(entry.path)) and known.stamp == read.stamp(entry):
                self.new[entry.path] = known
            else:
                stale.append(entry.path)
        self.stale += stale
        for path in stale:
            if groups.in_git(path) and groups.group_of(path) in self.not_covered:
                continue
            database = read.database_at(self._files, path)
            try:
                self._read(path, database)
            except (fs.Changed, fs.TooLarge, PermissionError) as error:
                self._leave_out(database or path, error.strerror or "unreadable")

    def _read_until_it_rests(
        self, git: str, listed: list[fs.Entry], is_wanted: Callable[[str], bool]
    ) -> None:
        """Or a restore, or another host, could get refs without their objects."""
        for _ in range(_GIT_TRIES):
            if (now := repositories.relisted(self._files, git, listed, is_wanted)) is None:
                return
            changed = {path for path, _ in read.versions(listed) ^ read.versions(now)}
            for path in changed:
                self.new.pop(path, None)
            self._read_all(entry for entry in now if entry.path in changed)
            listed = now
        self.not_covered[git] = repositories.CHANGING

    def _read(self, path: str, database: str | None) -> None:
        if database is None:
            taken = read.read_file(self._files, path, self._version)
        elif database in self._databases:
            return
        else:
            self._databases.add(database)
            taken = read.read_database(self._files, database, self._version)
            for each in database, *groups.sidecar_names(database):
                self.new.pop(each, None)
        self.new |= {entry.path: version for entry, version in taken}

    def _version(self, entry: fs.Entry) -> Version:
        files, size = self._files, entry.stat.st_size
        if size > self._limit:
            raise fs.TooLarge(self._too_large())
        # A writer may have it mapped, and then it can change with no new ctime.
        trusted = read.has_reliable_stamp(entry) and not files.has_writer(entry.path)
        blob = blobs.add(self._db, files.chunks(entry.path, size))
        return Version(
            blob, entry.stat.st_mode & 0o777, size, read.stamp(entry) if trusted else None
        )


def take(
    history: History,
    files: fs.Folder,
    scan: Scan,
    cause: Cause,
    policy: HistorySettings,
    is_wanted: Callable[[str], bool],
    now: Callable[[], float],
) -> Taken:
    """Record the scan's entries, which are all files, if they have changed."""
    with history.db.write():
        reader = _Reader(history, files, policy, scan.scope)
        reader.read(scan.entries, scan.unreadable, is_wanted)
        at, old, new, head = now(), reader.old, reader.new, reader.head
        written, changed = _differences(old, new)
        restamped = {p: v.stamp for p, v in new.items() if p in old and v.stamp != old[p].stamp}
        versions.set_stamps(history.db, restamped)
        # So that a release also makes durable what the agent itself never synced. That includes
        # a file written anew with the same content, and at the end one that history can't hold.
        touched = {*written, *(p for p in reader.stale if p in new or cause.name == "release")}
        fs.sync_files(files, touched)
        fs.sync_paths(files, {top for p in (*touched, *changed) for top in _folders_above(p)})
        for lost in (between := overwritten.versions_between(history.db, old, new, scan.scope)):
            tree = overwritten.with_versions(history.db, new, lost)
            gaps = {path: why for path, why in reader.not_covered.items() if path not in lost}
            _add(history.db, cause, at, gaps, old, tree)
            old = tree
        if between or changed or reader.not_covered != (head.not_covered if head else {}):
            _add(history.db, cause, at, reader.not_covered, old, new)
        else:
            blobs.tidy(history.db)
    is_reliable = not reader.not_covered and all(v.stamp for v in new.values())
    return Taken(at, reader.not_covered, is_reliable)


def _differences(old: Tree, new: Tree) -> tuple[list[str], list[str]]:
    """The paths that were written, and those together with the ones that have gone."""
    written = [path for path, version in new.items() if not version.is_like(old.get(path))]
    return written, [*written, *(old.keys() - new.keys())]


def _add(
    db: Database, cause: Cause, at: float, not_covered: Mapping[str, str], old: Tree, new: Tree
) -> None:
    written, changed = _differences(old, new)
    seq = snapshots.add(db, cause, at, not_covered, len(changed))
    versions.record(db, seq, changed, {path: new[path] for path in written})


def _folders_above(path: str) -> list[str]:
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts))]


def no_longer_too_large(before: Mapping[str, str], now: Mapping[str, str]) -> set[str]:
    """Of the files that one snapshot didn't cover and the next, those that have shrunk or gone."""
    large = (path for path, why in before.items() if why.startswith(_TOO_LARGE))
    return {path for path in large if path not in now and not groups.in_git(path)}
