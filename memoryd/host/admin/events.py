"""Reading the lasting record of events."""

import json

from memoryd.host.state.context import Context
from memoryd.model.api.host import EventList, EventRecord, ListEvents
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName
from memoryd.model.units import show_time


def list_events(context: Context, request: ListEvents) -> EventList:
    if request.limit < 1:
        raise InvalidArgument("the limit must be at least 1.")
    store = None if request.store is None else str(StoreName.parse(request.store))
    since = 0 if request.since_seconds is None else context.clock.now() - request.since_seconds
    last = context.catalog.value("SELECT max(id) FROM events") or 0
    # A follower wants the next ones, and anyone else the newest.
    following = request.after is not None
    rows = context.catalog.read(
        f"""SELECT * FROM events
            WHERE {"?1 IS NULL" if store is None else "store = ?1"} AND at >= ?2
              AND id > ?3 AND id <= ?4
            ORDER BY id {"ASC" if following else "DESC"} LIMIT ?5""",
        *(store, since, request.after or 0, last, request.limit),
    )
    events = [
        EventRecord(
            id=row["id"],
            time=show_time(row["at"]),
            event=row["event"],
            store=row["store"],
            caller=row["caller"],
            details=json.loads(row["details"]),
        )
        for row in sorted(rows, key=lambda row: row["id"])
    ]
    return EventList(events, events[-1].id if following and len(events) == request.limit else last)
