"""Logging what a migration, a merge, an import or a pull did to a store."""

from collections.abc import Iterable

from memoryd.host.state.context import Context
from memoryd.model.api.host import Conflict, Migration
from memoryd.model.events import Event


def report(context: Context, event: Event, store: object, result: Migration, **who: object) -> None:
    context.emit(event, store, **who, **result.counts())
    report_kept(context, store, result.conflicts, **who)


def report_kept(context: Context, store: object, kept: Iterable[Conflict], **who: object) -> None:
    for each in kept:
        context.emit(Event.CONFLICT_KEPT, store, **who, conflict=each.id, reason=each.reason)
