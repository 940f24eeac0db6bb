"""Telling what a mere reader does to a database or a repository from a change.

SQLite folds a log into its database as the last reader leaves, and rolls a crashed writer's journal
back. `git status` writes the index anew. If that counted, it would make a conflict of the other
side's real work, or bring back what that side has removed.
"""

import hashlib
import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing, suppress

from memoryd.model import git_index, groups
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.store import Store

Digests = Mapping[str, str]
Read = Callable[[str], bytes]
"""Gives the content of a path on the side that is being judged."""
_EMPTY = hashlib.sha256().hexdigest()


def as_left(
    store: Store, db: Database, group: str, old: Digests, now: Digests, read: Read
) -> Digests:
    """The old digests, with whatever a reader has done to those files on that side.

    It takes the old content, so it finds little once history no longer has that.
    """
    if groups.in_git(group):
        indexes = [p for p in old if p.endswith("/index") and now.get(p, old[p]) != old[p]]
        refreshed = [p for p in indexes if _stages_the_same(db, old[p], now[p], read(p))]
        return {**old, **{path: now[path] for path in refreshed}}
    had, has = (
        {path: digest for path, digest in side.items() if path != group and digest != _EMPTY}
        for side in (old, now)
    )
    if not (group in old and group in now and has.items() <= had.items()):
        return old
    if has == had and now[group] == old[group]:
        return now
    if not had:
        return old
    # Without its content no revert can have removed the log, so a reader did.
    return now if now[group] == (_once_read(store, db, group, old) or old[group]) else old


def _stages_the_same(db: Database, old: str, now: str, content: bytes) -> bool:
    blob = blobs.find(db, old)
    if blob is None or (before := blobs.sound_content(db, blob)) is None:
        return False
    is_that_one = hashlib.sha256(content).hexdigest() == now
    return is_that_one and git_index.meaning(before) == git_index.meaning(content)


def _once_read(store: Store, db: Database, group: str, old: Digests) -> str | None:
    """The digest that the old database has after a reader has come and gone."""
    with store.staging() as scratch:
        for path, digest in old.items():
            if (blob := blobs.find(db, digest)) is None or not blobs.is_sound(db, blob):
                return None
            scratch.write(
                name := f"old{path.removeprefix(group)}", blobs.chunks(db, blob), sync=False
            )
            with scratch.reading(name) as file:
                file.seek(max(blobs.size(db, blob) - groups.HEADER_SIZE, 0))
                if groups.names_other_files(file.read()):  # SQLite would go and delete those.
                    return None
        with suppress(sqlite3.Error):
            with closing(sqlite3.connect(scratch.join("old"))) as copy:
                copy.execute("PRAGMA synchronous = OFF")
                copy.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            return scratch.digest("old")
    return None
