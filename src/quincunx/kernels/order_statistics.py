"""Order statistics of resamples, without sorting any."""

import numpy as np

from quincunx.arrays import Array, Key
from quincunx.kernels import simd
from quincunx.kernels.compile import kernel
from quincunx.kernels.streams import NARROW, seed
from quincunx.kernels.variates import standard_gamma
from quincunx.kernels.weighted_sums import PART, TILE, weights_at


@kernel
def bootstrap_order_statistics(
    start: int, stop: int, key: Key, first: int, ordered: Array, ranks: Array, values: Array
) -> None:
    """The values at rising ``ranks`` (from 0) of bootstrap resamples, in O(1) time each.

    A draw is ``ordered[floor(n U)]``, which rises with the uniform U, so only the order
    statistics of n uniforms are needed. Their gaps are gamma variates over their common total.
    """
    stream, n = np.empty(NARROW, np.uint64), ordered.size
    for r in range(start, stop):
        seed(stream, key, first + r)
        total, previous = 0.0, -1
        for j in range(ranks.size):
            total += standard_gamma(stream, float(ranks[j] - previous))
            values[j, r], previous = total, ranks[j]
        scale = n / (total + standard_gamma(stream, float(n - previous)))
        for j in range(ranks.size):
            row = int(values[j, r] * scale)
            values[j, r] = ordered[row if row < n else n - 1]


@kernel
def window_means(
    start: int,
    stop: int,
    weights: Array,
    units: Array,
    ordered: Array,
    windows: Array,
    means: Array,
) -> None:
    """The mean of each weighted resample between two ranks.

    ``ordered[j]`` is outcome j sorted, and ``units[j]`` says which row of the tile weights each
    value. ``windows`` is (windows, 2, replicates), and ``means`` (windows, outcomes, replicates).
    """
    outcomes, n, width = ordered.shape[0], ordered.shape[1], means.shape[2]
    for column in range(start * TILE, stop * TILE, PART):
        tile, lane = weights[column // TILE], column % TILE
        for w in range(windows.shape[0]):
            low = simd.load(windows, 2 * w * width + column, PART)
            high = simd.load(windows, (2 * w + 1) * width + column, PART)
            for j in range(outcomes):
                rank = total = simd.splat(0.0, PART)
                reached = low
                for i in range(n):
                    rank = rank + weights_at(tile, units[j, i], lane)
                    if simd.to_bits(rank > low):
                        edge = simd.select(rank > low, simd.select(rank < high, rank, high), low)
                        total = simd.multiply_add(edge - reached, ordered[j, i], total)
                        reached = edge
                        if not simd.to_bits(rank < high):
                            break
                simd.store(means, (w * outcomes + j) * width + column, total / (reached - low))
