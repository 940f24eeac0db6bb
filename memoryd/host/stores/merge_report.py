"""What became of a home's memories, gathered for a reply."""

from dataclasses import dataclass, field

from memoryd.host.state.context import Context
from memoryd.model.api.host import Migration
from memoryd.model.events import Event


@dataclass
class Outcome:
    migration: Migration | None = None
    warnings: list[str] = field(default_factory=list)
    created: bool = False
    restored: bool = False
    has_shrunk: bool = False

    def add(self, more: Migration) -> None:
        so_far = self.migration or Migration()
        self.migration = Migration(
            **{key: value + getattr(more, key) for key, value in vars(so_far).items()}
        )


def report(context: Context, event: Event, store: object, result: Migration, **who: object) -> None:
    context.emit(event, store, **who, **result.counts())
    for each in result.conflicts:
        context.emit(Event.CONFLICT_KEPT, store, **who, conflict=each.id, reason=each.reason)
