"""The corrected interval of a distance, such as the Kolmogorov-Smirnov statistic or chi-square.

Noise adds to a distance, and again to its replicates, so no quantile of those ever reaches a true
distance of 0. The noise itself is imitated well: it is how far resamples lie from the data. So the
interval holds the true distances which, with that noise, could have given the estimate.
"""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.pointers import pointer, pointer_kernel, pointer_routine
from quincunx.jit.simd import select, sqrt
from quincunx.jit.special import gammainc, gammaincc, log_ndtr, ndtr, stdtrit
from quincunx.jit.vector_math import at_least, at_most
from quincunx.kernels.intervals import columns as c
from quincunx.kernels.intervals.proportions import reaching_unseen_rows

_HALVINGS = 40
_FAR = 40.0  # standard deviations beyond which no tail is a float
_GUMBEL_DEVIATION = math.pi / math.sqrt(6)


@pointer_routine
def _of_widest_gap(q: Any, side: int, z: float) -> float:
    """A gap exceeds the true one by at most the widest noise, which is about Gumbel's.

    It falls short by at most the noise at the one place where the true gap is widest.
    """
    step = z * q[c.ERROR_ALONG]
    if side == 0:
        gumbel = (-np.log(-log_ndtr(z)) - np.euler_gamma) / _GUMBEL_DEVIATION
        step = -at_least(q[c.NOISE] + q[c.NOISE_DEVIATION] * gumbel, step)
    return q[c.ESTIMATE] + q[c.INFLATION] * step


@pointer_routine
def _rising(own: float, at_zero: float, share: float) -> float:
    return own + share * at_least(at_zero - own, 0.0)


@pointer_routine
def _of_squared_length(q: Any, side: int, z: float) -> float:
    """Invert the gamma law with the right mean and variance (Patnaik 1949), by bisection.

    Empty cells and groups that do not overlap show no noise, though a weaker association would
    have it. So as the distance falls to 0, the noise rises to that of the null's chi-square.
    """
    estimate, tail, null_df = q[c.ESTIMATE], ndtr(-z), q[c.NULL_DF]
    scale, error = q[c.INFLATION] * q[c.INFLATION], q[c.INFLATION] * q[c.ERROR_ALONG]
    deviation, length = scale * q[c.NOISE_DEVIATION], sqrt(estimate)
    inner, outer = 0.0, length + _FAR * error
    for _ in range(_HALVINGS):
        middle = (inner + outer) / 2.0
        square = middle * middle
        share = select(middle < length, 1.0 - square / estimate, 0.0)
        mean = square + _rising(scale * q[c.NOISE], null_df, share)
        variance = 4.0 * square * _rising(error * error, 1.0, share)
        rate = mean / (variance + _rising(deviation * deviation, 2.0 * null_df, share))
        if side == 0:
            is_short = gammaincc(mean * rate, estimate * rate) < tail
        else:
            is_short = gammainc(mean * rate, estimate * rate) > tail
        inner, outer = select(is_short, middle, inner), select(is_short, outer, middle)
    # An estimate below its own noise would otherwise rule out every distance.
    end = at_least(side * z * error, inner)
    return end * end


@pointer_kernel
def distance_ends(start: int, stop: int, table: Array) -> None:
    """Fill in the ends of the rows that have an interval."""
    for row in range(start, stop):
        q = pointer(table, row * c.WIDTH)
        if int(q[c.FLAGS]) & c.VOID:
            continue
        for side in range(2):
            z = -stdtrit(q[c.DF], q[c.TAIL + side])
            if q[c.DISTANCE_POWER] == 1.0:
                end = _of_widest_gap(q, side, z)
            else:
                end = _of_squared_length(q, side, z)
            end = reaching_unseen_rows(q, side, end)
            q[c.END + side] = at_most(at_least(end, q[c.LOW]), q[c.HIGH])
