"""Sums of log densities with one logarithm for every sixteen rows, that of their product."""

from typing import NamedTuple

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import Compiled
from quincunx.kernels.buffers import WIDTH, kernel_named_after, stage
from quincunx.kernels.likelihood.grid import BLOCK

_GROUP = 16 * WIDTH


class ProductKernels(NamedTuple):
    """The lanes of a vector are rows where there are WIDTH or more, and otherwise points."""

    by_rows: Compiled
    by_points: Compiled


def product_kernels(fold: Compiled, finish: Compiled) -> ProductKernels:
    """Workers that sum a function of w = (x - centre) * factor, which must be 0 at w = 0.

    ``fold(state, w, a, b)`` takes a vector into a pair that starts as (0, 1), and ``finish(state)``
    gives the sum, or something not finite if the product left the range of floats. The operands are
    x, centre, factor, a and b; the last three are the same in every row. Their layout is as in
    `grid`. An item is a block of rows at one point, or a vector of points.
    """

    def sum_products(
        start: int, stop: int, operands: tuple[Array, ...], strides: Array, rows: int, out: Array
    ) -> None:
        x, centre = operands[0], operands[1]
        blocks, by_row = (rows + BLOCK - 1) // BLOCK, strides[1, 1] != 0
        zeros = simd.splat(0.0, WIDTH)
        for item in range(start, stop):
            point, first = item // blocks, item % blocks * BLOCK
            last = first + BLOCK if first + BLOCK < rows else rows
            x_at, centre_at = point * strides[0, 0], point * strides[1, 0]
            factor = operands[2][point * strides[2, 0]]
            a, b = operands[3][point * strides[3, 0]], operands[4][point * strides[4, 0]]
            middle, sums = simd.splat(centre[centre_at], WIDTH), zeros
            for group in range(first, last, _GROUP):
                end = group + _GROUP if group + _GROUP < last else last
                state = zeros, zeros + 1.0
                for row in range(group, end, WIDTH):
                    repeated = row + WIDTH - end if row + WIDTH > end else 0  # the last steps back
                    if by_row:
                        middle = simd.load(centre, centre_at + row - repeated, WIDTH)
                    w = (simd.load(x, x_at + row - repeated, WIDTH) - middle) * factor
                    if repeated:
                        w = simd.select(
                            simd.from_bits(np.uint64(2**WIDTH - (1 << repeated)), WIDTH), w, 0.0
                        )
                    state = fold(state, w, a, b)
                sums = sums + finish(state)
            out[item] = simd.total(sums)

    def sum_few_products(
        start: int, stop: int, operands: tuple[Array, ...], strides: Array, rows: int, out: Array
    ) -> None:
        lanes, zeros = np.empty(5 * WIDTH), simd.splat(0.0, WIDTH)
        for point in range(start * WIDTH, stop * WIDTH, WIDTH):
            size, state = min(WIDTH, out.size - point), (zeros, zeros + 1.0)
            for row in range(rows):
                for slot in range(5):
                    if row == 0 or strides[slot, 1]:
                        at = point * strides[slot, 0] + row * strides[slot, 1]
                        stage(lanes, slot * WIDTH, operands[slot], at, strides[slot, 0], size)
                w = simd.load(lanes, 0, WIDTH) - simd.load(lanes, WIDTH, WIDTH)
                a, b = simd.load(lanes, 3 * WIDTH, WIDTH), simd.load(lanes, 4 * WIDTH, WIDTH)
                state = fold(state, w * simd.load(lanes, 2 * WIDTH, WIDTH), a, b)
            simd.store(lanes, 0, finish(state))
            for i in range(size):
                out[point + i] = lanes[i]

    return ProductKernels(
        kernel_named_after(fold, sum_products), kernel_named_after(fold, sum_few_products, ".few")
    )
