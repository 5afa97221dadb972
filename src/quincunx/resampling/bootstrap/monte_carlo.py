"""The standard deviation that each end of an interval would have over new seeds.

Arrays here have a row for each quantity, and a column for each end.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels.intervals import columns as c
from quincunx.kernels.intervals.ends import FEWEST_BEYOND, stretch_ends
from quincunx.resampling.bootstrap.distances import PILOT
from quincunx.resampling.bootstrap.distribution import BootstrapDistribution
from quincunx.resampling.bootstrap.intervals import OUTWARD, USED, Intervals, tail_of
from quincunx.resampling.replicates import quantiles_of_sorted
from quincunx.runner import Runner
from quincunx.statistics.sums import sums_of_powers


@np.errstate(all="ignore")
def monte_carlo_errors(
    distribution: BootstrapDistribution, level: float, method: str, alternative: str
) -> list[Array]:
    """For the low ends and the high, shaped as the estimate. An end that is not used has 0."""
    tail, errors = tail_of(level, alternative), np.zeros((distribution.estimate.size, 2))
    for rows, part in Intervals(distribution, method, Runner()).sorted_parts():
        part.at(tail)
        if part.method & c.DISTANCE:
            found = _of_distances(part)
        elif part.method & c.NORMAL:
            found = _of_normal_ends(part, tail)
        else:
            found = _of_quantiles(part)
            found = _once_widened(part, found) if part.method & c.CORRECTED else found
        is_void = part.table[:, c.FLAGS, None].astype(int) & c.VOID
        errors[rows, USED[alternative]] = np.where(is_void, np.nan, found)[:, USED[alternative]]
    return [side.reshape(distribution.estimate.shape) for side in errors.T]


def _of_quantiles(intervals: Intervals) -> Array:
    from scipy.special import ndtri

    rows, table, levels = intervals.rows, intervals.table, intervals.pair(c.LEVEL)
    count, variance = table[:, c.COUNT, None], levels * (1 - levels)
    if intervals.method & c.ACCELERATED:
        # The bias correction is estimated from the same replicates, and moves the levels by this.
        share, z = table[:, c.SHARE, None], intervals.pair(c.Z)
        gain = np.exp((ndtri(share) ** 2 - z * z) / 2) * (1 + intervals.pair(c.DIVISOR) ** -2)
        shared = np.minimum(share, levels) - share * levels
        variance += gain * (gain * share * (1 - share) - 2 * shared)
    step = np.sqrt(variance / count)
    above, below = (quantiles_of_sorted(rows, levels + s) for s in (step, -step))
    errors = abs(above - below) / 2
    if (overshoots := np.minimum(levels, 1 - levels) * (count - 1) < FEWEST_BEYOND).any():
        # The most extreme of many values varies by about its distance from the next.
        least, greatest = rows[:, :1], np.take_along_axis(rows, count.astype(int) - 1, -1)
        lower, upper = (
            np.min(inward, axis=-1, keepdims=True, where=inward > 0, initial=np.inf)
            for inward in (rows - least, greatest - rows)
        )
        gaps = np.where(least == greatest, 0.0, np.where(levels < 0.5, lower, upper))
        errors = np.where(overshoots, np.fmax(errors, gaps), errors)
    return table[:, c.UNIT, None] * errors if intervals.method & c.STUDENTIZED else errors


def _once_widened(intervals: Intervals, errors: Array) -> Array:
    """The errors of corrected ends, from those of the textbook's."""
    table, ends = intervals.table, intervals.pair(c.TEXTBOOK).copy()
    # Dividing by the replicates' own deviation takes its noise out of their quantiles.
    shared = (ends - table[:, c.ESTIMATE, None]) ** 2 / (2 * table[:, c.COUNT, None])
    deviation = table[:, c.DEVIATION]
    is_rescaled = (deviation > 0) & (table[:, c.STANDARD_ERROR] / deviation > table[:, c.INFLATION])
    errors = np.where(is_rescaled[:, None], np.sqrt(abs(errors**2 - shared)), errors)
    widened = []
    for moved in (ends + errors, ends - errors):
        intervals.pair(c.TEXTBOOK)[:] = moved
        stretch_ends(0, len(table), table)
        widened.append(intervals.mended().copy())
    return abs(widened[0] - widened[1]) / 2


def _of_normal_ends(intervals: Intervals, tail: float) -> Array:
    """From the influence of one replicate on z times the spread, less the mean."""
    from scipy.special import ndtri

    errors, z = [], -OUTWARD * ndtri(tail)
    for row, error in zip(intervals.rows, intervals.table[:, c.DEVIATION]):
        finite = row[np.isfinite(row)]
        if not error > 0:
            errors.append([error, error])
            continue
        *_, third, fourth = sums_of_powers(finite / error, 4) / finite.size
        errors.append(error * np.sqrt((z * z * (fourth - 1) / 4 - z * third + 1) / finite.size))
    return np.array(errors)


def _of_distances(intervals: Intervals) -> Array:
    """From the standard error of each of the noise's three numbers, as of a normal sample."""
    table, known, ends = intervals.table, intervals.table.copy(), intervals.pair(c.END).copy()
    steps = {
        c.NOISE: known[:, c.NOISE_DEVIATION],
        c.NOISE_DEVIATION: known[:, c.NOISE_DEVIATION],  # its law has a long tail
        c.ERROR_ALONG: known[:, c.ERROR_ALONG] / np.sqrt(2),
    }
    squares = np.zeros(ends.shape)
    for column, step in steps.items():
        table[:, column] += step / np.sqrt(PILOT)
        squares += (intervals.mended() - ends) ** 2
        table[:] = known
    return np.sqrt(squares)
