"""Telling what a mere reader does to a database or a repository from a change.

SQLite folds a log into its database as the last reader leaves, and `git status` writes the index
anew. If that counted, it would make a conflict of the other side's real work.
"""

import hashlib
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress

from memoryd import fs
from memoryd.model import git_index, groups
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.store import Store

Digests = Mapping[str, str]
_EMPTY = hashlib.sha256().hexdigest()


def as_left(
    store: Store, db: Database, group: str, old: Digests, side: fs.Folder, now: Digests
) -> Digests:
    """The old digests, with whatever a reader has done to those files on that side.

    It takes the old content, so it finds nothing once history no longer has that.
    """
    if groups.in_git(group):
        index = f"{group}/index"
        is_refreshed = index in old and index in now and old[index] != now[index]
        if is_refreshed and _stages_the_same(db, old[index], side, index, now[index]):
            return {**old, index: now[index]}
        return old
    log = groups.log_of(group)
    has_no_new_rows = now.get(log, _EMPTY) in (_EMPTY, old.get(log))
    if not (has_no_new_rows and group in old and group in now and {*old, *now} <= {group, log}):
        return old
    if old.get(log, _EMPTY) == _EMPTY:
        return now if now[group] == old[group] else old
    return now if now != old and now[group] == _folded(store, db, group, old) else old


def _stages_the_same(db: Database, old: str, side: fs.Folder, path: str, now: str) -> bool:
    blob = blobs.find(db, old)
    if blob is None or (before := blobs.sound_content(db, blob)) is None:
        return False
    after = side.read(path, 2 * len(before) + fs.CHUNK)
    is_that_one = hashlib.sha256(after).hexdigest() == now
    return is_that_one and git_index.meaning(before) == git_index.meaning(after)


def _folded(store: Store, db: Database, group: str, old: Digests) -> str | None:
    """The digest of the old database once its log is folded into it."""
    with store.staging() as scratch:
        for path, name in (group, "old"), (groups.log_of(group), groups.log_of("old")):
            if (blob := blobs.find(db, old[path])) is None or not blobs.is_sound(db, blob):
                return None
            scratch.write(name, blobs.chunks(db, blob), sync=False)
        with suppress(sqlite3.Error):
            with closing(sqlite3.connect(scratch.join("old"))) as copy:
                copy.execute("PRAGMA synchronous = OFF")
                copy.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return scratch.digest("old")
    return None
