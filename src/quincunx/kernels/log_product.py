"""Sums of log(1 + w^2), as in a Student t grid, with one logarithm for every sixteen terms."""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels import simd
from quincunx.kernels.compile import kernel
from quincunx.kernels.grid import BLOCK
from quincunx.kernels.vector_math import log1p

WIDTH = 16
_GROUP = 16 * WIDTH


@kernel
def sum_log1p_squares(
    start: int, stop: int, operands: tuple[Array, ...], strides: Array, rows: int, out: Array
) -> None:
    """Here w = (x - centre) * factor. Layout and items are as in `grid`, with WIDTH rows or more.

    Each lane carries its product less 1, a sum of positive terms, so tiny squares keep their
    digits. A product that overflows makes the sum infinite, and the caller works that point again.
    """
    x, centre, factors = operands
    blocks = (rows + BLOCK - 1) // BLOCK
    for item in range(start, stop):
        point, first = item // blocks, item % blocks * BLOCK
        last = first + BLOCK if first + BLOCK < rows else rows
        x_at, centre_at = point * strides[0, 0], point * strides[1, 0]
        factor, by_row = factors[point * strides[2, 0]], strides[1, 1] != 0
        middle = simd.splat(centre[centre_at], WIDTH)
        sums = simd.splat(0.0, WIDTH)
        for group in range(first, last, _GROUP):
            end = group + _GROUP if group + _GROUP < last else last
            excess = simd.splat(0.0, WIDTH)
            for row in range(group, end, WIDTH):
                repeated = row + WIDTH - end if row + WIDTH > end else 0  # the last load steps back
                if by_row:
                    middle = simd.load(centre, centre_at + row - repeated, WIDTH)
                w = (simd.load(x, x_at + row - repeated, WIDTH) - middle) * factor
                if repeated:
                    w = simd.select(simd.from_bits(np.uint64(-1 << repeated), WIDTH), w, 0.0)
                excess = simd.multiply_add(excess, simd.multiply_add(w, w, 1.0), w * w)
            sums = sums + log1p(excess)
        out[item] = simd.total(sums)
