"""episodic_state.json: episodes, a window on the newest, and predictions, under a digest."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidSource
from memoryd.model.records.formats.fields import Parsed, at, objects
from memoryd.model.records.layers import StoreSettings

OWNER = "memory.layer"
_VERSION = 1
_LISTS = {
    "episodes": "episode_capacity",
    "working": "working_capacity",
    "predictions": "prediction_capacity",
}
_COMMON = {
    "episode_id": "episode",
    "run_id": "run",
    "source": "source",
    "tick": "tick",
    "uncertainty": "uncertainty",
}
_BODY = {"observation": "observation", "executed_action": "action", "result": "result"}
_PREDICTION = {
    "predicted_state": "body",
    "actual_state": "actual",
    "error": "error",
    "target_tick": "target_tick",
}


def _canonical(state: dict[str, Any]) -> bytes:
    return json.dumps(state, sort_keys=True, separators=(",", ":")).encode()


def _digest(state: dict[str, Any]) -> str:
    return hashlib.sha256(_canonical(state)).hexdigest()


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and least <= value < 2**62


def parse(whole: dict[str, Any], now: float) -> Parsed:
    state = {key: value for key, value in whole.items() if key != "integrity_digest"}
    if state.get("schema_version") != _VERSION or state["schema_version"] is True:
        raise InvalidSource(f"only schema_version {_VERSION} of an episodic state is known.")
    if whole.get("integrity_digest") != _digest(state):
        raise InvalidSource("its integrity_digest is wrong: it is damaged, or has been edited.")
    lists = {name: objects(state.get(name), name) for name in _LISTS}
    (limits,) = objects([state.get("configuration")], "configuration")
    (controls,) = objects([state.get("controls")], "controls")
    for name, capacity in _LISTS.items():
        if not _is_count(limits.get(capacity), 1):
            raise InvalidSource(f"its {capacity} must be a whole number above 0.")
        if len(lists[name]) > limits[capacity]:
            raise InvalidSource(f"it has more {name} than its own {capacity}.")
    ticks = limits.get("retention_ticks")
    switches = {name: controls.get(f"{name}_enabled") for name in ("read", "write")}
    has_switches = all(isinstance(each, bool) for each in switches.values())
    if not has_switches or not (ticks is None or _is_count(ticks, 0)):
        raise InvalidSource("its retention_ticks or its controls are of the wrong type.")

    parsed = Parsed("episodic")
    # The window is nearly always the newest episodes, and then needs no records of its own.
    own_window = lists["working"] != lists["episodes"][-limits["working_capacity"] :]
    layers = {"episodes": "episode", "predictions": "prediction"}
    bounds = {"episode": limits["episode_capacity"], "prediction": limits["prediction_capacity"]}
    if own_window:
        layers["working"], bounds["working"] = "working", limits["working_capacity"]
    for name, layer in layers.items():
        for number, entry in enumerate(lists[name], 1):
            with at(f"entry {number} of {name}"):
                parsed.add(_fields(entry, layer), now)
    parsed.settings = switches | {
        "bounds": bounds,
        "window": limits["working_capacity"],
        "retention_ticks": ticks,
        "episodic": {
            "own_window": own_window,
            "rest": {k: v for k, v in state.items() if k not in _LISTS},
        },
    }
    return parsed


def _fields(entry: dict[str, Any], layer: str) -> dict[str, Any]:
    names = _COMMON | (_PREDICTION if layer == "prediction" else {})
    values = {ours: entry.get(theirs) for theirs, ours in names.items()}
    if layer != "prediction":
        values["body"] = {ours: entry.get(theirs) for theirs, ours in _BODY.items()}
        if isinstance(observation := entry.get("observation"), dict):
            values["modality"] = observation.get("modality")
        names = names | _BODY
    extra = {key: value for key, value in entry.items() if key not in names}
    return values | {"layer": layer, "extra": extra or None}


def held(found: Sequence[Record], settings: StoreSettings) -> list[Record]:
    """Those that a state has a place for. Most states' window is just their newest episodes."""
    has_own_window = (settings.episodic or {}).get("own_window")
    working = [each for each in found if each.layer == "working" and has_own_window]
    others = [each for each in found if each.layer in ("episode", "prediction")]
    return working[-settings.window :] + others


def write(found: Sequence[Record], settings: StoreSettings) -> bytes:
    """`found` are oldest first. An imported state that hasn't changed comes out byte for byte."""
    kept = settings.episodic or {}
    entries = {
        layer: [_entry(record) for record in found if record.layer == layer]
        for layer in ("episode", "prediction", "working")
    }
    last_run = next((each.run for each in reversed(found) if each.run), None)
    rest = {"run_id": last_run} | kept.get("rest", {})
    limits = {
        "episode_capacity": max(settings.bound("episode"), len(entries["episode"]), 1),
        "prediction_capacity": max(settings.bound("prediction"), len(entries["prediction"]), 1),
        "working_capacity": settings.window,
        "retention_ticks": settings.retention_ticks,
    }
    controls = {"read_enabled": settings.read, "write_enabled": settings.write}
    state = rest | {
        "owner": OWNER,
        "schema_version": _VERSION,
        "configuration": rest.get("configuration", {}) | limits,
        "controls": rest.get("controls", {}) | controls,
        "episodes": entries["episode"],
        "predictions": entries["prediction"],
        "working": entries["working" if kept.get("own_window") else "episode"][-settings.window :],
    }
    return _canonical(state | {"integrity_digest": _digest(state)})


def _entry(record: Record) -> dict[str, Any]:
    names = _COMMON | (_PREDICTION if record.layer == "prediction" else {})
    entry = {theirs: getattr(record, ours) for theirs, ours in names.items()}
    if record.layer != "prediction":
        body = record.body
        if not (isinstance(body, dict) and "observation" in body and record.text is None):
            payload = {"text": record.text, "body": body}
            body = {"observation": {"modality": record.modality or "text", "payload": payload}}
        entry |= {theirs: body.get(ours) for theirs, ours in _BODY.items()}
    return (record.extra if isinstance(record.extra, dict) else {}) | entry
