"""The table `bases`: what each source of changes held when it was last merged."""

import os
import sqlite3
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from memoryd import fs
from memoryd.model import merge
from memoryd.model.groups import in_git
from memoryd.store import blobs
from memoryd.store.database import Database
from memoryd.store.files import read

HUB = "hub"
"""The source that stands for the hub. Any other is a copy's lease, or a held change's id."""

REPLACING = "replacing"
"""The stamp of a database's base while the store may have a mix of the old files and the new."""

_UNTRUSTED = "?"
"""Before a stamp that is too fresh to show that the content is the same."""
_FEW = 100
_COLUMNS = "digest, mode, stamp, is_new, moved_to"


@dataclass(frozen=True)
class Base:
    """One file as it was last merged."""

    digest: str
    mode: int
    stamp: str | None = None
    """While the source's file has this stamp, it needn't be read."""
    is_new: bool = False
    """Whether the copy's task made it, so that it may be another file's new name."""
    moved_to: str | None = None
    """The store's name for it, if it was renamed there."""

    def is_of(self, entry: fs.Entry) -> bool:
        """Whether that is the very file, and has been neither moved nor copied there since."""
        return (self.stamp or "").removeprefix(_UNTRUSTED) == read.stamp(entry)


@dataclass
class Changed:
    """How a source's files compare with their bases, by path in the store."""

    paths: list[str] = field(default_factory=list)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, for each that may have changed but can't be read."""
    stayed: list[fs.Entry] = field(default_factory=list)
    """Those that are the very files of the last look."""


def small_text(folder: fs.Folder, path: str) -> bytes | None:
    content = folder.read(path, merge.MAX_SIZE + 1)
    return content if merge.is_text(content) else None


def _base(row: sqlite3.Row) -> Base:
    moved_to = row["moved_to"] and os.fsdecode(row["moved_to"])
    return Base(row["digest"], row["mode"], row["stamp"], bool(row["is_new"]), moved_to)


def sources(db: Database) -> list[str]:
    return [source for (source,) in db.read("SELECT DISTINCT source FROM bases")]


def texts(db: Database) -> set[str]:
    """The store's names for the texts that any source has."""
    sql = "SELECT DISTINCT coalesce(moved_to, path) FROM bases WHERE coalesce(blob, text) NOT NULL"
    return {os.fsdecode(path) for (path,) in db.read(sql)}


def has_text(db: Database, path: str) -> bool:
    """The same for one name."""
    sql = "SELECT 1 FROM bases WHERE coalesce(moved_to, path) = ? AND coalesce(blob, text) NOT NULL"
    return bool(db.value(sql, os.fsencode(path)))


class Bases:
    """The bases of one source, which a three-way merge compares both sides with."""

    def __init__(self, db: Database, source: str) -> None:
        self.db = db
        self.source = source

    def all(self) -> dict[str, Base]:
        sql = f"SELECT path, {_COLUMNS} FROM bases WHERE source = ?"
        return {os.fsdecode(row[0]): _base(row) for row in self.db.read(sql, self.source)}

    def among(self, paths: Collection[str] | None) -> dict[str, Base]:
        """With None, all."""
        if paths is None:
            return self.all()
        return {path: base for path in paths if (base := self.get(path))}

    def get(self, path: str) -> Base | None:
        sql = f"SELECT {_COLUMNS} FROM bases WHERE source = ? AND path = ?"
        rows = self.db.read(sql, self.source, os.fsencode(path))
        return _base(rows[0]) if rows else None

    def is_shared(self, path: str) -> bool:
        """Whether another source has the store's file too."""
        sql = "SELECT 1 FROM bases WHERE source != ? AND coalesce(moved_to, path) = ?"
        return bool(self.db.value(sql, self.source, os.fsencode(path)))

    def text(self, path: str) -> bytes | None:
        """None if it can't be merged, or is damaged. A merge then does without it."""
        blob, text = self._content(path)
        return blobs.sound_content(self.db, blob) if blob else text

    def raw_text(self, path: str) -> bytes | None:
        """Even if it is damaged, since an erasure must reach that too."""
        blob, text = self._content(path)
        return blobs.raw_content(self.db, blob) if blob else text

    def _content(self, path: str) -> tuple[int | None, bytes | None]:
        """Its blob, or in a row of format 1 its text."""
        sql = "SELECT blob, text FROM bases WHERE source = ? AND path = ?"
        rows = self.db.read(sql, self.source, os.fsencode(path))
        return (rows[0][0], rows[0][1]) if rows else (None, None)

    def set(self, path: str, base: Base, text: bytes | None) -> None:
        with self.db.write() as sql:
            blob = None if text is None else blobs.put(self.db, text)
            values = self.source, os.fsencode(path), blob, base.digest, base.mode, base.stamp
            names = base.is_new, base.moved_to and os.fsencode(base.moved_to)
            sql.execute(
                f"""REPLACE INTO bases (source, path, blob, {_COLUMNS})
                    VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
                values + names,
            )

    def redirect_others(self, old: str, new: str) -> None:
        """Tell every other source that the store's file has a new name."""
        with self.db.write() as sql:
            sql.execute(
                """UPDATE bases SET moved_to = nullif(?3, path)
                   WHERE source != ?1 AND coalesce(moved_to, path) = ?2""",
                (self.source, os.fsencode(old), os.fsencode(new)),
            )

    def record(self, folder: fs.Folder, source_path: str, path: str) -> None:
        """Make a file that nothing is changing the base."""
        found = folder.stat(source_path)
        stamp = found and _UNTRUSTED + read.stamp(fs.Entry(source_path, found))
        base = Base(folder.digest(source_path), found.st_mode & 0o777 if found else 0o600, stamp)
        self.set(path, base, None if in_git(path) else small_text(folder, source_path))

    def changed(self, folder: fs.Folder, entries: Mapping[str, fs.Entry]) -> Changed:
        """Those of the source's files that differ from their base. It reads only what may."""
        known, result, stamps = self.among(entries if len(entries) < _FEW else None), Changed(), []
        for path, entry in entries.items():
            if (base := known.get(path)) and base.is_of(entry):
                result.stayed.append(entry)
            if base and base.stamp == read.stamp(entry):
                continue
            try:
                has_writer = folder.has_writer(entry.path)
                trusted = read.has_reliable_stamp(entry) and not has_writer
                mode = entry.stat.st_mode & 0o777
                if not base or (base.mode, base.digest) != (mode, folder.digest(entry.path)):
                    result.paths.append(path)
                elif trusted and base.stamp != REPLACING:
                    stamps.append((read.stamp(entry), self.source, os.fsencode(path)))
            except PermissionError as error:
                result.unreadable[path] = error.strerror or str(error)
            except (FileNotFoundError, NotADirectoryError, fs.NotRegular):
                result.paths.append(path)  # It may be back by the time that it is copied.
        with self.db.write(durable=False) as sql:
            sql.executemany("UPDATE bases SET stamp = ? WHERE source = ? AND path = ?", stamps)
        return result

    def remove(self, paths: Collection[str]) -> None:
        with self.db.write() as sql:
            sql.executemany(
                "DELETE FROM bases WHERE source = ? AND path = ?",
                [(self.source, os.fsencode(path)) for path in paths],
            )

    def clear(self) -> None:
        with self.db.write() as sql:
            if sql.execute("DELETE FROM bases WHERE source = ?", (self.source,)).rowcount:
                blobs.tidy(self.db)
