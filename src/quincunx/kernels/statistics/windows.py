"""Means over windows of ranks, by one walk down sorted data under weights."""

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import inline, kernel
from quincunx.jit.prefetch import AHEAD, prefetch
from quincunx.jit.vector_type import Vector
from quincunx.kernels.statistics.weighted_sums import PART, TILE, weights_at

_WEIGHTS_IN_CACHE = 2**18


@inline
def _clipped(rank: Vector, low: Vector, high: Vector) -> Vector:
    return simd.select(rank > low, simd.select(rank < high, rank, high), low)


@kernel
def window_means(
    start: int,
    stop: int,
    weights: Array,
    units: Array,
    ordered: Array,
    edges: Array,
    windows: Array,
    anchors: Array,
    means: Array,
) -> None:
    """The mean of each weighted resample between two ranks.

    ``ordered[j]`` is outcome j sorted, and ``units[j]`` says which row of the tile weights each
    value. ``means`` is (windows, outcomes, replicates). ``windows`` is (windows, 2, replicates), or
    has just `PART` lanes for each data set if its replicates share them.
    The walk goes both ways from the row ``anchors[set, window]``, until every lane has left its
    window. On entry ``means`` holds the weight of the rows below that row. An item is a tile of one
    data set, whose rows lie between its ``edges``, and the sets' replicates follow each other.
    """
    outcomes, width = ordered.shape[0], means.shape[2]
    length, own, index = windows.shape[2], start // weights.shape[0], start % weights.shape[0]
    for column in range(start * TILE, stop * TILE, PART):
        lane = column & TILE - 1
        if lane == 0 and column > start * TILE:
            own, index = (own, index + 1) if index + 1 < weights.shape[0] else (own + 1, 0)
        tile, first, end = weights[index], edges[own], edges[own + 1]
        place = column if length == width else own * PART
        for w in range(windows.shape[0]):
            low = simd.load(windows, 2 * w * length + place, PART)
            high = simd.load(windows, (2 * w + 1) * length + place, PART)
            for j in range(outcomes):
                at = (w * outcomes + j) * width + column
                rank, total = simd.load(means, at, PART), simd.splat(0.0, PART)
                i, lowest = anchors[own, w], _clipped(rank, low, high)
                while i > first and simd.to_bits(rank > low):
                    i, rank = i - 1, rank - weights_at(tile, units[j, i - 1], lane)
                    edge = _clipped(rank, low, high)
                    total, lowest = simd.multiply_add(lowest - edge, ordered[j, i], total), edge
                rank = simd.load(means, at, PART)
                reached = _clipped(rank, low, high)
                for i in range(anchors[own, w], end):
                    if i + AHEAD < end and tile.size > _WEIGHTS_IN_CACHE:
                        prefetch(tile, units[j, i + AHEAD] * (1 if tile.ndim == 1 else TILE))
                    rank = rank + weights_at(tile, units[j, i], lane)
                    if simd.to_bits(rank > low):
                        edge = _clipped(rank, low, high)
                        total = simd.multiply_add(edge - reached, ordered[j, i], total)
                        reached = edge
                        if not simd.to_bits(rank < high):
                            break
                simd.store(means, at, total / (reached - lowest))
