"""The table `own_writes`: what the daemon has done to live files since the last snapshot.

A snapshot sees only the sum of all writes. Each of ours is noted here just before it is made, with
whose it is, so what is left of that sum was written by a linked task or by hand.

A linked task may overwrite ours before any snapshot has seen it. So beside such a task a second
row has the write's result on both sides, and says that this version has been live. That row is
committed and taken back together with the swap's own, so it stands only if the swap has happened.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.model.changes import Actor
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files.edit import Editor
from memoryd.store.files.read import Seen

_WAS_LIVE = "was live"
_RECORDED = Actor("recorded", _WAS_LIVE)


@dataclass(frozen=True)
class OwnWrite:
    """One replacement or removal. Its contents are blobs, or None where there is no file."""

    path: str
    actor: Actor
    before: int | None
    after: int | None
    mode: int
    id: int

    @property
    def was_live(self) -> bool:
        """Whether it is no write, and only says that its content has been in place."""
        return self.actor.cause == _WAS_LIVE


@dataclass(frozen=True)
class Result:
    """What a write that a linked task could overwrite puts in place."""

    path: str
    blob: int
    mode: int


@contextmanager
def noting(
    editor: Editor, path: str, seen: Seen | None, new: tuple[fs.Folder, str] | None
) -> Iterator[Result | None]:
    """Around putting a staged file, or nothing, where `seen` was read."""
    found = new and new[0].stat(new[1])
    is_too_large = found and found.st_size > editor.largest_kept
    if is_too_large or not (editor.actor or editor.leased):
        yield None
        return
    mode = found.st_mode & 0o777 if found else 0
    with editor.store.database() as db:
        # Only beside a linked task could a note that a power cut undoes put the blame on another.
        with db.write(durable=editor.leased and editor.actor is not None):
            after = blobs.add(db, new[0].chunks(new[1])) if new else None
            id = editor.actor and _add(db, path, editor.actor, _blob(db, seen), after, mode)
        try:
            yield Result(path, after, mode) if editor.leased and after else None
        except fs.Changed:  # After any other failure, the file itself tells whether it was made.
            with suppress(OSError), db.write(durable=False) as sql:
                sql.execute("DELETE FROM own_writes WHERE id = ?", (id,))
            raise


def vouch(db: Database, swap: str, result: Result) -> None:
    """Say that the swap of this name has put the result in place."""
    _add(db, result.path, Actor(swap, _WAS_LIVE), result.blob, result.blob, result.mode)


def retract(db: Database, swap: str) -> None:
    with db.write() as sql:
        sql.execute("DELETE FROM own_writes WHERE actor = ?", (Actor(swap, _WAS_LIVE).as_json(),))


def unrecorded(db: Database) -> list[OwnWrite]:
    """The versions that have been live, and that no snapshot has yet looked for."""
    return [each for each in every(db) if each.was_live and each.actor != _RECORDED]


def mark_recorded(db: Database, writes: Sequence[OwnWrite]) -> None:
    """The rows may have to stay, for a file that history can't read at present."""
    if rows := [(_RECORDED.as_json(), each.id) for each in writes]:
        with db.write() as sql:
            sql.executemany("UPDATE own_writes SET actor = ? WHERE id = ?", rows)


def _add(
    db: Database, path: str, actor: Actor, before: int | None, after: int | None, mode: int
) -> int | None:
    with db.write() as sql:
        return sql.execute(
            "INSERT INTO own_writes (path, actor, before, after, mode) VALUES (?, ?, ?, ?, ?)",
            (os.fsencode(path), actor.as_json(), before, after, mode),
        ).lastrowid


def _blob(db: Database, seen: Seen | None) -> int | None:
    if seen and seen.text is not None:
        return blobs.find(db, seen.digest) or blobs.put(db, seen.text)
    return blobs.find(db, seen.digest) if seen else None


def every(db: Database) -> list[OwnWrite]:
    """Oldest first."""
    rows = db.read("SELECT path, actor, before, after, mode, id FROM own_writes ORDER BY id")
    return [OwnWrite(os.fsdecode(row[0]), Actor.from_json(row[1]), *row[2:]) for row in rows]


def hand_over(db: Database, actor: Actor, others: Mapping[str, Actor]) -> None:
    """The actor's writes to these paths were made for those others."""
    rows = [(new.as_json(), os.fsencode(path), actor.as_json()) for path, new in others.items()]
    if rows:
        with db.write(durable=False) as sql:
            sql.executemany("UPDATE own_writes SET actor = ? WHERE path = ? AND actor = ?", rows)


def set_blobs(db: Database, write: OwnWrite) -> None:
    with db.write() as sql:
        values = write.before, write.after, write.id
        sql.execute("UPDATE own_writes SET before = ?, after = ? WHERE id = ?", values)


def remove(db: Database, *writes: OwnWrite) -> None:
    with db.write() as sql:
        sql.executemany("DELETE FROM own_writes WHERE id = ?", [(each.id,) for each in writes])
