"""Sharing a store's bounds and switches. They travel as one item, and merge by key."""

import json
from collections.abc import Sequence

from memoryd.model import api, records
from memoryd.model.records import settings_merge
from memoryd.model.records.layers import StoreSettings
from memoryd.model.records.settings_merge import Values
from memoryd.store.records import hub_queues, notes
from memoryd.store.records.hub_queues import SETTINGS_ID
from memoryd.store.records.table import Records
from memoryd.sync.items import RECORD, SETTINGS, Item, digest_of


def _encoded(settings: StoreSettings) -> bytes:
    return json.dumps(vars(settings)).encode()


def _decoded(content: bytes) -> StoreSettings:
    return api.load(StoreSettings, json.loads(content))


_DEFAULTS = _encoded(StoreSettings())
"""What a hub that has no such item stands for."""


class SharedSettings:
    """One store's settings, and the hub's version of them that is the next merge's base.

    The table `shared` has that version's digest. A note has its content, beside that of a push
    which may have landed. Release 0.1 wrote no such note, so the base may be unknown.
    """

    def __init__(self, table: Records) -> None:
        self._table = table
        self._db = table.db

    def _hub_digest(self) -> str | None:
        shared = hub_queues.shared(self._db, SETTINGS_ID)
        return shared.digest if shared else None

    def _noted(self) -> list[bytes]:
        return [each.encode() for each in json.loads(notes.get(self._db, "hub_settings") or "[]")]

    def _note(self, versions: Sequence[bytes]) -> None:
        notes.put(self._db, "hub_settings", json.dumps([each.decode() for each in versions]))

    def _base(self) -> bytes | None:
        digest, known = self._hub_digest(), [*self._noted(), _encoded(self._table.settings)]
        return next((each for each in (*known, _DEFAULTS) if digest_of(each) == digest), None)

    def note_base(self) -> None:
        """While the store's settings are still the hub's, a base that has no note can be saved."""
        if (base := self._base()) and base not in self._noted():
            self._note([base])

    def take(self, items: Sequence[Item], *, whole: bool) -> Values:
        """Merge the settings in, before the records. Returns the values that lost a clash."""
        content = next((each.content for each in items if each.kind == SETTINGS), None)
        if not (content or whole) or digest_of(content or _DEFAULTS) == self._hub_digest():
            return {}
        ours, theirs = self._table.settings, _decoded(content or _DEFAULTS)
        if ours == theirs:
            base = {}
        elif self._hub_digest() is None and not self._noted():
            base = self._first_base(theirs, items, whole=whole)
        elif content is None:  # The hub has lost them, which undoes nothing.
            base = settings_merge.values_of(theirs)
        elif known := self._base():
            base = settings_merge.values_of(_decoded(known))
        else:
            base = {}
        merged = settings_merge.merge(base, ours, theirs)
        self._table.configure(merged.settings)
        self._note([content or _DEFAULTS])
        hub_queues.share(self._db, SETTINGS_ID, digest_of(content or _DEFAULTS))
        return merged.overruled

    def _first_base(self, theirs: StoreSettings, items: Sequence[Item], *, whole: bool) -> Values:
        if not whole:  # It has been in step with a hub that had no settings.
            return settings_merge.values_of(StoreSettings())
        sent = (each.content for each in items if each.kind == RECORD and each.content)
        their_records = (records.from_json(each.decode()) for each in sent)
        table = self._table
        return settings_merge.first_base(table.settings, table.each(), theirs, their_records)

    def changes(self) -> list[Item]:
        content = _encoded(self._table.settings)
        if digest_of(content) == (self._hub_digest() or digest_of(_DEFAULTS)):
            return []
        return [Item(SETTINGS, b"", content)]

    def note_push(self) -> None:
        """Before a push is sent, since the settings may change again before it is closed."""
        if self.changes():
            self._note(list(filter(None, [self._base(), _encoded(self._table.settings)])))
