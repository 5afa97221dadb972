"""QR and products for a few long columns, 64 rows at a time.

LAPACK's last bits change with its number of threads, and every replicate would inherit them.
"""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import has_avx512, kernel, routine

ROWS = 64
_LANES = 32 if has_avx512() else 8  # so that four sums stay in registers


@routine
def _stage(columns: Array, low: int, block: Array) -> None:
    """Copy rows from ``low`` into a block, with zeros past the end."""
    p, n = columns.shape
    for j in range(p):
        if low + ROWS <= n:
            simd.store(block, j * ROWS, simd.load(columns, j * n + low, ROWS))
        else:
            for i in range(ROWS):
                block[j * ROWS + i] = columns[j, low + i] if low + i < n else 0.0


@kernel
def reflect_pieces(
    start: int, stop: int, columns: Array, piece: int, first: int, end: int, triangles: Array
) -> None:
    """Update the R of each ``piece`` rows with its rows from ``first`` to ``end``.

    Householder reflections fold one block after another into the triangle, which starts at zero.
    """
    p, n = columns.shape
    block = np.empty(p * ROWS)
    for index in range(start, stop):
        triangle = triangles[index]
        for low in range(index * piece + first, min(n, index * piece + end), ROWS):
            _stage(columns, low, block)
            for j in range(p):
                below, corner = simd.load(block, j * ROWS, ROWS), triangle[j, j]
                square = simd.total(below * below)
                if square < 1e-290:
                    continue
                length = math.copysign(math.sqrt(corner * corner + square), corner)
                head = corner + length
                triangle[j, j], shrink = -length, -1 / (length * head)
                for k in range(j + 1, p):
                    other = simd.load(block, k * ROWS, ROWS)
                    along = (head * triangle[j, k] + simd.total(below * other)) * shrink
                    triangle[j, k] += along * head
                    simd.store(block, k * ROWS, simd.multiply_add(below, along, other))


@kernel
def combine_columns(
    start: int, stop: int, first: int, transform: Array, columns: Array, made: Array
) -> None:
    """``made = transform @ columns`` for these blocks of rows, counted from block ``first``."""
    p, n = columns.shape
    count = transform.shape[0]
    block, sums = np.empty(p * ROWS), np.empty(4 * ROWS)
    spans = np.empty((count, 2), np.int64)  # of four rows: where their entries are not all zero
    for k in range(0, count, 4):
        low, high = p, 0
        for m in range(k, min(k + 4, count)):
            for j in range(p):
                if transform[m, j] != 0:
                    low, high = min(low, j), max(high, j + 1)
        spans[k, 0], spans[k, 1] = low, high
    for low in range((first + start) * ROWS, (first + stop) * ROWS, ROWS):
        _stage(columns, low, block)
        for k in range(0, count, 4):
            last = count - 1  # spare rows repeat it
            one, two = transform[k], transform[min(k + 1, last)]
            three, four = transform[min(k + 2, last)], transform[min(k + 3, last)]
            for lane in range(0, ROWS, _LANES):
                a = b = c = d = simd.splat(0.0, _LANES)
                for index in range(spans[k, 0], spans[k, 1]):
                    values, at = simd.load(block, index * ROWS + lane, _LANES), np.uint64(index)
                    a, b = (
                        simd.multiply_add(values, one[at], a),
                        simd.multiply_add(values, two[at], b),
                    )
                    c = simd.multiply_add(values, three[at], c)
                    d = simd.multiply_add(values, four[at], d)
                simd.store(sums, lane, a)
                simd.store(sums, ROWS + lane, b)
                simd.store(sums, 2 * ROWS + lane, c)
                simd.store(sums, 3 * ROWS + lane, d)
            for m in range(min(4, count - k)):
                if low + ROWS <= n:
                    simd.store(made, (k + m) * n + low, simd.load(sums, m * ROWS, ROWS))
                else:
                    for i in range(n - low):
                        made[k + m, low + i] = sums[m * ROWS + i]


@kernel
def invert_transposed(triangle: Array, transform: Array) -> None:
    """The transposed inverse of an upper triangle, into zeroed ``transform``."""
    p = triangle.shape[0]
    for j in range(p):
        row = transform[j]
        row[j] = 1.0
        for k in range(j):
            earlier, factor = transform[k], triangle[k, j]
            for i in range(k + 1):
                row[i] -= factor * earlier[i]
        for i in range(j + 1):
            row[i] /= triangle[j, j]
