"""The folder `leases/`: a second record of each lease that is live, or may have files in a home.

A link leaves nothing in its home that names its store, so without this a lost catalog would give
whatever took the link's place to the next store. The files lie outside the stores' folders, since
a claim outlasts a store that is erased. They aren't synced: the catalog is, and each start makes
them agree with it.
"""

import json
import re
from contextlib import suppress
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.state.catalog import Catalog
from memoryd.host.state.context import log
from memoryd.host.state.faults import explain
from memoryd.host.state.lease import Lease, claim_on, to_json
from memoryd.host.state.outcome import Outcome
from memoryd.model import api
from memoryd.model.events import Event

FOLDER = "leases"
HAS_LEFT_FILES = "json_extract(outcome, '$.has_left_files') IS 1"
_HAS_FILE = f"(ended IS NULL OR claim NOT NULL OR {HAS_LEFT_FILES})"
_NAME = re.compile(r"[0-9a-f]{16}(\.new)?")


@dataclass(frozen=True)
class LeaseFile:
    """A lease's row, less what can name files. Its fields' names are the format."""

    lease: Lease
    ended: float | None = None
    reason: str | None = None
    claims_home: bool = True
    has_left_files: bool = False


@dataclass
class LeaseFiles:
    """Keeps the files and the catalog's rows in step. Its callers hold the catalog's lock."""

    _root: fs.Folder
    _catalog: Catalog

    def update(self, id: str) -> None:
        """Call it before the row's commit, so that a failure leaves the lease as it was."""
        if wanted := self._wanted(id):
            self._write(wanted)
        else:
            self.remove(id)

    def remove(self, name: str) -> None:
        self._root.unlink(f"{FOLDER}/{name}")

    def reconcile(self) -> None:
        """Give the catalog the rows that it has lost, and make the files agree with its rows."""
        ids = [id for (id,) in self._catalog.read(f"SELECT id FROM leases WHERE {_HAS_FILE}")]
        for name in {*self._names(), *ids}:
            try:
                if found := self._read(name):
                    self._restore(found)
                if found is None or found != self._wanted(name):
                    self.update(name)
            except OSError as error:  # The next start tries again.
                log(Event.UNREADABLE, lease=name, error=str(explain(error)))

    def _wanted(self, id: str) -> LeaseFile | None:
        sql = f"""SELECT body, ended, reason, ended IS NULL OR claim NOT NULL, {HAS_LEFT_FILES}
                  FROM leases WHERE id = ? AND {_HAS_FILE}"""
        for body, ended, reason, *flags in self._catalog.read(sql, id):
            return LeaseFile(Lease.from_json(body), ended, reason, *map(bool, flags))
        return None

    def _restore(self, file: LeaseFile) -> None:
        """A row that is still there is the later word."""
        lease = file.lease
        claim = claim_on(lease.home_identity) if file.claims_home else None
        outcome = Outcome(has_left_files=file.has_left_files).as_json()
        with self._catalog.write() as db:
            db.execute(
                """INSERT OR IGNORE INTO leases (id, store, body, ended, reason, claim, outcome)
                   VALUES (?, ?, ?, ?, ?, ?, ?)""",
                (lease.id, lease.store, lease.as_json(), file.ended, file.reason, claim, outcome),
            )

    def _names(self) -> list[str]:
        with self._root.child(FOLDER, create=True) as folder:
            return [name for name in folder.names() if _NAME.fullmatch(name)]

    def _read(self, name: str) -> LeaseFile | None:
        """None if there is no such file, or its writing was cut off."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            found = api.load(LeaseFile, json.loads(self._root.read(f"{FOLDER}/{name}")))
            if found.lease.id == name:
                return found
        return None

    def _write(self, file: LeaseFile) -> None:
        name, content = file.lease.id, [to_json(file).encode()]
        with self._root.child(FOLDER, create=True) as folder:
            try:
                folder.write(name, content, sync=False)
            except FileExistsError:
                folder.unlink(new := f"{name}.new")
                folder.write(new, content, sync=False)
                folder.move(new, folder, name, replace=True)
