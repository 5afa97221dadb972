"""Midranks, of samples and of weighted resamples."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.lanes import (
    FEW,
    add_to,
    keep_at,
    kept_at,
    part_of_row,
    put,
    sum_at,
    whole_row,
)
from quincunx.kernels.statistics.walks import end_of_tie
from quincunx.kernels.statistics.weighted_sums import TILE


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


@inline
def _next_tie(
    tile: Array, lane: int, values: Array, units: Array, begin: int, below: Vector
) -> tuple[int, Vector, Vector]:
    """The end of the run of equal sorted values from ``begin``, its weight and its midrank."""
    end, tied = begin + 1, part_of_row(tile, units[begin], lane)
    while end < values.size and values[end] == values[begin]:
        end, tied = end + 1, tied + part_of_row(tile, units[end], lane)
    return end, tied, below + (tied + 1.0) * 0.5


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


@kernel
def paired_rank_sums(
    start: int, stop: int, tiles: Array, partners: Array, values: Array, units: Array, out: Array
) -> None:
    """Each resample's sums of 1, a, b, aa, ab and bb, for the midranks a and b of two variables.

    ``values`` and ``units`` are (outcomes, 2, rows), with each variable sorted. ``partners`` gives,
    for each place in the first order, the same row's place in the second.
    """
    n = partners.shape[1]
    first = np.empty(n * (1 if tiles.ndim == 2 else FEW))
    for item in range(start, stop):
        index, j = divmod(item, len(values))
        tile = tiles[index]
        for lane in range(0, 1 if tiles.ndim == 2 else TILE, FEW):
            size = aa = below = ab = bb = part_of_row(tile, 0, lane) * 0.0
            begin = np.int64(0)
            while begin < n:
                end, tied, rank = _next_tie(tile, lane, values[j, 0], units[j, 0], begin, size)
                for i in range(begin, end):
                    keep_at(tile, first, partners[j, i], rank)
                size, aa, begin = size + tied, aa + tied * rank * rank, end
            begin = np.int64(0)
            while begin < n:
                end, tied, rank = _next_tie(tile, lane, values[j, 1], units[j, 1], begin, below)
                for i in range(begin, end):
                    ab = ab + part_of_row(tile, units[j, 1, i], lane) * rank * kept_at(
                        tile, first, i
                    )
                below, bb, begin = below + tied, bb + tied * rank * rank, end
            ranks, at = size * (size + 1.0) * 0.5, j * out.shape[2] + index * TILE + lane
            for row, total in enumerate((size, ranks, ranks, aa, ab, bb)):
                put(tile, out, row * out[0].size + at, total)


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
