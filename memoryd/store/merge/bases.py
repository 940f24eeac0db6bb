"""What a source of changes held when it was last merged."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.model import merge
from memoryd.model.groups import in_git
from memoryd.store.database import Database
from memoryd.store.files import read

HUB = "hub"
"""The source that stands for the hub. Any other is a copy's lease."""


@dataclass(frozen=True)
class Base:
    digest: str
    mode: int
    stamp: str | None = None


def small_text(folder: fs.Folder, path: str) -> bytes | None:
    content = folder.read(path, merge.MAX_SIZE + 1)
    return content if merge.is_text(content) else None


class Bases:
    def __init__(self, db: Database, source: str) -> None:
        self.db = db
        self._source = source

    def all(self) -> dict[str, Base]:
        sql = "SELECT path, digest, mode, stamp FROM bases WHERE source = ?"
        return {os.fsdecode(row[0]): Base(*row[1:]) for row in self.db.read(sql, self._source)}

    def text(self, path: str) -> bytes | None:
        sql = "SELECT text FROM bases WHERE source = ? AND path = ?"
        text: bytes | None = self.db.value(sql, self._source, os.fsencode(path))
        return text

    def set(self, path: str, base: Base, text: bytes | None) -> None:
        with self.db.write() as sql:
            values = self._source, os.fsencode(path), base.digest, base.mode, base.stamp, text
            sql.execute("REPLACE INTO bases VALUES (?, ?, ?, ?, ?, ?)", values)

    def record(self, folder: fs.Folder, source_path: str, path: str) -> None:
        """Make a file that nothing is changing the base."""
        found = folder.stat(source_path)
        base = Base(folder.digest(source_path), found.st_mode & 0o777 if found else 0o600)
        self.set(path, base, None if in_git(path) else small_text(folder, source_path))

    def changed(self, folder: fs.Folder, entries: Mapping[str, fs.Entry]) -> list[str]:
        """Those of the source's files that differ from their base. It reads only what may."""
        known, changed, stamps = self.all(), [], []
        for path, entry in entries.items():
            if (base := known.get(path)) and base.stamp == read.stamp(entry):
                continue
            with suppress(FileNotFoundError):
                trusted = read.has_reliable_stamp(entry) and not folder.has_writer(entry.path)
                mode = entry.stat.st_mode & 0o777
                if not base or (base.mode, base.digest) != (mode, folder.digest(entry.path)):
                    changed.append(path)
                elif trusted:
                    stamps.append((read.stamp(entry), self._source, os.fsencode(path)))
        with self.db.write(durable=False) as sql:
            sql.executemany("UPDATE bases SET stamp = ? WHERE source = ? AND path = ?", stamps)
        return changed

    def remove(self, paths: Collection[str]) -> None:
        with self.db.write() as sql:
            sql.executemany(
                "DELETE FROM bases WHERE source = ? AND path = ?",
                [(self._source, os.fsencode(path)) for path in paths],
            )
