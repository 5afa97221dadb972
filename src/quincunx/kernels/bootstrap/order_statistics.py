"""Quantiles of resamples, without sorting any."""

import math

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel, routine
from quincunx.kernels.random.streams import WIDE, seed
from quincunx.kernels.random.vector_variates import gammas
from quincunx.kernels.statistics.weighted_sums import TILE

_LANES = 16


@routine
def _next_rank(lows: Array, previous: int, n: int) -> int:
    """The least whole rank above ``previous`` that a quantile needs, or else n."""
    found = n
    for low in lows:
        for rank in (math.floor(low), math.ceil(low)):
            found = rank if previous < rank < found else found
    return found


@routine
def _row_of(rank: int, ends: Array) -> int:
    row, high = 0, ends.size - 1
    while row < high:
        middle = (row + high) // 2
        row, high = (middle + 1, high) if ends[middle] <= rank else (row, middle)
    return row


@kernel
def bootstrap_quantiles(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    ordered: Array,
    edges: Array,
    ends: Array,
    lows: Array,
    values: Array,
) -> None:
    """The values at the ranks ``lows[set]`` (from 0) of bootstrap resamples, in O(1) time each.

    A draw is ``ordered[floor(n U)]``, which rises with the uniform U, so only the order
    statistics of n uniforms are needed. Their gaps are gamma variates over their common total.
    An item is a tile of one data set. Unless ``ends`` is empty, the values have counts, and it has
    their running totals within each set.
    """
    stream, n_tiles = np.empty(WIDE, np.uint64), values.shape[1] // TILE // len(lows)
    totals = np.empty((2 * lows.shape[1] + 1, TILE))
    places = np.empty((lows.shape[1], 2), np.int64)
    for item in range(start, stop):
        own = item // n_tiles
        seed(stream, keys[2 * own :], first_tile + item % n_tiles)
        first, count, rank = edges[own], 0, -1
        own_ends = ends[first : edges[own + 1]]
        n = own_ends[-1] if ends.size else edges[own + 1] - first
        while rank < n:
            previous, rank = rank, _next_rank(lows[own], rank, n)
            for at in range(count * TILE, (count + 1) * TILE, _LANES):
                gap = gammas(stream, simd.splat(np.float64(rank - previous), _LANES))
                simd.store(totals, at, gap + simd.load(totals, at - TILE, _LANES) if count else gap)
            for w in range(len(places)):
                places[w, 0] = count if rank == math.floor(lows[own, w]) else places[w, 0]
                places[w, 1] = count if rank == math.ceil(lows[own, w]) else places[w, 1]
            count += 1
        for j in range(count - 1):
            for lane in range(TILE):
                row = int(totals[j, lane] / totals[count - 1, lane] * n)
                row = row if row < n else n - 1
                totals[j, lane] = ordered[first + (_row_of(row, own_ends) if ends.size else row)]
        for w in range(len(places)):
            below = simd.load(totals, places[w, 0] * TILE, TILE)
            step = simd.load(totals, places[w, 1] * TILE, TILE) - below
            share = lows[own, w] - math.floor(lows[own, w])
            simd.store(values, w * values.shape[1] + item * TILE, below + share * step)
