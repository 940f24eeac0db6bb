"""Whether a store may be pruned. One that can't be fully read never is."""

from dataclasses import dataclass

from memoryd.model.units import counted, show_duration


@dataclass(frozen=True)
class Activity:
    """What is known of a store's use."""

    last_used: float
    pinned: bool = False
    holder: str | None = None
    unreadable: str | None = None
    held: int = 0
    """How many of its changes wait for approval."""


@dataclass(frozen=True)
class Verdict:
    """Whether to prune a store, and why."""

    prune: bool
    reason: str


def judge(store: Activity, retention: float, now: float) -> Verdict:
    idle = now - store.last_used
    if store.holder:
        return Verdict(False, f"leased by {store.holder}")
    if store.pinned:
        return Verdict(False, "pinned")
    if not retention:
        return Verdict(False, "pruning is off")
    if store.unreadable:
        return Verdict(False, f"cannot read {store.unreadable}")
    if idle <= retention:
        return Verdict(False, f"used {show_duration(idle)} ago")
    if store.held:
        return Verdict(False, f"has {counted(store.held, 'held change')}")
    return Verdict(True, f"idle for {show_duration(idle)}")
