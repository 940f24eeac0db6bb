"""Merging the hub's records into a store's by their ids and keys, and finding those to push."""

from memoryd.model import records
from memoryd.model.api.records import Record
from memoryd.model.records.layers import LAYERS
from memoryd.store.records import hub_queues
from memoryd.store.records.table import EVEN_EXPIRED, Records
from memoryd.sync.items import RECORD, Item, digest_of

_BATCH, _BATCH_BYTES = 5000, 8_000_000
"""The most records in one push."""


def _encoded(record: Record | None) -> bytes | None:
    return records.to_json(record).encode() if record else None


def _say_the_same(one: Record, other: Record) -> bool:
    is_alike = records.essence(one, timed=False) == records.essence(other, timed=False)
    return is_alike and one.expires == other.expires


class SharedRecords:
    """One copy's records, against what it last had from the hub."""

    def __init__(self, table: Records) -> None:
        self._table = table
        self._db = table.db

    def digest_at_hub(self, id: str) -> str | None:
        shared = hub_queues.shared(self._db, id)
        return shared.digest if shared else None

    def remove_scratch(self, item: Item) -> Record | None:
        """Remove and return the scratch value that has the id of a record that is new to us."""
        id = item.key.decode()
        ours = self._table.by_id(id, EVEN_EXPIRED)
        if ours is None or ours.layer != "scratch" or self.digest_at_hub(id):
            return None
        self._table.delete(id)
        return ours

    def take(self, item: Item) -> Record | None:
        """The hub's side of a clash goes live, unless we forgot it. Returns the other side."""
        id, table = item.key.decode(), self._table
        base, digest = self.digest_at_hub(id), digest_of(item.content or None)
        if digest == base:
            return None
        theirs = records.from_json(item.content.decode()) if item.content else None
        ours = table.by_id(id, EVEN_EXPIRED)
        if ours and ours.layer == "scratch":  # It took the id after we forgot that record.
            hub_queues.share(self._db, id, digest, theirs.expires if theirs else None)
            return theirs
        is_queued = hub_queues.is_queued(self._db, id)
        is_ours_new = is_queued and base != digest_of(_encoded(ours))
        forgotten = is_ours_new and ours is None and not self._has_expired(id)
        hub_queues.share(self._db, id, digest, theirs.expires if theirs else None)
        if forgotten:
            return theirs
        lost = ours if is_ours_new else None
        if theirs is None:
            table.delete(id)
        else:
            table.put(theirs, digest=records.repeat_digest(theirs))
        hub_queues.dequeue(self._db, id)
        return None if lost and theirs and _say_the_same(lost, theirs) else lost

    def remove_same_key(self, id: str) -> Record | None:
        """Remove our other record with the same key as the hub's. Returns it, if they clash."""
        table = self._table
        theirs = table.by_id(id, EVEN_EXPIRED)
        if theirs is None or not LAYERS[theirs.layer].keyed:
            return None
        same_key = table.by_key(theirs.layer, "", theirs.key, EVEN_EXPIRED)
        if (other := next((each for each in same_key if each.id != id), None)) is None:
            return None
        if theirs.expires and theirs.expires <= table.moment:  # It was only fetched again.
            table.delete(id)
            return None
        table.delete(other.id)
        return None if _say_the_same(other, theirs) else other

    def _has_expired(self, id: str) -> bool:
        """Then our clock deleted it, and that decides nothing for other hosts."""
        shared = hub_queues.shared(self._db, id)
        return bool(shared and shared.expires and shared.expires <= self._table.moment)

    def changes(self) -> list[Item]:
        items: list[Item] = []
        while not items and (rows := hub_queues.queued(self._db, _BATCH, _BATCH_BYTES)):
            with self._db.write(durable=False):
                for id, data, expires in rows:
                    if data is None and self._has_expired(id):
                        hub_queues.share(self._db, id, None)
                    content = None if data is None else data.encode()
                    if digest_of(content) == self.digest_at_hub(id):
                        hub_queues.dequeue(self._db, id)
                    else:
                        items.append(Item(RECORD, id.encode(), content, expires=expires))
        return items
