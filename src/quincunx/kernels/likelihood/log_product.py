"""Sums of log densities with one logarithm for many rows, that of their product."""

from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import Compiled
from quincunx.jit.pointers import pointer
from quincunx.kernels.buffers import WIDTH, kernel_named_after, stage
from quincunx.kernels.likelihood.grid import BLOCK

_GROUP = 24 * WIDTH  # rows between looks at the size of the products
_FULL = 1e30  # which leaves nearly all the range of floats for the next group


class ProductKernels(NamedTuple):
    """The lanes of a vector are rows where there are ``lanes`` or more, and otherwise points."""

    by_rows: Compiled
    by_points: Compiled | None
    lanes: int


def product_kernels(fold: Compiled, finish: Compiled, lanes: int = WIDTH) -> ProductKernels:
    """Workers that sum a function of w = (x - centre) * factor, which must be 0 at w = 0.

    ``fold(state, w, a, b)`` takes a vector into a pair that starts as (0, 1), and ``finish(state)``
    gives the sum, or something not finite if the product left the range of floats. The operands are
    x, centre, factor, a and b; the last three are the same in every row. Their layout is as in
    `grid`. An item is a block of rows at one point, or a vector of points. A fold that is a long
    chain of steps wants more ``lanes``, up to 64, so that several chains overlap; it then
    needs that many rows.
    """

    def sum_products(
        start: int, stop: int, operands: tuple[Array, ...], strides: Array, rows: int, out: Array
    ) -> None:
        blocks, step = (rows + BLOCK - 1) // BLOCK, np.int64(strides[1, 1] != 0)
        zeros, repeated = simd.splat(0.0, lanes), np.empty(lanes)
        for item in range(start, stop):
            point, first = item // blocks, item % blocks * BLOCK
            last = min(first + BLOCK, rows)
            x = pointer(operands[0], point * strides[0, 0])
            centre = pointer(operands[1], point * strides[1, 0])
            if not step:
                simd.store(repeated, 0, simd.splat(centre[0], lanes))
                centre = pointer(repeated, 0)
            factor = operands[2][point * strides[2, 0]]
            a, b = operands[3][point * strides[3, 0]], operands[4][point * strides[4, 0]]
            # The last vector comes first, with only the lanes that the others do not reach.
            row, new = last - lanes, (last - first - 1) % lanes + 1
            w = (simd.load(x, row, lanes) - simd.load(centre, row * step, lanes)) * factor
            is_new = simd.from_bits(~np.uint64(0) << np.uint64(lanes - new), lanes)
            sums, state = zeros, fold((zeros, zeros + 1.0), simd.select(is_new, w, 0.0), a, b)
            for group in range(first, last - new + 1, _GROUP):
                for row in range(group, min(group + _GROUP, last - new), lanes):
                    w = (simd.load(x, row, lanes) - simd.load(centre, row * step, lanes)) * factor
                    state = fold(state, w, a, b)
                is_full = simd.to_bits((state[0] > _FULL) | (state[1] < 1 / _FULL))
                if is_full or group + _GROUP > last - new:
                    sums, state = sums + finish(state), (zeros, zeros + 1.0)
            out[item] = simd.total(sums)

    def sum_few_products(
        start: int, stop: int, operands: tuple[Array, ...], strides: Array, rows: int, out: Array
    ) -> None:
        staged, zeros = np.empty(5 * WIDTH), simd.splat(0.0, WIDTH)
        for point in range(start * WIDTH, stop * WIDTH, WIDTH):
            size, state = min(WIDTH, out.size - point), (zeros, zeros + 1.0)
            for row in range(rows):
                for slot in range(5):
                    if row == 0 or strides[slot, 1]:
                        at = point * strides[slot, 0] + row * strides[slot, 1]
                        stage(staged, slot * WIDTH, operands[slot], at, strides[slot, 0], size)
                w = simd.load(staged, 0, WIDTH) - simd.load(staged, WIDTH, WIDTH)
                a, b = simd.load(staged, 3 * WIDTH, WIDTH), simd.load(staged, 4 * WIDTH, WIDTH)
                state = fold(state, w * simd.load(staged, 2 * WIDTH, WIDTH), a, b)
            simd.store(staged, 0, finish(state))
            for i in range(size):
                out[point + i] = staged[i]

    few = kernel_named_after(fold, sum_few_products, ".few") if lanes == WIDTH else None
    return ProductKernels(kernel_named_after(fold, sum_products), few, lanes)
