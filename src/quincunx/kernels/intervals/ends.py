"""The ends of every kind of interval, and what is wrong with them, for the table of `columns`.

The corrected interval is BCa or the percentile interval, widened to hold its level. Redrawing n
units shows only (n - 1)/n of their variance, and the textbook intervals take that variance as
known, as a z interval does. The correction widens them by the ratio of a trustworthy standard error
to the replicates' own, and by Student's t over z. See Hesterberg (2015), What teachers should know
about the bootstrap, The American Statistician 69, 371-386.
"""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import keep_small, pointer, pointer_kernel, pointer_routine
from quincunx.jit.simd import absolute, select
from quincunx.jit.special import ndtr, ndtri, stdtrit
from quincunx.kernels.intervals import columns as c
from quincunx.kernels.intervals.selection import count_below, quantile, share_below

# With fewer replicates than this expected beyond an end, it is just the most extreme of them.
FEWEST_BEYOND = 0.5
# Reading further into the replicates' tails widens an interval without leaving the values that the
# statistic can take. But the tails of few units end early, so beyond this factor (that of nine
# rows at 95%) the ends are stretched instead, and with fewer than nine from the start.
_MOST_BY_QUANTILES, _LEAST_DF_BY_QUANTILES = 1.25, 7.5
_NEAR_THE_MEDIAN = 0.4999  # t over z is 0/0 at the median, and flat around it
_LEAST_DIVISOR = 1e-9  # past the pole of BCa's correction, the end is the most extreme replicate
_USUAL_Z = 1.96
_GROSS_BIAS = 3.0  # standard deviations, which is about where BCa gives out
_ROUNDING = 1e-12  # a bias below this share of the estimate is none
_FEWEST_TO_JUDGE = 20  # so many replicates all fall on one side by chance twice in a million
_MOST_QUARTILE_GAP = 3.0  # no quartiles lie more than √8 standard deviations apart
_INWARDS = 0.7  # this share of an end's z falls inside it, unless the replicates are very skewed


@pointer_routine
def _examine(x: Any, size: int, q: Any, method: int, work: Any) -> None:
    """Fill in the count, the share, and the flags that hold at every level.

    For BCa an estimate is astray when the bias correction alone takes a 95% interval past every
    replicate: of 9,999, when under 0.2% lie on one side of it.
    """
    estimate, bias, failures = q[c.ESTIMATE], absolute(q[c.BIAS]), q[c.N_UNDEFINED] > 0.0
    count = count_below(x, size, math.inf, math.inf)[1]
    is_far = bias > _GROSS_BIAS * q[c.UNIT]
    if method & c.ACCELERATED:
        spread = select(failures | (size < 2), math.inf, _MOST_QUARTILE_GAP * q[c.DEVIATION])
        share, least = share_below(x, size, count, estimate, spread, work), 0.5 / count
        is_far = absolute(ndtri(share)) > 0.5 * (_USUAL_Z - ndtri(0.5 / size))
        q[c.SHARE] = select(share < least, least, select(share > 1.0 - least, 1.0 - least, share))
    is_judged = (size >= _FEWEST_TO_JUDGE) & (method & c.DISTANCE == 0)
    astray = is_far & is_judged & (bias > _ROUNDING * absolute(estimate))
    unknown = math.isnan(q[c.DF] + q[c.STANDARD_ERROR])
    few_trials = (q[c.TRIALS] > 0.0) | (q[c.LEAST_TRIALS] < math.inf)
    still = (q[c.DEVIATION] == 0.0) & ((few_trials | unknown) == 0)
    void = math.isnan(estimate) | unknown | astray & (method & (c.ACCELERATED | c.CORRECTED) > 0)
    q[c.COUNT] = count
    q[c.FLAGS] = (
        c.NO_ESTIMATE * math.isnan(estimate)
        + c.FAILURES * failures
        + c.STILL * still
        + c.ASTRAY * astray
        + c.VOID * void
        + c.FEW_TRIALS * (few_trials & (void == 0))
    )


@pointer_routine
def _stretched(q: Any, side: int) -> float:
    """The textbook's end moved away from the estimate by the factor, and never inwards."""
    estimate, end, factor = q[c.ESTIMATE], q[c.TEXTBOOK + side], q[c.FACTOR + side]
    low, high, step = q[c.LOW], q[c.HIGH], end - estimate
    moved = estimate + factor * step
    if (low > -math.inf) | (high < math.inf):
        # The change in log((x - low) / (high - x)), in a form that allows infinite bounds.
        below, above = 1.0 / (estimate - low), 1.0 / (high - estimate)
        change = factor * (np.log1p(step * below) - np.log1p(-step * above))
        curved = estimate + np.expm1(change) / (below + above * np.exp(change))
        moved = select(curved == curved, curved, moved)
        moved = select(moved < low, low, select(moved > high, high, moved))
    return select((2 * side - 1) * (moved - end) > 0.0, moved, end)


