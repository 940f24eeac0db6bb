"""episodic_state.json: episodes, a window on the newest, and predictions, under a digest."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from memoryd.model.api.records import Record
from memoryd.model.errors import InvalidSource
from memoryd.model.formats.fields import Parsed, at, objects
from memoryd.model.layers import StoreSettings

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


def parse(whole: dict[str, Any], now: float) -> Parsed:
    state = {key: value for key, value in whole.items() if key != "integrity_digest"}
    if state.get("schema_version") != _VERSION or state["schema_version"] is True:
        raise InvalidSource(f"only schema_version {_VERSION} of an episodic state is known.")
    if whole.get("integrity_digest") != hashlib.sha256(_canonical(state)).hexdigest():
        raise InvalidSource("its integrity_digest is wrong: it is damaged, or has been edited.")
    lists = {name: objects(state.get(name), name) for name in _LISTS}
    limits, controls = (
        objects([state.get(name)], name)[0] for name in ("configuration", "controls")
    )
    for name, capacity in _LISTS.items():
        if type(limits.get(capacity)) is not int or not 0 < limits[capacity] < 2**62:
            raise InvalidSource(f"its {capacity} must be a whole number above 0.")
        if len(lists[name]) > limits[capacity]:
            raise InvalidSource(f"it has more {name} than its own {capacity}.")
    ticks, switches = (
        limits.get("retention_ticks"),
        [controls.get(f"{n}_enabled") for n in ("read", "write")],
    )
    if not (ticks is None or (type(ticks) is int and 0 <= ticks < 2**62)) or {
        *map(type, switches)
    } != {bool}:
        raise InvalidSource("its retention_ticks or its controls are of the wrong type.")

    parsed = Parsed("episodic")
    # The window is nearly always the newest episodes, and then needs no records of its own.
    own_window = lists["working"] != lists["episodes"][-limits["working_capacity"] :]
    layers = {"episodes": "episode", "predictions": "prediction"} | (
        {"working": "working"} if own_window else {}
    )
    for name, layer in layers.items():
        for number, entry in enumerate(lists[name], 1):
            with at(f"entry {number} of {name}"):
                parsed.add(_fields(entry, layer), now)
    bounds = {"episode": limits["episode_capacity"], "prediction": limits["prediction_capacity"]}
    parsed.settings = {
        "read": switches[0],
        "write": switches[1],
        "bounds": bounds | ({"working": limits["working_capacity"]} if own_window else {}),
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


def write(found: Sequence[Record], settings: StoreSettings) -> bytes:
    """`found` are oldest first. An imported state that hasn't changed comes out byte for byte."""
    kept = settings.episodic or {}
    entries = {
        layer: [_entry(record) for record in found if record.layer == layer]
        for layer in ("episode", "prediction", "working")
    }
    rest = {"run_id": next((each.run for each in reversed(found) if each.run), None)} | kept.get(
        "rest", {}
    )
    state = rest | {
        "owner": OWNER,
        "schema_version": _VERSION,
        "configuration": rest.get("configuration", {})
        | {
            "episode_capacity": max(settings.bound("episode"), len(entries["episode"]), 1),
            "prediction_capacity": max(settings.bound("prediction"), len(entries["prediction"]), 1),
            "working_capacity": settings.window,
            "retention_ticks": settings.retention_ticks,
        },
        "controls": rest.get("controls", {})
        | {"read_enabled": settings.read, "write_enabled": settings.write},
        "episodes": entries["episode"],
        "predictions": entries["prediction"],
        "working": entries["working" if kept.get("own_window") else "episode"][-settings.window :],
    }
    return _canonical(state | {"integrity_digest": hashlib.sha256(_canonical(state)).hexdigest()})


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
