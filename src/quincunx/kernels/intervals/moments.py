"""The mean and standard deviation of rows of replicates, leaving out those that are not finite."""

import math
from typing import Any

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.pointers import keep_small, pointer, pointer_kernel

_LANES = 8
_LEAST_SQUARES, _RESCALE = 1e-280, 2.0**600


@pointer_kernel
def row_moments(start: int, stop: int, rows: Array, moments: Array, n_undefined: Array) -> None:
    """Fill ``moments`` with the means and then the deviations.

    The first pass finds the mean, and the second sums about it. If the squares leave the range of
    floats, a third scales them by a power of two, which rounds nothing.
    """
    keep_small()
    count, size = rows.shape
    whole, padded = size - size % _LANES, np.empty(_LANES)
    simd.store(padded, 0, simd.splat(math.nan, _LANES))
    row = start
    while row < stop:
        x, i = pointer(rows, row * size), whole
        while i < size:
            pointer(padded, 0)[i - whole] = x[i]
            i += 1
        origin, scale, passes = 0.0, 1.0, 0
        while True:
            ones: Any = simd.splat(0.0, _LANES)
            sums, squares, i = ones, ones, 0
            while i < size:
                values = simd.load(pointer(x, i) if i < whole else pointer(padded, 0), 0, _LANES)
                is_finite = simd.absolute(values) < math.inf
                values = simd.select(is_finite, (values - origin) * scale, 0.0)
                ones = ones + simd.select(is_finite, 1.0, 0.0)
                sums, squares = sums + values, squares + values * values
                i += _LANES
            n, first, second = simd.total(ones), simd.total(sums), simd.total(squares)
            passes += 1
            if passes == 1:
                origin = first / n
            elif passes == 3 or _LEAST_SQUARES < second < math.inf:
                break
            else:
                scale = _RESCALE if second < 1.0 else 1.0 / _RESCALE
        # The correction for the mean's own rounding gives equal replicates exactly no spread.
        variance = simd.absolute(second - first * (first / n)) / (n - 1.0)
        out = pointer(moments, row)
        out[0], out[count] = origin + first / n / scale, simd.sqrt(variance) / scale
        pointer(n_undefined, 0)[row] = size - int(n)
        row += 1
