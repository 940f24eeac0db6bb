"""Logging what a migration, a merge, an import, a pull, a restore or a revert did to a store."""

from collections.abc import Iterable

from memoryd.host.state.context import Context
from memoryd.model.api.host import Conflict, Migration
from memoryd.model.events import Event
from memoryd.store.changes.reverting.aside import Kept
from memoryd.store.database import Database
from memoryd.store.store import Store


def report(context: Context, event: Event, store: object, result: Migration, **who: object) -> None:
    context.emit(event, store, **who, **result.counts())
    report_kept(context, store, result.conflicts, **who)


def report_kept(context: Context, store: object, kept: Iterable[Conflict], **who: object) -> None:
    for each in kept:
        context.emit(Event.CONFLICT_KEPT, store, **who, conflict=each.id, reason=each.reason)


def keep_and_report(context: Context, store: Store, db: Database, kept: Kept) -> str:
    """Returns the warning for the reply."""
    conflict = kept.as_conflict(store, db, context.clock.now())
    report_kept(context, store.name, [conflict])
    command = f"memoryd conflicts show {store.name} {conflict.id}"
    return f"{kept.warning}, so it is kept as a conflict. See `{command}`."
