"""What a policy on secrets comes to when a lease ends."""

from collections.abc import Callable
from dataclasses import dataclass

from memoryd.host.state.context import Context
from memoryd.host.state.lease import Lease
from memoryd.host.state.leases import Leases
from memoryd.host.state.outcome import Outcome
from memoryd.model.api.changes import Decided
from memoryd.model.changes import State
from memoryd.model.events import Event
from memoryd.model.secrets import Secret
from memoryd.model.units import quoted
from memoryd.store.changes import held, secrets
from memoryd.store.changes.table import ChangeRow
from memoryd.store.database import Database
from memoryd.store.store import Store

_MOST_TOLD = 10


@dataclass
class SecretChecks:
    """Warns of the secrets in a task's change, and lets a screened change that has none go live."""

    _context: Context
    _leases: Leases
    approve: Callable[[Store, str], Decided] | None = None
    """Makes the held change with that id live."""

    def screen(self, store: Store, lease: Lease, outcome: Outcome) -> None:
        """Raises if it can't tell, and then the change stays held."""
        if not (lease.is_screened and store.has_database()) or store.trashed:
            return
        with store.database() as db:
            row = next((each for each in held.waiting(db) if each.source == lease.id), None)
            found = secrets.of_change(db, row) if row else []
        if row is None:
            return
        if found or self._context.settings.policy_of(store.name).review:
            if self._tell(lease, outcome, found, "Its change is held for that reason"):
                self._leases.emit(Event.CHANGE_HELD, lease, change=row.id)
        else:
            assert self.approve is not None
            decided = self.approve(store, row.id)
            outcome.add(decided.migration)
            outcome.warn(*decided.warnings)

    def warn(self, db: Database, lease: Lease, change: ChangeRow, outcome: Outcome) -> None:
        if self._context.settings.policy_of(lease.name).secrets == "off":
            return
        erase = f"`memoryd erase {quoted(lease.store)} --text -`"
        advice: dict[State, str] = {"live": f"It is live. Revoke it, and erase it with {erase}"}
        if not lease.is_screened:
            advice["held"] = "It isn't live, unless that change is approved"
        if what_now := advice.get(change.state):
            self._tell(lease, outcome, secrets.of_change(db, change), what_now)

    def _tell(self, lease: Lease, outcome: Outcome, found: list[Secret], advice: str) -> bool:
        """Returns whether any of it is news."""
        warnings = [f"In {lease.store}, {each}. {advice}." for each in found[:_MOST_TOLD]]
        if len(found) > _MOST_TOLD:
            warnings.append(f"In {lease.store}, so do {len(found) - _MOST_TOLD:,} more lines.")
        if is_news := not set(warnings) <= set(outcome.warnings):
            kinds = sorted({each.kind for each in found})
            self._leases.emit(Event.SUSPECT, lease, problems=[f"it saved {each}" for each in kinds])
        outcome.warn(*warnings)
        return is_news
