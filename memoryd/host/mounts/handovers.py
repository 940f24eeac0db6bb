"""The catalog's table `handovers`: folders set aside in a home, on their way to a store."""

import json
import os
import re
import threading
from dataclasses import dataclass

from memoryd import fs
from memoryd.host.mounts import homes
from memoryd.host.state.catalog import Catalog
from memoryd.host.state.lease import Lease
from memoryd.model import api
from memoryd.model.names import StoreName
from memoryd.model.runtimes import Place

_ID = re.compile(r"-[0-9a-f]{16}-(\d+)-[0-9a-f]{8}\Z")


@dataclass(frozen=True)
class Handover:
    """Says whose a hidden folder is, whoever mounts its home next."""

    id: str
    lease: Lease
    place: Place
    set_aside: bool
    is_tasks: bool = True
    """False if it may be the next task's, so that its lines get no author."""

    @classmethod
    def new(cls, lease: Lease, place: Place, *, set_aside: bool) -> "Handover":
        """Its id names its lease and its place, so that the folder alone can stand for the row."""
        id = f"{lease.id}-{lease.places.index(place)}-{os.urandom(4).hex()}"
        return cls(id, lease, place, set_aside)

    @property
    def hidden(self) -> str:
        return homes.hidden(self.id)


class Handovers:
    """They are few and brief, so all are in memory too, and outlast a damaged catalog."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._guard = threading.Lock()
        rows = catalog.read("SELECT id, body FROM handovers")
        self._open = {id: api.load(Handover, json.loads(body)) for id, body in rows}

    def all(self) -> list[Handover]:
        with self._guard:
            return list(self._open.values())

    def of(self, name: StoreName) -> list[Handover]:
        return [each for each in self.all() if each.lease.name == name]

    def is_open(self, handover: Handover) -> bool:
        return handover.id in self._open

    def in_home(self, lease: Lease, home: fs.Folder) -> list[Handover]:
        """Those of the lease's store, with any of the lease's own that has lost its row."""
        for name in home.names():
            match = name.startswith(homes.hidden(lease.id)) and _ID.search(name)
            id = name.removeprefix(homes.hidden(""))
            if match and int(match[1]) < len(lease.places):
                known = self._open.get(id)
                if not (known and known.lease.is_in(home)):
                    self.save(Handover(id, lease, lease.places[int(match[1])], set_aside=False))
        return [each for each in self.of(lease.name) if each.lease.is_in(home)]

    def save(self, handover: Handover) -> None:
        with self._catalog.write() as db:
            values = handover.id, handover.lease.store, json.dumps(handover, default=vars)
            db.execute("REPLACE INTO handovers VALUES (?, ?, ?)", values)
        with self._guard:
            self._open[handover.id] = handover

    def save_all(self) -> None:
        with self._catalog.write():
            for handover in self.all():
                self.save(handover)

    def delete(self, handover: Handover) -> None:
        with self._guard:
            self._open.pop(handover.id, None)
        with self._catalog.write(durable=False) as db:
            db.execute("DELETE FROM handovers WHERE id = ?", (handover.id,))
