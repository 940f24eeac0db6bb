"""When a store first held anything, which tells whether another host's whole erasure is for it."""

import math
from dataclasses import dataclass
from datetime import datetime

from memoryd.model.records.layers import StoreSettings
from memoryd.store.changes import table
from memoryd.store.history import snapshots
from memoryd.store.merge import conflicts
from memoryd.store.records.table import Records
from memoryd.store.store import Store


@dataclass(frozen=True)
class FirstWrite:
    """The oldest date that anything in a store bears. It is infinite if the store is empty."""

    date: float = math.inf
    may_hide_older: bool = False


def of(store: Store) -> FirstWrite:
    dates = [entry.stat.st_ctime for entry in store.scan().files]
    dates += (conflicts.origin_of(store, f"conflicts/{id}").now for id in conflicts.ids(store))
    may_hide_older = bool(store.damaged_databases())
    if store.has_database():
        with store.database() as db:
            first = snapshots.every(db)[-1:]
            dates += [each.at for each in first] + [each.at for each in table.select(db)]
            if created := db.value("SELECT min(json_extract(data, '$.created')) FROM records"):
                dates.append(datetime.fromisoformat(created).timestamp())
            is_thinned = any(each.seq > 1 for each in first)
            has_settings = Records(db, 0).settings != StoreSettings()  # They have no date.
            may_hide_older |= is_thinned or has_settings
    return FirstWrite(min(dates, default=math.inf), may_hide_older)
