"""Residuals for the iterative refinement of least squares, in twice the working precision.

Each product and sum is split into its rounded value and its exact rounding error, and the errors
are added up apart (Ogita, Rump and Oishi 2005). Dekker's splitting needs no fused multiply-add.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import inline, kernel, routine

_SPLITTER = 2.0**27 + 1
_BLOCK = 256


@inline
def _halves(value: float) -> tuple[float, float]:
    scaled = value * _SPLITTER
    high = scaled - (scaled - value)
    return high, value - high


@inline
def _add_product(total: float, error: float, left: float, right: float) -> tuple[float, float]:
    product = left * right
    (a, b), (c, d) = _halves(left), _halves(right)
    error += ((a * c - product) + a * d + b * c) + b * d
    result = total + product
    added = result - total
    return result, error + ((total - (result - added)) + (product - added))


@routine
def _misfits(
    columns: Array,
    params: Array,
    response: Array,
    residuals: Array,
    gaps: Array,
    slopes: Array,
    sums: Array,
) -> None:
    (p, n), lost = columns.shape, sums[-1]
    for j in range(2 * p):
        for i in range(lost.size):
            sums[j, i] = 0.0
    for low in range(0, n, _BLOCK):
        gap, residual = gaps[low : low + _BLOCK], residuals[low : low + _BLOCK]
        for i in range(gap.size):
            gap[i], lost[i] = _add_product(response[low + i], 0.0, residual[i], -1.0)
        for j in range(p):
            column, factor = columns[j, low : low + _BLOCK], -params[j]
            total, error = sums[j], sums[p + j]
            for i in range(gap.size):
                gap[i], lost[i] = _add_product(gap[i], lost[i], column[i], factor)
            for i in range(gap.size):
                total[i], error[i] = _add_product(total[i], error[i], column[i], residual[i])
        for i in range(gap.size):
            gap[i] += lost[i]
    for j in range(p):
        total, error, half = sums[j], sums[p + j], lost.size // 2
        while half:
            upper, upper_error = total[half:], error[half:]
            for i in range(half):
                total[i], error[i] = _add_product(
                    total[i], error[i] + upper_error[i], upper[i], 1.0
                )
            half //= 2
        slopes[j] = total[0] + error[0]


@kernel
def misfits(
    start: int,
    stop: int,
    columns: Array,
    params: Array,
    response: Array,
    residuals: Array,
    gaps: Array,
    slopes: Array,
) -> None:
    """``gaps = response - residuals - params @ columns`` and ``slopes = residuals @ columns.T``."""
    p, n = columns.shape
    width = _BLOCK  # a power of two, to be added up by halves
    while width >= 2 * n:
        width //= 2
    sums = np.empty((2 * p + 1, width))
    for k in range(start, stop):
        _misfits(columns, params[k], response[k], residuals[k], gaps[k], slopes[k], sums)
