"""Comparing readings of a clock whose date may have been set back between them."""

import math

_SLACK = 30
"""For so many seconds, a request may go on noting dates after it has read the clock."""


def older(one: float, other: float, now: float) -> float:
    """A reading that is ahead of `now` is from before such a step. Infinity stands for no date."""
    low, high = (one, other) if one < other else (other, one)
    return high if low <= now < high - _SLACK < math.inf else low


def is_older(one: float, other: float, now: float) -> bool:
    return older(one, other, now) != other
