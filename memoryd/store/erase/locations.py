"""Removing a path or a text from the places where one store keeps memory."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from memoryd import fs
from memoryd.model import records
from memoryd.model.api.admin import Erasure
from memoryd.model.erasing import goes_with, is_within
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import Text
from memoryd.model.formats import format_of
from memoryd.model.groups import in_git
from memoryd.model.runtimes import Runtime
from memoryd.store.database import Database
from memoryd.store.files import edit
from memoryd.store.history import blobs
from memoryd.store.merge import conflicts
from memoryd.store.merge.bases import HUB, Bases
from memoryd.store.records.table import Records
from memoryd.store.store import Scan, Store

_MOST_REWRITTEN = 256_000_000


@dataclass
class Scrub:
    """Exactly one of `path` and `text` is given. With `dry_run` it only reports."""

    store: Store
    runtime: Runtime
    path: str | None
    text: Text | None
    dry_run: bool
    erased: list[Erasure] = field(default_factory=list)
    stuck: list[str] = field(default_factory=list)
    """Matches that can't be removed, each with the reason."""
    not_reached: list[str] = field(default_factory=list)

    def report(self, place: str, path: str | None, count: int) -> None:
        if count:
            self.erased.append(Erasure(str(self.store.name), place, path, count))

    def folder(self, place: str, folder: fs.Folder) -> None:
        """A folder laid out like `files/`."""
        scan = Scan.of(folder)
        for path, cause in scan.unreadable.items():
            if self.text or self._has_path(path) or is_within(self.path or "", path):
                self.stuck.append(f"{folder.join(path)} can't be read ({cause})")
        before = len(self.erased)
        if self.text:
            for entry in scan.entries:
                with suppress(FileNotFoundError):
                    self._remove_text(place, folder, entry, self.text)
        else:
            doomed = [entry for entry in scan.entries if self._has_path(entry.path)]
            for entry in doomed:
                self.report(place, entry.path, int(not entry.is_folder))
                if not self.dry_run:
                    fs.remove_tree(folder, entry.path)
        if not self.dry_run:
            touched = [each.path or "" for each in self.erased[before:]]
            edit.sync_parents(folder, [*touched, self.path or ""])
        if any(".git/" in entry.path for entry in scan.entries):  # A bare repository too.
            self.not_reached.append(f"what git has packed or committed in {folder.path}")

    def _has_path(self, path: str) -> bool:
        """The path itself, and the backups and temporary files that may hold its content."""
        assert self.path is not None
        if path in (f"{name}.lock" for name in self.runtime.locked):
            return False
        (folder, name), wanted = os.path.split(path), os.path.dirname(self.path)
        temporary = folder == wanted and name.startswith(".") and self.runtime.ignores(path)
        return goes_with(path, self.path) or temporary

    def _remove_text(self, place: str, folder: fs.Folder, entry: fs.Entry, text: Text) -> None:
        path, shown = entry.path, folder.join(entry.path)
        if text.is_in_string(f"{path}\n{folder.link_target(path) or ''}"):
            self.stuck.append(f"{shown} has it in its name")
        if not entry.is_file:
            return
        try:
            if not text.is_in(Content(path, partial(folder.chunks, path))):
                return
        except PermissionError:
            self.stuck.append(f"{shown} can't be read")
            return
        cut = None
        if entry.stat.st_size <= _MOST_REWRITTEN and not in_git(path):
            cut = self._cut(path, folder.read(path), text)
        if cut is None and not self.runtime.ignores(path):
            self.stuck.append(f"{shown} holds it, and isn't plain text")
            return
        self.report(place, path, cut[1] if cut else 1)
        if self.dry_run:
            return
        if cut is None:
            folder.unlink(path)
            return
        with self.store.staging() as staged:
            staged.write("file", [cut[0]], mode=entry.stat.st_mode)
            edit.move_into_place(staged, "file", folder, path, replace=True)

    def _cut(self, path: str, content: bytes, text: Text) -> tuple[bytes, int] | None:
        cut = format_of(self.runtime, path, content).cut(content, text)
        return (cut.content, cut.count) if cut else None

    def conflicts(self) -> None:
        with self.store.folder() as top:
            for holder, content in conflicts.content_folders(top):
                with top.child(content) as folder:
                    self.folder("conflicts", folder)
                    emptied = not any(entry.is_file for entry in Scan.of(folder).entries)
                if emptied and not self.dry_run:
                    with self.store.staging() as staged:
                        top.publish(holder, staged, "gone")

    def set_aside_databases(self) -> None:
        """A damaged database can't be searched or edited, so it goes whole."""
        for name in self.store.damaged_databases():
            self.report("damaged database", name, 1)
        if not self.dry_run:
            drop_damaged_databases(self.store)

    def merge_bases(self, db: Database) -> None:
        """Those of copies go, since an erasure drops the copies. The hub's are cut like files."""
        self.report("copies", None, db.value("SELECT count(*) FROM copies"))
        if self.dry_run:
            return
        with db.write() as sql:
            sql.execute("DELETE FROM bases WHERE source != ?", [HUB])
            sql.execute("DELETE FROM debts")
            sql.execute("DELETE FROM outgoing")
            sql.execute("UPDATE copies SET lease = json_set(lease, '$.mode', 'readonly')")
            # The next pull is of the whole store, in case the hub has sound versions of what went.
            restart = "json_set(value, '$.head', -1, '$.push', NULL)"
            sql.execute(f"UPDATE notes SET value = {restart} WHERE key = ?", [HUB])
            bases, text = Bases(db, HUB), self.text
            for path, base in bases.all().items():
                if text.is_in_string(path) if text else self._has_path(path):
                    bases.remove([path])
                elif text and text.is_in(Content.of(content := bases.text(path) or b"")):
                    left, _ = self._cut(path, content, text) or (b"", 0)
                    bases.set(path, replace(base, digest=hashlib.sha256(left).hexdigest()), left)

    def records(self, table: Records) -> None:
        """A record that holds the text goes whole; so does an excerpt, or an earlier revision."""
        db, text = table.db, self.text

        found = list(filter(text.is_in_record, table.each())) if text else []
        whole = [each for each in found if text and text.is_in_record(replace(each, excerpt=None))]
        earlier = [
            (id, revision)
            for id, revision, data in (db.read("SELECT * FROM revisions") if text else ())
            if text and text.is_in_record(records.from_json(data))
        ]
        self.report("records", None, len(whole))
        self.report("excerpts", None, len(found) - len(whole))
        self.report("revisions", None, len(earlier))
        if self.dry_run:
            return
        with db.write() as sql:
            sql.executemany("DELETE FROM revisions WHERE id = ? AND revision = ?", earlier)
            sql.executemany("DELETE FROM records WHERE id = ?", [[each.id] for each in whole])
            for each in whole:  # The hub scrubs its own, and a tombstone would carry the id.
                sql.execute("DELETE FROM outbox WHERE id = ?", [each.id])
                sql.execute("DELETE FROM shared WHERE id = ?", [each.id])
            for each in found:
                cut = records.to_json(replace(each, excerpt=None))
                sql.execute("UPDATE records SET data = ? WHERE id = ?", (cut, each.id))
            for id, reply in db.read("SELECT id, reply FROM requests") if text else ():
                replied = json.loads(reply)
                ids = [each.get("id") or "" for each in replied.get("results", [replied])]
                if text and any(
                    text.is_in_string(own) for each in ids for own in records.own_id(each)
                ):
                    sql.execute("DELETE FROM requests WHERE id = ?", [id])
            sql.execute("DELETE FROM texts")  # The next search reads the files again.

    def history(self, db: Database) -> None:
        counts: dict[str, int] = {}
        matches: dict[int, bool] = {}
        doomed: set[int] = set()
        with db.write() as sql:
            for raw, since, blob in db.read("SELECT path, since, blob FROM versions"):
                path, text = os.fsdecode(raw), self.text
                whole = text.is_in_string(path) if text else self._has_path(path)
                if text and not whole and blob not in matches:
                    matches[blob] = text.is_in(Content(path, partial(blobs.raw_chunks, db, blob)))
                if not (whole or matches.get(blob)):
                    continue
                if not text:
                    doomed.add(blob)
                counts[path] = counts.get(path, 0) + 1
                if self.dry_run:
                    continue
                cut = None
                if text and not whole and not in_git(path):
                    content = b"".join(blobs.raw_chunks(db, blob))
                    cut = self._cut(path, content, text)
                if cut:
                    sql.execute(
                        "UPDATE versions SET blob = ?, stamp = NULL WHERE path = ? AND since = ?",
                        (blobs.add(db, [cut[0]]), raw, since),
                    )
                else:
                    sql.execute("DELETE FROM versions WHERE path = ? AND since = ?", (raw, since))
            self._other_names(db, doomed)
            if not self.dry_run:
                self._gaps(db)
                blobs.drop_unused(db)
        for path, count in counts.items():
            self.report("history", path, count)

    def _other_names(self, db: Database, doomed: set[int]) -> None:
        """A file that was renamed or copied has the same content under another path."""
        rows = db.read(
            "SELECT DISTINCT path, blob FROM versions JOIN blobs ON id = blob WHERE size"
        )
        others = {os.fsdecode(raw) for raw, blob in rows if blob in doomed}
        self.not_reached += [
            f"the same content as {path}, which needs its own --path"
            for path in sorted(others)
            if not self._has_path(path)
        ]

    def _gaps(self, db: Database) -> None:
        """Snapshots also name the files that they don't cover."""
        matches = self.text.is_in_string if self.text else self._has_path
        with db.write() as sql:
            for seq, gaps in db.read("SELECT seq, not_covered FROM snapshots"):
                left = {path: why for path, why in json.loads(gaps).items() if not matches(path)}
                sql.execute(
                    "UPDATE snapshots SET not_covered = ? WHERE seq = ?", (json.dumps(left), seq)
                )


def drop_damaged_databases(store: Store) -> None:
    with store.folder() as top:
        for name in store.damaged_databases():
            top.unlink(name)
        top.sync()
