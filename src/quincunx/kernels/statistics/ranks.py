"""Midranks, of samples and of weighted resamples."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.prefetch import AHEAD, prefetch
from quincunx.kernels.statistics.lanes import add_to, put, sum_at, whole_row
from quincunx.kernels.statistics.walks import end_of_tie
from quincunx.kernels.statistics.weighted_sums import TILE

_COMPARED = 16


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
def counted_midranks(start: int, stop: int, rows: Array, ranks: Array) -> None:
    """The same by comparing every pair, which for short rows is quicker. NaN go last, in order."""
    n = rows.shape[1]
    found = np.empty(n + _COMPARED)
    for row in range(start, stop):
        values, last = rows[row], n
        for i in range(n):
            found[i] = values[i]
        for low in range(0, n, _COMPARED):
            own, twice = simd.load(found, low, _COMPARED), simd.splat(np.int64(1), _COMPARED)
            for i in range(n):
                twice = twice + simd.convert(own > values[i], np.int64)
                twice = twice + simd.convert(own >= values[i], np.int64)
            simd.store(found, low, simd.convert(twice, np.float64) * 0.5)
        for i in range(n - 1, -1, -1):
            is_nan = values[i] != values[i]
            ranks[row, i], last = last if is_nan else found[i], last - is_nan


@kernel
def pooled_rank_sums(
    start: int, stop: int, tiles: Array, values: Array, units: Array, groups: Array, out: Array
) -> None:
    """Each group's size, then each group's sum of midranks, then the ranks' sum of squares.

    The arguments are laid out as in `walks`, and the squares are taken about the mean rank.
    """
    count, step = len(out) // 2, out[0].size
    lanes = 1 if tiles.ndim == 2 else TILE
    sums = np.empty(2 * count * lanes)  # not ``out``, in which threads share cache lines
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile, begin, at = tiles[index], np.int64(0), j * out.shape[2] + index * TILE
        below = squares = zero = whole_row(tile, 0, 0) * 0.0
        sums[:] = 0.0
        while begin < values.shape[1]:
            end, tied = end_of_tie(values[j], begin), zero
            for i in range(begin, end):
                tied = tied + whole_row(tile, units[j, i], 0)
            rank = below + (tied + 1.0) * 0.5
            for i in range(begin, end):
                weight, own = whole_row(tile, units[j, i], 0), groups[j, i] * lanes
                add_to(tile, sums, own, weight)
                add_to(tile, sums, count * lanes + own, weight * rank)
            # The sum is (n³ - Σ tied³) / 12, built up from terms that cannot cancel.
            squares, below, begin = squares + below * tied * (below + tied), below + tied, end
        for row in range(2 * count):
            put(tile, out, row * step + at, sum_at(tile, sums, row))
        put(tile, out, 2 * count * step + at, squares * 0.25)


@inline
def _lead(tree: Array, tied: Array, code: int, counted: int) -> int:
    """Of the ``counted`` rows, those of a lower code less those of a higher."""
    lower, node = 0, code - 1
    while node > 0:
        lower, node = lower + tree[np.uint64(node)], node & (node - 1)
    return int(2 * lower + np.int64(tied[code]) - counted)


@kernel
def count_concordant(x: Array, y: Array, leads: Array) -> None:
    """For rows in order of x, the sum of sign(x - their x) * sign(y - their y) over the others.

    ``y`` holds codes from 1, counted in a Fenwick tree. ``leads`` enters as the sum of the second
    sign over all rows, which less its sum up to a row's own x is that over the rows beyond.
    """
    tree, tied = np.zeros(y.size + 1, np.uint32), np.zeros(y.size + 1, np.uint32)
    begin = np.int64(0)
    while begin < y.size:
        end, before = end_of_tie(x, begin), 0
        for row in range(begin, end):
            if row + AHEAD < y.size:
                prefetch(tree, y[row + AHEAD])
                prefetch(tied, y[row + AHEAD])
            before = _lead(tree, tied, y[row], begin)
            leads[row] = before - leads[row]
        for row in range(begin, end):
            node = y[row]
            tied[node] += 1
            while node < tree.size:
                tree[np.uint64(node)] += 1
                node += node & -node
        for row in range(begin, end):
            leads[row] += before if end == begin + 1 else _lead(tree, tied, y[row], end)
        begin = end
