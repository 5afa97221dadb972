"""Midranks, of samples and of weighted resamples."""

import numpy as np

from quincunx.arrays import Array
from quincunx.kernels import simd
from quincunx.kernels.compile import kernel, routine
from quincunx.kernels.weighted_sums import PART, TILE, weights_at


@routine
def _end_of_tie(values: Array, order: Array, begin: int) -> int:
    end = begin + 1
    while end < order.size and values[order[end]] == values[order[begin]]:
        end += 1
    return end


@kernel
def sorted_midranks(start: int, stop: int, rows: Array, orders: Array, ranks: Array) -> None:
    for row in range(start, stop):
        begin = np.int64(0)
        while begin < rows.shape[1]:
            end = _end_of_tie(rows[row], orders[row], begin)
            for i in range(begin, end):
                ranks[row, orders[row, i]] = (begin + end + 1) / 2
            begin = end


@kernel
def rank_sums(
    start: int,
    stop: int,
    weights: Array,
    units: Array,
    values: Array,
    orders: Array,
    counted: int,
    sums: Array,
) -> None:
    """Sums over the first ``counted`` rows of each resample: of 1, a, b, aa, ab and bb.

    a and b are the midranks, in that resample, of the first and last row of ``values``.
    """
    n, width = values.shape[1], sums.shape[1]
    ranks = np.empty((values.shape[0], n, PART))
    for column in range(start * TILE, stop * TILE, PART):
        tile, lane = weights[column // TILE], column % TILE
        zero = simd.splat(0.0, PART)
        for v in range(values.shape[0]):
            below, begin = zero, np.int64(0)
            while begin < n:
                end, tied = _end_of_tie(values[v], orders[v], begin), zero
                for i in range(begin, end):
                    tied = tied + weights_at(tile, units[orders[v, i]], lane)
                for i in range(begin, end):
                    simd.store(ranks, (v * n + orders[v, i]) * PART, below + (tied + 1.0) * 0.5)
                below, begin = below + tied, end
        size = a = b = aa = ab = bb = zero
        for row in range(counted):
            weight = weights_at(tile, units[row], lane)
            first = simd.load(ranks, row * PART, PART)
            last = simd.load(ranks, ((values.shape[0] - 1) * n + row) * PART, PART)
            size, a, b = size + weight, a + weight * first, b + weight * last
            aa, ab = aa + weight * first * first, ab + weight * first * last
            bb = bb + weight * last * last
        for index, total in enumerate((size, a, b, aa, ab, bb)):
            simd.store(sums, index * width + column, total)


@kernel
def count_concordant(x: Array, order: Array, y: Array, concordance: Array) -> None:
    """Add to each row, over the rows strictly before it in ``order`` of x, the sign of y - theirs.

    ``y`` holds codes from 1, counted in a Fenwick tree.
    """
    tree = np.zeros(y.size + 1, np.int64)
    begin = np.int64(0)
    while begin < order.size:
        end = _end_of_tie(x, order, begin)
        for row in order[begin:end]:
            concordance[row] -= begin
            for node in (y[row] - 1, y[row]):
                while node > 0:
                    concordance[row] += tree[node]
                    node &= node - 1
        for row in order[begin:end]:
            node = y[row]
            while node < tree.size:
                tree[node] += 1
                node += node & -node
        begin = end
