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


@kernel
def small_reordered_products(
    start: int, stop: int, together: int, orders: Array, fixed: Array, moved: Array, sums: Array
) -> None:
    """The same for short rows, whose ends would cost more than their pairs: four orders in step."""
    count, n = orders.shape
    for r in range(start * together, min(stop * together, count), 4):
        s, t, u = min(r + 1, count - 1), min(r + 2, count - 1), min(r + 3, count - 1)
        a, b, c, d = orders[r], orders[s], orders[t], orders[u]
        at, sum_a, sum_b, sum_c, sum_d = np.uint64(0), 0.0, 0.0, 0.0, 0.0
        for i in range(n - 1):
            row_a, row_b, row_c, row_d = moved[a[i]], moved[b[i]], moved[c[i]], moved[d[i]]
            part_a = part_b = part_c = part_d = 0.0
            for j in range(np.uint64(i + 1), np.uint64(n)):
                value, at = fixed[at], at + np.uint64(1)
                part_a, part_b = part_a + value * row_a[a[j]], part_b + value * row_b[b[j]]
                part_c, part_d = part_c + value * row_c[c[j]], part_d + value * row_d[d[j]]
            sum_a, sum_b = sum_a + part_a, sum_b + part_b
            sum_c, sum_d = sum_c + part_c, sum_d + part_d
        sums[r], sums[s], sums[t], sums[u] = sum_a, sum_b, sum_c, sum_d
