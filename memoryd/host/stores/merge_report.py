"""Logging what a migration, a merge, an import or a pull did to a store."""

from memoryd.host.state.context import Context
from memoryd.model.api.host import Migration
from memoryd.model.events import Event


def report(context: Context, event: Event, store: object, result: Migration, **who: object) -> None:
    context.emit(event, store, **who, **result.counts())
    for each in result.conflicts:
        context.emit(Event.CONFLICT_KEPT, store, **who, conflict=each.id, reason=each.reason)
