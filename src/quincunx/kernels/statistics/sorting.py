"""Orders and windows of ranks for many rows, which NumPy would sort on one thread."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine
from quincunx.kernels.intervals.selection import count_below, select

_LANES = 8
_MOVES = 8  # for each value, after which insertion gives up


@pointer_routine
def _sum_between(x: Any, size: int, low: float, high: float) -> float:
    """That of the values strictly between two."""
    lanes, whole = simd.splat(0.0, _LANES), size - size % _LANES
    for i in range(0, whole, _LANES):
        values = simd.load(x, i, _LANES)
        lanes = lanes + simd.select((values > low) & (values < high), values, 0.0)
    total = simd.total(lanes)
    for i in range(whole, size):
        total += x[i] if low < x[i] < high else 0.0
    return float(total)


@pointer_kernel
def select_windows(start: int, stop: int, rows: Array, windows: Array, means: Array) -> None:
    """Each row's mean over each window of ranks, which is one rank wide or has whole ends.

    Rows are alike, so one's order statistics are good first pivots for the next.
    """
    n = rows.shape[1]
    work, pivots = np.empty(n), np.empty((len(windows), 2))
    for w in range(len(windows)):
        pivots[w, 0] = pivots[w, 1] = math.nan
    for row in range(start, stop):
        x, spare = pointer(rows, row * n), pointer(work, 0)
        is_whole = count_below(x, n, math.inf, math.inf)[1] == n
        for w in range(len(windows)):
            low, high, mean = windows[w, 0], windows[w, 1], math.nan
            if is_whole:
                mean = least = pivots[w, 0] = select(x, n, low, pivots[w, 0], spare)
            if is_whole and high - low > 1.5:
                most = pivots[w, 1] = select(x, n, high - 1.0, pivots[w, 1], spare)
                if least < most:
                    below, through = count_below(x, n, most, least)
                    ends = least * (through - low) + most * (high - below)
                    mean = (_sum_between(x, n, least, most) + ends) / (high - low)
            means[w, row] = mean
    work[0] = 0.0  # keeps it alive for its pointer


@pointer_kernel
def sort_rows(start: int, stop: int, rows: Array, bits: int, orders: Array, failed: Array) -> None:
    """The order of each row, unless its values are not finite or crowd into little of their range.

    A value's place in that range, cut to two digits of so many ``bits``, never falls as it rises.
    So a radix sort by those leaves the values nearly in order, and insertion finishes.
    """
    n, radix = rows.shape[1], 1 << bits
    memory, ordered = np.empty(2 * n + 2 * radix, np.int64), np.empty(n)
    keys, moved, lows = pointer(memory, 0), pointer(memory, n), pointer(memory, 2 * n)
    highs, values = pointer(lows, radix), pointer(ordered, 0)
    for row in range(start, stop):
        x, order = pointer(rows, row * n), pointer(orders, row * n)
        least, most = simd.load(x, n - _LANES, _LANES), simd.load(x, n - _LANES, _LANES)
        for i in range(0, n - _LANES, _LANES):
            some = simd.load(x, i, _LANES)
            least, most = (
                simd.select(some < least, some, least),
                simd.select(some > most, some, most),
            )
        low, high = math.inf, -math.inf
        for lane in range(_LANES):
            low, high = min(low, simd.lane_of(least, lane)), max(high, simd.lane_of(most, lane))
        scale = (radix * radix - 1) / (high - low)
        failed[row] = not 0 < scale < math.inf or count_below(x, n, high, high)[1] < n
        if failed[row]:
            continue
        for i in range(2 * radix):
            lows[i] = 0
        for i in range(n):
            key = np.int64((x[i] - low) * scale)
            keys[i] = key << 32 | i
            lows[key & radix - 1] += 1
            highs[key >> bits] += 1
        before = under = 0
        for i in range(radix):
            before, lows[i], under, highs[i] = before + lows[i], before, under + highs[i], under
        for i in range(n):
            place = pointer(lows, keys[i] >> 32 & radix - 1)
            moved[place[0]], place[0] = keys[i], place[0] + 1
        for i in range(n):
            place = pointer(highs, moved[i] >> 32 + bits)
            order[place[0]], place[0] = moved[i] & 2**32 - 1, place[0] + 1
        moves = _MOVES * n
        for i in range(n):
            own, at = order[i], i
            while at and values[at - 1] > x[own] and moves:
                values[at], order[at], at, moves = values[at - 1], order[at - 1], at - 1, moves - 1
            values[at], order[at] = x[own], own
        failed[row] = moves == 0
    ordered[0] = memory[0]  # keeps them alive for their pointers
