"""The products of two matrices' entries, with one's rows and columns in other orders."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel

TOGETHER = 16  # replicates, which share each row of the reordered matrix while it is in cache
_LANES = 16


@inline
def _gathered_dot(fixed: Array, at: int, row: Array, order: Array, first: int) -> float:
    """``fixed[at:] @ row[order[first:]]``."""
    count = order.size - first
    lanes, whole = simd.splat(0.0, _LANES), count - count % _LANES
    for j in range(0, whole, _LANES):
        moved = simd.gather(row, simd.load(order, first + j, _LANES))
        lanes = simd.multiply_add(moved, simd.load(fixed, at + j, _LANES), lanes)
    rest = 0.0
    for j in range(whole, count):
        rest += row[order[np.uint64(first + j)]] * fixed[np.uint64(at + j)]
    return float(simd.total(lanes) + rest)


@kernel
def reordered_products(
    start: int, stop: int, together: int, orders: Array, fixed: Array, moved: Array, sums: Array
) -> None:
    """The sum over i < j of ``fixed[i, j] * moved[order[i], order[j]]``; ``fixed`` is condensed.

    An item is ``together`` orders.
    """
    count, n = orders.shape
    places, totals = np.empty((n, together), np.int32), np.empty(together)
    for item in range(start, stop):
        low = item * together
        size = min(together, count - low)
        for r in range(size):
            totals[r] = 0.0
            for i in range(n):
                places[orders[low + r, i], r] = i
        for unit in range(n):
            row = moved[unit]
            for r in range(size):
                i = places[unit, r]
                at = i * (2 * n - i - 1) // 2
                totals[r] += _gathered_dot(fixed, at, row, orders[low + r], i + 1)
        for r in range(size):
            sums[low + r] = totals[r]
