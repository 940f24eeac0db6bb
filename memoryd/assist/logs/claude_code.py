"""Claude Code's `projects/*/*.jsonl`. Qwen Code's logs have the same form."""

from collections.abc import Iterator
from typing import Any

from memoryd.assist.logs.flags import is_on

_NOT_SPOKEN = (
    *("isMeta", "isSidechain", "isCompactSummary", "isVisibleInTranscriptOnly"),
    *("isApiErrorMessage", "parent_tool_use_id"),
)


def is_its(entry: dict[str, Any]) -> bool:
    return entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)


def messages(entries: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for entry in entries:
        if any(map(is_on, map(entry.get, _NOT_SPOKEN))) or entry.get("promptSource") == "system":
            continue
        when, attached = {"timestamp": entry.get("timestamp")}, entry.get("attachment")
        if is_its(entry) and entry["message"].get("model") != "<synthetic>":
            yield entry["message"] | when
        elif isinstance(attached, dict) and attached.get("commandMode") == "prompt":
            yield {"role": "user", "content": attached.get("prompt")} | when  # Typed as it worked.
        elif "role" in entry:
            yield entry
