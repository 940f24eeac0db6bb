"""Reading the lasting record of events."""

from memoryd.host.state.context import Context
from memoryd.model.api.host import EventList, ListEvents
from memoryd.model.errors import InvalidArgument
from memoryd.model.names import StoreName


def list_events(context: Context, request: ListEvents) -> EventList:
    if request.limit < 1:
        raise InvalidArgument("the limit must be at least 1.")
    store = None if request.store is None else str(StoreName.parse(request.store))
    since = 0 if request.since_seconds is None else context.clock.now() - request.since_seconds
    last = context.events.last_id()
    events = context.events.select(store, since, request.after, last, request.limit)
    following = request.after is not None
    return EventList(events, events[-1].id if following and len(events) == request.limit else last)
