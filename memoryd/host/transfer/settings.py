"""Which of a source's bounds and switches an import takes.

A setting can destroy records at the next add, or hide them. So an import never changes one that the
store was given, and never tightens one over records that the store already has.
"""

from dataclasses import replace
from typing import Any

from memoryd.model.errors import InvalidSource
from memoryd.model.records.formats.fields import Parsed
from memoryd.model.records.layers import LAYERS
from memoryd.store.records import notes
from memoryd.store.records.table import Records

_GOVERNS = {
    "read": tuple(LAYERS),
    "write": tuple(LAYERS),
    "window": ("episode", "working"),
    "retention_ticks": ("episode",),
    "episodic": ("episode",),
}
"""The layers that each setting bears on, besides the bounds."""


def narrowed(table: Records, parsed: Parsed) -> tuple[Parsed, list[str]]:
    """The source with only the settings to take, and the names of the others that differ."""
    ours, is_configured = table.settings, notes.get(table.db, "settings") is not None
    taken: dict[str, Any] = {}
    left = []
    for layer, bound in parsed.settings.get("bounds", {}).items():
        if layer not in LAYERS:
            raise InvalidSource("the store's settings in it are damaged. Nothing was changed.")
        is_looser = bound == 0 or 0 < ours.bound(layer) <= bound
        if layer not in ours.bounds and (is_looser or not table.count(layer)):
            taken.setdefault("bounds", {})[layer] = bound
        elif bound != ours.bound(layer):
            left.append(f"the {layer} bound")
    for name, layers in _GOVERNS.items():
        if (value := parsed.settings.get(name, getattr(ours, name))) == getattr(ours, name):
            continue
        if is_configured or any(map(table.count, layers)):
            left.append(name)
        else:
            taken[name] = value
    return replace(parsed, settings=taken), left
