"""What a version of a file or a repository is known by, when its ancestry is looked up."""

import hashlib
import os
from collections.abc import Collection, Iterable
from typing import NamedTuple

from memoryd import fs
from memoryd.model import groups
from memoryd.model.changes import key_of, text_in
from memoryd.model.erasing.ancestry import Form
from memoryd.store import blobs
from memoryd.store.changes.sightings import keys
from memoryd.store.database import Database
from memoryd.store.merge.bases import Bases

_EMPTY = hashlib.sha256().hexdigest()


class Shape(NamedTuple):
    """An empty file has none, and nor has a repository with no objects."""

    path: str
    keys: frozenset[str]
    """One for a file's whole content, or one for the name of each of a repository's objects."""
    form: Form | None
    """None if the store no longer has the content."""
    is_telling: bool = True
    """Whether another with all of its keys may be it. Repositories are alike until a commit."""


def of_content(path: str, digest: str | None, chunks: Iterable[bytes] | None) -> Shape | None:
    if digest == _EMPTY:
        return None
    form: Form | None = None
    if chunks is not None:
        form = "binary" if text_in(chunks) is None else "text"
    return Shape(path, frozenset([keys.of_whole(digest)]), form)


def of_blob(db: Database, path: str, blob: int) -> Shape | None:
    return of_content(path, blobs.digest(db, blob), blobs.raw_chunks(db, blob))


def of_group(folder: fs.Folder, group: str, paths: Collection[str]) -> Shape | None:
    """A database goes by its main file."""
    if is_repository(group, paths):
        return of_repository(group, paths)
    main = group if group in paths else min(paths)
    return of_content(group, folder.digest(main), folder.chunks(main))


def of_bases(bases: Bases, among: Collection[str]) -> dict[str, Shape | None]:
    """By group, for the groups that those paths are in."""
    db, wanted = bases.db, groups.grouped(among)
    known = bases.among(None if any(map(groups.in_git, wanted)) else among)
    found: dict[str, Shape | None] = {}
    for group, paths in groups.grouped(known).items():
        if group not in wanted:
            continue
        if is_repository(group, paths):
            found[group] = of_repository(group, paths)
        else:
            blob = blobs.find(db, digest := known[group].digest)
            found[group] = of_content(group, digest, blobs.raw_chunks(db, blob) if blob else None)
    return found


def is_repository(group: str, paths: Collection[str]) -> bool:
    """A `.git` may also be a file."""
    return groups.in_git(group) and group not in paths


def of_repository(git: str, paths: Collection[str]) -> Shape | None:
    objects = frozenset(map(key_of_object, filter(groups.is_git_object, paths)))
    refs = f"{git}/refs/", f"{git}/packed-refs"
    has_commit = any(path.startswith(refs) for path in paths)
    return Shape(git, objects, "binary", has_commit) if objects else None


def key_of_object(path: str) -> str:
    return key_of(os.fsencode(path.removeprefix(groups.family_of(path))))
