"""Quantiles of replicates, by selection. NaN fails every comparison, so it is never counted."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import keep_apart, pointer, pointer_kernel, pointer_routine

# A replicate ties with the estimate if it is this near, relative to the quartiles' distance and
# to the estimate itself: they are then equal but for rounding.
_TIE, _LAST_DIGITS = 1e-6, 2e-15
_LANES, _ONE = 64, np.uint64(1)


@pointer_routine
def count_below(x: Any, size: int, strict: float, loose: float) -> tuple[int, int]:
    """How many values are below ``strict``, and how many are at most ``loose``."""
    keep_apart()
    less, at_most, i = 0, 0, 0
    while i < size:
        less += x[i] < strict
        at_most += x[i] <= loose
        i += 1
    return less, at_most


@pointer_routine
def select(x: Any, size: int, position: float, pivot: float, work: Any) -> float:
    """The value at a position in the sorted order, interpolated as NumPy does, allowing infinities.

    This is Hoare's selection. Each round counts the values on each side of the pivot, and copies
    the side that holds the position into ``work``. Any first pivot gives the same answer; one
    just inside a tail leaves little for the other rounds.
    """
    keep_apart()
    first = int(position)
    share = position - first
    second = first + (share > 0.0)
    if pivot != pivot:
        pivot = 0.0
    while True:
        less, at_most = count_below(x, size, pivot, pivot)
        if second < less:
            sign = 1.0
        elif first >= at_most:
            sign, first, second = -1.0, first - at_most, second - at_most
        else:
            break
        kept, i, bound = 0, 0, sign * pivot
        while i + _LANES <= size:
            chosen = simd.to_bits(simd.load(x, i, _LANES) * sign < bound)
            while chosen:
                work[kept] = x[i + np.intp(simd.count_bits(~chosen & (chosen - _ONE)))]
                kept, chosen = kept + 1, chosen & (chosen - _ONE)
            i += _LANES
        while i < size:
            value = x[i]
            work[kept] = value
            kept += sign * value < bound
            i += 1
        x, size, pivot = work, kept, work[kept >> 1]
    # Each neighbour of the position is the pivot, or the value nearest to it on that side.
    low, high, i = pivot, pivot, 0
    if first < less or second >= at_most:
        below, above = -math.inf, math.inf
        while i < size:
            below = simd.select((x[i] < pivot) & (x[i] > below), x[i], below)
            above = simd.select((x[i] > pivot) & (x[i] < above), x[i], above)
            i += 1
        low = simd.select(first < less, below, pivot)
        high = simd.select(second >= at_most, above, pivot)
    return interpolate(low, high, share)


@pointer_routine
def interpolate(low: float, high: float, share: float) -> float:
    return simd.select((low == high) | (low == -math.inf), low, low + share * (high - low))


@pointer_routine
def quantile(
    x: Any, size: int, count: float, level: float, guess: float, work: Any, is_sorted: bool
) -> float:
    """Of the ``count`` values that are not NaN. ``guess`` is the first pivot."""
    if count == 0.0:
        return math.nan
    position = simd.select(level < 1.0, simd.select(level > 0.0, level, 0.0), 1.0) * (count - 1.0)
    if is_sorted:
        first = int(position)
        return interpolate(x[first], x[first + (position > first)], position - first)
    return select(x, size, position, guess, work)


@pointer_routine
def share_below(x: Any, size: int, count: int, estimate: float, spread: float, work: Any) -> float:
    """The share of the values that lie below the estimate, with ties counted half.

    ``spread`` is at least the quartiles' distance, which is needed only if it could change a count.
    """
    near = _LAST_DIGITS * simd.absolute(estimate)
    counts = count_below(x, size, estimate - near, estimate + near)
    far = near + _TIE * spread
    widest = count_below(x, size, estimate - far, estimate + far)
    if counts[0] - counts[1] != widest[0] - widest[1]:
        width = select(x, size, 1.0 * (3 * count >> 2), estimate, work)
        width -= select(x, size, 1.0 * (count >> 2), estimate, work)
        near += _TIE * simd.select(width < math.inf, width, 0.0)
        counts = count_below(x, size, estimate - near, estimate + near)
    return (counts[0] + counts[1]) / (2.0 * count)


@pointer_kernel
def row_quantiles(start: int, stop: int, rows: Array, levels: Array) -> None:
    """Replace each row's levels by its quantiles there. The rows must be sorted."""
    size, width = rows.shape[1], levels.shape[1]
    for row in range(start, stop):
        x, own = pointer(rows, row * size), pointer(levels, row * width)
        count = 1.0 * count_below(x, size, math.inf, math.inf)[1]
        for column in range(width):
            own[column] = quantile(x, size, count, own[column], 0.0, x, True)
