"""Who wrote what travels: the host that pushed an item, and the authors of a file's lines."""

import os
import socket
from collections.abc import Mapping, Sequence
from dataclasses import replace

from memoryd.model import changes, credits
from memoryd.model.changes import Actor
from memoryd.model.erasing import inside
from memoryd.store.changes import table
from memoryd.store.changes.foreign import Crediting
from memoryd.store.database import Database
from memoryd.store.files import own_writes
from memoryd.store.merge.bases import HUB, Bases
from memoryd.sync.items import FILE, Item


def signed(db: Database, items: Sequence[Item]) -> list[Item]:
    """These items of the newest snapshot, with this host's name and their lines' authors."""
    if not items:
        return []
    host, crediting = socket.gethostname(), Crediting(db)

    def authors(item: Item) -> str | None:
        if item.kind != FILE or not item.data:
            return None
        return credits.encode(crediting.of(os.fsdecode(item.key), host))

    return [replace(item, host=host, authors=authors(item)) for item in items]


class Senders:
    """The hosts whose items one pull brings. What each of them did is one change."""

    def __init__(self, db: Database, items: Sequence[Item]) -> None:
        self._db = db
        self._files = {inside(os.fsdecode(e.key)): e for e in items if e.kind == FILE}
        self.actors: Mapping[str | None, Actor] = {
            host: Actor(table.new_id(), "sync", host=host)
            for host in {None, *(each.host for each in items)}
        }

    def of_merge(self) -> Actor:
        """All files go through one merge, so that a rename is seen whole."""
        hosts = {each.host for each in self._files.values()}
        return self.actors[hosts.pop() if len(hosts) == 1 else None]

    def share_out(self) -> None:
        """Give each of the merge's writes to its host. Call it before the next snapshot."""
        merge = self.of_merge()
        actors = {path: self.actors[item.host] for path, item in self._by_local_name().items()}
        others = {path: actor for path, actor in actors.items() if actor != merge}
        own_writes.hand_over(self._db, merge, others)

    def credit_lines(self) -> None:
        """Call it after that snapshot."""
        named = self._by_local_name().items()
        sent = {path: item for path, item in named if credits.has_authors(item.authors)}
        if not sent:
            return
        crediting = Crediting(self._db)
        with self._db.write():
            for path, item in sent.items():
                lines = changes.lines_of(item.content or b"")
                crediting.adopt(path, lines, credits.decode(item.authors, len(lines)))

    def _by_local_name(self) -> dict[str, Item]:
        bases, found = Bases(self._db, HUB), {}
        for path, item in self._files.items():
            base = bases.get(path)
            found[base.moved_to if base and base.moved_to else path] = item
        return found
