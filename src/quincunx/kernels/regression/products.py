"""Products of columns: X'X and the inverse of its root, and the dot products of a block of rows.

BLAS would do, but its threads go on spinning after a call, and take the cores from the fit's own.
"""

import numpy as np

from quincunx.arrays import Array, Pointer
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512
from quincunx.jit.pointers import (
    ALIGNMENT,
    aligned,
    pointer,
    pointer_kernel,
    pointer_routine,
)
from quincunx.kernels.solver.algebra import factor, solve_upper

PRODUCT_COST = 0.07  # nanoseconds
BLOCK = 256
_STRIDE = BLOCK + ALIGNMENT  # or else columns would evict each other
_LANES = 8 if has_avx512() else 4  # one register, so that nine sums and their operands stay there


@pointer_routine
def nine_dots(
    left: Pointer, block: int, right: Pointer, second: int, third: int, rows: int, out: Pointer
) -> None:
    """The products of three columns that lie a block apart with three others."""
    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = simd.splat(0.0, _LANES)
    for i in range(0, rows, _LANES):
        a0, a1 = simd.load(left, i, _LANES), simd.load(left, block + i, _LANES)
        a2, b = simd.load(left, 2 * block + i, _LANES), simd.load(right, i, _LANES)
        s00, s10 = simd.multiply_add(a0, b, s00), simd.multiply_add(a1, b, s10)
        s20 = simd.multiply_add(a2, b, s20)
        b = simd.load(right, second + i, _LANES)
        s01, s11 = simd.multiply_add(a0, b, s01), simd.multiply_add(a1, b, s11)
        s21 = simd.multiply_add(a2, b, s21)
        b = simd.load(right, third + i, _LANES)
        s02, s12 = simd.multiply_add(a0, b, s02), simd.multiply_add(a1, b, s12)
        s22 = simd.multiply_add(a2, b, s22)
    out[0], out[1], out[2] = simd.total(s00), simd.total(s01), simd.total(s02)
    out[3], out[4], out[5] = simd.total(s10), simd.total(s11), simd.total(s12)
    out[6], out[7], out[8] = simd.total(s20), simd.total(s21), simd.total(s22)


@pointer_kernel
def add_products(start: int, stop: int, columns: Array, out: Array) -> None:
    """Add the lower triangle of X'X for each share of the rows to ``out[share]``.

    The side of ``out`` is a multiple of three, and the squares on its diagonal are filled whole.
    """
    (size, rows), (shares, side, _) = columns.shape, out.shape
    memory = np.empty(ALIGNMENT + side * _STRIDE + 9)
    for share in range(start, stop):
        block, end = aligned(memory), rows * (share + 1) // shares
        sums, total = pointer(block, side * _STRIDE), pointer(out, share * side * side)
        for first in range(rows * share // shares, end, BLOCK):
            count = BLOCK if first + BLOCK < end else end - first
            padded = count + -count % _LANES
            for j in range(side):
                own, filled = pointer(block, j * _STRIDE), count * (j < size)
                column = pointer(columns, j * rows * (j < size) + first)
                for i in range(filled):
                    own[i] = column[i]
                for i in range(filled, padded):
                    own[i] = 0.0
            for i in range(0, side, 3):
                for j in range(0, i + 1, 3):
                    left, right = pointer(block, i * _STRIDE), pointer(block, j * _STRIDE)
                    nine_dots(left, _STRIDE, right, _STRIDE, 2 * _STRIDE, padded, sums)
                    for a in range(3):
                        for b in range(3):
                            total[(i + a) * side + j + b] += sums[3 * a + b]


@pointer_kernel
def invert_root(matrix: Array, root: Array, inverse: Array) -> None:
    """Write a Cholesky factor and its inverse to arrays of zeros, as far as the factor exists."""
    k = matrix.shape[0]
    factor(k, pointer(matrix, 0), 0.0, pointer(matrix, 0), pointer(root, 0))
    for j in range(k):
        row = pointer(inverse, j * k)
        row[j] = pointer(root, j * k)[j] != 0
        solve_upper(k, pointer(root, 0), row)