@pointer_kernel
def interval_ends(
    start: int, stop: int, rows: Array, table: Array, method: int, sides: int, is_sorted: bool
) -> None:
    """Fill in each row's ends at its tails. ``sides`` has a bit for each end that is used.

    The rows hold replicates, or studentized pivots. A table can be filled again with other tails.
    """
    keep_small()
    size = rows.shape[1]
    room = np.empty(size)
    row = start
    while row < stop:
        x, q, work = pointer(rows, row * size), pointer(table, row * c.WIDTH), pointer(room, 0)
        if q[c.COUNT] < 0.0:
            _examine(x, size, q, method, work)
        flags, count = int(q[c.FLAGS]), q[c.COUNT]
        estimate, unit = q[c.ESTIMATE], q[c.UNIT]
        side, t_over_z = np.intp(0), 1.0
        while side < 2:
            tail, outward, factor = q[c.TAIL + side], 2.0 * side - 1.0, 1.0
            if method & c.CORRECTED:
                outer = select(tail < _NEAR_THE_MEDIAN, tail, _NEAR_THE_MEDIAN)
                z = ndtri(outer)
                if (side == 0) | (tail != q[c.TAIL]):
                    t_over_z = stdtrit(q[c.DF], outer) / z
                ratio = select(unit > 0.0, q[c.STANDARD_ERROR] / unit, 0.0)
                factor = select(ratio > q[c.INFLATION], ratio, q[c.INFLATION]) * t_over_z
                if q[c.BY_QUANTILES] > 0.0:
                    part = select(q[c.DF] > _LEAST_DF_BY_QUANTILES, _MOST_BY_QUANTILES, 1.0)
                    part = select(factor < part, factor, part)
                    tail, factor = select(tail < 0.5, ndtr(part * z), tail), factor / part
            z = -outward * ndtri(tail)
            if method & (c.NORMAL | c.DISTANCE):
                end = estimate - q[c.BIAS] + z * unit
            else:
                is_reflected = method & c.REFLECTED > 0
                level = select((side == 0) != is_reflected, tail, 1.0 - tail)
                if method & c.ACCELERATED:  # Efron (1987)
                    bias = ndtri(q[c.SHARE])
                    divisor = 1.0 - q[c.ACCELERATION] * (bias + z)
                    q[c.DIVISOR + side] = select(divisor < _LEAST_DIVISOR, _LEAST_DIVISOR, divisor)
                    z = bias + (bias + z) * (1.0 / q[c.DIVISOR + side])
                    level = ndtr(z)
                guess = select(is_reflected, -_INWARDS, _INWARDS) * z
                is_pivot = method & c.STUDENTIZED > 0
                guess = select(is_pivot, guess, estimate + q[c.BIAS] + guess * unit)
                end = quantile(x, size, count, level, guess, work, is_sorted)
                reflected = select(is_pivot, estimate - unit * end, 2.0 * estimate - end)
                end = select(is_reflected, reflected, end)
                q[c.LEVEL + side], q[c.Z + side] = level, z
                beyond = select(level < 0.5, level, 1.0 - level) * (count - 1.0)
                is_seen = (sides >> side & 1 > 0) & (unit != 0.0) & (q[c.TRIALS] == 0.0)
                flags |= c.EXTREME * (is_seen & (beyond < FEWEST_BEYOND))
            q[c.TEXTBOOK + side], q[c.FACTOR + side] = end, factor
            if method & c.CORRECTED:
                end = _stretched(q, side)
            end = select(flags & c.VOID > 0, math.nan, end)
            flags |= c.NO_END * (
                (end != end) & (sides >> side & 1 > 0) & (method & c.CORRECTED > 0)
            )
            q[c.END + side] = end
            side += 1
        q[c.FAULTS] = flags & (c.VOID - 1)
        row += 1


@pointer_kernel
def stretch_ends(start: int, stop: int, table: Array) -> None:
    """Fill in the corrected ends again, from other textbook ends."""
    for row in range(start, stop):
        q = pointer(table, row * c.WIDTH)
        for side in range(2):
            q[c.END + side] = _stretched(q, side)
