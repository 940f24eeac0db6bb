"""What a version of a file, a database or a repository is known by, to look up its ancestry."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import NamedTuple

from memoryd import fs
from memoryd.model import groups
from memoryd.model.changes import key_of, text_in
from memoryd.model.erasing.ancestry import Form
from memoryd.store import blobs
from memoryd.store.changes import authors
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database
from memoryd.store.merge.bases import Bases

INODE = "inode "
_EMPTY = keys.of_whole(hashlib.sha256().hexdigest())


class Shape(NamedTuple):
    """An empty file has none."""

    path: str
    parts: frozenset[str]
    """The keys of a file's content and its log's, or of the names of a repository's objects."""
    form: Form | None
    """None if the store no longer has the content."""
    is_telling: bool = True
    """Whether another with all of its parts may be it. Repositories are alike until a commit."""

    @property
    def key(self) -> str:
        return key_of("".join(sorted(self.parts)).encode())


def of_inode(path: str, identity: str) -> Shape:
    """For what history doesn't cover."""
    return Shape(path, frozenset([INODE + key_of(identity.encode())]), "unread")


def is_of_inode(parts: Iterable[str]) -> bool:
    return any(part.startswith(INODE) for part in parts)


class Content(NamedTuple):
    """One file, which is read only if need be. It has no chunks if the store has lost those."""

    digest: Callable[[], str | None]
    chunks: Callable[[], Iterable[bytes] | None]


def in_folder(folder: fs.Folder, paths: Iterable[str]) -> dict[str, Content]:
    return {e: Content(partial(folder.digest, e), partial(folder.chunks, e)) for e in paths}


def in_blobs(db: Database, found: Mapping[str, int]) -> dict[str, Content]:
    return {
        path: Content(partial(blobs.digest, db, blob), partial(blobs.raw_chunks, db, blob))
        for path, blob in found.items()
    }


def live_blobs(db: Database, among: Collection[str]) -> dict[str, int]:
    """Of the last snapshot, in the groups that those paths may be in."""
    families, tracked = set(map(groups.family_of, among)), authors.tracked(db, _wanted(among))
    return {p: e.blob for p, e in tracked.items() if e and groups.family_of(p) in families}


def in_bases(bases: Bases, among: Collection[str]) -> dict[str, Content]:
    """The same for a source."""

    def chunks(digest: str) -> Iterable[bytes] | None:
        blob = blobs.find(bases.db, digest)
        return blobs.raw_chunks(bases.db, blob) if blob else None

    families = set(map(groups.family_of, among))
    return {
        path: Content(partial(str, base.digest), partial(chunks, base.digest))
        for path, base in bases.among(_wanted(among)).items()
        if groups.family_of(path) in families
    }


def _wanted(paths: Collection[str]) -> set[str] | None:
    return None if any(map(groups.in_git, paths)) else groups.with_families(paths)


def of(files: Mapping[str, Content]) -> dict[str, Shape]:
    """By group."""
    members = defaultdict(list)
    for path in files:
        members[_group_of(path, files)].append(path)
    found = (
        _of_file(group, paths, files) if group in files else _of_repository(group, paths)
        for group, paths in members.items()
    )
    return {each.path: each for each in found if each.parts}


def _group_of(path: str, files: Mapping[str, Content]) -> str:
    owner = groups.owner_of(path)
    if groups.in_git(path) or owner == path:
        return owner
    if owner not in files:
        return path
    chunks = files[owner].chunks()
    return owner if chunks is None or groups.is_database(next(iter(chunks), b"")) else path


def _of_file(main: str, paths: Collection[str], files: Mapping[str, Content]) -> Shape:
    """A database's log counts, since the main files of new ones are all alike."""
    parts = {keys.of_whole(files[e].digest()) for e in paths if e != groups.index_of(main)}
    form: Form | None = None
    if (chunks := files[main].chunks()) is not None:
        form = "binary" if text_in(chunks) is None else "text"
    return Shape(main, frozenset(parts - {_EMPTY}), form)


def _of_repository(git: str, paths: Collection[str]) -> Shape:
    """Until it has an object, its HEAD stands for one."""
    objects = list(filter(groups.is_git_object, paths))
    refs = f"{git}/refs/", f"{git}/packed-refs"
    has_commit = bool(objects) and any(path.startswith(refs) for path in paths)
    names = objects or {f"{git}/HEAD"}.intersection(paths)
    return Shape(git, frozenset(map(key_of_object, names)), "binary", has_commit)


def key_of_object(path: str) -> str:
    return key_of(os.fsencode(path.removeprefix(groups.family_of(path))))
