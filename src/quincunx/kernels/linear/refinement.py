"""The iterative refinement of least squares, with residuals in twice the working precision.

Each product and sum is split into its rounded value and its exact rounding error, and the errors
are added up apart (Ogita, Rump and Oishi 2005). Dekker's splitting needs no fused multiply-add.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import inline, kernel, routine
from quincunx.kernels.linear.refits import add_multiple, dot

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
    """``gaps = response - residuals - params @ columns`` and ``slopes = residuals @ columns.T``."""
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
def refine(
    start: int,
    stop: int,
    columns: Array,
    basis: Array,
    inverse: Array,
    scales: Array,
    is_scaled: bool,
    refinements: int,
    responses: Array,
    params: Array,
    residuals: Array,
) -> None:
    """Björck's refinement of coefficients and residuals together; from zero, it first solves.

    ``basis`` and ``inverse`` factorise the columns with their rows multiplied by ``scales``.
    """
    p, n = columns.shape
    width = _BLOCK  # a power of two, to be added up by halves
    while width >= 2 * n:
        width //= 2
    sums, gaps, spare = np.empty((2 * p + 1, width)), np.empty(n), np.empty(n)
    slopes, unused = np.empty(p), np.empty(n if is_scaled else 0)
    for k in range(start, stop):
        response, point, residual = responses[k], params[k], residuals[k]
        for i in range(n):
            gaps[i] = response[i]
        for step in range(1 + refinements):
            if step:
                _misfits(columns, point, response, residual, gaps, slopes, sums)
            if step and is_scaled:  # scaling the columns instead would round them
                for i in range(n):
                    spare[i] = residual[i] * scales[i] * scales[i]
                _misfits(columns, point, response, spare, unused, slopes, sums)
            for i in range(n):
                spare[i] = 0.0
            for j in range(p):
                move = dot(scales, gaps, basis[j])
                for m in range(p if step else 0):
                    move += slopes[m] * inverse[m, j]
                for m in range(p):
                    point[m] += inverse[m, j] * move
                add_multiple(spare, move, basis[j], n)
            for i in range(n):
                residual[i] += gaps[i] - spare[i] / scales[i]
