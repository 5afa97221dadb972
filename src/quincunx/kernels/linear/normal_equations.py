"""Least squares for a tile of 64 replicates, one to a vector lane.

Rows are those of Q, from the design matrix's QR, so every resample's Gram matrix is near the
identity and Cholesky's method loses nothing. A Gram matrix is stored as its upper triangle, row
after row, and its last variable is the residual.
"""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.kernels.random.bounded import FIELDS, fill_below
from quincunx.kernels.random.streams import WIDE, seed
from quincunx.kernels.statistics.weighted_sums import PART, TILE, accumulate

ROWS = 64  # at a time, so that their weights stay in the first-level cache
_DRAWN = 32
_CANCELLED = 1e-4


@kernel
def gram_sums(
    start: int,
    stop: int,
    counts: Array,
    unit_of: Array,
    variables: Array,
    first: int,
    end: int,
    sums: Array,
) -> None:
    """Add the products of all pairs of variables under each tile, never storing them.

    The rows are those of the blocks from ``first`` to ``end``, of `ROWS` each.
    """
    size, n = variables.shape
    weights, products = np.empty((ROWS, TILE)), np.empty((size, ROWS))
    for tile in range(start, stop):
        for low in range(first * ROWS, end * ROWS, ROWS):
            rows = min(ROWS, n - low)
            for row in range(rows):
                drawn = simd.load(counts[tile], unit_of[low + row] * TILE, TILE)
                simd.store(weights, row * TILE, simd.convert(drawn, np.float64))
            done = 0
            for a in range(size):
                left = variables[a, low : low + rows]
                for b in range(size - a):
                    right, product = variables[a + b, low : low + rows], products[b]
                    for row in range(rows):
                        product[row] = left[row] * right[row]
                accumulate(weights[:rows], products[: size - a], 0, sums[tile, done:], 0)
                done += size - a


@inline
def _place(size: int, row: int, column: int) -> int:
    return (row * (2 * size - row - 1) // 2 + column) * PART


@routine
def _substitute(factor: Array, p: int, solved: Array, forwards: bool) -> None:
    """Solve in place against the Cholesky factor, or its transpose. It holds 1 / its diagonal."""
    for step in range(p):
        a = step if forwards else p - 1 - step
        entry = simd.load(solved, a * PART, PART)
        for b in range(0 if forwards else a + 1, a if forwards else p):
            link = simd.load(factor, _place(p + 1, min(a, b), max(a, b)), PART)
            entry = entry - link * simd.load(solved, b * PART, PART)
        simd.store(solved, a * PART, entry * simd.load(factor, _place(p + 1, a, a), PART))


@kernel
def solve_grams(
    start: int, stop: int, first: int, sums: Array, inverse: Array, answers: Array
) -> None:
    """How far each replicate's coefficients lie from the fit's; NaN where cancellation is a risk.

    ``sums`` is (blocks, products, replicates of a block), and ``inverse`` is the inverse of R.
    The first p rows of ``answers`` get the change. If there are more, they get the change in the
    effects Q'y, and then the p rows of ``inverse @ inv(gram)``. An item is `PART` replicates,
    counted from ``first``.
    """
    p, (count, width) = inverse.shape[0], sums.shape[1:]
    size, stride = p + 1, answers.shape[1]
    factor, solved = np.empty(count * PART), np.empty(p * PART)
    for column in range((first + start) * PART, (first + stop) * PART, PART):
        block, lane = sums[column // width], column % width
        cancelled = simd.splat(0.0, PART)
        for a in range(size):
            for b in range(a, size):
                at = _place(size, a, b)
                entry = simd.load(block, at // PART * width + lane, PART)
                least = _CANCELLED * (entry + (1.0 if a < p else 0.0))
                for k in range(a):
                    above = simd.load(factor, _place(size, k, a), PART)
                    entry = entry - above * simd.load(factor, _place(size, k, b), PART)
                if a == b:
                    cancelled = simd.select(entry >= least, cancelled, np.nan)
                    entry = 1.0 / simd.sqrt(entry)
                else:
                    entry = entry * simd.load(factor, _place(size, a, a), PART)
                simd.store(factor, at, entry)
        for a in range(p):
            simd.store(solved, a * PART, simd.load(factor, _place(size, a, p), PART))
        _substitute(factor, p, solved, np.bool_(False))
        for a in range(p):
            shift = cancelled
            for b in range(a, p):
                shift = shift + simd.load(solved, b * PART, PART) * inverse[a, b]
            simd.store(answers, a * stride + column, shift)
        for part in range(1, answers.shape[0] // p):
            if part > 1:
                for a in range(p):
                    simd.store(solved, a * PART, simd.splat(inverse[part - 2, a], PART))
                for turn in range(2):
                    _substitute(factor, p, solved, turn == 0)
            for a in range(p):
                at = (part * p + a) * stride + column
                simd.store(answers, at, simd.load(solved, a * PART, PART))


@kernel
def redrawn_sums(
    start: int, stop: int, key: Key, first_tile: int, values: Array, features: Array, sums: Array
) -> None:
    """Add up features times values drawn with replacement, the same draws whatever they are."""
    n, stream = values.size, np.empty(WIDE, np.uint64)
    draws, weights = np.empty(_DRAWN * TILE + FIELDS, np.uint32), np.empty((_DRAWN, TILE))
    for tile in range(start, stop):
        seed(stream, key, first_tile + tile)
        for low in range(0, n, _DRAWN):
            rows = min(_DRAWN, n - low)
            fill_below(stream, n, draws, rows * TILE)
            for at in range(0, rows * TILE, 8):
                simd.store(weights, at, simd.gather(values, simd.load(draws, at, 8)))
            accumulate(weights[:rows], features, low, sums, tile * TILE)


@kernel
def gathered_sums(
    start: int, stop: int, orders: Array, values: Array, features: Array, sums: Array
) -> None:
    """``sums[:, r] = features @ values[orders[r]]``, reading the features once for each tile."""
    n = orders.shape[1]
    weights = np.empty((ROWS, TILE))
    for tile in range(start, stop):
        for low in range(0, n, ROWS):
            rows = min(ROWS, n - low)
            for lane in range(TILE):
                order = orders[min(tile * TILE + lane, orders.shape[0] - 1), low : low + rows]
                for row in range(rows):
                    weights[row, lane] = values[order[row]]
            accumulate(weights[:rows], features, low, sums, tile * TILE)


@kernel
def cluster_products(
    start: int, stop: int, variables: Array, bounds: Array, first: int, sums: Array
) -> None:
    """The Gram matrix of each cluster, counted from ``first``, as a column of ``sums``."""
    size, n = variables.shape
    for unit in range(first + start, first + stop):
        low, high, done = bounds[unit], bounds[unit + 1], 0
        whole = high - (high - low) % 16
        for a in range(size):
            for b in range(a, size):
                lanes = simd.splat(0.0, 16)
                for i in range(low, whole, 16):
                    left = simd.load(variables, a * n + i, 16)
                    lanes = simd.multiply_add(left, simd.load(variables, b * n + i, 16), lanes)
                total = simd.total(lanes) if whole > low else 0.0
                for i in range(whole, high):
                    total += variables[a, np.uint64(i)] * variables[b, np.uint64(i)]
                sums[done, unit] = total
                done += 1
