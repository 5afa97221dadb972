"""Tiles drawn from whole distributions: multinomial and Dirichlet."""

import numpy as np

from quincunx.arrays import Array
from quincunx.jit import simd
from quincunx.jit.compile import kernel
from quincunx.kernels.random.streams import LANES, WIDE, advance, load_lanes, seed
from quincunx.kernels.random.table_cells import TABLES, binomial_cells
from quincunx.kernels.random.vector_variates import exponentials_from, gammas
from quincunx.kernels.statistics.weighted_sums import TILE, accumulate

_BLOCK = 48


@kernel
def multinomial_counts(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    spans: Array,
    sets: Array,
    copies: Array,
    counts: Array,
) -> None:
    """Bootstrap counts for rows that stand for ``copies`` rows each, by conditional binomials.

    Items and data sets are as for `count_sums`.
    """
    stream = np.empty(WIDE, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, len(counts))
        seed(stream, keys[2 * own :], first_tile + tile)
        for span in range(sets[own], sets[own + 1]):
            size = 0
            for row in range(spans[span, 0], spans[span, 1]):
                size += copies[row]
            for lane in range(0, TILE, TABLES):
                draws, left = simd.splat(np.float64(size), TABLES), size
                for row in range(spans[span, 0], spans[span, 1]):
                    count = binomial_cells(stream, draws, copies[row] / left if left else 1.0)
                    simd.store(counts, (tile * copies.size + row) * TILE + lane, count)
                    draws, left = draws - count, left - copies[row]


@kernel
def dirichlet_weights(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    spans: Array,
    sets: Array,
    copies: Array,
    weights: Array,
) -> None:
    """Bayesian weights for rows that stand for ``copies`` rows: exponentials add up to a gamma."""
    stream = np.empty(WIDE, np.uint64)
    for item in range(start, stop):
        own, tile = divmod(item, len(weights))
        seed(stream, keys[2 * own :], first_tile + tile)
        for span in range(sets[own], sets[own + 1]):
            for lane in range(0, TILE, TABLES):
                size, total = 0, simd.splat(0.0, TABLES)
                first = tile * copies.size * TILE + lane
                for row in range(spans[span, 0], spans[span, 1]):
                    weight = gammas(stream, simd.splat(np.float64(copies[row]), TABLES))
                    simd.store(weights, first + row * TILE, weight)
                    size, total = size + copies[row], total + weight
                scale = np.float64(size) / total
                for row in range(spans[span, 0], spans[span, 1]):
                    offset = first + row * TILE
                    simd.store(weights, offset, scale * simd.load(weights, offset, TABLES))


@kernel
def dirichlet_sums(
    start: int,
    stop: int,
    keys: Array,
    first_tile: int,
    spans: Array,
    sets: Array,
    features: Array,
    sums: Array,
    kept: Array,
) -> None:
    """Add up features under exponential weights, scaled to each span's number of rows.

    The last feature is all ones and has no row in ``sums``. Weights are kept unless ``kept`` is
    empty. Items and data sets are as for `count_sums`.
    """
    stream, scratch = np.empty(WIDE, np.uint64), np.empty((_BLOCK, TILE))
    last = features.shape[0] - 1
    partial = np.zeros((last + 1, TILE))
    n_tiles = sums.shape[2] // TILE // (sets.size - 1)
    for item in range(start, stop):
        own, tile = item // n_tiles, item % n_tiles
        seed(stream, keys[2 * own :], first_tile + tile)
        state = load_lanes(stream)
        for span in range(sets[own], sets[own + 1]):
            low, high = spans[span, 0], spans[span, 1]
            for begin in range(low, high, _BLOCK):
                end = begin + _BLOCK if begin + _BLOCK < high else high
                weights = kept[tile, begin:end] if kept.shape[0] else scratch[: end - begin]
                for offset in range(0, weights.size, 2 * LANES):
                    state, first = advance(state)
                    state, second = advance(state)
                    simd.store(weights, offset, exponentials_from(simd.concatenate(first, second)))
                accumulate(weights, features, begin, partial, 0)
            scale = (high - low) / simd.load(partial, last * TILE, TILE)
            for j in range(last + 1):
                if j < last:
                    offset = (spans[span, 2] * last + j) * sums.shape[2] + item * TILE
                    share = scale * simd.load(partial, j * TILE, TILE)
                    simd.store(sums, offset, simd.load(sums, offset, TILE) + share)
                simd.store(partial, j * TILE, simd.splat(0.0, TILE))
            if kept.shape[0]:
                for offset in range(low * TILE, high * TILE, TILE):
                    simd.store(kept[tile], offset, scale * simd.load(kept[tile], offset, TILE))
