"""Spearman's correlation of weighted resamples, by a walk down each sorted variable.

A run of tied rows of weight t, above a weight b, has the midrank b + (t + 1) / 2. Ranks are doubled
and lose the 1, so whole weights keep them whole. Their sum of squares about the mean is then that
of b t (b + t) over the runs, whose terms cannot cancel.
"""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel, routine
from quincunx.jit.prefetch import AHEAD, prefetch
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.lanes import FEW, keep_at, kept_at, part_of_row, put
from quincunx.kernels.statistics.weighted_sums import TILE

ROWS_IN_CACHE = 2048


@inline
def _fetch(tile: Array, units: Array, row: int) -> None:
    prefetch(tile, units[np.uint64(row)] * (1 if tile.ndim == 1 else TILE))


@inline
def _keep_ranks(
    tile: Array, lane: int, ends: Array, units: Array, partners: Array, ranks: Array
) -> tuple[Vector, Vector]:
    """Put each row's rank in its partner's place; return the weight and the sum of squares."""
    n, begin = units.size, np.int64(0)
    below = squares = part_of_row(tile, 0, lane) * 0.0
    while begin < n:
        end, tied = ends[np.uint64(begin)], part_of_row(tile, units[np.uint64(begin)], lane)
        for i in range(begin + 1, end):
            tied = tied + part_of_row(tile, units[np.uint64(i)], lane)
        through = below + tied
        rank = simd.convert(below + through, ranks.dtype)
        while begin < end:
            if n > ROWS_IN_CACHE and begin + AHEAD < n:
                _fetch(tile, units, begin + AHEAD)
                prefetch(ranks, partners[np.uint64(begin + AHEAD)] * (1 if tile.ndim == 1 else FEW))
            keep_at(tile, ranks, partners[np.uint64(begin)], rank)
            begin += 1
        below, squares = through, simd.multiply_add(below * tied, through, squares)
    return below, squares


@routine
def _correlate(
    tile: Array,
    lane: int,
    ends: Array,
    units: Array,
    partners: Array,
    ranks: Array,
    out: Array,
    at: int,
) -> None:
    size, others = _keep_ranks(tile, lane, ends[0], units[0], partners, ranks)
    n, i, own, run_ends = partners.size, np.int64(0), units[1], ends[1]
    below = squares = products = zero = size * 0.0
    while i < n:
        end, tied, total = run_ends[np.uint64(i)], zero, zero
        while i < end:
            if n > ROWS_IN_CACHE and i + AHEAD < n:
                _fetch(tile, own, i + AHEAD)
            weight = part_of_row(tile, own[np.uint64(i)], lane)
            rank = simd.convert(kept_at(tile, ranks, i), np.float64) - size
            tied, total, i = tied + weight, simd.multiply_add(weight, rank, total), i + 1
        through = below + tied
        products = simd.multiply_add(total, below + through - size, products)
        below, squares = through, simd.multiply_add(below * tied, through, squares)
    put(tile, out, at, products / simd.sqrt(squares * others))


@kernel
def weighted_rho(
    start: int,
    stop: int,
    tiles: Array,
    partners: Array,
    ends: Array,
    units: Array,
    room: Array,
    out: Array,
) -> None:
    """Items are as in `walks`. ``ends`` and ``units`` are (outcomes, 2, rows), in sorted order.

    ``ends`` has the end of each row's run of ties, and ``partners``, for each place in the first
    order, the same row's place in the second. Ranks are kept in the type of ``room``, and in its
    row for the item if it has any: NumPy's large arrays have large pages, and Numba's do not.
    """
    own = np.empty(0 if len(room) else room.shape[1], room.dtype)
    for item in range(start, stop):
        index, j = divmod(item, len(partners))
        ranks = room[item] if len(room) else own
        ranks = ranks[-np.int64(ranks.ctypes.data) % 64 // ranks.itemsize :]  # whole lines
        for lane in range(0, 1 if tiles.ndim == 2 else TILE, FEW):
            at = j * out.shape[2] + index * TILE + lane
            _correlate(tiles[index], lane, ends[j], units[j], partners[j], ranks, out, at)
