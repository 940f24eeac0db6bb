"""What sets the layers apart, and each store's bounds and switches."""

from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from memoryd.model.api.records import Configure
from memoryd.model.errors import InvalidArgument, InvalidSource


@dataclass(frozen=True)
class Rules:
    """What one layer requires of its records, and how many it holds by default."""

    bound: int
    drops_oldest: bool = True
    """When it is full. If not, the add is refused."""
    keyed: bool = False
    needs: tuple[str, ...] = ()
    searched: bool = True
    """When a search names no layer."""


LAYERS = {
    "fact": Rules(0, drops_oldest=False, keyed=True),
    "working": Rules(100),
    "scratch": Rules(100, keyed=True, needs=("key",), searched=False),
    "episode": Rules(100_000),
    "prediction": Rules(128, needs=("target_tick",), searched=False),
}
RECALLED = 8
MOST_REVISIONS = 100


@dataclass(frozen=True)
class StoreSettings:
    """One store's switches and limits for its records."""

    read: bool = True
    write: bool = True
    bounds: dict[str, int] = field(default_factory=dict)
    window: int = 16
    retention_ticks: int | None = None
    episodic: dict[str, Any] | None = None
    """What an imported episodic state had besides, so that it exports the same."""

    def bound(self, layer: str) -> int:
        return self.bounds.get(layer, LAYERS[layer].bound)

    def changed(self, request: Configure) -> "StoreSettings":
        for layer, bound in (request.bounds or {}).items():
            if layer not in LAYERS or not 0 <= bound < 2**62:
                raise InvalidArgument(f"a bound is 0 or more, for one of: {', '.join(LAYERS)}.")
        is_window_bad = request.window is not None and request.window < 1
        is_retention_bad = request.retention_ticks is not None and request.retention_ticks < -1
        if is_window_bad or is_retention_bad:
            raise InvalidArgument("the window is 1 or more, and the retention 0 or more, or -1.")
        names = "read", "write", "window", "retention_ticks"
        given = {name: value for name in names if (value := getattr(request, name)) is not None}
        if request.retention_ticks == -1:
            given["retention_ticks"] = None
        return replace(self, **given, bounds=self.bounds | (request.bounds or {}))


def checked_settings(given: object) -> dict[str, Any]:
    """A store's settings as an archive has them."""
    if given is None:
        return {}
    try:
        return vars(TypeAdapter(StoreSettings).validate_python(given))
    except ValidationError:
        raise InvalidSource(
            "the store's settings in it are damaged. Nothing was changed."
        ) from None
