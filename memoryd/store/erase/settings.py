"""A store's settings as a location. An import keeps data of the user's in them."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from memoryd.model.erasing import settings
from memoryd.model.erasing.content import Content
from memoryd.model.erasing.text import Text
from memoryd.store.database import Database
from memoryd.store.erase.plan import Location, Plan
from memoryd.store.records import hub_queues, notes
from memoryd.store.store import Store


@dataclass
class StoredSettings(Location):
    """The store's own, and the hub's versions that are kept as bases. No other note has content."""

    covers = ("store.db/notes",)
    store: Store

    def contents(self) -> Iterator[Content]:
        with self.store.database() as db:
            versions = [*_own(db), *_hubs(db)]
        return (content for each in versions for content in settings.contents(each))

    def plan(self, plan: Plan) -> None:
        if (text := plan.selection.text) is None:
            return
        values = {b"".join(each.read()): each for each in self.contents()}
        if count := sum(plan.search("settings", each) for each in values.values()):
            plan.report("settings", None, count)
            plan.steps.append(partial(self._remove, text))

    def _remove(self, text: Text) -> None:
        with self.store.database() as db, db.write():
            own, hubs = _own(db), _hubs(db)
            left = {each: settings.without(text, each) for each in (*own, *hubs)}
            for each in own:
                notes.put(db, "settings", left[each].decode())
            if hubs:
                notes.put(db, "hub_settings", json.dumps([left[each].decode() for each in hubs]))
            shared = hub_queues.shared(db, hub_queues.SETTINGS_ID)
            for before, after in left.items():  # The hub cuts its own in the same way.
                if shared and shared.digest == hashlib.sha256(before).hexdigest():
                    hub_queues.share(db, hub_queues.SETTINGS_ID, hashlib.sha256(after).hexdigest())


def _own(db: Database) -> list[bytes]:
    saved = notes.get(db, "settings")
    return [saved.encode()] if saved else []


def _hubs(db: Database) -> list[bytes]:
    return [each.encode() for each in json.loads(notes.get(db, "hub_settings") or "[]")]
