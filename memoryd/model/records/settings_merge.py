"""Merging two hosts' settings for one store, key by key. Each layer's bound is a key of its own."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from memoryd.model.api.records import Record
from memoryd.model.records.layers import LAYERS, StoreSettings

Values = dict[str, Any]
"""Settings by key, such as `window` or `bounds.working`. A bound that was never set is None."""

_BOUND = "bounds."
_SAFETY: dict[str, Callable[[Any], Any]] = {
    **{f"{_BOUND}{layer}": lambda bound: bound or math.inf for layer in LAYERS},
    "retention_ticks": lambda ticks: math.inf if ticks is None else ticks,
    "window": lambda window: window,
    "write": lambda is_on: is_on,  # While it is off, what tasks add isn't stored.
    "read": lambda is_on: not is_on,  # Neither value destroys, but one shows what was hidden.
    "episodic": lambda state: (state is not None, json.dumps(state)),
}
"""Of two values that clash, the one that ranks higher here is taken, on every host alike."""


@dataclass(frozen=True)
class MergedSettings:
    """The outcome of a merge."""

    settings: StoreSettings
    overruled: Values
    """The value that wasn't taken, for each key that clashed."""


def values_of(settings: StoreSettings) -> Values:
    plain = {key: value for key, value in vars(settings).items() if key != "bounds"}
    return plain | {f"{_BOUND}{layer}": settings.bounds.get(layer) for layer in LAYERS}


def with_values(settings: StoreSettings, values: Values) -> StoreSettings:
    plain, bounds = {}, dict(settings.bounds)
    for key, value in values.items():
        if not key.startswith(_BOUND):
            plain[key] = value
        elif value is None:
            bounds.pop(key.removeprefix(_BOUND), None)
        else:
            bounds[key.removeprefix(_BOUND)] = value
    return replace(settings, **plain, bounds=bounds)


def _in_force(settings: StoreSettings) -> Values:
    return values_of(settings) | {f"{_BOUND}{layer}": settings.bound(layer) for layer in LAYERS}


def merge(base: Values, ours: StoreSettings, theirs: StoreSettings) -> MergedSettings:
    """A key that `base` lacks has no known past, so it clashes if the two sides differ."""
    our_values, their_values = values_of(ours), values_of(theirs)
    taken, overruled = {}, {}
    for key, value in our_values.items():
        if key in base and value == base[key]:
            continue
        sides = _in_force(ours)[key], _in_force(theirs)[key]
        if key in base and their_values[key] == base[key]:
            taken[key] = value
        elif sides[0] != sides[1]:
            overruled[key], taken[key] = sorted(sides, key=_SAFETY[key])
    return MergedSettings(with_values(theirs, taken), overruled)


def first_base(
    ours: StoreSettings,
    our_records: Iterable[Record],
    theirs: StoreSettings,
    their_records: Iterable[Record],
) -> Values:
    """The base of two stores that began apart: the defaults, so that what either side set stands.

    It lacks each key by which one side's setting would drop records that the other side keeps.
    """
    doubtful = _exceeded(theirs, ours, our_records) | _exceeded(ours, theirs, their_records)
    return {key: value for key, value in values_of(StoreSettings()).items() if key not in doubtful}


def _exceeded(other: StoreSettings, own: StoreSettings, held: Iterable[Record]) -> set[str]:
    """The limits that `other` has set below a store's `own`, and below what that store holds."""
    counts: Counter[str] = Counter()
    ticks: defaultdict[str | None, list[int]] = defaultdict(list)
    for record in held:
        counts[record.layer] += 1
        if record.layer == "episode" and record.tick is not None:
            ticks[record.run].append(record.tick)
    needed = {f"{_BOUND}{layer}": count for layer, count in counts.items() if layer != "scratch"}
    needed["retention_ticks"] = max((max(run) - min(run) for run in ticks.values()), default=0)
    theirs, ours, defaults = map(_in_force, (other, own, StoreSettings()))
    return {
        key
        for key, need in needed.items()
        if theirs[key] != defaults[key]
        and _SAFETY[key](theirs[key]) < min(need, _SAFETY[key](ours[key]))
    }
