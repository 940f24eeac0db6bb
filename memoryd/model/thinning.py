"""Which snapshots a bounded history lets go of, and when a task has lost too much."""

from collections.abc import Collection, Mapping, Sequence, Set
from typing import NamedTuple

from memoryd.model.settings import HistorySettings
from memoryd.model.units import DAY, WEEK

_WORTH_A_WARNING = 100
"""Bytes. Halving less than this is an ordinary edit."""


class Point(NamedTuple):
    """A snapshot, as far as thinning needs to know it."""

    seq: int
    time: float
    precedes: Collection[str]
    """The holders that began from it."""


def expendable(
    points: Sequence[Point], current: Set[str], policy: HistorySettings
) -> tuple[list[int], list[int]]:
    """Of the points, newest first: those to drop, and those that may go in turn to save room.

    What a task began from is counted apart from other snapshots, so no flood of writes pushes it
    out. Nor does the size cap, for the `current` holders: those that run, and the latest.
    """
    safe = {points[0].seq, *(p.seq for p in points if not current.isdisjoint(p.precedes))}
    starts = [point for point in points if point.precedes]
    kept = safe | {
        point.seq for point in (*points[: policy.keep_last], *starts[: policy.keep_last])
    }
    for length, count in (DAY, policy.keep_daily), (WEEK, policy.keep_weekly):
        last_of_each = {point.time // length: point.seq for point in reversed(points)}
        kept.update(last_of_each[period] for period in sorted(last_of_each, reverse=True)[:count])
    optional = sorted(points, key=lambda point: (bool(point.precedes), point.seq))
    return (
        [point.seq for point in points if point.seq not in kept],
        [point.seq for point in optional if point.seq in kept - safe],
    )


def shrinkage(before: Mapping[str, int], after: Mapping[str, int]) -> tuple[str, int, int] | None:
    """What was emptied or more than halved, and its two sizes. The path "" is the whole store."""
    whole = "", sum(before.values()), sum(after.values())
    each = ((path, size, after[path]) for path, size in before.items() if path in after)
    for path, old, new in (whole, *each):
        if (old and not new) or (old >= _WORTH_A_WARNING and new < old / 2):
            return path, old, new
    return None
