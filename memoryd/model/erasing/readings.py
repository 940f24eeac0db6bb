"""Comparing readings of a clock whose date may have been set back between them."""

from collections.abc import Callable

Older = Callable[[float, float], float]
"""Picks the older of two, as `min` does if that never happened. Infinity stands for no date."""
