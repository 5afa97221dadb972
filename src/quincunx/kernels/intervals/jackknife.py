"""What leave-one-out values say of an estimate's skew, its variance, and how well that is known."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel
from quincunx.jit.simd import absolute, select, sqrt
from quincunx.kernels.intervals.strata import END, FACTOR, FIRST, SHOWN

_ROUNDING = 8e-16  # values this near each other, relative to their size, are equal


@pointer_kernel
def jackknife_summaries(
    start: int,
    stop: int,
    values: Array,
    copies: Array,
    strata: Array,
    groups: Array,
    counts: Array,
    least_range: float,
    out: Array,
) -> None:
    """Fill ``out`` with the acceleration, standard error, degrees of freedom and inflation.

    Each row of values is cut into groups, and each group of each row is an item. ``groups`` has
    where each one's strata start. A column of ``strata`` has a stratum's first value and end, the
    factor that turns their sum of squares into a variance, and the share of that variance which
    resamples show. ``copies``, unless empty, counts the rows that each value stands for.

    Values that are not finite are skipped. Then, as where nothing varies by more than rounding or
    ``least_range`` of its size, only the acceleration is known. The rest are then those of
    `describe_strata`'s ``counts``, with a standard error of 0, or NaN if that is empty.
    """
    width, n_groups, count = strata.shape[1], groups.size - 1, out.shape[1]
    counted, stratum, means = copies.size > 0, pointer(strata, 0), np.empty(width)
    item = start
    while item < stop:
        row = item // n_groups
        group = pointer(groups, item - row * n_groups)
        x, weights = pointer(values, row * values.shape[1]), pointer(copies, 0)
        widest, largest, complete, lowest, highest = 0.0, 0.0, True, math.inf, -math.inf
        h = group[0]
        while h < group[1]:
            i, end = int(stratum[FIRST * width + h]), int(stratum[END * width + h])
            n, total, origin, low, high = 0.0, 0.0, 0.0, math.inf, -math.inf
            while i < end:
                value = x[i]
                if absolute(value) < math.inf:
                    weight = weights[i] if counted else 1.0
                    origin = select(n == 0.0, value, origin)
                    n, total = n + weight, total + weight * (value - origin)
                    low, high = select(value < low, value, low), select(value > high, value, high)
                else:
                    complete = False
                i += 1
            mean = origin + total / select(n > 1.0, n, 1.0)
            pointer(means, 0)[h] = mean
            widest = select(high - low > widest, high - low, widest)
            largest = select(absolute(mean) > largest, absolute(mean), largest)
            lowest, highest = (
                select(low < lowest, low, lowest),
                select(high > highest, high, highest),
            )
            h += 1

        squares, cubes, shown, noise, most_df = 0.0, 0.0, 0.0, 0.0, 0.0
        variance = np.float64(0.0)  # so that 0/0 is NaN without compilation too
        h = group[0]
        is_lost = complete & (highest - lowest < least_range * absolute(lowest))
        while h < group[1]:
            i, end = int(stratum[FIRST * width + h]), int(stratum[END * width + h])
            mean, n, second, third, fourth = pointer(means, 0)[h], 0.0, 0.0, 0.0, 0.0
            while i < end:
                if absolute(x[i]) < math.inf:
                    weight, u = weights[i] if counted else 1.0, (mean - x[i]) / widest
                    square = weight * u * u
                    n, second = n + weight, second + square
                    third, fourth = third + square * u, fourth + square * u * u
                i += 1
            if n > 1.0:
                shrink, part = (n - 1.0) / n, stratum[FACTOR * width + h] * second
                squares += second * (shrink * shrink)
                cubes += third * (shrink * shrink * shrink)
                variance, shown = variance + part, shown + part * stratum[SHOWN * width + h]
                # The usual bias-corrected excess kurtosis, but never below a normal's.
                plain = n * (fourth / second) / second - 3.0
                kurtosis = ((n + 1.0) * plain + 6.0) * (n - 1.0) / ((n - 2.0) * (n - 3.0))
                kurtosis = select((n >= 4.0) & (kurtosis > 0.0), kurtosis, 0.0)
                df = 2.0 / (2.0 / (n - 1.0) + kurtosis / n)
                noise, most_df = noise + part * part / (df + 2.0), most_df + df
            h += 1

        varies = (_ROUNDING * largest < widest) & (widest < math.inf) & (is_lost == 0)
        known = select(varies & complete & (shown > 0.0), 1.0, math.nan)
        # Welch's (1947) form of Satterthwaite's rule, as a squared estimate runs high.
        df = variance * variance / noise - 2.0
        own = pointer(out, item)
        own[0] = select(varies, cubes / (6.0 * squares * sqrt(squares)), 0.0)
        own[count] = known * widest * sqrt(variance)
        own[2 * count] = known * select(most_df < df, most_df, df)
        own[3 * count] = known * sqrt(variance / shown)
        if counts.size:
            by_counts = pointer(counts, item - row * n_groups)
            if math.isnan(own[2 * count] + by_counts[0]):
                own[count], own[2 * count], own[3 * count] = 0.0, by_counts[0], by_counts[n_groups]
        item += 1
