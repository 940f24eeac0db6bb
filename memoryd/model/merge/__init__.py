"""Merging two versions of one memory file, in the way that suits it."""

import json

from memoryd.model.merge import entries, lines
from memoryd.model.runtimes import Runtime

MAX_SIZE = 4_000_000
"""A larger file is treated as binary."""


def is_text(content: bytes) -> bool:
    return len(content) <= MAX_SIZE and b"\0" not in content


def merge(
    runtime: Runtime, path: str, base: bytes | None, ours: bytes, theirs: bytes
) -> tuple[bytes, str | None]:
    """What should be live, and why theirs must be kept as a conflict too, if it must.

    `base` is None if the two have no common past.
    """
    if ours in (base, theirs):
        return theirs, None
    if theirs == base:
        return ours, None
    if not all(map(is_text, (base or b"", ours, theirs))) or runtime.merge == "whole":
        return ours, "the store has another version"
    if runtime.has_entries(path):
        result, clean = entries.merge(base or b"", ours, theirs, runtime.limits[path])
        return result, None if clean else "some entries are past the file's limit, or unreadable"
    if base is None:
        return ours, "the store has another version"
    result, clean = lines.merge(base, ours, theirs)
    if path.endswith(".json") and _is_json(ours) and not _is_json(result):
        return ours, "merged, it would not be JSON"
    return result, None if clean else "both sides changed the same lines"


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except (ValueError, RecursionError):
        return False
    return True
