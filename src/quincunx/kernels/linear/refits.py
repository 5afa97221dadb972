"""Least squares for one replicate at a time, from the rows themselves.

Modified Gram-Schmidt on the columns and then the response is as stable as a Householder QR
(Björck 1967), so these refits are right however little a resample resembles the data.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel, routine

# A combination of columns that is this small beside its own parts is zero but for rounding.
COLLINEAR = 1e-12
_LANES = 16


@routine
def dot(weights: Array, left: Array, right: Array) -> float:
    whole = weights.size - weights.size % _LANES
    lanes = simd.splat(0.0, _LANES)
    for i in range(0, whole, _LANES):
        weighted = simd.load(weights, i, _LANES) * simd.load(left, i, _LANES)
        lanes = simd.multiply_add(weighted, simd.load(right, i, _LANES), lanes)
    total = simd.total(lanes)
    for i in range(whole, weights.size):
        total += weights[i] * left[i] * right[i]
    return float(total)


@routine
def add_multiple(target: Array, factor: float, source: Array, count: int) -> None:
    for i in range(count):
        target[i] += factor * source[i]


@routine
def orthogonalise(weights: Array, columns: Array, p: int, transform: Array, squares: Array) -> bool:
    """Clear each of the first p columns from all after it; false if they are collinear.

    Column j becomes ``transform[j] @ columns``, and ``squares[j]`` its weighted sum of squares.
    """
    size = columns.shape[0]
    for j in range(size):
        for k in range(size):
            transform[j, k] = j == k
        squares[size + j] = dot(weights, columns[j], columns[j])
        if j < p and squares[size + j] == 0:
            return False
    for j in range(p):
        squares[j], parts = dot(weights, columns[j], columns[j]), 0.0
        for k in range(j + 1):
            parts += transform[j, k] ** 2 * squares[size + k]
        if not squares[j] > COLLINEAR**2 * parts:
            return False
        for k in range(j + 1, size):
            factor = -dot(weights, columns[j], columns[k]) / squares[j]
            add_multiple(columns[k], factor, columns[j], weights.size)
            add_multiple(transform[k], factor, transform[j], j + 1)
    return True


@routine
def _sandwich(
    copies: Array,
    ends: Array,
    columns: Array,
    transform: Array,
    squares: Array,
    spare: Array,
    out: Array,
) -> None:
    """Each coefficient's variance, from the summed influences of the units that were drawn."""
    p = out.size
    for j in range(p):
        column, residuals, begin = columns[j], columns[p], 0
        for i in range(ends[-1]):
            column[i] *= residuals[i]
        for unit in range(ends.size if ends.size < ends[-1] else 0):
            total = 0.0
            for i in range(begin, ends[unit]):
                total += column[i]
            column[unit], begin = total, ends[unit]
    for k in range(p):
        for unit in range(ends.size):
            spare[unit] = 0.0
        for j in range(k, p):
            add_multiple(spare, transform[j, k] / squares[j], columns[j], ends.size)
        out[k] = dot(copies, spare, spare)


@kernel
def refit(start: int, stop: int, counts: Array, bounds: Array, table: Array, fits: Array) -> None:
    """Fit the last of the variables in ``table`` to the others, with ``counts[r]`` of each unit.

    ``fits[r, 0]`` gets the coefficients and ``fits[r, 1]``, if it exists, their sandwich
    variances. A singular resample's are left as they are.
    """
    size, n = table.shape
    p = size - 1
    columns, transform, squares = np.empty((size, n)), np.empty((size, size)), np.empty(2 * size)
    weights, copies, spare = np.empty(n), np.empty(n), np.empty(n)
    taken, ends = np.empty(n, np.uint32), np.empty(n, np.int64)
    for r in range(start, stop):
        rows = units = 0
        for unit in range(bounds.size - 1):
            count = counts[r, unit]
            for row in range(bounds[unit], bounds[unit + 1]):  # written over if not drawn
                taken[rows], weights[rows] = row, count
                rows += count > 0
            copies[units], ends[units] = count, rows
            units += count > 0
        for j in range(size):
            column, source = columns[j], table[j]
            for i in range(rows):
                column[i] = source[taken[i]]
        if orthogonalise(weights[:rows], columns, p, transform, squares):
            for j in range(p):
                fits[r, 0, j] = -transform[p, j]
            if fits.shape[1] > 1:
                _sandwich(
                    copies[:units], ends[:units], columns, transform, squares, spare, fits[r, 1]
                )


@kernel
def residual_squares(start: int, stop: int, responses: Array, basis: Array, squares: Array) -> None:
    """The sum of squares that an orthonormal basis leaves of each response."""
    n = basis.shape[1]
    ones, residuals = np.empty(n), np.empty(n)
    for r in range(start, stop):
        for i in range(n):
            ones[i], residuals[i] = 1.0, responses[r, i]
        for j in range(basis.shape[0]):
            add_multiple(residuals, -dot(ones, basis[j], residuals), basis[j], n)
        squares[r] = dot(ones, residuals, residuals)
